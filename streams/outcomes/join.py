"""The compiled pass over a batch: it drops repeats, and joins outcomes to their decisions."""

import math
from typing import NamedTuple

from detector.compiled import Floats, Ints, Record, inline, subroutine
from streams.experiments.units import CLIPPED, NO_PROPENSITY, TOO_MANY_WAITING, scaled
from streams.incidents.clock import tick
from streams.outcomes import entries, lateness, queue, release
from streams.outcomes.entries import MAX_SHARING, REMEMBERED_WAITS, first_with, next_with
from streams.outcomes.release import AFRESH, ARRIVED, SETTLED, copy_extras, set_aside
from streams.outcomes.tables import (
    CLIPS,
    CONFLICTING,
    COUNTED,
    DELAY_SECONDS,
    EARLY,
    HELD,
    NONE,
    REPEATED,
    STRAGGLERS,
    TIMED_OUT,
    TOO_LATE,
    VOID,
    WAITING,
    Output,
    Tables,
)

NO_ARM = 2**31 - 1  # in place of the slot of an outcome that names none
ANY_SCOPE = 0
# After so many stragglers in a row, the stream has gone back in time, and they are tested again.
_MOST_STRAGGLERS = 300


class Input(NamedTuple):
    """A decision's total is NaN. With `NO_ARM` it is unscaled, and the experiment is a scope."""

    arm: Ints
    experiment: Ints
    trials: Floats
    total: Floats
    time: Floats
    id: Ints  # empty if no row has one
    extras: Floats
    codes: Ints  # why a row is refused, as in `units`


@subroutine
def join(
    tables: Tables, rows: Input, output: Output, row: int, owner: int, now: float
) -> tuple[int, int]:
    """Go on until the rows end, the output is full, or an experiment must start afresh.

    Takes and returns the next row, and the experiment that may have rows to release first, or -1.
    """
    while output.sizes[AFRESH] < 0:
        if owner >= 0:
            experiment = tables.experiments[owner]
            due = release.is_due(experiment)
            if due and not release.drain(tables, output, owner, 0.0, math.inf):
                return row, owner
            entries.forget_old(tables, experiment, experiment["clock"]["now"])
        full = output.sizes[SETTLED] == output.settled_slots.shape[1]
        full |= output.sizes[ARRIVED] + MAX_SHARING > output.arrived_slots.shape[1]
        if row == len(rows.arm) or full:
            return row, -1
        id = rows.id[row] if len(rows.id) else 0
        if id:
            entries.warm_up(tables, rows.id, row)
        if rows.arm[row] == NO_ARM:
            owner = _take_armless(tables, rows, output, row, id, now)
        else:
            owner = rows.experiment[row]
            tables.experiments[owner]["heard_at"], tables.dirty_experiments[owner] = now, True
            if id:
                _take_identified(tables, rows, output, row, id, now)
            else:
                _take_whole(tables, rows, output, row, 0, now)
        row += 1
    return row, owner


@inline
def _stamp(experiment: Record, time: float, now: float) -> float:
    """Return an event's time, or else the experiment's, or else that of the caller's clock."""
    if not math.isnan(time):
        return time
    return float(experiment["clock"]["now"]) if experiment["clock"]["timed"] else now


@inline
def _advance(experiment: Record, time: float, now: float) -> float:
    """Move the experiment's clock, and return the event's `_stamp`."""
    clock = experiment["clock"]
    if not math.isnan(time):
        if not clock["timed"]:
            experiment["began"] = experiment["lateness"]["reviewed_at"] = time
        tick(clock, time, 0.0)
    elif not clock["timed"]:
        clock["now"] = now
    return _stamp(experiment, time, now)


@inline
def _arrive(
    output: Output, arm: int, owner: int, trials: float, total: float, time: float, new: bool
) -> None:
    row, slots, values = output.sizes[ARRIVED], output.arrived_slots, output.arrived_values
    slots[0, row], slots[1, row], slots[2, row] = arm, owner, new
    values[0, row], values[1, row], values[2, row] = trials, total, time
    output.sizes[ARRIVED] += 1


