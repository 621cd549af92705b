"""SmoothCruiser (Grill et al., NeurIPS 2019) with sample sizes that come from a budget.

The three branches of sampleV keep their parts:

- Below the root, V is sampled through the tangent of F: draw one action from the gradient at a
  rough estimate of Q, and go on. The error is of second order in that of the estimate, and the cost
  of a deeper level adds instead of multiplying, which leaves most calls for the root's *walks*.
- The rough estimate is a *lookahead*, which takes F of estimates at each level.
- Past the horizon, V is 0.

Both go level by level, and visits to the same state at one level share their samples.

The walks measure the policy that the lookahead gives, so they miss a payoff that lies beyond it.
Where states do not repeat, a *broad* lookahead, with many samples of each move, sees only a few
moves ahead. So a few walks also try a *deep* one, with single samples and far more calls for each
state. If they earn more than chance explains, they get the rest of the budget and give the value.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bandit_policy.planning.errors import require
from bandit_policy.planning.planners.oracle import BudgetSpentError, Moves, Oracle, Plan
from bandit_policy.planning.planners.soft import SoftMaximum, draw_actions
from bandit_policy.planning.simulators.base import Simulator
from detector.compiled import Bools, Floats, Ints, grown, kernel

_ROUND = 1_000_000  # calls whose results are held in memory together
_DEEP_WALKS = 8  # at most, of each first move, in the first round with the deep lookahead
_DEEP_TREES = 32  # the most trees of single samples that a deep lookahead averages
_SIGNIFICANT = 3.0  # standard errors
_UNENDED = 0.01  # the share of undiscounted walks that the horizon may cut short
_LEAST_WALKS = 100  # of each first move, that the budget must pay for at a long horizon
_NEGLECTED = 0.01  # the weight beyond the horizon that is reported, however clear the lead


def smoothcruiser(
    simulator: Simulator, budget: int, temperature: float = 0.0, seed: int | None = None
) -> Plan:
    """Estimate the value of an MDP or a game, and the best first move.

    A `temperature` above 0 gives the entropy-regularised value of the paper.
    """
    oracle = Oracle(simulator, budget, seed)
    soft = SoftMaximum(oracle, temperature)
    width = len(oracle.start.action)
    affordable = max(math.isqrt(budget // width), budget // (width * _LEAST_WALKS))
    horizon = min(oracle.horizon(0.3 / math.sqrt(budget)), affordable)
    # The lookahead's bias goes as discount / effort, and the walks' noise as 1 / sqrt(walks).
    effort = min(8 * (oracle.discount**2 * budget) ** (1 / 3), budget / width / 4)
    # The first round is sure to fit. It shows what a walk costs, which is less where states repeat.
    broad = _Rounds(_Broad, oracle, soft, horizon, effort)
    broad.run(max(1, int(min(budget / 8, _ROUND) / (width * (horizon + effort)))))
    walks = min(max(1, int(budget ** (1 / 3) / 12)), _DEEP_WALKS)
    effort = min(budget / 4, _ROUND) / (width * walks)
    deep = _Rounds(_Deep, oracle, soft, horizon, effort)
    if broad.short_sighted and effort > horizon:
        deep.run(walks)
    while oracle.left > budget / 50:
        rounds = deep if deep.beats(broad).any() else broad
        if not rounds.run(rounds.affordable()):
            break
    beaten = deep.beats(broad)
    unended = (deep if beaten.any() else broad).unended
    require(
        oracle.discount < 1 or unended <= _UNENDED,
        f"`discount` is 1, but episodes had not ended after {horizon:,} moves: "
        "raise the budget, or lower `discount` if they never end",
    )
    q = np.where(beaten, deep.q, broad.q)
    # The discount thins the walks, so only without one does their share tell how many go on.
    beyond = unended if oracle.discount == 1 else oracle.discount**horizon * (unended > 0)
    worth = q * simulator.signs(oracle.start.state)
    return soft.plan(q, horizon)._replace(cut_short=_could_matter(float(beyond), worth))


def _could_matter(beyond: float, worth: Floats) -> bool:
    """Say whether the weight past the horizon is large, or would close the lead at like rewards."""
    lead = np.ptp(np.sort(worth)[-2:]) if len(worth) > 1 else math.inf
    return bool(beyond > _NEGLECTED or beyond * np.abs(worth).max() > (1 - beyond) * lead)


class _Rounds:
    """The rounds with one kind of lookahead, and their mean estimate of the root's Q."""

    def __init__(
        self, kind: "type[_Round]", oracle: Oracle, soft: SoftMaximum, horizon: int, effort: float
    ) -> None:
        self._new_round = partial(kind, oracle, soft, horizon, effort)
        self._oracle = oracle
        self._calls_a_walk = 1.0
        self.walks = 0
        self.q = self.variance = np.zeros(len(oracle.start.action))  # the variance is of one walk
        self.unended = 0.0
        self.short_sighted = False

    def affordable(self) -> int:
        return int(min(0.9 * self._oracle.left, _ROUND) / self._calls_a_walk)

    def run(self, walks: int) -> bool:
        """Add a round, and return whether the budget allowed it."""
        if not walks:
            return False
        before, latest = self._oracle.calls, self._new_round()
        try:
            with self._oracle.simulator.scratch():
                q, variance, unended = latest.estimate_q(walks)
        except BudgetSpentError:
            return False
        self._calls_a_walk = (self._oracle.calls - before) / walks
        self.walks += walks
        share = walks / self.walks
        self.q = self.q + share * (q - self.q)
        self.variance = self.variance + share * (variance - self.variance)
        self.unended += share * (unended - self.unended)
        self.short_sighted = latest.short_sighted
        return True

    def beats(self, other: "_Rounds") -> Bools:
        """Say for each first move whether these walks found what the others missed."""
        if not self.walks:
            return np.zeros(len(self.q), np.bool_)
        gain = self.q - other.q
        if self._oracle.simulator.is_game:  # what was missed may be the opponent's gain
            gain = np.abs(gain)
        error = np.sqrt(other.variance * (1 / self.walks + 1 / other.walks))
        return gain > _SIGNIFICANT * error + 1e-9 * np.abs(other.q)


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

    def moments(self, discount: float, values: Floats, variances: Floats) -> tuple[Floats, Floats]:
        """Return the mean of each group's returns, and the variance that one walk brings to it."""
        means = self.average(discount, values)
        returns = self.rewards + discount * np.append(values, 0.0)[self.onward]
        squares = (returns - means[self.group]) ** 2
        # The discount counts once and not twice, since it also thins the walks.
        return means, _average(self.group, squares, self.onward, discount * variances)


