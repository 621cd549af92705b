"""Each arm's share of the traffic, and whether one that should be getting some has gone silent."""

import math

from detector.compiled import Record, inline, kernel
from streams.incidents.tables import DAY, FINE, SILENT

# What is left of the recent and of the lasting counts after a sweep.
_RECENT, _LASTING = 7 / 8, 127 / 128
# A silence is this many times the arm's longest gap. That fades by a tenth a day.
_PATIENCE, _FADING = 5.0, 0.9
# The longest gap of an arm in a fixed split is about ln(rows) mean gaps. A bandit's are far longer.
_REGULAR = 20.0
_LEAST_ROWS = 20
# An arm with this share is never taken as withdrawn, however long it is silent.
_MAJOR_SHARE = 0.1


@kernel
def end_gap(arm: Record, experiment: Record) -> bool:
    """Take an arm's first row, or one after a record gap. Return whether that ends a silence."""
    level, age = arm["level"], experiment["timing"]["age"]
    gap = experiment["rows"] - arm["heard_row"]
    if arm["rows"] == 0:
        arm["first_row"] = experiment["newcomer_row"] = experiment["rows"]
        level["started"] = age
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
def fade(counts: Record) -> None:
    """Fold the trials since the last sweep into those of an arm or an experiment."""
    counts["recent"] = counts["recent"] * _RECENT + counts["fresh"]
    counts["lasting"] = counts["lasting"] * _LASTING + counts["fresh"]
    counts["fresh"] = 0.0


@inline
def update_shares(arm: Record, experiment: Record, new_day: bool) -> None:
    """Take the arm's part in a sweep, after the experiment has faded."""
    heard = arm["fresh"] > 0.0
    fade(arm)
    share = arm["recent"] / experiment["recent"]
    if arm["level"]["trouble"] != FINE:
        arm["least_share"] = min(arm["least_share"], share)
    elif heard:
        arm["usual_share"], arm["least_share"] = arm["lasting"] / experiment["lasting"], share
    if new_day and heard:
        arm["longest_gap"] *= _FADING


@inline
def sure_mean(level: Record) -> float:
    """Return a mean that the level very likely reaches."""
    trials = level["trials"]
    mean: float = (level["total"] + 1.0) / (trials + 2.0)
    return mean - 2.0 * math.sqrt(mean * (1.0 - mean) / trials)


@inline
def is_missed(arm: Record, experiment: Record) -> bool:
    """Whether the arm has been silent for longer than chance, habit or a policy can explain."""
    level, rules = arm["level"], experiment["rules"]
    gap = experiment["rows"] - arm["heard_row"]
    if gap <= _PATIENCE * arm["longest_gap"] or not rules["silence"]:
        return False
    trials_a_row = arm["usual_share"] * experiment["trials"] / experiment["rows"]
    if (
        min(gap * trials_a_row, level["past_trials"] + level["trials"]) < rules["silence_trials"]
        or arm["rows"] < _LEAST_ROWS
        or experiment["timing"]["age"] - arm["heard"] < rules["silence_seconds"]
    ):
        return False
    lifetime = arm["heard_row"] - arm["first_row"]
    replaced = arm["heard_row"] - experiment["newcomer_row"] < min(gap, lifetime / 2)
    outranked = level["total"] < experiment["top_mean"] * level["trials"]
    fixed_split = arm["longest_gap"] * arm["rows"] <= _REGULAR * lifetime
    return not replaced and (fixed_split or not outranked)


@inline
def is_withdrawn(arm: Record, experiment: Record) -> bool:
    """Whether a silent arm is small enough, and gone long enough, to stop missing it."""
    silence = experiment["timing"]["age"] - arm["heard"]
    withdrawn: bool = silence >= experiment["rules"]["accept_after_seconds"]
    return withdrawn and arm["usual_share"] < _MAJOR_SHARE
