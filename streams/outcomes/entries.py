"""Gives out entries within the limit, finds them by id, and takes them back."""

import math

from detector.compiled import Ints, Record, inline, prefetch, subroutine
from streams.outcomes import queue
from streams.outcomes.tables import (
    COUNTED,
    EARLY,
    FORGOTTEN,
    FREE,
    HELD,
    NONE,
    TIMED_OUT,
    VOID,
    WAITING,
    Output,
    Tables,
)

MAX_SHARING = 256  # arms and experiments that one id is looked for in
# An id is remembered for this many waits, and for longer while no more than so many ids are.
REMEMBERED_WAITS, _SPARE_MEMORY = 2.0, 250_000
_SWEEPS = 16


@inline
def first_with(tables: Tables, id: int) -> int:
    return next_with(tables, id, tables.buckets[id & (len(tables.buckets) - 1)])


@inline
def next_with(tables: Tables, id: int, slot: int) -> int:
    """Go along a chain from `slot`, to an entry with this id."""
    while slot != NONE and tables.entries[slot]["id"] != id:
        slot = tables.entries[slot]["chain"]
    return slot


@inline
def warm_up(tables: Tables, ids: Ints, row: int) -> None:
    """Have the processor fetch what the next rows will look up, while it works on this one."""
    mask, last = len(tables.buckets) - 1, len(ids) - 1
    prefetch(tables.buckets, ids[min(row + 16, last)] & mask)
    prefetch(tables.entries, tables.buckets[ids[min(row + 8, last)] & mask])


@inline
def has_room(tables: Tables, output: Output) -> bool:
    """At the limit, ids of settled decisions are forgotten early to make room."""
    shard = tables.shard[0]
    # Looking at every experiment is worth it only for enough ids.
    if shard["entries"] >= shard["limit"] and _SWEEPS * shard["remembered"] > len(
        tables.experiments
    ):
        output.counts[FORGOTTEN] += _forget_oldest_part(tables)
    return bool(shard["entries"] < shard["limit"])


@subroutine
def _forget_oldest_part(tables: Tables) -> int:
    """Forget at least a sixteenth of the ids, by their age in waits. Return how many were young."""
    shard, young = tables.shard[0], 0
    enough = shard["remembered"] * (_SWEEPS - 1) // _SWEEPS
    first = _SWEEPS if shard["remembered"] > _SWEEPS * len(tables.experiments) else 0
    for sweep in range(first, -1, -1):
        for number in range(len(tables.experiments)):
            experiment = tables.experiments[number]
            now, span = experiment["clock"]["now"], REMEMBERED_WAITS * experiment["wait"]
            _forget_before(tables, experiment, now - span, 0)
            young += _forget_before(
                tables, experiment, now - span * sweep / _SWEEPS if sweep else math.inf, 0
            )
        if shard["remembered"] <= enough:
            break
    return young


@inline
def add(
    tables: Tables, id: int, arm: int, time: float, timed: bool, trials: float, total: float
) -> int:
    """`has_room` must come before, and `place` after."""
    shard = tables.shard[0]
    slot: int = shard["free"]
    if slot == NONE:
        slot = shard["used"] = shard["used"] + 1
    else:
        shard["free"] = tables.entries[slot]["next"]
    entry = tables.entries[slot]
    entry["id"], entry["arm"], entry["time"], entry["timed"] = id, arm, time, timed
    entry["trials"], entry["total"], entry["decided"] = trials, total, False
    entry["number"] = shard["number"]
    shard["number"] += 1
    _enter(tables, slot)
    return slot


@inline
def _enter(tables: Tables, slot: int) -> None:
    entry = tables.entries[slot]
    tables.shard[0]["entries"] += 1
    if entry["id"]:
        bucket = entry["id"] & (len(tables.buckets) - 1)
        entry["chain"], tables.buckets[bucket] = tables.buckets[bucket], slot


@inline
def place(tables: Tables, experiment: Record, slot: int, state: int) -> None:
    """Give a state to an entry that is in no queue, and put it in the queue of that state."""
    tables.entries[slot]["state"], tables.dirty_entries[slot] = state, True
    if state in (COUNTED, TIMED_OUT, EARLY):
        tables.shard[0]["remembered"] += state != EARLY
        queue.push(experiment["memory"], tables.entries, slot)
    else:
        experiment["waiting"] += state == WAITING
        experiment["held"] += state == HELD
        tables.arms[tables.entries[slot]["arm"]]["unsettled"] += state != VOID
        queue.push(experiment["order"], tables.entries, slot)


@inline
def drop_id(tables: Tables, slot: int) -> None:
    entry = tables.entries[slot]
    if entry["id"]:
        bucket = entry["id"] & (len(tables.buckets) - 1)
        before = tables.buckets[bucket]
        if before == slot:
            tables.buckets[bucket] = entry["chain"]
        else:
            while tables.entries[before]["chain"] != slot:
                before = tables.entries[before]["chain"]
            tables.entries[before]["chain"] = entry["chain"]
        entry["id"] = 0


@inline
def remove(tables: Tables, slot: int) -> None:
    """Free an entry that is in no queue."""
    shard, entry = tables.shard[0], tables.entries[slot]
    drop_id(tables, slot)
    entry["state"], tables.dirty_entries[slot] = FREE, True
    entry["next"], shard["free"] = shard["free"], slot
    shard["entries"] -= 1


@inline
def forget_old(tables: Tables, experiment: Record, now: float) -> None:
    if tables.shard[0]["remembered"] > _SPARE_MEMORY:
        horizon = now - REMEMBERED_WAITS * experiment["wait"]
        _forget_before(tables, experiment, horizon, _SPARE_MEMORY)


@subroutine
def _forget_before(tables: Tables, experiment: Record, horizon: float, spare: int) -> int:
    """Return how many ids were forgotten."""
    shard = tables.shard[0]
    before = shard["remembered"]
    while shard["remembered"] > spare:
        slot = queue.peek(experiment["memory"], tables.entries)
        if slot == NONE or tables.entries[slot]["time"] >= horizon:
            break
        queue.pop(experiment["memory"], tables.entries, slot)
        remove(tables, slot)
        shard["remembered"] -= 1
    return int(before - shard["remembered"])


@subroutine
def relink(tables: Tables) -> None:
    """Build the index, the queues and the counts from the entries alone."""
    shard = tables.shard[0]
    shard["free"] = shard["entries"] = shard["remembered"] = 0
    for bucket in range(len(tables.buckets)):
        if tables.buckets[bucket]:  # pages that are only read take no memory
            tables.buckets[bucket] = NONE
    _unlink(shard["shared"])
    for number in range(len(tables.experiments)):
        _unlink(tables.experiments[number])
    for number in range(len(tables.arms)):
        tables.arms[number]["unsettled"] = 0
    for slot in range(1, shard["used"] + 1):
        entry, dirty = tables.entries[slot], tables.dirty_entries[slot]
        if entry["state"] == FREE:
            entry["next"], shard["free"] = shard["free"], slot
            continue
        _enter(tables, slot)
        early = entry["state"] == EARLY
        owner = 0 if early else tables.arms[entry["arm"]]["experiment"]
        place(tables, shard["shared"] if early else tables.experiments[owner], slot, entry["state"])
        tables.dirty_entries[slot] = dirty


@inline
def _unlink(experiment: Record) -> None:
    order, memory = experiment["order"], experiment["memory"]
    order["first"] = order["heap"] = memory["first"] = memory["heap"] = NONE
    experiment["waiting"] = experiment["held"] = 0
