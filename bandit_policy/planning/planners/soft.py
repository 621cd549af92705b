"""The entropy-regularised maximum F(q) = t ln sum exp(q / t), and its gradient."""

from typing import NamedTuple

import numpy as np

from bandit_policy.planning.errors import require
from bandit_policy.planning.planners.oracle import Moves, Oracle, Plan
from detector.compiled import Floats, Ints, kernel

MAX_TEMPERATURE = 1e6


class Tangent(NamedTuple):
    """F near q, for several states: F(x) is about `bonus + policy . x`."""

    value: Floats  # F(q), by state
    bonus: Floats  # F(q) - policy . q, by state: the worth of the policy's entropy
    policy: Floats  # the gradient, by move


class SoftMaximum:
    """F for our states and -F(-q) for the opponent's. At temperature 0, the plain maximum."""

    def __init__(self, oracle: Oracle, temperature: float) -> None:
        check_temperature(temperature)
        self._oracle = oracle
        self._temperature = float(temperature)

    def at(self, moves: Moves, q: Floats) -> Tangent:
        """Evaluate for states that all have actions."""
        signs = self._oracle.simulator.signs(moves.state[moves.first])
        return Tangent(*_tangents(q, moves.first, signs, self._temperature))

    def plan(self, q: Floats, depth: int | None) -> Plan:
        return self._oracle.plan(self.at(self._oracle.start, q).value[0], q, depth)


def check_temperature(temperature: float) -> None:
    require(
        0 <= temperature <= MAX_TEMPERATURE,
        f"the temperature must be from 0 to {MAX_TEMPERATURE:,.0f}, not {temperature}",
    )


@kernel
def _tangents(
    q: Floats, first: Ints, signs: Floats, temperature: float
) -> tuple[Floats, Floats, Floats]:
    value, bonus, policy = np.empty(len(first)), np.empty(len(first)), np.empty(len(q))
    for state, sign in enumerate(signs):
        moves = range(first[state], first[state + 1] if state + 1 < len(first) else len(q))
        best, total, expected = -np.inf, 0.0, 0.0
        for move in moves:
            best = max(best, sign * q[move])
        for move in moves:
            gap = sign * q[move] - best
            policy[move] = np.exp(gap / temperature) if gap < 0 else 1.0
            total += policy[move]
        for move in moves:
            policy[move] /= total
            expected += policy[move] * q[move]
        value[state] = sign * (best + temperature * np.log(total))
        bonus[state] = value[state] - expected
    return value, bonus, policy


@kernel
def draw_actions(policy: Floats, first: Ints, widths: Ints, draws: Floats) -> Ints:
    """Draw an action from each of the distributions `policy[first[i] : first[i] + widths[i]]`."""
    actions = np.zeros(len(first), np.int64)
    for i, draw in enumerate(draws):
        for move in range(first[i], first[i] + widths[i] - 1):
            draw -= policy[move]
            actions[i] += draw >= 0
    return actions