@inline
def _note_delay(
    output: Output, experiment: Record, trials: float, total: float, seconds: float
) -> None:
    succeeded, bin = int(2.0 * total >= trials), 0
    while bin < len(DELAY_SECONDS) and seconds > DELAY_SECONDS[bin]:
        bin += 1
    output.delays[succeeded, bin] += 1.0
    output.delays[succeeded, len(DELAY_SECONDS) + 1] += seconds
    experiment["has_failures"] |= total == 0.0


@inline
def _take_whole(tables: Tables, rows: Input, output: Output, row: int, id: int, now: float) -> None:
    """Take an event that has both the arm and the reward, and no decision before it."""
    slot, owner, time = rows.arm[row], rows.experiment[row], rows.time[row]
    trials, total, timed = rows.trials[row], rows.total[row], not math.isnan(time)
    experiment, arm = tables.experiments[owner], tables.arms[slot]
    if _lacks_propensity(experiment, rows, row):
        return
    stamp, own = _advance(experiment, time, now), experiment["lateness"]
    late = experiment["clock"]["now"] - stamp
    _arrive(output, slot, owner, trials, total, time, True)
    # One that is further off than the wait is not late, but from another time.
    near = abs(late) <= experiment["wait"]
    if trials > 0.0:
        _note_delay(output, experiment, trials, total, max(late, 0.0))
        if near and timed:
            lateness.learn(experiment, arm, total / trials, max(late, 0.0))
    straggler = near and own["hold"] > 0.0 and stamp < arm["settled_to"]
    own["stragglers"] = min(own["stragglers"] + 1, _MOST_STRAGGLERS + 1) if straggler else 0
    if own["started_unfairly"] and not 0 < own["stragglers"] <= _MOST_STRAGGLERS:
        own["started_unfairly"] = False
        if not straggler:  # the stream goes on, so it has not gone back in time
            experiment["has_settled"], output.sizes[AFRESH] = False, owner
    holds = late < own["hold"] and own["hold"] > 0.0
    waits = near and not straggler and (holds or release.is_due(experiment))
    if (waits or id) and entries.has_room(tables, output):
        entry = entries.add(tables, id, slot, stamp, timed, trials, total)
        entries.place(tables, experiment, entry, HELD if waits else COUNTED)
        if waits:
            copy_extras(rows.extras, row, tables.extras, entry)
            set_aside(tables, slot, trials, total)
            return
    if 0 < own["stragglers"] <= _MOST_STRAGGLERS:
        # The outcomes around it have settled, so tested now it would be one of a burst.
        output.counts[STRAGGLERS] += 1
        set_aside(tables, slot, trials, total)
        own["started_unfairly"] |= experiment["has_settled"] and stamp - experiment["began"] <= late
    else:
        place = release.settle(tables, output, slot, trials, total, time)
        copy_extras(rows.extras, row, output.settled_extras, place)


@inline
def _lacks_propensity(experiment: Record, rows: Input, row: int) -> bool:
    if not experiment["units"]["needs_propensity"]:
        return False
    if rows.extras.shape[1] == 0 or math.isnan(rows.extras[row, 0]):
        rows.codes[row] = NO_PROPENSITY
    return bool(rows.codes[row] == NO_PROPENSITY)


@inline
def _covers(scope: int, experiment: Record) -> bool:
    return bool((scope == ANY_SCOPE) | (scope == experiment["scope"]))


@inline
def _is_same_decision(entry: Record, experiment: Record, stamp: float, is_outcome: bool) -> bool:
    """An id may be used again much later, but not while its decision lacks an outcome."""
    unanswered = is_outcome and entry["state"] in (WAITING, TIMED_OUT)
    return bool(unanswered or abs(stamp - entry["time"]) <= REMEMBERED_WAITS * experiment["wait"])


