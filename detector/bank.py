"""The memory of any number of detectors."""

from collections.abc import Mapping

import numpy as np

from detector.compiled import Ints, Table, grown
from detector.glr import STATE
from detector.hull import MAX_DEPTH, VERTEX, copy_chains
from detector.schema import Schema, copy_fields

# With no slack, a detector works out its bound again at its next step.
_BOUND = ("slack", "anchor", "success_cost", "failure_cost", "precision")
_SCHEMA = Schema(STATE, unsaved=("delta", "proven", *_BOUND))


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

    def dump(self, arms: Ints) -> dict[str, Table]:
        """Return these detectors' states, and their chains packed into one array."""
        lengths = self.states["lengths"][arms]
        vertices = np.empty(lengths.sum(), VERTEX)
        copy_chains(self.hull, arms, lengths, vertices, False)
        return {"states": _SCHEMA.dump(self.states, arms), "vertices": vertices}

    def load(self, arms: Ints, saved: Mapping[str, Table]) -> None:
        """Take back what `dump` returned. Thresholds are settings, so `tune` must follow."""
        _SCHEMA.load(self.states, arms, saved["states"])
        lengths = self.states["lengths"][arms]
        if not ((lengths >= 0) & (lengths <= MAX_DEPTH)).all():
            raise ValueError("a detector's chain has an impossible length")
        vertices = np.zeros(lengths.sum(), VERTEX)
        copy_fields(vertices, saved["vertices"])
        copy_chains(self.hull, arms, lengths, vertices, True)
