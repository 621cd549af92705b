"""How an experiment's next decisions are shared among its arms."""

from bisect import bisect_right
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from random import Random
from typing import Any

import numpy as np

from detector.compiled import Bools, Floats, Table, kernel
from streams.config.shares import Share
from streams.engine.shares import Bounds
from streams.names import folded

_SUSPECTS_SHARE = 0.25


class NoSuchArmError(Exception):
    """A request names an arm that the experiment lacks, or leaves it no arm to choose."""

    @classmethod
    def unknown(cls, arm: str) -> "NoSuchArmError":
        return cls(
            f"there is no arm {arm!r}; an arm exists once it has a reward, or is listed under "
            "`arms` in the settings"
        )

    @classmethod
    def none_left(cls) -> "NoSuchArmError":
        return cls("none of the eligible arms is in service")


@dataclass(frozen=True)
class Allocation:
    weights: dict[str, float]  # of the arms that may be chosen, the most promising first
    points: dict[str, list[list[float]]] = field(default_factory=dict)  # equally likely, by arm
    may_block: bool = field(default=False, compare=False)  # working it out again may hang
    experiment: str | None = field(default=None, compare=False)  # as this instance's engine has it
    shares: dict[str, Share] = field(default_factory=dict)  # of those arms that have bounds
    out_of_service: list[str] = field(default_factory=list)  # the retired and the drained arms

    def among(self, eligible: Collection[str]) -> "Allocation":
        """Without the backend at hand: the excluded arms' traffic goes to the best of the rest."""
        if unknown := [arm for arm in eligible if folded(arm) not in self._ranks]:
            raise NoSuchArmError.unknown(min(unknown))
        ranked = sorted({self._ranks[folded(arm)] for arm in eligible})
        if not (arms := [arm for _, arm in ranked if arm in self.weights]):
            raise NoSuchArmError.none_left()
        every = np.ones(len(arms), np.bool_)
        shares = {i: self.shares[arm] for i, arm in enumerate(arms) if arm in self.shares}
        weights = np.array([self.weights[arm] for arm in arms])
        weights = Bounds.of(shares, len(arms)).among(every).fit(weights, every, _all_to_the_first)
        return Allocation(dict(zip(arms, weights.tolist(), strict=True)), self.points)

    def without(self, is_retired: Callable[[str], bool]) -> "Allocation":
        """Take further arms out of service."""
        if not (retired := {arm: None for arm in self.weights if is_retired(arm)}):
            return self
        rest = self.among([arm for arm in self.weights if arm not in retired])
        return replace(self, weights=rest.weights, out_of_service=[*self.out_of_service, *retired])

    @cached_property
    def _ranks(self) -> dict[str, tuple[int, str]]:
        """Each known arm's place and spelling, by its folded name."""
        arms = enumerate([*self.weights, *self.out_of_service])
        return {folded(arm): (rank, arm) for rank, arm in reversed(list(arms))}

    def draw(self, random: Random) -> dict[str, Any]:
        """Return a decision: `arm`, `propensity` and, from a tuning backend, `point`."""
        arms, edges = self.cumulative_weights
        arm = arms[bisect_right(edges, random.random() * edges[-1], hi=len(arms) - 1)]
        decision: dict[str, Any] = {"arm": arm, "propensity": self.weights[arm]}
        if arm in self.points:
            point = random.choice(self.points[arm])
            decision["point"] = point[0] if len(point) == 1 else point
        return decision

    @cached_property
    def cumulative_weights(self) -> tuple[list[str], list[float]]:
        """The arms that can be drawn, and the running sum of their weights."""
        arms = [arm for arm, weight in self.weights.items() if weight > 0]
        return arms, list(accumulate(self.weights[arm] for arm in arms))


def _all_to_the_first(allowed: Bools) -> Floats:
    shares = np.zeros(np.count_nonzero(allowed))
    shares[0] = 1.0
    return shares


def with_floor(weights: Floats, floor: float) -> Floats:
    """Raise every weight to `floor`, at the expense of those above it."""
    if floor * len(weights) >= 1.0:
        return np.full(len(weights), 1.0 / len(weights))
    if weights.min() >= floor:
        return weights
    excess = np.maximum(weights - floor, 0.0)
    raised: Floats = floor + excess * (1.0 - floor * len(weights)) / excess.sum()
    return raised


@kernel
def raise_to(weights: Floats, least: Floats) -> None:
    """Give each arm its `least`, at the expense of the weight above the others'."""
    wanted, spare = least.sum(), np.maximum(weights - least, 0.0)
    if wanted >= 1.0:
        weights[:] = least / wanted
    elif (weights < least).any():
        weights[:] = least + spare * (1.0 - wanted) / spare.sum()


@kernel
def keep_suspects_in_play(weights: Floats, allowed: Bools, rows: Table, expected: Floats) -> None:
    """Leave some traffic with arms that may be falling, if they usually match the favourite.

    A policy leaves such an arm on far less evidence than a page takes, and nobody would hear of it.
    `expected` is NaN for the arms that are not in doubt.
    """
    favourite = rows[weights.argmax()]
    bar = (favourite["total"] + 1.0) / (favourite["trials"] + 2.0)
    if favourite["continuous"]:
        bar = favourite["level"]
    suspects = [arm for arm in range(len(weights)) if allowed[arm] and expected[arm] >= bar]
    least, lacking = _SUSPECTS_SHARE / max(len(suspects), 1), 0.0
    for arm in suspects:
        lacking += max(least - weights[arm], 0.0)
        weights[arm] = max(weights[arm], least)
    for arm in range(len(weights) if lacking else 0):
        weights[arm] /= 1.0 + lacking
