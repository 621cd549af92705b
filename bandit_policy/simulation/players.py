"""The two kinds of player that the simulator's loop drives: compiled rules, and river policies."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bandit_policy.backend import draw
from bandit_policy.compiled_backend import CompiledBackend, compile_methods
from bandit_policy.ledger import Ledger
from bandit_policy.recording import record_alone
from detector.compiled import Bools, Floats, Table, inline
from detector.glr import CHANGE

compile_methods("choose", "receive", "miss")


class RulePlayer(NamedTuple):
    """A rule with its ledger, fed and asked through the kernels that the daemon calls."""

    rule: Any
    arms: Table
    experiments: Table
    states: Table
    hull: Table
    change: Table
    eligible: Bools
    weights: Floats

    @classmethod
    def of(cls, backend: CompiledBackend, arms: int, tuning: Mapping[str, Any]) -> "RulePlayer":
        ledger = Ledger.single(**tuning)
        ledger.reserve(arms, 1)
        for arm in range(arms):
            ledger.open_arm(arm, 0)
            backend.add_arm(str(arm))
        tables = ledger.arms[:arms], ledger.experiments, ledger.bank.states, ledger.bank.hull
        scratch = np.zeros(1, CHANGE), np.ones(arms, np.bool_), np.zeros(arms)
        return cls(backend.rule, *tables, *scratch)

    @inline
    def choose(self, uniform: float) -> tuple[int, float]:
        self.rule.weigh(self.arms, self.experiments[0], self.eligible, self.weights)
        arm = draw(self.weights, uniform)
        return arm, self.weights[arm]

    @inline
    def receive(self, arm: int, reward: float, propensity: float) -> None:
        arms, change = self.arms, self.change[0]
        if math.isnan(reward):  # it never came, which only the oracle gets to know
            self.rule.miss(len(arms), arm)
            return
        record_alone(arms, self.experiments, self.states, self.hull, arm, reward, change)
        self.rule.learn(len(arms), arm, 1.0, reward, propensity)


class PolicyPlayer:
    """A river policy, which draws for itself. Ours state a propensity, and get it back."""

    def __init__(self, policy: Any, arms: int) -> None:
        self._policy, self._arms = policy, list(range(arms))

    def choose(self, uniform: float) -> tuple[int, float]:
        return self._policy.pull(self._arms), getattr(self._policy, "propensity", math.nan)

    def receive(self, arm: int, reward: float, propensity: float) -> None:
        if math.isnan(reward):
            return
        if math.isnan(propensity):
            self._policy.update(arm, reward)
        else:
            self._policy.update(arm, reward, propensity=propensity)
