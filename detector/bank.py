"""The memory of any number of detectors."""

from collections.abc import Mapping

import numpy as np

from detector import continuous
from detector.compiled import Ints, Table, grown
from detector.glr import STATE
from detector.hull import MAX_DEPTH, VERTEX, copy_chains
from detector.schema import Schema, copy_fields
from detector.walk import SPLIT

# With no slack, a detector works out its bound again at its next step.
_BOUND = ("slack", "anchor", "success_cost", "failure_cost", "precision")
_SCHEMA = Schema(STATE, unsaved=("delta", "proven", *_BOUND))
_CONTINUOUS_SCHEMA = Schema(continuous.STATE, unsaved=("delta", "proven", "least", "alarm"))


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
        vertices = _packed(self.hull, arms, self.states["lengths"][arms])
        return {"states": _SCHEMA.dump(self.states, arms), "vertices": vertices}

    def load(self, arms: Ints, saved: Mapping[str, Table]) -> None:
        """Take back what `dump` returned. Thresholds are settings, so `tune` must follow."""
        _SCHEMA.load(self.states, arms, saved["states"])
        _unpack(self.hull, arms, self.states["lengths"][arms], saved["vertices"])


class ContinuousBank:
    """The same for `continuous.step`. The memory of a slot that is never used is never touched."""

    def __init__(self, arms: int = 1) -> None:
        self.states: Table = np.zeros(arms, continuous.STATE)
        self.hull: Table = np.zeros((MAX_DEPTH, 2 * arms, 2), SPLIT)

    def enlarged(self, arms: int, used: Ints) -> "ContinuousBank":
        bank, places = ContinuousBank(arms), _places(used)
        depth = self._lengths(used).max(initial=0)
        bank.states[used], bank.hull[:depth, places] = self.states[used], self.hull[:depth, places]
        return bank

    def tune(self, arms: Ints, delta: float, proven: bool) -> None:
        for arm in arms:
            continuous.tune(self.states[arm], delta, proven)

    def dump(self, arms: Ints) -> dict[str, Table]:
        vertices = _packed(self.hull, _places(arms), self._lengths(arms))
        return {"states": _CONTINUOUS_SCHEMA.dump(self.states, arms), "vertices": vertices}

    def load(self, arms: Ints, saved: Mapping[str, Table]) -> None:
        _CONTINUOUS_SCHEMA.load(self.states, arms, saved["states"])
        _unpack(self.hull, _places(arms), self._lengths(arms), saved["vertices"])

    def _lengths(self, arms: Ints) -> Table:
        return self.states["walks"]["lengths"][arms].reshape(-1, 2)


def _places(arms: Ints) -> Ints:
    """Return where the hull has the chains of these arms' two walks."""
    return (2 * arms[:, None] + np.arange(2)).ravel()


def _packed(hull: Table, places: Ints, lengths: Table) -> Table:
    vertices = np.empty(lengths.sum(), hull.dtype)
    copy_chains(hull, places, lengths, vertices, False)
    return vertices


def _unpack(hull: Table, places: Ints, lengths: Table, saved: Table) -> None:
    if not ((lengths >= 0) & (lengths <= MAX_DEPTH)).all():
        raise ValueError("a detector's chain has an impossible length")
    vertices = np.zeros(lengths.sum(), hull.dtype)
    copy_fields(vertices, saved)
    copy_chains(hull, places, lengths, vertices, True)