class _Round(ABC):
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
        self.short_sighted = False  # whether a lookahead has stopped before the horizon

    def estimate_q(self, walks: int) -> tuple[Floats, Floats, float]:
        """Return Q, the variance of one walk, and the share of walks that reached the horizon."""
        oracle = self._oracle
        levels = [self._try_each(oracle.start, walks)]
        while len(levels) < self._horizon and len(levels[-1].states):
            levels.append(self._walk(levels[-1].states, levels[-1].visits, len(levels)))
        values = variances = np.zeros(len(levels[-1].states))
        for above, level in zip(levels[-2::-1], levels[:0:-1], strict=True):
            values, variances = level.moments(oracle.discount, values, variances)
            values += self._bonus[above.states]
        unended = levels[-1].visits.sum() / len(levels[0].group)
        return *levels[0].moments(oracle.discount, values, variances), unended

    @abstractmethod
    def _rough_q(self, moves: Moves, walks: int, depth: int) -> Floats:
        """Look ahead from states that so many walks have reached after `depth` moves."""

    def _walk(self, states: Ints, visits: Ints, depth: int) -> _Calls:
        """Go on from each state with actions drawn from its tangent."""
        simulator = self._oracle.simulator
        self._first = grown(self._first, len(simulator))
        self._bonus = grown(self._bonus, len(simulator))
        if (new := self._first[states] == 0).any():
            self._find_tangents(states[new], int(visits[new].sum()), depth)
        # As in the theory, each level needs fewer samples than the last by the discount.
        walks = np.ceil(visits * self._oracle.discount).astype(np.int64)
        group = np.repeat(np.arange(len(states)), walks)
        first, widths = self._first[states][group], simulator.widths(states)[group]
        actions = draw_actions(self._policy, first, widths, self._oracle.rng.random(len(group)))
        return self._call(group, states[group], actions)

    def _find_tangents(self, states: Ints, walks: int, depth: int) -> None:
        moves = self._oracle.moves(states)
        tangent = self._soft.at(moves, self._rough_q(moves, walks, depth))
        self._first[states] = self._used + moves.first
        self._bonus[states] = tangent.bonus
        self._policy = grown(self._policy, self._used + len(tangent.policy))
        self._policy[self._used : self._used + len(tangent.policy)] = tangent.policy
        self._used += len(tangent.policy)

    def _look_ahead(
        self,
        moves: Moves,
        allowance: float,
        deepest: float,
        samples: Callable[[Moves, Ints, float], int | Ints],
    ) -> Floats:
        """Estimate Q for as many levels as the allowance pays for.

        `samples` says how often to try a level's moves, given the visits to its states and the
        allowance that is left.
        """
        oracle, levels = self._oracle, list[tuple[Moves, _Calls]]()
        q, visits = np.zeros(len(moves.state)), np.full(len(moves.first), _DEEP_TREES)
        while len(levels) < min(deepest, self._horizon - 1) and 0 < len(moves.state) <= allowance:
            calls = self._try_each(moves, samples(moves, visits, allowance))
            levels.append((moves, calls))
            allowance -= len(calls.group)
            moves, visits = oracle.moves(calls.states), calls.visits
        self.short_sighted |= len(moves.state) > 0 and len(levels) < self._horizon - 1
        values = np.zeros(len(moves.first))
        for moves, calls in reversed(levels):
            q = calls.average(oracle.discount, values)
            values = self._soft.at(moves, q).value
        return q

    def _try_each(self, moves: Moves, samples: int | Ints) -> _Calls:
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


