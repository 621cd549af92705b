"""A map from 64-bit hashes to numbers, which Python fills and kernels read."""

import numpy as np

from detector.compiled import Ints, inline, kernel

UNKNOWN = -1


class HashTable:
    def __init__(self) -> None:
        self.slots: Ints = np.full((64, 2), UNKNOWN, np.int64)  # (hash, number), at most half full
        self.added = 0

    def add(self, hashes: Ints, numbers: Ints) -> None:
        entries = np.column_stack((hashes, numbers))
        self.added += len(entries)
        if 2 * self.added > len(self.slots):
            entries = np.concatenate((self.slots[self.slots[:, 1] != UNKNOWN], entries))
            self.slots = np.full((2 << self.added.bit_length(), 2), UNKNOWN, np.int64)
        _insert(self.slots, entries)


@inline
def look_up(slots: Ints, hashed: int) -> int:
    return int(slots[_slot_of(slots, hashed), 1])


@inline
def _slot_of(slots: Ints, hashed: int) -> int:
    """Return the slot that holds this hash, or else the free one where it belongs."""
    last = len(slots) - 1
    slot = hashed & last
    while slots[slot, 0] != hashed and slots[slot, 1] != UNKNOWN:
        slot = (slot + 1) & last
    return slot


@kernel
def _insert(slots: Ints, entries: Ints) -> None:
    for entry in range(len(entries)):
        slot = _slot_of(slots, entries[entry, 0])
        slots[slot, 0], slots[slot, 1] = entries[entry, 0], entries[entry, 1]
