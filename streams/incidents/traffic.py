"""Each arm's share of the traffic, and whether one that should be getting some has gone silent.

The watch does not know the weights, and callers may not follow them. So what an arm should get is
read from the traffic itself.
"""

import math

from detector.compiled import Record, inline, kernel
from streams.incidents.tables import DAY, FINE, SILENT

# What is left of the recent and of the lasting counts after a sweep.
_RECENT, _LASTING = 7 / 8, 127 / 128
# A silence is this many times the arm's longest gap. That fades by a tenth a day.
_PATIENCE, _FADING = 5.0, 0.9
_LEAST_ROWS = 20  # to know an arm's gaps by
_SLOW_SWEEPS = 3  # one is only a lull
FAVOURITE = 0.5  # the share of an arm that a policy may have been backing
# An arm with this share is never taken as withdrawn, however long it is silent.
_MAJOR_SHARE = 0.1


@kernel
def end_gap(arm: Record, experiment: Record) -> bool:
    """Take an arm's first row, or one after a record gap. Return whether that ends a silence."""
    level, age = arm["level"], experiment["timing"]["age"]
    gap = experiment["rows"] - arm["heard_row"]
    if arm["rows"] == 0:
        arm["first_row"] = experiment["newcomer_row"] = experiment["rows"]
        level["born"] = level["started"] = age
        experiment["size"] += 1
    elif level["trouble"] == SILENT:
        # One silence must not hide the next. Two in about a week are a habit, such as nights off.
        if age - arm["lapsed"] < 8 * DAY:
            arm["longest_gap"] = max(arm["longest_gap"], min(gap, arm["lapse"]))
        arm["lapse"], arm["lapsed"], level["trouble"] = gap, age, FINE
        return True
    else:
        arm["longest_gap"] = gap
    return False


@inline
def begin_sweep(experiment: Record) -> None:
    age = experiment["timing"]["age"]
    experiment["lasting_seconds"] *= _LASTING
    experiment["lasting_seconds"] += age - experiment["swept"]
    experiment["lasting_sweeps"] = experiment["lasting_sweeps"] * _LASTING + 1.0
    experiment["swept"] = age
    experiment["trials"] += experiment["fresh"]
    _fade(experiment)


@inline
def sweep_arm(arm: Record, experiment: Record, new_day: bool, slow: bool) -> None:
    heard = arm["fresh"] > 0.0
    arm["slow_sweeps"] = 0 if heard else arm["slow_sweeps"] + slow
    _fade(arm)
    share = arm["recent"] / experiment["recent"]
    if arm["level"]["trouble"] != FINE:
        arm["least_share"] = min(arm["least_share"], share)
    elif heard:
        arm["usual_share"], arm["least_share"] = arm["lasting"] / experiment["lasting"], share
        arm["usual_wait"] = experiment["lasting_seconds"] / arm["lasting"]
    if new_day and heard:
        arm["longest_gap"] *= _FADING


@inline
def _fade(counts: Record) -> None:
    """Fold the trials since the last sweep into those of an arm or an experiment."""
    counts["recent"] = counts["recent"] * _RECENT + counts["fresh"]
    counts["lasting"] = counts["lasting"] * _LASTING + counts["fresh"]
    counts["fresh"] = 0.0


@inline
def bounds(level: Record) -> tuple[float, float]:
    """Return a mean that the level very likely reaches, and the most that one could hope of it."""
    mean: float = (level["total"] + 1.0) / (level["trials"] + 2.0)
    error = math.sqrt(mean * (1.0 - mean) / level["trials"])
    return mean - 2.0 * error, mean + 3.0 * error


@inline
def is_missed(arm: Record, experiment: Record) -> bool:
    """Whether an arm has been silent for longer than chance, habit or a policy can explain."""
    gap = experiment["rows"] - arm["heard_row"]
    overdue = gap > _PATIENCE * arm["longest_gap"]
    return (overdue or _may_have_vanished(arm)) and _is_missed(arm, experiment, overdue)


@inline
def _may_have_vanished(arm: Record) -> bool:
    """If the others have not got busier, a favourite's traffic has not moved to them."""
    vanished: bool = arm["usual_share"] > FAVOURITE and arm["slow_sweeps"] >= _SLOW_SWEEPS
    return vanished


@kernel
def _is_missed(arm: Record, experiment: Record, overdue: bool) -> bool:
    level, rules, share = arm["level"], experiment["rules"], arm["usual_share"]
    gap, seconds = experiment["rows"] - arm["heard_row"], experiment["timing"]["age"] - arm["heard"]
    needed = rules["silence_trials"] * max(1.0, math.log(experiment["size"]) / 2.0)
    known = arm["rows"] >= _LEAST_ROWS and level["past_trials"] + level["trials"] >= 2.0 * needed
    if not known or not rules["silence"] or seconds < rules["silence_seconds"]:
        return False
    trials_a_row = share * experiment["trials"] / experiment["rows"]
    missing = gap * trials_a_row
    habit = _PATIENCE * arm["longest_gap"] * trials_a_row
    by_the_clock = seconds / arm["usual_wait"]
    if _may_have_vanished(arm) and by_the_clock >= max(needed, 2.0 * missing, habit):
        return True
    if not overdue or missing < needed or _is_replaced(arm, experiment):
        return False
    return _deserves_traffic(arm, experiment)


@inline
def _is_replaced(arm: Record, experiment: Record) -> bool:
    """Whether a new arm came at about the time when this one went."""
    lifetime, gap = arm["heard_row"] - arm["first_row"], experiment["rows"] - arm["heard_row"]
    replaced: bool = arm["heard_row"] - experiment["newcomer_row"] < min(gap, lifetime // 2)
    return replaced


@inline
def _deserves_traffic(arm: Record, experiment: Record) -> bool:
    """Whether the arm is in a fixed split, or so good that any policy would be playing it."""
    mean = arm["level"]["total"] / arm["level"]["trials"]
    if mean >= experiment["top_hope"]:
        return True
    if arm["usual_share"] > FAVOURITE and mean < experiment["top_sure"]:
        return False
    # Random draws at a fixed share leave no gap much longer than this. A policy does.
    share = arm["rows"] / (arm["heard_row"] - arm["first_row"] + 2)
    steady: bool = arm["longest_gap"] <= 2 - (math.log(arm["rows"]) + 8.0) / math.log1p(-share)
    return steady


@inline
def is_withdrawn(arm: Record, experiment: Record) -> bool:
    """Whether a silent arm is small enough, and gone long enough, to stop missing it."""
    silence = experiment["timing"]["age"] - arm["heard"]
    withdrawn: bool = silence >= experiment["rules"]["accept_after_seconds"]
    return withdrawn and arm["usual_share"] < _MAJOR_SHARE
