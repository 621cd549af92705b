"""Numbers the (experiment, arm) pairs, so that Python sees each spelling of a pair only once.

Kernels know a spelling by a 64-bit hash under a random seed. Among 500,000 names, the chance that
any two share one is below one in a hundred million.
"""

import secrets
import sys

import numpy as np

from detector.compiled import Ints, inline, kernel

UNKNOWN = -1


class Names:
    def __init__(self) -> None:
        self.pairs: list[tuple[str, str]] = []
        self.seed = secrets.randbits(63)
        self.slots: Ints = np.full((1024, 2), UNKNOWN, np.int64)  # (hash, key), at most half full
        self.spellings = 0
        self._keys: dict[tuple[str, str], int] = {}

    def key_of(self, experiment: str, arm: str) -> int:
        pair = (sys.intern(experiment), arm)
        key = self._keys.setdefault(pair, len(self.pairs))
        if key == len(self.pairs):
            self.pairs.append(pair)
        return key

    def learn(self, hashes: Ints, keys: Ints) -> None:
        entries = np.column_stack((hashes, keys))
        self.spellings += len(entries)
        if 2 * self.spellings > len(self.slots):
            entries = np.concatenate((self.slots[self.slots[:, 1] != UNKNOWN], entries))
            self.slots = np.full((2 << self.spellings.bit_length(), 2), UNKNOWN, np.int64)
        _insert(self.slots, entries)


@inline
def slot_of(slots: Ints, hashed: int) -> int:
    """Return the slot that holds this hash, or else the free one where it belongs."""
    last = len(slots) - 1
    slot = hashed & last
    while slots[slot, 0] != hashed and slots[slot, 1] != UNKNOWN:
        slot = (slot + 1) & last
    return slot


@kernel
def _insert(slots: Ints, entries: Ints) -> None:
    for entry in range(len(entries)):
        slot = slot_of(slots, entries[entry, 0])
        slots[slot, 0], slots[slot, 1] = entries[entry, 0], entries[entry, 1]
