"""The compiled pass over a batch: it drops repeats, and joins outcomes to their decisions."""

import math

from detector.compiled import Floats, Record, inline, prefetch, subroutine
from streams.experiments.units import CLIPPED, TOO_MANY_WAITING, scaled
from streams.outcomes import entries, queue, release, whole
from streams.outcomes.ahead import AHEAD, prefetch_row
from streams.outcomes.entries import MAX_SHARING, REMEMBERED_WAITS, first_with, next_with
from streams.outcomes.intake import (
    ANY_SCOPE,
    NO_ARM,
    Input,
    advance,
    arrive,
    lacks_propensity,
    note_delay,
    stamp_of,
    start_of_wait,
)
from streams.outcomes.release import AFRESH, ARRIVED, SETTLED, copy_extras, set_aside
from streams.outcomes.tables import (
    CLIPS,
    CONFLICTING,
    COUNTED,
    EARLY,
    HELD,
    NONE,
    REPEATED,
    TIMED_OUT,
    TOO_LATE,
    VOID,
    WAITING,
    Output,
    Tables,
)

_LONGEST_LAG_WAITS = 6.0  # of the decisions behind their outcomes
_CACHED_EXPERIMENTS = 512  # about as many rows as stay in the processor's cache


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
        if len(tables.experiments) > _CACHED_EXPERIMENTS:
            _fetch_ahead(tables, rows, row)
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
                whole.take(tables, rows, output, row, 0, now)
        row += 1
    return row, owner


@inline
def _fetch_ahead(tables: Tables, rows: Input, row: int) -> None:
    """With many experiments, most of the time would go on cache misses."""
    row = min(row + AHEAD, len(rows.arm) - 1)
    if rows.arm[row] != NO_ARM:
        prefetch(tables.arms, rows.arm[row])
        prefetch_row(tables.experiments, rows.experiment[row])


@inline
def _covers(scope: int, experiment: Record) -> bool:
    return bool((scope == ANY_SCOPE) | (scope == experiment["scope"]))


@inline
def _is_same_decision(entry: Record, experiment: Record, stamp: float, is_outcome: bool) -> bool:
    """An id may be used again much later, but not while its decision lacks an outcome."""
    unanswered = is_outcome and entry["state"] in (WAITING, TIMED_OUT)
    # An entry may have a later time than its stamp: see `start_of_wait` and `lag.dither`.
    apart = stamp - entry["time"]
    apart = apart if entry["decided"] or experiment["lag"]["rung"] else abs(apart)
    return bool(unanswered or apart <= REMEMBERED_WAITS * experiment["wait"])


@subroutine
def _take_identified(
    tables: Tables, rows: Input, output: Output, row: int, id: int, now: float
) -> None:
    arm, owner, is_outcome = rows.arm[row], rows.experiment[row], not math.isnan(rows.total[row])
    experiment = tables.experiments[owner]
    stamp = stamp_of(experiment, rows.time[row], now)
    same, early, stale, sharing, is_retry = NONE, NONE, NONE, 0, False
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
        elif entry["arm"] == arm and entry["state"] in (COUNTED, TIMED_OUT):
            stale = slot
        slot = next_with(tables, id, entry["chain"])
    if stale != NONE:  # or else an id that is used again and again would reach `MAX_SHARING`
        entries.drop_id(tables, stale)
        tables.dirty_entries[stale] = True
    if same == NONE and sharing >= MAX_SHARING:
        id = 0
    if is_outcome and same != NONE:
        _answer(tables, output, same, rows.trials[row], rows.total[row], rows.time[row])
        _fill_extras(rows.extras, row, tables.extras, same)
    elif is_outcome:
        whole.take(tables, rows, output, row, id, now)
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
    if lacks_propensity(experiment, rows, row):
        return
    stamp = start_of_wait(experiment, advance(experiment, time, now))
    experiment["decisions"] += 1
    shared["heard_at"] = now
    advance(shared, time, now)
    if early == NONE:
        release.expire_early(tables, output, release.waited_to(shared), len(tables.entries))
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
        experiment["undecided"] -= 1
        tables.arms[arm]["unsettled"] -= 1
        entries.place(tables, experiment, slot, HELD)
    else:
        entries.place(tables, experiment, slot, WAITING)
        arrive(output, arm, owner, entry["trials"], math.nan, time, True)
    if held == NONE and early != NONE:
        outcome = tables.entries[early]
        time = outcome["time"] if outcome["timed"] else math.nan
        if _answer_unscaled(tables, output, slot, outcome["trials"], outcome["total"], time) >= 0:
            outcome["decided"] = tables.dirty_entries[early] = True


