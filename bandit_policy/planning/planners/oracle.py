"""A planner's access to its simulator: every call is counted, and none goes past the budget."""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from bandit_policy.planning.errors import require
from bandit_policy.planning.simulators.base import Simulator
from detector.compiled import Floats, Ints

MAX_CALLS = 10**10
MAX_DEPTH = 5_000
_CHUNK = 1 << 15  # calls at a time: enough to hide Python's share, and few enough for the cache


class Plan(NamedTuple):
    value: float  # of the start state
    action: Any  # the best first move
    calls: int
    values: dict[Any, float]  # of every first move
    depth: int | None  # the values count this many moves at most, or None for all
    cut_short: bool = False  # SmoothCruiser found that later moves could change the answer


class Moves(NamedTuple):
    """Every action of some states, each state's side by side."""

    state: Ints
    action: Ints
    owner: Ints  # the place of each move's state among those asked for
    first: Ints  # the place of each state's first move


class BudgetSpentError(Exception):
    """The calls that were asked for do not fit in what is left."""


class Oracle:
    def __init__(
        self, simulator: Simulator, budget: int, seed: int | None, limit: int = MAX_CALLS
    ) -> None:
        self.simulator = simulator
        self.discount = simulator.discount
        self.budget = budget
        self.calls = 0
        self.rng = np.random.default_rng(seed)
        self.start = self.moves(np.zeros(1, np.int64))
        least = len(self.start.action)
        require(
            least <= budget <= limit,
            f"the budget must be from {least:,} calls (one for each first move) to {limit:,}",
        )

    @property
    def left(self) -> int:
        return self.budget - self.calls

    def horizon(self, neglected: float) -> int:
        """Return the depth below which only the share `neglected` of the value lies."""
        if self.discount == 0:
            return 1
        if self.discount == 1:
            return self.simulator.length(neglected, MAX_DEPTH)
        return min(max(1, math.ceil(math.log(neglected, self.discount))), MAX_DEPTH)

    def moves(self, states: Ints) -> Moves:
        widths = self.simulator.widths(states)
        first = np.cumsum(widths) - widths
        owner = np.repeat(np.arange(len(states)), widths)
        return Moves(states[owner], np.arange(len(owner)) - first[owner], owner, first)

    def step(self, states: Ints, actions: Ints) -> tuple[Floats, Ints]:
        if len(states) > self.left:
            raise BudgetSpentError
        self.calls += len(states)
        return self.simulator.step(states, actions, self.rng)

    def average(
        self,
        states: Ints,
        actions: Ints,
        counts: Ints,
        then: Callable[[Ints, Floats, Ints], Floats],
        forget: bool = False,
    ) -> Floats:
        """Make move i `counts[i]` times, and average `then(i, reward, next state)` over them.

        With `forget`, the next states are not needed once `then` has seen them.
        """
        totals = np.zeros(len(states))
        for index in _repeated_in_chunks(counts):
            with self.simulator.scratch() if forget else nullcontext():
                returns = then(index, *self.step(states[index], actions[index]))
            totals[index[0] : index[-1] + 1] += np.bincount(index - index[0], returns)
        return totals / counts

    def plan(self, value: float, values: Floats, depth: int | None) -> Plan:
        """Name the best of the start state's moves, for the player whose turn it is."""
        actions = self.simulator.start_actions
        worth = values * self.simulator.signs(self.start.state)
        best = int(np.argmax(np.where(self.simulator.dead_ends(), -np.inf, worth)))
        by_action = dict(zip(actions, values.tolist(), strict=True))
        return Plan(float(value), actions[best], self.calls, by_action, depth)


def _repeated_in_chunks(counts: Ints) -> Iterator[Ints]:
    """Yield `repeat(arange(len(counts)), counts)` in pieces."""
    ends = np.cumsum(counts)
    for low in range(0, int(counts.sum()), _CHUNK):
        first, last = np.searchsorted(ends, [low + 1, low + _CHUNK])
        sizes = np.diff(np.minimum(ends[first : last + 1], low + _CHUNK), prepend=low)
        yield np.repeat(np.arange(first, first + len(sizes)), sizes)
