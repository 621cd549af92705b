"""The exact plan of a model whose states and chances are listed.

Sweeps of value iteration improve a policy, and a sparse linear solve then gives its values, however
near 1 the discount is. That is modified policy iteration (Puterman and Shin, 1978), and it ends
when no state can gain more than rounding. In a game, the opponent's best reply is found before each
of our improvements (Hoffman and Karp, 1966).

With a discount of 1, an arm's mean of 0 can make a loop that never ends. The first policy heads for
an end, and a state changes its move only for a gain, so no policy enters such a loop on a tie. A
game with such a loop is refused, since each player may be waiting for the other to leave it.
"""

import numpy as np

from bandit_policy.planning.errors import PlanningError, require
from bandit_policy.planning.planners.oracle import MAX_CALLS, Oracle, Plan
from bandit_policy.planning.planners.soft import SoftMaximum
from bandit_policy.planning.simulators.base import Simulator
from bandit_policy.planning.simulators.model import Model
from detector.compiled import Bools, Floats

_ROUNDING = 1e-14  # as a share of the terms that make up a state's value
_GAIN, _TIE = 4.0, 100.0  # in roundings: the least gain that counts, and the widest tie
_MAX_MOVES = 2e9  # expected in an episode, with the discount; rounding adds up over them
_MAX_SOLVES = 500
_MAX_OUTCOMES = 3 * 10**9  # that all sweeps may weigh together, which takes some tens of seconds
_TOO_LONG = (
    "episodes are too long to value: they count over a billion moves, so lower `discount` or give "
    "them a greater chance to end"
)


def value_iteration(simulator: Simulator, temperature: float = 0.0) -> Plan:
    """Solve a `Model` without sampling. Of equally good first moves, take the soonest to end.

    >>> loop = {"s": {"actions": {"a": {"reward": 0.3, "next": "s"}}}}
    >>> round(value_iteration(Model({"discount": 0.5, "start": "s", "states": loop})).value, 6)
    0.6
    """
    if not isinstance(simulator, Model):
        raise PlanningError("value iteration needs a model file: use smoothcruiser instead")
    solver = _Solver(simulator, temperature)
    sweeps, left = 1, _MAX_OUTCOMES // simulator.outcomes
    while True:
        solver.evaluate()
        gains = solver.sweep(solver.opponents)
        movers = solver.opponents if gains else np.ones_like(solver.opponents)
        if not (gains or solver.sweep(movers)):
            return solver.plan()
        # A sweep carries a gain one move back, and costs far less than a solve.
        sweeps = min(2 * sweeps, len(movers), left)
        left -= sweeps
        for _ in range(sweeps):
            solver.sweep(movers)


class _Solver:
    """A policy and its values, over the states with actions that an episode can pass."""

    def __init__(self, model: Model, temperature: float) -> None:
        self._model, self._oracle = model, Oracle(model, MAX_CALLS, seed=0)
        self._soft = SoftMaximum(self._oracle, temperature)
        self._chains = chains = model.chains()
        self._moves = self._oracle.moves(chains.states)
        self._signs = model.signs(chains.states)
        self.opponents: Bools = self._signs < 0
        self._values, self._bonus = np.zeros((2, len(chains.states)))
        self._solves = 0
        if model.discount == 1 and self.opponents.any():
            self._refuse(chains.endless_moves())
        steps = chains.steps_to_end()
        nearest = steps == np.minimum.reduceat(steps, self._moves.first)[self._moves.owner]
        self._policy: Floats = nearest / self._by_state(1.0 * nearest)[self._moves.owner]

    def evaluate(self) -> None:
        """Correct the values until they are the policy's own."""
        if self._model.discount == 1:
            chosen = self._policy > 0
            self._refuse(chosen & np.isinf(self._chains.steps_to_end(chosen)))
        while True:
            error = self._following(self._q()) - self._values
            error[np.abs(error) <= self._rounding()] = 0.0
            if not error.any():
                return
            self._values += self._total(error)

    def sweep(self, movers: Bools) -> bool:
        """Let these states take better moves, and return whether any did."""
        q = self._q()
        best, following = self._soft.at(self._moves, q), self._following(q)
        gaining = movers & (self._signs * (best.value - following) > _GAIN * self._rounding())
        self._policy = np.where(gaining[self._moves.owner], best.policy, self._policy)
        self._bonus = np.where(gaining, best.bonus, self._bonus)
        self._values = np.where(gaining, best.value, following)
        return bool(gaining.any())

    def plan(self) -> Plan:
        lengths = self._total(np.ones(len(self._values)))
        require(0 < lengths.min() <= lengths.max() <= _MAX_MOVES, _TOO_LONG)
        width = len(self._oracle.start.action)
        q = self._q()[:width]
        worth = self._signs[0] * q
        tied = worth >= worth.max() - _TIE * self._rounding()[0]
        soonest = np.where(tied, (self._chains.onward @ lengths)[:width], np.inf).argmin()
        return self._soft.plan(q, None)._replace(action=self._model.start_actions[int(soonest)])

    def _refuse(self, endless: Bools) -> None:
        if endless.any():
            move = int(endless.argmax())
            raise self._model.endless(self._moves.state[move], self._moves.action[move])

    def _q(self) -> Floats:
        chains = self._chains
        q: Floats = chains.rewards + self._model.discount * (chains.onward @ self._values)
        return q

    def _following(self, q: Floats) -> Floats:
        return self._bonus + self._by_state(self._policy * q)

    def _rounding(self) -> Floats:
        sizes, rewards = np.abs(self._values), np.abs(self._chains.rewards)
        terms = self._by_state(self._policy * (rewards + self._chains.onward @ sizes))
        # A solve leaves a trace of the other numbers in a state that is worth nothing.
        trace = 1e-6 * sizes.max() + 1e-12 * rewards.max()
        rounding: Floats = _ROUNDING * (terms + np.abs(self._bonus) + trace)
        return rounding

    def _by_state(self, by_move: Floats) -> Floats:
        return np.add.reduceat(by_move, self._moves.first)

    def _total(self, rewards: Floats) -> Floats:
        self._solves += 1
        require(
            self._solves <= _MAX_SOLVES,
            f"the values had not settled after {_MAX_SOLVES} linear solves: "
            "lower `discount`, or use smoothcruiser",
        )
        totals = self._chains.total(self._policy, self._model.discount, rewards)
        require(bool(np.isfinite(totals).all()), _TOO_LONG)
        return totals
