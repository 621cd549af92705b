"""FEWA and RAW-UCB, for arms that wear out as they are pulled.

Seznec et al., AISTATS 2019 and 2020. Both judge an arm by the means of its last h rewards. These
are the efficient forms: h is a power of two, and each mean is renewed every h / 2 rewards.
"""

import math
from typing import NamedTuple

import numpy as np

from bandit_policy.compiled_backend import CompiledBackend
from bandit_policy.regret import options
from bandit_policy.regret.index import level_after, share, spread
from detector.compiled import Bools, Floats, Record, Table, inline, kernel

# `marks[arm, j]` holds the arm's totals at its last three multiples of 2^j trials, newest first.
_LEVELS = 53


@inline
def _mark(counts: Floats, marks: Floats, arm: int, trials: float, total: float) -> None:
    before, total_before = counts[arm], marks[arm, 0, 0]
    counts[arm] = after = before + trials
    block = 1.0
    for level in range(_LEVELS):
        last = np.floor(after / block)
        passed = last - np.floor(before / block)
        if passed == 0.0:
            break
        for age in (2, 1, 0):
            if age >= passed:
                marks[arm, level, age] = marks[arm, level, age - int(passed)]
            else:  # a row's reward is taken to be even across its trials
                part = ((last - age) * block - before) / trials
                marks[arm, level, age] = total_before + part * total
        block *= 2.0


@inline
def window_mean(marks: Floats, arm: int, level: int) -> float:
    """Return the mean of the window of 2^level rewards, which the arm must have had."""
    if level == 0:
        return float(marks[arm, 0, 0] - marks[arm, 0, 1])
    return float(marks[arm, level - 1, 0] - marks[arm, level - 1, 2]) / (1 << level)


class RottingRule(NamedTuple):
    filters: bool  # FEWA, not RAW-UCB
    exploration: float  # 2 alpha sigma^2
    lookahead: int
    counts: Floats
    marks: Floats

    @inline
    def weigh(self, rows: Table, experiment: Record, eligible: Bools, weights: Floats) -> None:
        # A window of h rewards is trusted to within sqrt(level / h).
        level = self.exploration * level_after(self.counts.sum())
        if self.filters:
            _filter(self, level, eligible, weights)
        else:
            _tightest_windows(self, level, eligible, weights)
        spread(0.0, eligible, weights)

    @inline
    def learn(self, arms: int, arm: int, trials: float, total: float, propensity: float) -> None:
        _mark(self.counts, self.marks, arm, trials, total)


@kernel
def _tightest_windows(rule: RottingRule, level: float, eligible: Bools, weights: Floats) -> None:
    """RAW-UCB: an arm's index is the lowest of its windows' upper bounds."""
    trials, total = np.zeros(len(weights)), np.zeros(len(weights))
    for arm in range(len(weights)):
        weights[arm], lowest = level, math.inf
        for depth in range(_LEVELS):
            size = 1 << depth
            if size > rule.counts[arm]:
                break
            mean = window_mean(rule.marks, arm, depth)
            bound = mean + math.sqrt(level / size)
            if bound < lowest:
                lowest, trials[arm], total[arm] = bound, size, size * mean
    share(trials, total, eligible, rule.lookahead, True, weights)


@kernel
def _filter(rule: RottingRule, level: float, eligible: Bools, weights: Floats) -> None:
    """FEWA: drop arms on ever longer windows, and pull a survivor that lacks the next one."""
    weights[:] = 0.0
    alive = eligible.copy()
    pulls, survivors = float(rule.lookahead), alive.sum()
    for depth in range(_LEVELS + 1):
        size = 1 << depth
        while pulls > 0.0:
            fewest, tied = math.inf, 0
            for arm in range(len(weights)):
                if alive[arm] and rule.counts[arm] <= fewest:
                    tied = tied + 1 if rule.counts[arm] == fewest else 1
                    fewest = rule.counts[arm]
            last = tied == survivors and (fewest < size or depth == _LEVELS)
            if fewest >= size and depth < _LEVELS:
                break
            given = pulls if last else min(pulls, tied * max(size - fewest, 1.0))
            for arm in range(len(weights)):
                if alive[arm] and rule.counts[arm] == fewest:
                    weights[arm], alive[arm] = given / tied, False
            pulls, survivors = pulls - given, survivors - tied
        if pulls <= 0.0:
            return
        survivors -= _drop_worse(rule.marks, depth, 2.0 * math.sqrt(level / size), alive)


@inline
def _drop_worse(marks: Floats, depth: int, margin: float, alive: Bools) -> int:
    best, dropped = -math.inf, 0
    for arm in range(len(alive)):
        if alive[arm]:
            best = max(best, window_mean(marks, arm, depth))
    for arm in range(len(alive)):
        if alive[arm] and window_mean(marks, arm, depth) < best - margin:
            alive[arm] = False
            dropped += 1
    return dropped


def _rule(filters: bool, alpha: float, sigma: float, lookahead: int) -> RottingRule:
    learned = np.zeros(1), np.zeros((1, _LEVELS, 3))
    return RottingRule(filters, 2.0 * alpha * sigma**2, lookahead, *learned)


class FEWABackend(CompiledBackend):
    per_arm = ("counts", "marks")

    def __init__(
        self,
        alpha: options.Positive = 0.06,
        sigma: options.Share = 0.5,
        lookahead: options.Lookahead = options.LOOKAHEAD,
    ) -> None:
        super().__init__(_rule(True, alpha, sigma, lookahead))


class RAWUCBBackend(CompiledBackend):
    per_arm = FEWABackend.per_arm

    def __init__(
        self,
        alpha: options.Positive = 1.4,
        sigma: options.Share = 0.5,
        lookahead: options.Lookahead = options.LOOKAHEAD,
    ) -> None:
        super().__init__(_rule(False, alpha, sigma, lookahead))
