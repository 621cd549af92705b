"""Keeps weights within the bounds that a person has set, and as near the policy's as those allow.

Each weight is first clipped to its bounds. If the sum is then over 1, the arms give up the excess
in proportion to what they have over their least. If it is under 1, the policy is asked how it would
share the rest among the arms with room. So when a leader is capped, the next best gets its traffic.

Bounds are checked against all arms in service, and a request may be for only some. Caps that
leave such a request no way to reach 1 are scaled up together, but a cap of zero always holds.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from detector.compiled import Bools, Floats, Ints
from streams.config.shares import ROUNDING, Share

_MOST_QUESTIONS = 8  # to the policy; what is left after them is spread by room


class Bounds(NamedTuple):
    """The least and the most weight of each of some arms."""

    least: Floats
    most: Floats

    @classmethod
    def of(cls, shares: Mapping[int, Share], arms: int) -> "Bounds":
        """`shares` is by index, and leaves out the arms that have no bounds."""
        least, most = np.zeros(arms), np.ones(arms)
        for index, share in shares.items():
            least[index], most[index] = share.min, share.max
        return cls(least, most)

    @classmethod
    def of_slots(cls, shares: Mapping[int, Share], slots: Ints) -> "Bounds | None":
        """`shares` is by slot. With none, there is nothing to fit the weights to."""
        if not shares:
            return None
        bounded = np.flatnonzero(np.isin(slots, list(shares))).tolist()
        return cls.of({i: shares[int(slots[i])] for i in bounded}, len(slots))

    def among(self, allowed: Bools) -> "Bounds":
        """Return bounds that these arms can meet. A `most` allows for the others' `least`."""
        least, most = self.least * allowed, self.most * allowed
        least /= max(least.sum(), 1.0)
        if 0.0 < most.sum() < 1.0:
            most /= most.sum()
        spare = 1.0 - least.sum()
        return Bounds(least, np.minimum(most, least + (spare if spare > ROUNDING else 0.0)))

    def with_floor(self, floor: float) -> "Bounds":
        """Raise each arm's least toward `floor`, as far as the bounds leave room."""
        wanted = np.clip(floor, self.least, self.most) - self.least
        if not wanted.any():
            return self
        part = min(max(1.0 - self.least.sum(), 0.0) / wanted.sum(), 1.0)
        return Bounds(self.least + part * wanted, self.most)

    def fit(self, weights: Floats, healthy: Bools, choose: Callable[[Bools], Floats]) -> Floats:
        """`choose` shares traffic among some arms. Unhealthy ones get more only if they must."""
        least, most = self
        weights = np.clip(weights, least, most)
        if (excess := weights.sum() - 1.0) > ROUNDING:
            above = weights - least
            weights -= above * min(excess / above.sum(), 1.0)
        for _ in range(_MOST_QUESTIONS):
            rest, takers = 1.0 - weights.sum(), healthy & (weights < most)
            if rest <= ROUNDING or not takers.any():
                break
            weights[takers] += rest * choose(takers)
            np.minimum(weights, most, out=weights)
        for takers in (healthy, most > 0.0):
            rest, room = 1.0 - weights.sum(), (most - weights) * takers
            if rest > ROUNDING and room.any():
                weights += room * min(rest / room.sum(), 1.0)
        return weights.clip(least, most)