class _Broad(_Round):
    """Spreads each walk's effort over its moves by their weight, and samples each move often."""

    def _rough_q(self, moves: Moves, walks: int, depth: int) -> Floats:
        oracle = self._oracle
        decay = math.sqrt(min(oracle.discount, 0.99))
        allowance = min(self._effort * (1 - decay) * decay ** (depth - 1) * walks, self._most)
        # A power below 1 saves calls for deeper levels, the more so the more that they count.
        breadth = 1 - 0.45 * oracle.discount

        def samples(moves: Moves, _: Ints, left: float) -> int:
            # More than the root of the budget would only sink the bias below the walks' noise.
            return min(int((left / len(moves.state)) ** breadth), math.isqrt(oracle.budget))

        return self._look_ahead(moves, allowance, math.sqrt(allowance), samples)


class _Deep(_Round):
    """Tries each move once, as far ahead as it can. If that is cheap, it averages several trees."""

    _spent = 0.0  # of each walk's effort

    def _rough_q(self, moves: Moves, walks: int, depth: int) -> Floats:
        oracle, before = self._oracle, self._oracle.calls
        # What one level leaves unspent, as where most moves end the episode, goes to the next.
        share = min(max(1 - oracle.discount, 0.1), 0.5)
        allowance = min(share * (self._effort - self._spent) * walks, self._most)
        q = self._look_ahead(moves, allowance, math.inf, lambda *_: 1)
        cost = oracle.calls - before
        trees = min(int(allowance / (cost + 1)) - 1, _DEEP_TREES)
        if trees > 1:

            def samples(moves: Moves, visits: Ints, _: float) -> Ints:
                return np.minimum(visits, trees)[moves.owner]

            q = self._look_ahead(moves, allowance - cost, math.inf, samples)
        self._spent += (oracle.calls - before) / walks
        return q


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