@subroutine
def _take_identified(
    tables: Tables, rows: Input, output: Output, row: int, id: int, now: float
) -> None:
    arm, owner, is_outcome = rows.arm[row], rows.experiment[row], not math.isnan(rows.total[row])
    experiment = tables.experiments[owner]
    stamp = _stamp(experiment, rows.time[row], now)
    same, early, sharing, is_retry = NONE, NONE, 0, False
    slot = first_with(tables, id)
    while slot != NONE:
        entry, sharing = tables.entries[slot], sharing + 1
        if entry["state"] == EARLY:
            early = slot if _covers(entry["arm"], experiment) else early
        elif _is_same_decision(entry, experiment, stamp, is_outcome):
            is_retry |= tables.arms[entry["arm"]]["experiment"] == owner
            if entry["arm"] == arm and (
                same == NONE or queue.precedes(tables.entries[same], entry)
            ):
                same = slot
        slot = next_with(tables, id, entry["chain"])
    if same == NONE and sharing >= MAX_SHARING:
        id = 0
    if is_outcome and same != NONE:
        _answer(tables, output, same, rows.trials[row], rows.total[row], stamp)
        _fill_extras(rows.extras, row, tables.extras, same)
    elif is_outcome:
        _take_whole(tables, rows, output, row, id, now)
    elif same != NONE and tables.entries[same]["decided"]:
        output.counts[REPEATED] += 1
    elif same != NONE and tables.entries[same]["state"] == COUNTED:
        tables.entries[same]["decided"] = tables.dirty_entries[same] = True
    else:
        _take_decision(tables, rows, output, row, id, now, same, NONE if is_retry else early)


@inline
def _fill_extras(source: Floats, row: int, target: Floats, to: int) -> None:
    """What the decision has said comes first."""
    for column in range(source.shape[1]):
        if math.isnan(target[to, column]):
            target[to, column] = source[row, column]


@subroutine
def _take_decision(
    tables: Tables,
    rows: Input,
    output: Output,
    row: int,
    id: int,
    now: float,
    held: int,
    early: int,
) -> None:
    """Its outcome may have come first: with the arm, and then `held`, or else `early`."""
    arm, owner, time = rows.arm[row], rows.experiment[row], rows.time[row]
    experiment, shared = tables.experiments[owner], tables.shard[0]["shared"]
    if _lacks_propensity(experiment, rows, row):
        return
    stamp = _advance(experiment, time, now)
    if not entries.has_room(tables, output):
        # Turning new decisions away loses a fair sample. Ending old ones would lose successes.
        rows.codes[row] = TOO_MANY_WAITING
        return
    slot = entries.add(tables, id, arm, stamp, not math.isnan(time), rows.trials[row], 0.0)
    entry = tables.entries[slot]
    entry["decided"] = True
    copy_extras(rows.extras, row, tables.extras, slot)
    if held != NONE:  # it moves to the time of its decision
        outcome = tables.entries[held]
        entry["trials"], entry["total"] = outcome["trials"], outcome["total"]
        _fill_extras(tables.extras, held, tables.extras, slot)
        set_aside(tables, arm, -outcome["trials"], -outcome["total"])
        entries.drop_id(tables, held)
        outcome["state"], tables.dirty_entries[held] = VOID, True
        experiment["held"] -= 1
        entries.place(tables, experiment, slot, HELD)
    else:
        entries.place(tables, experiment, slot, WAITING)
        _arrive(output, arm, owner, entry["trials"], math.nan, time, True)
    if held == NONE and early != NONE:
        outcome = tables.entries[early]
        if (
            _answer_unscaled(
                tables, output, slot, outcome["trials"], outcome["total"], outcome["time"]
            )
            >= 0
        ):
            outcome["decided"] = tables.dirty_entries[early] = True
    shared["heard_at"] = now
    _advance(shared, time, now)
    release.expire_early(tables, output, shared["clock"]["now"] - shared["wait"])


