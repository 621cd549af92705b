"""The region to search, cut into nested cells, and the function to maximise on it."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bandit_policy.planning.errors import require
from bandit_policy.planning.user_code import failure, offered
from detector.compiled import Floats, Ints

MAX_DIMENSIONS = 16
MAX_EVALUATIONS = 10**7
_FINEST = 3.0**-33  # of a side: about where floats give out
_ODD = 0x1E3779B97F4A7C15  # its powers wrap around, and so scatter the keys

Bounds = Sequence[tuple[float, float]]


class Optimum(NamedTuple):
    value: float
    point: Floats
    calls: int
    interval: tuple[float, float] | None = None  # of a noisy value, at 95%


class Box:
    """A cell is known by its centre. Each depth cuts it in three, across the next side in turn."""

    def __init__(self, bounds: Bounds, resolution: float = _FINEST) -> None:
        require(
            1 <= len(bounds) <= MAX_DIMENSIONS and all(np.shape(side) == (2,) for side in bounds),
            f"the box must be 1 to {MAX_DIMENSIONS} pairs of a low and a high bound",
        )
        for low, high in bounds:
            require(
                0 < high - low < math.inf,
                f"a side of the box must be two finite numbers, the lower first, not {low} {high}",
            )
        require(_FINEST <= resolution < 1, f"the resolution must be from {_FINEST:.0e} to below 1")
        self.low, self.high = np.array(bounds, np.float64).T
        self.sides = self.high - self.low
        self.centre = self.low + self.sides / 2
        self._cuts = math.ceil(-math.log(resolution, 3) - 1e-9)  # of each side, at most
        self.deepest = len(bounds) * self._cuts

    def children(self, centres: Floats, depth: int) -> Floats:
        """Cut cells of this depth. Each gives three rows, of which the second is its own centre."""
        cuts, side = divmod(depth, len(self.sides))
        children = np.repeat(centres, 3, axis=0)
        children[:, side] += (
            np.tile([-1, 0, 1], len(centres)) * self.sides[side] / 3.0 ** (cuts + 1)
        )
        return np.clip(children, self.low, self.high)

    def keys(self, points: Floats) -> Ints:
        """Hash the finest cell that each point lies in, so that a little rounding is forgiven."""
        shares = np.clip((points - self.low) / self.sides, -1, 2)
        cells = np.floor(shares * 3.0**self._cuts).astype(np.int64)
        keys: Ints = cells @ _ODD ** np.arange(len(self.sides))
        return keys


class Objective:
    """Evaluates and counts. A function with a parameter called `rng` is given a seeded one."""

    def __init__(self, function: Callable[..., Any], seed: int | None) -> None:
        require(callable(function), "what is to be maximised must be a function of a point")
        self._function = offered(function, "rng", np.random.default_rng(seed))
        self.calls = 0

    def __call__(self, points: Floats) -> Floats:
        values = np.empty(len(points))
        for row, point in enumerate(points):
            try:
                value = values[row] = np.asarray(self._function(point.copy())).item()
                if not math.isfinite(value):
                    raise ValueError(f"the value is {value}")
            except (Exception, SystemExit) as error:
                raise failure(f"the function failed at {point.tolist()}", error) from error
        self.calls += len(points)
        return values


def check_budget(budget: int, least: int, most: int = MAX_EVALUATIONS) -> None:
    require(least <= budget <= most, f"the budget must be from {least} to {most:,} evaluations")