@subroutine
def _answer(
    tables: Tables, output: Output, slot: int, trials: float, total: float, time: float
) -> None:
    """The first outcome of a decision counts, if it comes within the wait."""
    entry = tables.entries[slot]
    owner = tables.arms[entry["arm"]]["experiment"]
    experiment = tables.experiments[owner]
    took = time - entry["time"] if entry["timed"] else math.nan
    if entry["state"] in (HELD, COUNTED):
        output.counts[REPEATED] += 1
        output.counts[CONFLICTING] += entry["total"] != total
    elif entry["state"] == TIMED_OUT or took > experiment["wait"]:
        output.counts[TOO_LATE] += 1
    else:
        entry["state"], entry["trials"], entry["total"] = HELD, trials, total
        tables.dirty_entries[slot] = tables.dirty_experiments[owner] = True
        experiment["waiting"] -= 1
        experiment["held"] += 1
        delay = max(experiment["clock"]["now"] - entry["time"], took if took > 0.0 else 0.0)
        experiment["slowest_answer"] = max(experiment["slowest_answer"], delay)
        note_delay(output, experiment, trials, total, delay)
        decided_at = entry["time"] if entry["timed"] else math.nan
        arrive(output, entry["arm"], owner, trials, total, decided_at, False)


@subroutine
def _answer_unscaled(
    tables: Tables, output: Output, slot: int, trials: float, reward: float, time: float
) -> int:
    """Return what became of the reward, as `scaled` does."""
    experiment = tables.experiments[tables.arms[tables.entries[slot]["arm"]]["experiment"]]
    total, code = scaled(experiment["units"], trials, reward)
    if code >= 0:
        output.counts[CLIPS] += code == CLIPPED
        _answer(tables, output, slot, trials, total, time)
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
            stamp, in_scope = stamp_of(experiment, time, now), _covers(scope, experiment)
            if (
                in_scope
                and _is_same_decision(entry, experiment, stamp, True)
                and _is_latest(tables, slot, owner, stamp)
            ):
                experiment["heard_at"], answered = now, max(answered, owner)
                rows.codes[row] = min(
                    _answer_unscaled(tables, output, slot, trials, reward, time), 0
                )
        slot = next_with(tables, id, entry["chain"])
    if answered >= 0:
        return answered
    # Only decisions move the shared clock, so that an outcome outlasts a lag of their topic.
    shared["heard_at"], stamp = now, start_of_wait(shared, stamp_of(shared, time, now))
    if early != NONE:
        output.counts[REPEATED] += 1
        output.counts[CONFLICTING] += tables.entries[early]["total"] != reward
        return -1
    # Decisions may also have ended for good. With two at most, a wild time costs little.
    release.expire_early(tables, output, stamp - _LONGEST_LAG_WAITS * shared["wait"], 2)
    if sharing < MAX_SHARING and entries.has_room(tables, output):
        slot = entries.add(tables, id, scope, stamp, stamp == time, trials, reward)
        entries.place(tables, shared, slot, EARLY)
    else:
        rows.codes[row] = TOO_MANY_WAITING
    return -1


@inline
def _is_latest(tables: Tables, slot: int, owner: int, stamp: float) -> bool:
    """Whether it is the last attempt made by then, or the first of all if none was."""
    entry = tables.entries[slot]
    other = first_with(tables, entry["id"])
    while other != NONE:
        rival = tables.entries[other]
        own = rival["state"] != EARLY and tables.arms[rival["arm"]]["experiment"] == owner
        if own and queue.precedes(entry, rival) and rival["time"] <= stamp:
            return False
        if own and queue.precedes(rival, entry) and entry["time"] > stamp:
            return False
        other = next_with(tables, entry["id"], rival["chain"])
    return True
