"""The watch on traffic: an arm that should have some and has none, and an experiment that stops.

The watch does not know the weights, and callers may not follow them. So an arm's due is its own
share of the rows so far, and its *deficit* is a CUSUM of the rows that it has missed. Each row that
does come pays off ten and halves the rest, so a late straggler changes little, and a real
return clears it soon.
"""

import math

from detector.compiled import Record, inline, subroutine
from streams.incidents import frame
from streams.incidents.expectation import level_of, mean_of
from streams.incidents.season import usual_trials
from streams.incidents.tables import ACCEPTED, DAY, FALLEN, HOUR, RECOVERED, SILENT, WENT_SILENT
from streams.incidents.trouble import NOTHING, end

# Sweeps are this far apart, so that each row pays for a fraction of a visit to one arm.
_ROWS_AN_ARM, _LEAST_ROWS = 8, 32
# What is left of the recent and of the lasting counts after a sweep.
_RECENT, _LASTING = 7 / 8, 127 / 128
_PAYOFF = 10.0
_KNOWN_ROWS = 20.0  # to know an arm's share by
# Random draws at a fixed share leave no deficit as large as this. A policy does.
_STEADY_DEFICIT = 20.0
# Nor is a fixed share so many standard errors over its usual level, for this part of an arm's life.
_RISE_ERRORS, _MOST_FAVOURED = 4.0, 0.05
# A silence is this many times the usual longest gap, which fades by a tenth a day.
_PATIENCE, _FADING = 5.0, 0.9
_NEVER_HEARD_TRIALS = 10_000.0
# An arm with this share is never taken as withdrawn, however long it is silent.
_MAJOR_SHARE = 0.1
# With this share, an arm's absence shows in the traffic as a whole.
_BUSY_SHARE = 0.25
_DIP_NATS = 10.0
# An experiment stops for this many times `silence_seconds` at least, as pipelines often stall.
_STOP_FACTOR = 3.0


@inline
def hear(arm: Record, traffic: Record, trials: float, total: float, now: float) -> None:
    if arm["rows"] == 0.0:
        arm["first_row"] = traffic["newcomer_row"] = traffic["rows"]
        traffic["arms"] += 1.0
    arm["rows"] += 1.0
    arm["fresh"] += 1.0
    arm["heard_at"] = traffic["heard_at"] = now
    traffic["rows"] += 1.0
    traffic["fresh"] += 1.0
    traffic["trials"] += trials
    traffic["total"] += total


@inline
def is_sweep_due(traffic: Record, now: float) -> bool:
    return bool(traffic["rows"] >= traffic["sweep_row"] or now > traffic["sweep_at"])


@inline
def begin_sweep(traffic: Record, now: float) -> None:
    if traffic["lasting"] == 0.0:
        traffic["swept_at"] = now
    elapsed = max(now - traffic["swept_at"], 0.0)
    known = traffic["lasting_seconds"] > 0.0
    pace = traffic["lasting"] / traffic["lasting_seconds"] if known else 0.0
    traffic["usual_rows"] = usual = pace * elapsed
    surprise = (traffic["fresh"] - usual) ** 2 / max(usual, traffic["fresh"], 1.0)
    traffic["dispersion"] += (surprise - traffic["dispersion"]) * (1.0 - _LASTING)
    traffic["lasting_seconds"] = traffic["lasting_seconds"] * _LASTING + elapsed
    _fade(traffic)
    rows = max(_ROWS_AN_ARM * traffic["arms"], _LEAST_ROWS)
    rows = max(rows * traffic["rows"] / traffic["trials"], traffic["arms"])  # fewer, of counts
    # When the busiest arm vanishes, few rows are left, so twice the usual wait calls a sweep too.
    wait = 2.0 * rows * traffic["lasting_seconds"] / traffic["lasting"]
    traffic["swept_at"], traffic["sweep_row"] = now, traffic["rows"] + rows
    traffic["sweep_at"] = now + wait if wait > 0.0 else math.inf


@inline
def _fade(counts: Record) -> None:
    counts["recent"] = counts["recent"] * _RECENT + counts["fresh"]
    counts["lasting"] = counts["lasting"] * _LASTING + counts["fresh"]


