"""The recursion of estimateQ and sampleV, in which every visit to a state is estimated afresh."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bandit_policy.planning.planners.oracle import Moves, Oracle, Plan
from bandit_policy.planning.planners.soft import SoftMaximum, draw_actions
from detector.compiled import Floats, Ints

_MOVES_AT_A_TIME = 1 << 18


class Estimate(NamedTuple):
    """How to estimate Q: average `samples` returns of each action, going on by `after`."""

    samples: int
    after: "Sample | None"  # None takes the next state to be worth 0


class Sample(NamedTuple):
    """How to sample V: F of an estimate of Q, or its tangent at one further return."""

    estimate: Estimate
    linear: bool = False
    after: "Sample | None" = None


class SamplingTree:
    def __init__(self, oracle: Oracle, temperature: float, clip: float = np.inf) -> None:
        self._oracle = oracle
        self._soft = SoftMaximum(oracle, temperature)
        self._clip = clip

    def plan(self, how: Estimate) -> Plan:
        depth, below = 1, how.after
        while below:
            depth, below = depth + 1, below.after if below.linear else below.estimate.after
        return self._soft.plan(self.estimate_q(self._oracle.start, how), depth)

    def estimate_q(self, moves: Moves, how: Estimate) -> Floats:
        def returns(_: Ints, rewards: Floats, following: Ints) -> Floats:
            return rewards + self._oracle.discount * self.sample_v(following, how.after)

        counts = np.full(len(moves.state), how.samples)
        q = self._oracle.average(moves.state, moves.action, counts, returns, forget=True)
        return np.clip(q, -self._clip, self._clip)

    def sample_v(self, states: Ints, how: Sample | None) -> Floats:
        values = np.zeros(len(states))
        if how is not None:
            for part in self._parts(np.flatnonzero(self._oracle.simulator.widths(states))):
                values[part] = self._sample_live(states[part], how)
        return values

    def _parts(self, places: Ints) -> Sequence[Ints]:
        size = max(1, _MOVES_AT_A_TIME // self._oracle.simulator.most_actions)
        return [places[low : low + size] for low in range(0, len(places), size)]

    def _sample_live(self, states: Ints, how: Sample) -> Floats:
        oracle = self._oracle
        moves = oracle.moves(states)
        tangent = self._soft.at(moves, self.estimate_q(moves, how.estimate))
        if not how.linear:
            return tangent.value
        draws = oracle.rng.random(len(states))
        actions = draw_actions(tangent.policy, moves.first, oracle.simulator.widths(states), draws)
        rewards, following = oracle.step(states, actions)
        return tangent.bonus + rewards + oracle.discount * self.sample_v(following, how.after)
