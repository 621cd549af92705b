"""A user's Python function as a simulator."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from bandit_policy.planning.errors import require
from bandit_policy.planning.simulators.base import Simulator
from bandit_policy.planning.user_code import failure, offered
from detector.compiled import Floats, Ints


class _Known(NamedTuple):
    state: Hashable
    actions: Sequence[Any]
    sign: float


@dataclass(eq=False)
class FunctionSimulator(Simulator):
    """Numbers the function's states as it meets them. Made by `simulator`."""

    function: Callable[..., Any]
    start: Hashable
    discount: float
    actions: Sequence[Any]
    allowed: Callable[[Any], Sequence[Any]] | None = None
    opponent: Callable[[Any], bool] | None = None
    arms: Sequence[str] = ()
    means: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(0 <= self.discount <= 1, "`discount` must be from 0 to 1")
        self.is_game = self.opponent is not None
        self._call = offered(self.function, "means", self.means)
        self._numbers: dict[Hashable, int] = {}
        self._known: list[_Known] = []
        self.most_actions = len(self.actions)
        self.start_actions = self._known[self._number(self.start)].actions
        require(len(self.start_actions) > 0, "the `start` state has no actions")
        self.start_arms = [str(action) for action in self.start_actions]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __len__(self) -> int:
        return len(self._known)

    def widths(self, states: Ints) -> Ints:
        return np.array([len(self._known[state].actions) for state in states.tolist()], np.int64)

    def signs(self, states: Ints) -> Floats:
        return np.array([self._known[state].sign for state in states.tolist()], np.float64)

    def step(self, states: Ints, actions: Ints, rng: np.random.Generator) -> tuple[Floats, Ints]:
        rewards, following = [], []
        for state, action in zip(states.tolist(), actions.tolist(), strict=True):
            known = self._known[state]
            try:
                reward, after = self._call(known.state, known.actions[action], rng)
                if not math.isfinite(reward):
                    raise ValueError(f"the reward is {reward}")
                following.append(self._number(after))
            except (Exception, SystemExit) as error:
                doing = f"the simulator failed at {self.place(state, action)}"
                raise failure(doing, error) from error
            rewards.append(reward)
        return np.array(rewards, np.float64), np.array(following, np.int64)

    def with_means(self, means: Mapping[str, float]) -> Self:
        return replace(self, means={**self.means, **means})

    def place(self, state: int, action: int) -> str:
        known = self._known[state]
        return f"state {known.state!r:.200}, action {known.actions[action]!r:.200}"

    @contextmanager
    def scratch(self) -> Iterator[None]:
        kept = len(self._known)
        try:
            yield
        finally:
            while len(self._known) > kept:
                self._known.pop()
                self._numbers.popitem()

    def _number(self, state: Hashable) -> int:
        number = self._numbers.get(state)
        if number is None:
            self._known.append(self._described(state))
            number = self._numbers[state] = len(self._numbers)
        return number

    def _described(self, state: Hashable) -> _Known:
        if state is None:
            return _Known(state, (), 1.0)
        actions = list(self.allowed(state)) if self.allowed else self.actions
        require(len(actions) <= self.most_actions, "`allowed` gave more than there are `actions`")
        return _Known(state, actions, -1.0 if self.opponent and self.opponent(state) else 1.0)


def simulator(
    *,
    start: Hashable,
    discount: float,
    actions: Sequence[Any],
    allowed: Callable[[Any], Sequence[Any]] | None = None,
    opponent: Callable[[Any], bool] | None = None,
    arms: Sequence[str] = (),
) -> Callable[[Callable[..., Any]], FunctionSimulator]:
    """Make a simulator of `function(state, action, rng)`, which returns a reward and a next state.

    States are any hashable values, and `None` is the end. A function with a parameter called
    `means` is also given each arm's mean, by name.

    :param discount: From 0 to 1. With 1, every episode must end.
    :param actions: Every action.
    :param allowed: Gives those of `actions` that a state has, if not all.
    :param opponent: Says whether the opponent, who minimises, moves in a state.
    :param arms: The arms whose means are read, other than those named as the start's actions.

    >>> @simulator(start=0, discount=0.5, actions=["stay", "go"])
    ... def walk(state, action, rng):
    ...     return rng.random() < 0.5, state + (action == "go")
    """
    return partial(
        FunctionSimulator,
        start=start,
        discount=discount,
        actions=list(actions),
        allowed=allowed,
        opponent=opponent,
        arms=list(arms),
    )
