"""Value iteration: the exact plan of a model whose states and chances are listed."""

import numpy as np

from bandit_policy.planning.errors import PlanningError, require
from bandit_policy.planning.planners.oracle import MAX_CALLS, Oracle, Plan
from bandit_policy.planning.planners.soft import SoftMaximum
from bandit_policy.planning.simulators.base import Simulator
from bandit_policy.planning.simulators.model import Model

_TOLERANCE = 1e-9  # the error that is left, as a share of the largest value
_MAX_SWEEPS = 300_000
_MAX_OUTCOMES = 3 * 10**9  # that all sweeps may weigh together, which takes some tens of seconds


def value_iteration(simulator: Simulator, temperature: float = 0.0) -> Plan:
    """Solve a `Model` without sampling. Each sweep over the states counts one more move.

    >>> loop = {"s": {"actions": {"a": {"reward": 0.3, "next": "s"}}}}
    >>> round(value_iteration(Model({"discount": 0.5, "start": "s", "states": loop})).value, 6)
    0.6
    """
    if not isinstance(simulator, Model):
        raise PlanningError("value iteration needs a model file: use smoothcruiser instead")
    oracle, discount = Oracle(simulator, MAX_CALLS, seed=0), simulator.discount
    soft, rewards = SoftMaximum(oracle, temperature), simulator.expected_rewards()
    live = np.flatnonzero(simulator.widths(np.arange(len(simulator))))
    moves, values = oracle.moves(live), np.zeros(len(simulator))
    limit = min(_MAX_SWEEPS, _MAX_OUTCOMES // simulator.outcomes)
    reachable, sweeps, settled = simulator.reachable(), 0, False
    while not settled and sweeps < limit:
        q = rewards + discount * simulator.expected_next(values)
        before = values[reachable]
        values[live] = soft.at(moves, q).value
        sweeps += 1
        # A change may recur at every later move, so it stands for 1 / (1 - discount) times as much.
        allowed = _TOLERANCE * max(1 - discount, 1e-4) * np.abs(before).max()
        settled = np.abs(values[reachable] - before).max() <= allowed
    require(
        settled or discount < 1,
        f"`discount` is 1, but with these means episodes had not ended after {sweeps:,} moves",
    )
    return soft.plan(q[: len(oracle.start.action)], sweeps)
