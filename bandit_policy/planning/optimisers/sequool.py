"""SequOOL (Bartlett, Gabillon and Valko, ALT 2019), for functions without noise."""

import bisect
from collections.abc import Callable
from typing import Any

import numpy as np

from bandit_policy.planning.optimisers.box import Bounds, Box, Objective, Optimum, check_budget


def sequool(
    function: Callable[..., Any], box: Bounds, budget: int, seed: int | None = None
) -> Optimum:
    """Maximise `function(point)` by opening the best `scale // h` cells of each depth h.

    >>> best = sequool(lambda point: -abs(point[0] - 0.3), [(0, 1)], budget=200)
    >>> round(float(best.point[0]), 6)
    0.3
    """
    check_budget(budget, least=3)
    cells, objective = Box(box), Objective(function, seed)

    def cost(scale: int) -> int:  # the middle child has its parent's value
        return 1 + 2 * sum(_openings(scale, cells.deepest))

    scale = bisect.bisect_right(range(1, budget), budget, key=cost)
    centres = cells.centre[None]
    values = objective(centres)
    for depth, count in enumerate(_openings(scale, cells.deepest)):
        best = np.argsort(-values, kind="stable")[:count]
        centres, values = cells.children(centres[best], depth), np.repeat(values[best], 3)
        new = np.arange(len(values)) % 3 != 1
        values[new] = objective(centres[new])
    # The best cell is always opened and keeps its centre, so the last depth has the best of all.
    return Optimum(float(values.max()), centres[values.argmax()], objective.calls)


def _openings(scale: int, deepest: int) -> list[int]:
    counts = [1]
    for depth in range(1, min(scale + 1, deepest)):
        counts.append(min(scale // depth, 3 * counts[-1]))
    return counts
