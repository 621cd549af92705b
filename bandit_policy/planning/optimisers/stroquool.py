"""StroquOOL (Bartlett, Gabillon and Valko, ALT 2019), for functions with noise of unknown size."""

import bisect
import copy
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import stdtrit

from bandit_policy.planning.optimisers.box import Bounds, Box, Objective, Optimum, check_budget
from detector.compiled import Floats, Ints

LEAST_BUDGET = 10
_SEARCH = 0.75  # the share of the budget that the search may take; the rest judges its candidates


def stroquool(
    function: Callable[..., Any], box: Bounds, budget: int, seed: int | None = None
) -> Optimum:
    """Maximise the mean of a noisy `function(point)`.

    The samples for which a point was chosen flatter it. So its value comes from a last tenth of
    the budget, which has no part in the choice, with Student's 95% interval.
    """
    check_budget(budget, LEAST_BUDGET)
    held_out = max(2, budget // 10)
    search, objective = Search(Box(box), budget - held_out), Objective(function, seed)
    best = None
    while best is None:
        stage = search.stage
        for row, (point, quota) in enumerate(zip(stage.points, stage.quotas, strict=True)):
            stage.totals[row] = objective(np.broadcast_to(point, (quota, len(point)))).sum()
        stage.counts[:] = stage.quotas
        best = search.advance()
    samples = objective(np.repeat(best.points, held_out, axis=0))
    value = float(samples.mean())
    margin = float(stdtrit(held_out - 1, 0.975) * samples.std(ddof=1) / np.sqrt(held_out))
    return Optimum(value, best.points[0], objective.calls, (value - margin, value + margin))


@dataclass
class Cells:
    """Points, the samples that each is to get, and those that it has."""

    points: Floats
    quotas: Ints
    counts: Floats
    totals: Floats

    @classmethod
    def unsampled(cls, points: Floats, quotas: Ints) -> "Cells":
        return cls(points, quotas, np.zeros(len(points)), np.zeros(len(points)))

    def __getitem__(self, rows: Ints) -> "Cells":
        return Cells(*(column[rows] for column in vars(self).values()))

    def __add__(self, other: "Cells") -> "Cells":
        columns = zip(vars(self).values(), vars(other).values(), strict=True)
        return Cells(*map(np.concatenate, columns))

    def best_first(self) -> "Cells":
        return self[np.argsort(-self.totals / self.counts, kind="stable")]


class Search:
    """StroquOOL in stages, each of which can be sampled in any order: a depth, or the final round.

    The caller samples `stage` until each point has its quota, and then calls `advance`.
    """

    def __init__(self, box: Box, budget: int) -> None:
        self._box = box
        self._budget = budget
        self._scale = _largest_scale(budget, box.deepest)
        self._depth = 1  # of the stage's cells
        self._spent = 0
        self._judging = False
        self.stage = Cells.unsampled(box.children(box.centre[None], 0), np.full(3, self._scale))
        # For each power of 2, the best cell so far among those with a quota at least that large.
        self.candidates = self.stage[np.arange(0)]

    @property
    def progress(self) -> float:
        sampled = np.minimum(self.stage.counts, self.stage.quotas).sum()
        return float(self._spent + sampled) / self._budget

    def advance(self) -> Cells | None:
        """Begin the next stage. After the last, whose points are `candidates`, return the best."""
        ranked = self.stage.best_first()
        if self._judging:
            return ranked[np.arange(1)]
        self._spent += int(ranked.quotas.sum())
        self.candidates = _best_of_each_size(ranked + self.candidates)
        times = _times(ranked.quotas, self._depth, self._scale, self._box.deepest)
        if times.any():
            children = self._box.children(ranked.points[times > 0], self._depth)
            self.stage = Cells.unsampled(children, np.repeat(times[times > 0], 3))
            self._depth += 1
        else:
            points, rows = np.unique(self.candidates.points, axis=0, return_index=True)
            each = (self._budget - self._spent) // len(points)
            self.candidates = self.candidates[rows]
            self.stage = Cells.unsampled(points, np.full(len(points), each))
            self._judging = True
        return None

    def save(self) -> dict[str, Any]:
        place = [self._depth, self._spent, self._judging]
        return {"place": place, "stage": asdict(self.stage), "candidates": asdict(self.candidates)}

    def load(self, state: Mapping[str, Any]) -> None:
        self._depth, self._spent, self._judging = state["place"]
        self.stage = Cells(**copy.deepcopy(state["stage"]))
        self.candidates = Cells(**state["candidates"])


def _best_of_each_size(cells: Cells) -> Cells:
    ranked = cells.best_first()
    sizes = 1 << np.arange(int(ranked.quotas.max()).bit_length())
    return ranked[np.unique([np.argmax(ranked.quotas >= size) for size in sizes])]


def _times(quotas: Ints, depth: int, scale: int, deepest: int) -> Ints:
    """Return how often to open each cell of a depth, given their samples with the best first.

    Each opening goes to the best cell left that has as many samples as the opening takes.
    """
    times = np.zeros(len(quotas), np.int64)
    if depth < deepest:
        sizes, counts = np.unique(_openings(depth, scale, len(quotas)), return_counts=True)
        for size, count in zip(sizes[::-1], counts[::-1], strict=True):
            times[np.flatnonzero((times == 0) & (quotas >= size))[:count]] = size
    return times


def _openings(depth: int, scale: int, cells: int) -> Ints:
    """Return the sizes of a depth's openings, largest first."""
    return scale // depth // np.arange(1, min(cells, scale // depth) + 1)


@lru_cache
def _largest_scale(budget: int, deepest: int) -> int:
    """The published scale spends a few percent of the budget, so take the largest that fits."""

    def cost(scale: int) -> int:
        calls, cells = 3 * scale, 3
        for depth in range(1, min(scale + 1, deepest)):
            openings = _openings(depth, scale, cells)
            calls, cells = calls + 3 * int(openings.sum()), 3 * len(openings)
        return calls

    return max(1, bisect.bisect_right(range(1, budget // 3), _SEARCH * budget, key=cost))
