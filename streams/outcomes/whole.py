"""Takes a whole outcome: an event with both the arm and the reward, and no decision before it."""

import math

from detector.compiled import Record, inline, subroutine
from streams.experiments.units import TOO_MANY_WAITING
from streams.outcomes import entries, intake, lag, lateness, release
from streams.outcomes.intake import Input
from streams.outcomes.release import AFRESH, copy_extras, set_aside
from streams.outcomes.tables import COUNTED, HELD, STRAGGLERS, Output, Tables

# After so many stragglers in a row, the stream has gone back in time, and they are tested again.
_MOST_STRAGGLERS = 300


@inline
def take(tables: Tables, rows: Input, output: Output, row: int, id: int, now: float) -> None:
    slot, owner, time = rows.arm[row], rows.experiment[row], rows.time[row]
    trials, total = rows.trials[row], rows.total[row]
    experiment, arm = tables.experiments[owner], tables.arms[slot]
    if intake.lacks_propensity(experiment, rows, row):
        return
    if id and experiment["decisions"] and _take_undecided(tables, rows, output, row, id, now):
        return
    stamp, own = intake.advance(experiment, time, now), experiment["lateness"]
    if time == experiment["clock"]["now"] and (trials == 1.0) & (total * (1.0 - total) == 0.0):
        tables.dirty_arms[slot] = True
        if lag.learn(tables, experiment, arm, total == 0.0):
            _start_afresh(experiment, output, owner)
    lags = experiment["lag"]["rung"] > 0 and not math.isnan(time)
    if lags and total == 0.0:
        stamp = time = time - lag.seconds(experiment["lag"])
    late = experiment["clock"]["now"] - stamp
    intake.arrive(output, slot, owner, trials, total, time, True)

    near, straggles = abs(late) <= lateness.reach(experiment), False
    if trials > 0.0:
        intake.note_delay(output, experiment, trials, total, max(late, 0.0))
        if near and not math.isnan(time):
            lateness.learn(experiment, arm, total / trials, max(late, 0.0))
        elif late > 0.0:
            straggles = lateness.learn_far(experiment, arm, total / trials, late)
    if arm["settled_to"] > experiment["clock"]["now"]:  # the clock has been set back
        arm["settled_to"] = -math.inf
    settled_to = experiment["lag"]["covered_to"] if lags else arm["settled_to"]
    straggles |= near and own["hold"] > 0.0 and stamp < settled_to
    is_untested = _count_stragglers(experiment, output, owner, straggles)

    holds = late < own["hold"] and own["hold"] > 0.0
    waits = near and not straggles and (holds or release.is_due(experiment))
    if (waits or id) and entries.has_room(tables, output):
        stamp += lag.dither(experiment["lag"]) if lags and waits else 0.0
        _keep(tables, rows, row, id, stamp, HELD if waits else COUNTED)
        if waits:
            return
    if is_untested:
        # The outcomes around it have settled, so tested now it would be one of a burst.
        output.counts[STRAGGLERS] += 1
        set_aside(tables, slot, trials, total)
        from_the_start = near and stamp - experiment["began"] <= late
        own["started_unfairly"] |= experiment["has_settled"] and from_the_start
    else:
        place = release.settle(tables, output, slot, trials, total, time)
        copy_extras(rows.extras, row, output.settled_extras, place)


@subroutine
def _take_undecided(
    tables: Tables, rows: Input, output: Output, row: int, id: int, now: float
) -> bool:
    """Take an outcome whose decision has not come, if it would be unfair to count it without."""
    slot, owner, time = rows.arm[row], rows.experiment[row], rows.time[row]
    experiment = tables.experiments[owner]
    needs_decision = release.needs_decisions(experiment)
    experiment["undecided"] += 1
    if (needs_decision or experiment["waiting"] > 0) and not entries.has_room(tables, output):
        rows.codes[row] = TOO_MANY_WAITING  # as its decision probably was
        return True
    if needs_decision:  # it does not move the clock, since the decisions may be lagging
        stamp = intake.stamp_of(experiment, time, now)
        _keep(tables, rows, row, id, intake.start_of_wait(experiment, stamp), HELD)
        intake.arrive(output, slot, owner, rows.trials[row], rows.total[row], time, True)
        intake.note_delay(output, experiment, rows.trials[row], rows.total[row], 0.0)
    return needs_decision


@inline
def _keep(tables: Tables, rows: Input, row: int, id: int, stamp: float, state: int) -> None:
    slot, trials, total = rows.arm[row], rows.trials[row], rows.total[row]
    entry = entries.add(tables, id, slot, stamp, not math.isnan(rows.time[row]), trials, total)
    entries.place(tables, tables.experiments[rows.experiment[row]], entry, state)
    if state == HELD:
        copy_extras(rows.extras, row, tables.extras, entry)
        set_aside(tables, slot, trials, total)


@inline
def _count_stragglers(experiment: Record, output: Output, owner: int, straggles: bool) -> bool:
    """Return whether this outcome is to be left out of the tests."""
    own = experiment["lateness"]
    own["stragglers"] = min(own["stragglers"] + 1, _MOST_STRAGGLERS + 1) if straggles else 0
    is_untested = 0 < own["stragglers"] <= _MOST_STRAGGLERS
    if own["started_unfairly"] and not is_untested:
        own["started_unfairly"] = False
        if not straggles:  # the stream goes on, so it has not gone back in time
            _start_afresh(experiment, output, owner)
    return bool(is_untested)


@inline
def _start_afresh(experiment: Record, output: Output, owner: int) -> None:
    experiment["has_settled"], output.sizes[AFRESH] = False, owner