@inline
def visit(arm: Record, experiment: Record, watched: bool) -> int:
    """Count an arm's rows since the last sweep. Return the kind of notice, or `NOTHING`."""
    own, traffic, series = arm["traffic"], experiment["traffic"], arm["series"]
    heard, due = own["fresh"], own["share"] if own["rows"] > 0.0 else 1.0
    _note_dip(own, traffic)
    _fade(own)
    own["fresh"] = 0.0
    _note_rise(own, traffic)
    deficit = own["deficit"] + due * traffic["fresh"] - _PAYOFF * heard
    # An arm that keeps being heard is not silent, however far its share has sunk.
    silent = deficit > 0.0 and own["rows"] < own["rows_at_mark"] + _PAYOFF
    own["deficit"] = deficit * 0.5**heard if silent else 0.0
    own["worst_deficit"] = max(own["worst_deficit"], own["deficit"])
    if series["state"] == SILENT:
        return _follow(arm, experiment)
    if own["deficit"] == 0.0 or own["rows"] == heard > 0.0:
        _learn(own["habit"], own["worst_deficit"] if own["rows_at_mark"] >= _KNOWN_ROWS else 0.0)
        reset(own, experiment)
        return NOTHING
    if not (watched and experiment["rules"]["silence"]):
        excuse(own, experiment)
        return NOTHING
    if own["withdrawn"] or not _is_missed(arm, experiment):
        return NOTHING
    return WENT_SILENT


@inline
def _note_dip(own: Record, traffic: Record) -> None:
    """Remember that a busy arm's rows went missing before the other arms were given its traffic.

    A hang makes such a dip until the weights move.
    """
    if own["dip"] == 0.0:
        own["dip_share"] = own["recent"] / (traffic["recent"] + 1.0)
    share, usual = own["dip_share"], traffic["usual_rows"]
    if share <= _BUSY_SHARE or own["fresh"] >= 0.5 * share * max(usual, traffic["fresh"]):
        own["dip"] = 0.0
    elif own["dip"] < _DIP_NATS:
        lacking = min(share, 0.6)  # its late outcomes still come
        step = lacking * usual + traffic["fresh"] * math.log1p(-lacking)
        own["dip"] = max(own["dip"] + step / max(traffic["dispersion"], 1.0), 0.0)


@inline
def _note_rise(own: Record, traffic: Record) -> None:
    """Count the rows during which an arm is favoured. A policy that raises a share may also cut it.

    A policy can keep an arm busy until it leaves it, so deficits alone do not show the steering.
    Falls of the share are not counted, since a hang begins with one.
    """
    if own["deficit"] == 0.0:  # so that it is not forgotten while the arm is away
        own["favoured"] *= _LASTING
    lifelong = own["rows"] / max(traffic["rows"] - own["first_row"], 1.0)
    share = max(own["lasting"] / traffic["lasting"], lifelong)
    variance = share * (1.0 - share) * traffic["recent"] / (1.0 + _RECENT)
    if own["recent"] - share * traffic["recent"] > _RISE_ERRORS * math.sqrt(variance + 1.0):
        own["favoured"] += traffic["fresh"]


def learn_steering(own: Record, settling_seconds: float) -> bool:
    """Return whether a steady share may only have been a policy's wait for the first outcomes.

    Such an arm is from then on not taken to be in a fixed split.
    """
    lifetime = own["mark"]["rows"] - own["first_row"]
    steady = own["habit"]["longest"] < _STEADY_DEFICIT
    if not (steady and 0.0 < lifetime < 3.0 * settling_seconds * own["pace"]):
        return False
    own["habit"]["longest"] = _STEADY_DEFICIT
    return True


@subroutine
def confirm(arm: Record, experiment: Record) -> None:
    """Start a silence that `visit` has noticed, and for which callers are not to blame."""
    own, series = arm["traffic"], arm["series"]
    series["state"], series["recovering"] = SILENT, False
    series["reviewed_at"] = experiment["clock"]["now"]
    series["began"] = own["mark"]["time"] if own["rows"] else series["reviewed_at"]


