"""kl-UCB on the last rounds only. Garivier and Moulines, ALT 2011."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from bandit_policy.compiled_backend import CompiledBackend
from bandit_policy.regret import options
from bandit_policy.regret.index import level_after, share_at_level, spread
from detector.compiled import Bools, Floats, Ints, Record, Table, inline

MAX_WINDOW = 100_000


class WindowRule(NamedTuple):
    lookahead: int
    trials: Floats  # in the window, by arm
    total: Floats
    # A ring of the window's rows. It has room for as many as the window has trials, and one more.
    row_arm: Ints  # -1 once the arm is gone
    row_trials: Floats
    row_mean: Floats
    ring: Ints  # its oldest row, its next free row, and its trials

    @inline
    def weigh(self, rows: Table, experiment: Record, eligible: Bools, weights: Floats) -> None:
        level = level_after(self.ring[2])
        share_at_level(self.trials, self.total, level, eligible, self.lookahead, weights)
        spread(0.0, eligible, weights)

    @inline
    def learn(self, arms: int, arm: int, trials: float, total: float, propensity: float) -> None:
        size, oldest, free = len(self.row_arm), self.ring[0], self.ring[1]
        self.row_arm[free], self.row_trials[free], self.row_mean[free] = arm, trials, total / trials
        self.trials[arm] += trials
        self.total[arm] += total
        held = self.ring[2] + trials
        while held >= size:
            leaving = min(held - size + 1.0, self.row_trials[oldest])
            held -= leaving
            self.row_trials[oldest] -= leaving
            owner = self.row_arm[oldest]
            if owner >= 0:
                self.trials[owner] -= leaving
                self.total[owner] -= leaving * self.row_mean[oldest]
            if self.row_trials[oldest] <= 0.0:
                oldest = (oldest + 1) % size
        self.ring[0], self.ring[1], self.ring[2] = oldest, (free + 1) % size, held


class SlidingWindowBackend(CompiledBackend):
    per_arm = ("trials", "total")
    rule: WindowRule

    def __init__(
        self,
        horizon: options.Horizon | None = None,
        changes: options.Changes | None = None,
        window: Annotated[int, Meta(ge=1, le=MAX_WINDOW)] | None = None,
        lookahead: options.Lookahead = options.LOOKAHEAD,
    ) -> None:
        if window is not None and (horizon, changes) != (None, None):
            raise ValueError("`horizon` and `changes` only choose a `window`: give it or them")
        horizon = horizon or options.HORIZON
        changes = options.CHANGES if changes is None else changes
        tuned = 2 * math.sqrt(math.log(horizon) / options.change_rate(horizon, changes))
        size = (window or min(round(tuned), MAX_WINDOW)) + 1
        ring = np.zeros(size, np.int64), np.zeros(size), np.zeros(size), np.zeros(3, np.int64)
        super().__init__(WindowRule(lookahead, np.zeros(1), np.zeros(1), *ring))

    def keep_arms(self, kept: Bools) -> None:
        super().keep_arms(kept)
        owners = self.rule.row_arm
        positions = np.where(kept, np.cumsum(kept) - 1, -1)
        owners[owners >= 0] = positions[owners[owners >= 0]]
