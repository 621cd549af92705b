"""SmoothCruiser (Grill et al., NeurIPS 2019) with sample sizes that come from a budget.

The three branches of sampleV keep their parts:

- Below the root, V is sampled through the tangent of F: draw one action from the gradient at a
  rough estimate of Q, and go on. The error is of second order in that of the estimate, and the cost
  of a deeper level adds instead of multiplying, which leaves most calls for the root's *walks*.
- The rough estimate is a *lookahead*, which takes F of estimates at each level.
- Past the horizon, V is 0.

Both go level by level, and visits to the same state at one level share their samples.
"""

import math
from typing import NamedTuple

import numpy as np

from bandit_policy.planning.planners.oracle import BudgetSpentError, Moves, Oracle, Plan
from bandit_policy.planning.planners.soft import SoftMaximum, Tangent, draw_actions
from bandit_policy.planning.simulators.base import Simulator
from detector.compiled import Floats, Ints, grown, kernel

_ROUND = 1_000_000  # calls whose results are held in memory together


def smoothcruiser(
    simulator: Simulator, budget: int, temperature: float = 1.0, seed: int | None = None
) -> Plan:
    """Estimate the entropy-regularised value of an MDP or a game, and the best first move."""
    oracle = Oracle(simulator, budget, seed)
    soft = SoftMaximum(oracle, temperature)
    width = len(oracle.start.action)
    # The lookahead's bias goes as discount / effort, and the walks' noise as 1 / sqrt(walks).
    effort = min(8 * (oracle.discount**2 * budget) ** (1 / 3), budget / width / 4)
    horizon = min(oracle.horizon(0.3 / math.sqrt(budget)), math.isqrt(budget // width))
    # The first round is sure to fit. It shows what a walk costs, which is less where states repeat.
    walks = max(1, int(min(budget / 8, _ROUND) / (width * (horizon + effort))))
    totals, count = np.zeros(width), 0
    while walks:
        before = oracle.calls
        try:
            with simulator.scratch():
                totals += walks * _Round(oracle, soft, horizon, effort).estimate_q(walks)
        except BudgetSpentError:
            break
        count += walks
        affordable = walks * min(0.9 * oracle.left, _ROUND) / (oracle.calls - before)
        walks = int(affordable) if oracle.left > budget / 50 else 0
    return soft.plan(totals / count, horizon)


class _Calls(NamedTuple):
    """The simulator calls of one level, in groups: by move, or by state."""

    group: Ints
    rewards: Floats
    onward: Ints  # the place of each next state among `states`, or -1 if it has no actions
    states: Ints  # the distinct next states that have actions
    visits: Ints  # to each of those

    def average(self, discount: float, values: Floats) -> Floats:
        """Return each group's mean return, given the values of `states`."""
        return _average(self.group, self.rewards, self.onward, discount * values)


class _Round:
    """One independent estimate of the root's Q."""

    def __init__(self, oracle: Oracle, soft: SoftMaximum, horizon: int, effort: float) -> None:
        self._oracle = oracle
        self._soft = soft
        self._horizon = horizon
        self._effort = effort  # lookahead calls for each walk
        self._most = min(oracle.left, _ROUND) / 2
        # The tangents found so far. `_first` is a state's place in `_policy`, and 0 if it has none.
        self._first = np.zeros(0, np.int64)
        self._bonus = np.zeros(0)
        self._policy = np.zeros(1)
        self._used = 1

    def estimate_q(self, walks: int) -> Floats:
        oracle, decay = self._oracle, math.sqrt(self._oracle.discount)
        levels = [self._try_each(oracle.start, walks)]
        while len(levels) < self._horizon and len(levels[-1].states):
            effort = self._effort * (1 - decay) * decay ** (len(levels) - 1)
            levels.append(self._walk(levels[-1].states, levels[-1].visits, effort))
        values = np.zeros(len(levels[-1].states))
        for above, level in zip(levels[-2::-1], levels[:0:-1], strict=True):
            values = self._bonus[above.states] + level.average(oracle.discount, values)
        return levels[0].average(oracle.discount, values)

    def _walk(self, states: Ints, visits: Ints, effort: float) -> _Calls:
        """Go on from each state with actions drawn from its tangent."""
        simulator = self._oracle.simulator
        self._first = grown(self._first, len(simulator))
        self._bonus = grown(self._bonus, len(simulator))
        if (new := self._first[states] == 0).any():
            self._find_tangents(states[new], min(effort * visits[new].sum(), self._most))
        # As in the theory, each level needs fewer samples than the last by the discount.
        walks = np.ceil(visits * self._oracle.discount).astype(np.int64)
        group = np.repeat(np.arange(len(states)), walks)
        first, widths = self._first[states][group], simulator.widths(states)[group]
        actions = draw_actions(self._policy, first, widths, self._oracle.rng.random(len(group)))
        return self._call(group, states[group], actions)

    def _find_tangents(self, states: Ints, allowance: float) -> None:
        moves = self._oracle.moves(states)
        tangent = self._look_ahead(moves, allowance)
        self._first[states] = self._used + moves.first
        self._bonus[states] = tangent.bonus
        self._policy = grown(self._policy, self._used + len(tangent.policy))
        self._policy[self._used : self._used + len(tangent.policy)] = tangent.policy
        self._used += len(tangent.policy)

    def _look_ahead(self, moves: Moves, allowance: float) -> Tangent:
        """Estimate Q for as many levels as the allowance pays for, and return F's tangent there."""
        oracle, levels = self._oracle, list[tuple[Moves, _Calls]]()
        tangent = self._soft.at(moves, np.zeros(len(moves.state)))
        # A power below 1 saves calls for deeper levels, the more so the more that they count.
        breadth = 1 - 0.45 * oracle.discount
        deepest = min(self._horizon - 1, math.sqrt(allowance))
        while len(levels) < deepest and 0 < len(moves.state) <= allowance:
            samples = int((allowance / len(moves.state)) ** breadth)
            # With more, the bias would only sink further below the walks' noise.
            calls = self._try_each(moves, min(samples, math.isqrt(oracle.budget)))
            levels.append((moves, calls))
            allowance -= len(calls.group)
            moves = oracle.moves(calls.states)
        values = np.zeros(len(moves.first))
        for moves, calls in reversed(levels):
            tangent = self._soft.at(moves, calls.average(oracle.discount, values))
            values = tangent.value
        return tangent

    def _try_each(self, moves: Moves, samples: int) -> _Calls:
        group = np.repeat(np.arange(len(moves.state)), samples)
        return self._call(group, moves.state[group], moves.action[group])

    def _call(self, group: Ints, states: Ints, actions: Ints) -> _Calls:
        simulator = self._oracle.simulator
        rewards, following = self._oracle.step(states, actions)
        onward, distinct, visits = _distinct(following, np.zeros(len(simulator), np.int64))
        live = simulator.widths(distinct) > 0
        if not live.all():
            onward = np.where(live, np.cumsum(live) - 1, -1)[onward]
        return _Calls(group, rewards, onward, distinct[live], visits[live])


@kernel
def _distinct(states: Ints, seen: Ints) -> tuple[Ints, Ints, Ints]:
    """Like `np.unique` with inverse and counts, in linear time. `seen` is a zero for each state."""
    places, distinct = np.empty(len(states), np.int64), np.empty(len(states), np.int64)
    visits, count = np.zeros(len(states), np.int64), 0
    for call, state in enumerate(states):
        if seen[state] == 0:
            distinct[count] = state
            count += 1
            seen[state] = count
        places[call] = seen[state] - 1
        visits[places[call]] += 1
    return places, distinct[:count], visits[:count]


@kernel
def _average(group: Ints, rewards: Floats, onward: Ints, values: Floats) -> Floats:
    totals, counts = np.zeros(group[-1] + 1), np.zeros(group[-1] + 1)
    for call, place in enumerate(onward):
        totals[group[call]] += rewards[call] + (values[place] if place >= 0 else 0.0)
        counts[group[call]] += 1
    for index, count in enumerate(counts):
        totals[index] /= count
    return totals