@inline
def reset(own: Record, experiment: Record) -> None:
    """Start an arm's deficit afresh."""
    traffic, mark = experiment["traffic"], own["mark"]
    own["share"], own["withdrawn"] = own["lasting"] / traffic["lasting"], False
    own["deficit"] = own["worst_deficit"] = 0.0
    own["rows_at_mark"] = own["rows"]
    own["pace"] = traffic["lasting"] / traffic["lasting_seconds"]
    mark["time"], mark["rows"] = own["heard_at"], traffic["rows"]
    mark["trials"], mark["total"] = traffic["trials"], traffic["total"]


@inline
def _is_missed(arm: Record, experiment: Record) -> bool:
    """Whether an arm has been silent for longer than chance, habit or a policy can explain."""
    own, traffic, rules = arm["traffic"], experiment["traffic"], experiment["rules"]
    if own["rows"] == 0.0:
        missed = own["deficit"] * traffic["trials"] / traffic["rows"]
        overdue = missed >= max(_NEVER_HEARD_TRIALS, rules["silence_trials"] * traffic["arms"])
        overdue = overdue and own["deficit"] >= _KNOWN_ROWS * traffic["arms"]
        running = experiment["clock"]["now"] - traffic["first_heard_at"]
        return bool(overdue and running >= rules["silence_seconds"])
    seconds = experiment["clock"]["now"] - own["mark"]["time"]
    if seconds < rules["silence_seconds"] or own["rows"] < _KNOWN_ROWS:
        return False
    return _is_overdue(arm, experiment, seconds)


@subroutine
def _is_overdue(arm: Record, experiment: Record, seconds: float) -> bool:
    own, traffic, mark = arm["traffic"], experiment["traffic"], arm["traffic"]["mark"]
    needed = experiment["rules"]["silence_trials"] * max(1.0, math.log(traffic["arms"]) / 2.0)
    needed *= traffic["rows"] / traffic["trials"]
    if own["rows"] < 2.0 * needed:
        return False
    needed = max(needed, _PATIENCE * own["habit"]["longest"], 3.0)
    share, others = own["share"], traffic["rows"] - mark["rows"]
    # If the other arms have not got busier, its traffic has not been given to them.
    by_the_clock = seconds * own["pace"]
    vanished = (
        share > _BUSY_SHARE and 3.0 <= others < (1.0 - 0.75 * share) * by_the_clock < math.inf
    )
    # Long after a policy has left an arm, the traffic may simply have ebbed.
    due = max(needed / (share * own["pace"]), experiment["rules"]["silence_seconds"])
    if vanished and (seconds < _PATIENCE * due or others < _KNOWN_ROWS):
        return bool(share * min(by_the_clock, others / (1.0 - share)) >= needed)
    fallen = arm["series"]["state"] == FALLEN  # a policy has every reason to leave it
    if own["deficit"] < needed or fallen:
        return False
    # The others have taken over its traffic, so the dip was no ebb.
    rerouted = own["dip"] >= _DIP_NATS and others >= (1.0 - 0.5 * share) * by_the_clock
    return _deserves_traffic(arm, experiment, rerouted)


@inline
def _deserves_traffic(arm: Record, experiment: Record, rerouted: bool) -> bool:
    """Whether the arm is in a fixed split, or so good that any policy would be playing it.

    One that was `rerouted` need only be no worse than the rest. A policy that moves to a better
    arm makes a dip too, if that arm is slower to answer.
    """
    own, traffic, mark = arm["traffic"], experiment["traffic"], arm["traffic"]["mark"]
    lifetime, absence = mark["rows"] - own["first_row"], traffic["rows"] - mark["rows"]
    if mark["rows"] - traffic["newcomer_row"] < min(absence, lifetime / 2.0):
        return False  # a new arm has taken its place
    trials = traffic["trials"] - mark["trials"]
    rivals = (traffic["total"] - mark["total"] + 1.0) / (trials + 2.0)
    if experiment["frame"]["unit"]:
        rivals = frame.share_of(experiment["frame"], (traffic["total"] - mark["total"]) / trials)
    variance = rivals * (1.0 - rivals) / arm["series"]["grain"]
    error = math.sqrt(variance * (1.0 / trials + 1.0 / own["rows"]))
    mean = mean_of(level_of(arm["series"], experiment["pool"]) * arm["season"])
    lead = (mean - rivals) / error
    # A policy leaves its leader for an arm that looks much better, long before that is sure.
    behind = lead < -2.0 or mean < frame.bar_under(experiment, rivals, False)
    outperformed = own["share"] > 0.5 and behind
    steady = own["habit"]["longest"] < _STEADY_DEFICIT and lifetime >= 3.0 * absence
    steady = steady and own["favoured"] < _MOST_FAVOURED * lifetime
    return bool(lead > 4.0 or (rerouted and lead >= -2.0) or (steady and not outperformed))


