"""The memory of any number of detectors."""

import numpy as np

from detector.compiled import Ints, Table, grown
from detector.glr import STATE
from detector.hull import MAX_DEPTH, VERTEX, copy_chains


class DetectorBank:
    """One detector a slot. Kernels call `glr.step(bank.states[arm], bank.hull, arm, ...)`."""

    def __init__(self, arms: int = 1) -> None:
        self.states: Table = np.zeros(arms, STATE)
        self.hull: Table = np.zeros((MAX_DEPTH, arms, 2), VERTEX)

    def reserve(self, arms: int) -> None:
        if arms <= len(self.states):
            return
        depth, known = self.states["lengths"].max(initial=0), len(self.states)
        self.states = grown(self.states, arms)
        hull = np.zeros((MAX_DEPTH, len(self.states), 2), VERTEX)
        hull[:depth, :known] = self.hull[:depth]
        self.hull = hull

    def open(self, arm: int, delta: float, proven: bool = False) -> None:
        """Start a new detector in a slot."""
        self.reserve(arm + 1)
        self.states[arm] = 0
        self.tune(arm, delta, proven)

    def tune(self, arms: int | Ints, delta: float, proven: bool) -> None:
        """Change the threshold, from the next step on."""
        self.states["delta"][arms] = delta
        self.states["proven"][arms] = proven
        self.states["slack"][arms] = 0.0

    def vertices(self, arms: Ints) -> Table:
        """Return the arms' chains, packed. With `states[arms]`, that is all there is to save."""
        lengths = self.states["lengths"][arms]
        packed = np.empty(lengths.sum(), VERTEX)
        copy_chains(self.hull, arms, lengths, packed, False)
        return packed

    def restore_vertices(self, arms: Ints, packed: Table) -> None:
        """Take back what `vertices` returned, once `states[arms]` is back."""
        lengths = self.states["lengths"][arms]
        if not ((lengths >= 0) & (lengths <= MAX_DEPTH)).all() or lengths.sum() != len(packed):
            raise ValueError("the detectors' chains do not match their lengths")
        copy_chains(self.hull, arms, lengths, packed, True)
