"""kl-UCB that resets an arm when its CUSUM test fires. Liu, Lee and Shroff, AAAI 2018."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from bandit_policy.compiled_backend import CompiledBackend
from bandit_policy.regret import options
from bandit_policy.regret.index import level_after, share_at_level, spread
from detector.compiled import Bools, Floats, Record, Table, inline


class CusumRule(NamedTuple):
    warm_up: int
    epsilon: float
    threshold: float
    alpha: float
    lookahead: int
    trials: Floats
    total: Floats
    reference: Floats  # the mean of the warm-up
    rise: Floats
    fall: Floats

    @inline
    def weigh(self, rows: Table, experiment: Record, eligible: Bools, weights: Floats) -> None:
        level = level_after(self.trials.sum())
        share_at_level(self.trials, self.total, level, eligible, self.lookahead, weights)
        spread(self.alpha, eligible, weights)

    @inline
    def learn(self, arms: int, arm: int, trials: float, total: float, propensity: float) -> None:
        warm = self.trials[arm] >= self.warm_up
        self.trials[arm] += trials
        self.total[arm] += total
        if not warm:
            self.reference[arm] = self.total[arm] / self.trials[arm]
            return
        excess, allowance = total - trials * self.reference[arm], trials * self.epsilon
        self.rise[arm] = max(self.rise[arm] + excess - allowance, 0.0)
        self.fall[arm] = max(self.fall[arm] - excess - allowance, 0.0)
        if max(self.rise[arm], self.fall[arm]) > self.threshold:
            self.trials[arm] = self.total[arm] = self.rise[arm] = self.fall[arm] = 0.0


class CusumUCBBackend(CompiledBackend):
    per_arm = ("trials", "total", "reference", "rise", "fall")

    def __init__(
        self,
        horizon: options.Horizon = options.HORIZON,
        changes: options.Changes = options.CHANGES,
        warm_up: Annotated[int, Meta(ge=1, le=10**9)] = 150,
        epsilon: options.Share = 0.1,
        lookahead: options.Lookahead = options.LOOKAHEAD,
    ) -> None:
        rate = options.change_rate(horizon, changes)
        threshold = -math.log(rate)
        alpha = math.sqrt(rate * threshold)
        learned = (np.zeros(1) for _ in self.per_arm)
        super().__init__(CusumRule(warm_up, epsilon, threshold, alpha, lookahead, *learned))
