"""StroquOOL as a backend: it tunes a continuous setting from rewards that echo their points."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from bandit_policy.backend import Arms, Backend, Rewards, Verdict
from bandit_policy.ledger import Ledger
from bandit_policy.planning.errors import require
from bandit_policy.planning.optimisers.box import Box, check_budget
from bandit_policy.planning.optimisers.stroquool import LEAST_BUDGET, Cells, Search
from detector.compiled import Bools, Floats, Ints, kernel

SEARCH, CHOSEN = "search", "chosen"
_MAX_BUDGET = 10**6  # a stage is held in memory and checkpointed whole
_KEPT = 0.1  # of the traffic stays on the last choice during a search, so that it is not missed
_OFFERED = 256  # points at a time
_ONLY = np.zeros(1, np.int64)


class StroquOOLBackend(Backend):
    """Traffic goes to the arm `search` until a point is chosen, and then to the arm `chosen`.

    A search tries poor points on purpose. Under an arm of its own, which nothing watches, it
    raises neither changes nor incidents.

    :param box: The low and high bound of the setting, or a list of such pairs.
    :param budget: The rewards that one search takes.
    :param resolution: The share of a side below which points are not told apart.
    :param delta: The chance of a needless new search while nothing changes.
    """

    probe_arms = (SEARCH,)

    def __init__(
        self,
        box: Sequence[float | tuple[float, float]] = (0.0, 1.0),
        budget: int = 10_000,
        resolution: float = 0.005,
        delta: float = 0.001,
    ) -> None:
        check_budget(budget, LEAST_BUDGET, _MAX_BUDGET)
        require(0 < delta < 1, f"delta must be between 0 and 1, not {delta}")
        bounds: Any = box if any(isinstance(side, tuple) for side in box) else [box]
        self._box = Box(bounds, resolution)
        self._budget = budget
        self._delta = delta
        self._settings = [*self._box.low.tolist(), *self._box.high.tolist(), budget, resolution]
        self._names: list[str] = []
        self._chosen: Floats = self._box.centre[None]
        self._search: Search | None = Search(self._box, budget)
        self._detector = _Detector(delta)
        self._searches = 1
        self._repeating = False  # the search before this one was spoiled
        self._without_point = 0

    def own_arms(self) -> Sequence[str]:
        return SEARCH, CHOSEN

    def add_arm(self, name: str) -> None:
        self._names.append(name)

    def keep_arms(self, kept: Bools) -> None:
        self._names = list(compress(self._names, kept))

    def weights(self, arms: Arms, eligible: Bools) -> Floats:
        kept = 1.0 if self._search is None else _KEPT if self._searches > 1 else 0.0
        shares = {CHOSEN: kept, SEARCH: 1 - kept}
        served = eligible * np.array([shares.get(name, 0.0) for name in arms.names])
        served = served if served.any() else eligible
        weights: Floats = served / served.sum()
        return weights

    def points(self, arm: int) -> Floats:
        if self._search is None or self._names[arm] == CHOSEN:
            return self._chosen
        # Rewards come late, so each point is offered in proportion to the samples that it lacks.
        stage = self._search.stage
        edges = np.cumsum(np.maximum(stage.quotas - stage.counts, 0))
        marks = (np.arange(_OFFERED) + 0.5) * edges[-1] / _OFFERED
        offered: Floats = stage.points[np.searchsorted(edges, marks)]
        return offered

    def update(self, rewards: Rewards) -> Sequence[Verdict]:
        dimensions = len(self._box.sides)
        given = np.isfinite(rewards.point)
        usable = given[:, :dimensions].all(axis=1) & (given.sum(axis=1) == dimensions)
        self._without_point += int((~usable).sum())
        if usable.any():
            keys = self._box.keys(rewards.point[usable, :dimensions])
            trials, total = rewards.trials[usable], rewards.total[usable]
            row = 0
            while row < len(keys):
                rest = keys[row:], trials[row:], total[row:]
                row += self._sample(self._search, *rest) if self._search else self._watch(*rest)
        return ()

    def _sample(self, search: Search, keys: Ints, trials: Floats, total: Floats) -> int:
        """Take rewards up to the one that completes the stage, and return how many."""
        stage = search.stage
        known = self._box.keys(stage.points)
        order = np.argsort(known)
        cells = order[np.searchsorted(known, keys, sorter=order) % len(known)]
        cells[known[cells] != keys] = -1  # a late reward of an earlier stage
        taken = _credit(cells, trials, total, stage.quotas, stage.counts, stage.totals)
        if (stage.counts >= stage.quotas).all() and (best := search.advance()):
            self._settle(search, best)
        return taken

    def _settle(self, search: Search, best: Cells) -> None:
        self._chosen = best.points
        # A search during which the rewards moved is repeated, but only once: they may always move.
        self._repeating = not self._repeating and self._moved(search.candidates, search.stage)
        if self._repeating:
            self._search_again()
        else:
            self._search, self._detector = None, _Detector(self._delta)
            self._detector.first_change(best.counts, best.totals)

    def _moved(self, before: Cells, after: Cells) -> bool:
        trials = np.column_stack([before.counts, after.counts])
        totals = np.column_stack([before.totals, after.totals])
        pairs = zip(trials, totals, strict=True)
        return any(_Detector(self._delta).first_change(*pair) is not None for pair in pairs)

    def _watch(self, keys: Ints, trials: Floats, total: Floats) -> int:
        """Take rewards up to the one that shows a change at the chosen point."""
        rows = np.flatnonzero(keys == self._box.keys(self._chosen)[0])
        change = self._detector.first_change(trials[rows], total[rows])
        if change is None:
            return len(keys)
        self._search_again()
        return int(rows[change]) + 1

    def _search_again(self) -> None:
        self._search, self._detector = Search(self._box, self._budget), _Detector(self._delta)
        self._searches += 1

    def report(self) -> Mapping[str, float | str | None]:
        settled = self._search is None or self._searches > 1
        return {
            "searching": float(self._search is not None),
            "search_progress": self._search.progress if self._search else 1.0,
            "searches": self._searches,
            "rewards_without_point": self._without_point,
        } | {
            f"point_{axis}": value if settled else None
            for axis, value in enumerate(self._chosen[0].tolist())
        }

    def save(self) -> dict[str, Any]:
        return {
            "settings": self._settings,
            "chosen": self._chosen,
            "search": self._search.save() if self._search else None,
            "detector": self._detector.save(),
            "tallies": [self._searches, self._repeating, self._without_point],
        }

    def load(self, state: Mapping[str, Any]) -> None:
        if state["settings"] != self._settings:
            return  # what was found in another box, or on another schedule, is searched for anew
        self._chosen = state["chosen"]
        self._searches, self._repeating, self._without_point = state["tallies"]
        self._detector.load(state["detector"])
        self._search = None
        if state["search"]:
            self._search = Search(self._box, self._budget)
            self._search.load(state["search"])


class _Detector:
    """The GLR test on one point. The arm's own would take a newly chosen point for a change."""

    def __init__(self, delta: float) -> None:
        self._delta = delta
        self._ledger = Ledger()
        self._ledger.open_experiment(0)
        self._ledger.tune(0, delta=delta, proven=False, everywhere=False)
        self._ledger.open_arm(0, 0)

    def first_change(self, trials: Floats, total: Floats) -> int | None:
        arm, no_time = np.zeros(len(trials), np.int64), np.zeros(len(trials))
        changes = self._ledger.observe(arm, trials, total, no_time)
        return int(changes["row"][0]) if len(changes) else None

    def save(self) -> dict[str, Any]:
        return self._ledger.bank.dump(_ONLY)

    def load(self, state: Mapping[str, Any]) -> None:
        self._ledger.bank.load(_ONLY, state)
        self._ledger.bank.tune(0, self._delta, False)


@kernel
def _credit(
    cells: Ints, trials: Floats, total: Floats, quotas: Ints, counts: Floats, totals: Floats
) -> int:
    lacking = 0
    for cell, quota in enumerate(quotas):
        lacking += counts[cell] < quota
    for row, cell in enumerate(cells):
        if cell >= 0:
            lacking -= counts[cell] < quotas[cell] <= counts[cell] + trials[row]
            counts[cell] += trials[row]
            totals[cell] += total[row]
            if lacking == 0:
                return row + 1
    return len(cells)
