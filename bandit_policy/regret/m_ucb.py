"""kl-UCB that resets all arms when the halves of one's window differ. Cao et al., AISTATS 2019."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from bandit_policy.compiled_backend import CompiledBackend
from bandit_policy.regret import options
from bandit_policy.regret.index import level_after, share_at_level, spread
from detector.compiled import Bools, Floats, Record, Table, inline


class MonitoredRule(NamedTuple):
    horizon: float
    change_rate: float
    lookahead: int
    trials: Floats
    total: Floats
    # For each arm a ring of its totals after each of its last trials, the window's and one more.
    totals: Floats

    @inline
    def weigh(self, rows: Table, experiment: Record, eligible: Bools, weights: Floats) -> None:
        level = level_after(self.trials.sum())
        share_at_level(self.trials, self.total, level, eligible, self.lookahead, weights)
        alpha = math.sqrt(self.change_rate * len(weights) * math.log(self.horizon))
        spread(min(alpha, 1.0), eligible, weights)

    @inline
    def learn(self, arms: int, arm: int, trials: float, total: float, propensity: float) -> None:
        size = self.totals.shape[1]
        self.trials[arm] += trials
        self.total[arm] += total
        seen, window = int(self.trials[arm]), size - 1
        for back in range(int(min(trials + 1.0, size))):
            self.totals[arm, (seen - back) % size] = self.total[arm] - back * total / trials
        if seen < window:
            return
        start = self.totals[arm, (seen - window) % size]
        middle = self.totals[arm, (seen - window // 2) % size]
        difference = (self.total[arm] - middle) - (middle - start)
        if difference**2 > window * math.log(2.0 * arms * self.horizon**2) / 2.0:
            self.trials[:] = 0.0
            self.total[:] = 0.0


class MonitoredUCBBackend(CompiledBackend):
    per_arm = ("trials", "total", "totals")

    def __init__(
        self,
        horizon: options.Horizon = options.HORIZON,
        changes: options.Changes = options.CHANGES,
        window: Annotated[int, Meta(ge=2, le=10_000, multiple_of=2)] = 200,
        lookahead: options.Lookahead = options.LOOKAHEAD,
    ) -> None:
        rate = options.change_rate(horizon, changes)
        learned = np.zeros(1), np.zeros(1), np.zeros((1, window + 1))
        super().__init__(MonitoredRule(float(horizon), rate, lookahead, *learned))
