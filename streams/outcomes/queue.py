"""A priority queue of entries by time, linked through the entries, so that each experiment has one.

Entries that come in order form a list. The others go to a pairing heap (Fredman, Sedgewick, Sleator
and Tarjan, 1986).
"""

import numpy as np

from detector.compiled import Record, Table, inline, subroutine
from streams.outcomes.tables import NONE


@inline
def precedes(one: Record, other: Record) -> bool:
    if one["time"] != other["time"]:
        return bool(one["time"] < other["time"])
    return bool(np.int32(one["number"] - other["number"]) < 0)


@inline
def push(queue: Record, entries: Table, slot: int) -> None:
    entries[slot]["next"] = entries[slot]["child"] = NONE
    if queue["first"] == NONE:
        queue["first"] = queue["last"] = slot
    elif precedes(entries[queue["last"]], entries[slot]):
        entries[queue["last"]]["next"] = slot
        queue["last"] = slot
    else:
        queue["heap"] = _meld(entries, queue["heap"], slot)


@inline
def peek(queue: Record, entries: Table) -> int:
    first, root = queue["first"], queue["heap"]
    if root == NONE or (first != NONE and precedes(entries[first], entries[root])):
        return int(first)
    return int(root)


@inline
def pop(queue: Record, entries: Table, slot: int) -> None:
    """Remove the entry that `peek` has returned."""
    if slot == queue["first"]:
        queue["first"] = entries[slot]["next"]
    else:
        queue["heap"] = _paired(entries, entries[slot]["child"])


@inline
def _meld(entries: Table, one: int, other: int) -> int:
    if one == NONE or other == NONE:
        return one + other
    if precedes(entries[other], entries[one]):
        one, other = other, one
    entries[other]["next"], entries[one]["child"] = entries[one]["child"], other
    return one


@subroutine
def _paired(entries: Table, sibling: int) -> int:
    """Meld siblings in pairs from the first, and then the pairs from the last."""
    pairs = root = NONE
    while sibling != NONE:
        partner = entries[sibling]["next"]
        rest = entries[partner]["next"] if partner != NONE else NONE
        pair = _meld(entries, sibling, partner)
        entries[pair]["next"], pairs, sibling = pairs, pair, rest
    while pairs != NONE:
        rest = entries[pairs]["next"]
        root, pairs = _meld(entries, root, pairs), rest
    return root
