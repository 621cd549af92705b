"""kl-UCB that is told when an arm's mean changes, though not to what."""

from typing import NamedTuple

import numpy as np

from bandit_policy.compiled_backend import CompiledBackend
from bandit_policy.regret.index import level_after, share, spread
from bandit_policy.simulation.scenario import Scenario
from detector.compiled import Bools, Floats, Ints, Record, Table, inline


class OracleRule(NamedTuple):
    starts: Ints
    means: Floats
    rotting: bool
    lookahead: int
    rounds: Ints  # one number
    counts: Ints
    segment: Ints
    trials: Floats
    total: Floats
    restarted: Floats

    @inline
    def weigh(self, rows: Table, experiment: Record, eligible: Bools, weights: Floats) -> None:
        for arm in range(len(weights)):
            weights[arm] = level_after(self.rounds[0] - self.restarted[arm])
        share(self.trials, self.total, eligible, self.lookahead, False, weights)
        spread(0.0, eligible, weights)

    @inline
    def learn(self, arms: int, arm: int, trials: float, total: float, propensity: float) -> None:
        self.rounds[0] += 1
        self.counts[arm] += 1
        self.trials[arm] += trials
        self.total[arm] += total
        for other in range(arms):
            age, segment = (
                self.counts[other] if self.rotting else self.rounds[0],
                self.segment[other],
            )
            if age == self.starts[segment + 1] and age < self.starts[-1]:
                self.segment[other] += 1
                if self.means[segment + 1, other] != self.means[segment, other]:
                    self.trials[other] = self.total[other] = 0.0
                    self.restarted[other] = self.rounds[0]

    @inline
    def miss(self, arms: int, arm: int) -> None:
        """It tells the time by its outcomes, so one that never comes counts as a failure."""
        self.learn(arms, arm, 1.0, 0.0, 1.0)


def oracle(scenario: Scenario, lookahead: int) -> CompiledBackend:
    known = scenario.starts(), scenario.means(), scenario.rotting, lookahead
    rounds, counts, segment = (np.zeros(n, np.int64) for n in (1, scenario.arms, scenario.arms))
    trials, total, restarted = np.zeros((3, scenario.arms))
    return CompiledBackend(OracleRule(*known, rounds, counts, segment, trials, total, restarted))
