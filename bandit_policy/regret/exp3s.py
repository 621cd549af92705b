"""Exponential weights that share a little with every arm. Auer et al., SIAM J. Comput. 2002."""

import math
from typing import NamedTuple

import numpy as np

from bandit_policy.compiled_backend import CompiledBackend
from bandit_policy.regret import options
from bandit_policy.regret.index import spread
from detector.compiled import Bools, Floats, Record, Table, inline


class Exp3SRule(NamedTuple):
    """An arm's weight is what it has won plus what all have been given, so a row costs O(1)."""

    horizon: float
    changes: float
    won: Floats
    sums: Floats  # what each arm has been given, and what all have won

    @inline
    def weigh(self, rows: Table, experiment: Record, eligible: Bools, weights: Floats) -> None:
        for arm in range(len(weights)):
            weights[arm] = (self.won[arm] + self.sums[0]) * eligible[arm]
        spread(_gamma(self, len(weights)), eligible, weights)

    @inline
    def learn(self, arms: int, arm: int, trials: float, total: float, propensity: float) -> None:
        gamma, weight = _gamma(self, arms), self.won[arm] + self.sums[0]
        mass = self.sums[1] + arms * self.sums[0]
        if math.isnan(propensity):
            propensity = (1.0 - gamma) * weight / mass + gamma / arms
        gain = weight * math.expm1(min(gamma * total / (arms * propensity), 20.0))
        self.won[arm] += gain
        self.sums[1] += gain
        self.sums[0] += mass * min(trials * math.e / self.horizon, 1.0) / arms
        if mass > 1e100:
            for other in range(arms):
                self.won[other] /= mass
            self.sums[0] /= mass
            self.sums[1] /= mass


@inline
def _gamma(rule: Exp3SRule, arms: int) -> float:
    hardness = rule.changes * math.log(arms * rule.horizon) + math.e
    return min(1.0, math.sqrt(arms * hardness / ((math.e - 1.0) * rule.horizon)))


class Exp3SBackend(CompiledBackend):
    """A reward without a propensity is taken to have been drawn with today's weight."""

    per_arm = ("won",)
    rule: Exp3SRule

    def __init__(
        self, horizon: options.Horizon = options.HORIZON, changes: options.Changes = options.CHANGES
    ) -> None:
        sums = np.array([1.0, 0.0])
        super().__init__(Exp3SRule(float(horizon), float(changes), np.zeros(1), sums))

    def keep_arms(self, kept: Bools) -> None:
        super().keep_arms(kept)
        self.rule.sums[1] = math.fsum(self.rule.won)