@subroutine
def _follow(arm: Record, experiment: Record) -> int:
    own, series, now = arm["traffic"], arm["series"], experiment["clock"]["now"]
    if own["deficit"] == 0.0:
        learn_reported(own["habit"], own["worst_deficit"] if own["share"] else 0.0, now)
        reset(own, experiment)
        end(series)
        return RECOVERED
    # A handful of rows is a return, however long the silence was.
    own["deficit"] = min(own["deficit"], 15.0 * _PAYOFF)
    missed = own["share"] * (experiment["traffic"]["rows"] - own["mark"]["rows"])
    own["worst_deficit"] = max(own["worst_deficit"], missed)
    gone = now - series["reviewed_at"] >= experiment["rules"]["accept_after_seconds"]
    if gone and own["share"] < _MAJOR_SHARE:
        withdraw(arm)
        return ACCEPTED
    return NOTHING


@subroutine
def excuse(own: Record, experiment: Record) -> None:
    """No traffic was due to an arm until now."""
    reset(own, experiment)
    own["mark"]["time"] = experiment["clock"]["now"]


@inline
def withdraw(arm: Record) -> None:
    """Stop missing an arm until it has been back."""
    own = arm["traffic"]
    own["withdrawn"], own["deficit"], own["worst_deficit"], own["share"] = True, 1.0, 0.0, 0.0
    end(arm["series"])


@inline
def _learn(habit: Record, gap: float) -> None:
    habit["longest"] = max(habit["longest"], gap)


@inline
def learn_reported(habit: Record, gap: float, now: float) -> None:
    """One silence must not hide the next. Two in about a week are a habit."""
    if now - habit["reported_at"] < 8 * DAY:
        _learn(habit, min(gap, habit["reported"]))
    habit["reported"], habit["reported_at"] = gap, now


@inline
def fade(habit: Record) -> None:
    habit["longest"] *= _FADING


@subroutine
def has_stopped(experiment: Record, past: Record, until: float) -> bool:
    """Whether it is a stop to have had no trials `until` then. If so, it is marked as one."""
    traffic, rules, origin = (
        experiment["traffic"],
        experiment["rules"],
        experiment["clock"]["origin"],
    )
    start, missing = traffic["heard_at"], 0.0
    shortest = _PATIENCE * traffic["habit"]["longest"]
    if experiment["days"] > 0:  # gaps of hours are left to the season, which knows their times
        shortest = min(shortest, 2.0 * HOUR)
    shortest = max(shortest, _STOP_FACTOR * rules["silence_seconds"])
    known = start - traffic["first_heard_at"]
    if not (rules["enabled"] and rules["silence"]) or traffic["stopped"]:
        return False
    if not (until - start >= shortest and known >= max(shortest, 1.0)):
        return False
    grain = (experiment["frame"]["counted"] + 1.0) / (experiment["frame"]["trials"] + 1.0)
    time = start + shortest  # a row of counts covers the time after its stamp
    while time < min(until, start + 8 * DAY):
        hour = math.floor((time - origin) / HOUR)
        usual = usual_trials(past, hour) / grain
        rate = usual / HOUR if experiment["days"] else traffic["trials"] / known
        step = min(origin + (hour + 1) * HOUR, until) - time
        if missing + rate * step >= rules["silence_trials"]:
            due = time + (rules["silence_trials"] - missing) / rate
            traffic["stopped_at"], traffic["overdue_at"], traffic["stopped"] = start, due, True
            return True
        time, missing = time + step, missing + rate * step
    return False


@inline
def end_gap(traffic: Record, now: float) -> None:
    gap = now - traffic["heard_at"]
    if traffic["stopped"]:
        learn_reported(traffic["habit"], gap if gap < 2.0 * HOUR else 0.0, now)
    elif gap < 2.0 * HOUR or gap > traffic["heard_at"] - traffic["first_heard_at"]:
        _learn(traffic["habit"], gap)
    traffic["stopped"] = False
