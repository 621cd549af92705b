"""Lets outcomes settle in the order of their decisions, and decisions time out."""

import math

from detector.compiled import Floats, Ints, Record, inline, subroutine
from streams.outcomes import entries, queue
from streams.outcomes.tables import (
    COUNTED,
    HELD,
    NONE,
    ORPHANS,
    TIMED_OUT,
    TIMEOUTS,
    VOID,
    WAITING,
    Output,
    Tables,
)

SETTLED, ARRIVED, AFRESH = range(3)  # in `Output.sizes`
_UNDECIDED_SHARE = 0.25  # with more of them for each decision, outcomes without one are usual


@inline
def settle(
    tables: Tables, output: Output, slot: int, trials: float, total: float, time: float
) -> int:
    """Append a row for this arm, and return its place."""
    arm, row = tables.arms[slot], int(output.sizes[SETTLED])
    slots, values = output.settled_slots, output.settled_values
    slots[0, row], slots[1, row], slots[2, row] = slot, arm["experiment"], output.sizes[ARRIVED]
    values[0, row], values[1, row], values[2, row] = trials, total, time
    values[3, row] = tables.experiments[arm["experiment"]]["lag"]["doubt_until"]
    output.sizes[SETTLED] += 1
    if time <= tables.experiments[arm["experiment"]]["clock"]["now"]:  # neither unknown nor wild
        arm["settled_to"] = max(arm["settled_to"], time)
    tables.experiments[arm["experiment"]]["has_settled"] = tables.dirty_arms[slot] = True
    return row


@inline
def set_aside(tables: Tables, slot: int, trials: float, total: float) -> None:
    """Count in an arm's totals what its detector has not seen."""
    arm, tables.dirty_arms[slot] = tables.arms[slot], True
    arm["trials"] += trials
    arm["total"] += total


@inline
def copy_extras(source: Floats, row: int, target: Floats, to: int) -> None:
    for column in range(target.shape[1]):
        target[to, column] = source[row, column] if column < source.shape[1] else math.nan


@inline
def is_due(experiment: Record) -> bool:
    """Whether `drain` may have anything to do."""
    return bool(experiment["order"]["first"] != NONE or experiment["order"]["heap"] != NONE)


@inline
def needs_decisions(experiment: Record) -> bool:
    """Where failures are only timeouts, a success without its decision would raise the mean."""
    rare = experiment["undecided"] < _UNDECIDED_SHARE * experiment["decisions"]
    return bool(experiment["has_timeouts"] and not experiment["has_failures"] and rare)


@inline
def waited_to(experiment: Record) -> float:
    """Return the time before which waits are over.

    A jump of the clock is not time waited, since it may be a producer's error or a restart.
    """
    since: float = experiment["clock"]["now"] - experiment["wait"]
    if since < experiment["jumped_to"] <= experiment["clock"]["now"]:
        since -= experiment["jumped_to"] - experiment["jumped_from"]
    return since


@subroutine
def drain(tables: Tables, output: Output, owner: int, idle: float, tested_to: float) -> bool:
    """Release what is due, if nothing has come for `idle` seconds. Say whether all of it fitted.

    Quiet releases nothing until it has lasted a whole hold or wait, so that a pause in the stream
    changes no result. From the first row after `tested_to` that may lack its counterpart, rows are
    only set aside.
    """
    experiment = tables.experiments[owner]
    now, wait = experiment["clock"]["now"], experiment["wait"]
    hold = experiment["lateness"]["hold"]
    timeouts_to = math.inf if idle >= wait else waited_to(experiment)
    outcomes_to = math.inf if idle >= hold else now - hold
    tested = True
    while output.sizes[SETTLED] < output.settled_slots.shape[1]:
        slot = queue.peek(experiment["order"], tables.entries)
        entry = tables.entries[slot]
        state = entry["state"]
        if slot == NONE:
            return True
        unpaired = state == WAITING or (state == HELD and _is_orphan(experiment, entry))
        if unpaired and entry["time"] >= timeouts_to:
            return True
        if state != WAITING and state != VOID and entry["time"] > outcomes_to:
            return True
        queue.pop(experiment["order"], tables.entries, slot)
        tables.dirty_experiments[owner] = True
        if state != VOID:
            if state == WAITING or (hold > 0.0 and not entry["decided"]):
                tested &= entry["time"] <= tested_to
            _release(tables, output, experiment, slot, tested)
        if entry["id"]:
            entries.place(tables, experiment, slot, TIMED_OUT if state == WAITING else COUNTED)
        else:
            entries.remove(tables, slot)
    return False


@subroutine
def drain_each(
    tables: Tables, output: Output, owners: Ints, idle: Floats, tested_to: Floats
) -> int:
    """Return how many of these experiments are done."""
    for done in range(len(owners)):
        if not drain(tables, output, owners[done], idle[owners[done]], tested_to[owners[done]]):
            return done
    return len(owners)


@inline
def _is_orphan(experiment: Record, entry: Record) -> bool:
    return bool(entry["id"] and not entry["decided"] and needs_decisions(experiment))


@inline
def _release(tables: Tables, output: Output, experiment: Record, slot: int, tested: bool) -> None:
    entry = tables.entries[slot]
    arm, trials, total = entry["arm"], entry["trials"], entry["total"]
    tables.arms[arm]["unsettled"] -= 1
    if entry["state"] == WAITING:
        experiment["waiting"] -= 1
        experiment["has_timeouts"] = True
        output.counts[TIMEOUTS] += 1
        # With no range, no answer earns nothing. But as a delay or a cost, that would be the best.
        if experiment["units"]["lower_is_better"]:
            worst = experiment["worst"]
            second = min(worst["second"], worst["second_before"])
            total = trials * (second if second < 0.0 else worst["lowest"])
    else:
        experiment["held"] -= 1
    if not entry["decided"]:
        set_aside(tables, arm, -trials, -total)
        if _is_orphan(experiment, entry):
            output.counts[ORPHANS] += 1
            return
    if tested:
        time = entry["time"] if entry["timed"] else math.nan
        row = settle(tables, output, arm, trials, total, time)
        copy_extras(tables.extras, slot, output.settled_extras, row)
    else:
        set_aside(tables, arm, trials, total)
        reached = min(entry["time"], experiment["clock"]["now"])
        tables.arms[arm]["settled_to"] = max(tables.arms[arm]["settled_to"], reached)


@subroutine
def expire_early(tables: Tables, output: Output, before: float, most: int) -> None:
    """Give up on the decisions of outcomes that came first."""
    memory = tables.shard[0]["shared"]["memory"]
    for _ in range(most):
        slot = queue.peek(memory, tables.entries)
        if slot == NONE or tables.entries[slot]["time"] >= before:
            return
        queue.pop(memory, tables.entries, slot)
        output.counts[ORPHANS] += not tables.entries[slot]["decided"]
        entries.remove(tables, slot)