@subroutine
def _answer(
    tables: Tables, output: Output, slot: int, trials: float, total: float, stamp: float
) -> None:
    """The first outcome of a decision counts, if it comes within the wait."""
    entry = tables.entries[slot]
    owner = tables.arms[entry["arm"]]["experiment"]
    experiment = tables.experiments[owner]
    if entry["state"] in (HELD, COUNTED):
        output.counts[REPEATED] += 1
        output.counts[CONFLICTING] += entry["total"] != total
    elif entry["state"] == TIMED_OUT or stamp - entry["time"] > experiment["wait"]:
        output.counts[TOO_LATE] += 1
    else:
        entry["state"], entry["trials"], entry["total"] = HELD, trials, total
        tables.dirty_entries[slot] = tables.dirty_experiments[owner] = True
        experiment["waiting"] -= 1
        experiment["held"] += 1
        delay = max(max(stamp, experiment["clock"]["now"]) - entry["time"], 0.0)
        experiment["slowest_answer"] = max(experiment["slowest_answer"], delay)
        _note_delay(output, experiment, trials, total, delay)
        time = entry["time"] if entry["timed"] else math.nan
        _arrive(output, entry["arm"], owner, trials, total, time, False)


@subroutine
def _answer_unscaled(
    tables: Tables, output: Output, slot: int, trials: float, reward: float, stamp: float
) -> int:
    """Return what became of the reward, as `scaled` does."""
    experiment = tables.experiments[tables.arms[tables.entries[slot]["arm"]]["experiment"]]
    total, code = scaled(experiment["units"], trials, reward)
    if code >= 0:
        output.counts[CLIPS] += code == CLIPPED
        _answer(tables, output, slot, trials, total, stamp)
    return code


@subroutine
def _take_armless(
    tables: Tables, rows: Input, output: Output, row: int, id: int, now: float
) -> int:
    """Answer the id's latest decision in each experiment of the scope. Return the last of those."""
    scope, trials, reward, time = (
        rows.experiment[row],
        rows.trials[row],
        rows.total[row],
        rows.time[row],
    )
    shared, answered, early, sharing = tables.shard[0]["shared"], -1, NONE, 0
    slot = first_with(tables, id)
    while slot != NONE:
        entry, sharing = tables.entries[slot], sharing + 1
        if entry["state"] == EARLY:
            early = slot if entry["arm"] == scope else early
        else:
            owner = tables.arms[entry["arm"]]["experiment"]
            experiment = tables.experiments[owner]
            stamp, in_scope = _stamp(experiment, time, now), _covers(scope, experiment)
            if (
                in_scope
                and _is_same_decision(entry, experiment, stamp, True)
                and _is_latest(tables, slot, owner)
            ):
                experiment["heard_at"], answered = now, max(answered, owner)
                rows.codes[row] = min(
                    _answer_unscaled(tables, output, slot, trials, reward, stamp), 0
                )
        slot = next_with(tables, id, entry["chain"])
    if answered >= 0:
        return answered
    shared["heard_at"], stamp = now, _advance(shared, time, now)
    if early != NONE:
        output.counts[REPEATED] += 1
        output.counts[CONFLICTING] += tables.entries[early]["total"] != reward
    elif sharing < MAX_SHARING and entries.has_room(tables, output):
        slot = entries.add(tables, id, scope, stamp, not math.isnan(time), trials, reward)
        entries.place(tables, shared, slot, EARLY)
    else:
        rows.codes[row] = TOO_MANY_WAITING
    release.expire_early(tables, output, shared["clock"]["now"] - shared["wait"])
    return -1


@inline
def _is_latest(tables: Tables, slot: int, owner: int) -> bool:
    entry = tables.entries[slot]
    other = first_with(tables, entry["id"])
    while other != NONE:
        rival = tables.entries[other]
        own = rival["state"] != EARLY and tables.arms[rival["arm"]]["experiment"] == owner
        if own and queue.precedes(entry, rival):
            return False
        other = next_with(tables, entry["id"], rival["chain"])
    return True
