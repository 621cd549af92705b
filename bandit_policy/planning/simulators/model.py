"""A model with listed states, held in arrays and stepped by a kernel."""

import copy
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bandit_policy.planning.errors import PlanningError, require
from bandit_policy.planning.simulators.base import Simulator
from bandit_policy.planning.simulators.model_file import Action, checked, read_json
from detector.compiled import Bools, Floats, Ints, kernel

if TYPE_CHECKING:
    from bandit_policy.planning.simulators.chains import Chains


class Model(Simulator):
    """A model in the form of a model file.

    >>> model = Model({"discount": 0.5, "start": "s", "states": {
    ...     "s": {"actions": {"go": {"reward": "gateway-a", "next": "s"}}}}})
    >>> model.arms
    ['gateway-a']
    """

    def __init__(self, content: Mapping[str, Any]) -> None:
        document = checked(content)
        self._states = {document.start: document.states[document.start]} | document.states
        states = list(self._states.values())
        actions: list[Action] = [action for state in states for action in state.actions.values()]
        self._widths = np.array([len(state.actions) for state in states])
        self._first_move = np.cumsum(self._widths) - self._widths
        self._signs = np.array([-1.0 if state.player == "min" else 1.0 for state in states])
        self._rewards = [action.reward for action in actions]
        self._payoffs = np.array([action.payoff for action in actions])
        self._means = np.array([np.nan if isinstance(r, str) else r for r in self._rewards])
        numbers = {name: number for number, name in enumerate(self._states)}
        self._bounds, self._targets, self._chances, self._cumulative = _outcomes(actions, numbers)

        self.discount = document.discount
        self.is_game = bool((self._signs[self._widths > 0] < 0).any())
        self.outcomes = len(self._targets)
        self.most_actions = int(self._widths.max())
        self.start_actions = list(states[0].actions)
        self.start_arms = [
            reward if isinstance(reward, str) else name
            for name, reward in zip(self.start_actions, self._rewards, strict=False)
        ]
        self.arms = list(dict.fromkeys(r for r in self._rewards if isinstance(r, str)))
        self._lacking = self.arms

    @classmethod
    def read(cls, path: str | PathLike[str]) -> Self:
        try:
            return cls(read_json(Path(path)))
        except PlanningError as error:
            raise PlanningError(f"{path}: {error}") from None

    def __len__(self) -> int:
        return len(self._widths)

    def widths(self, states: Ints) -> Ints:
        return self._widths[states]

    def signs(self, states: Ints) -> Floats:
        return self._signs[states]

    def step(self, states: Ints, actions: Ints, rng: np.random.Generator) -> tuple[Floats, Ints]:
        moves = self._first_move[states] + actions
        draws = rng.random((len(moves), 2))
        outcomes = self._bounds, self._targets, self._cumulative
        return _step(moves, draws, self._known_means(), self._payoffs, *outcomes)

    def chains(self) -> "Chains":
        from bandit_policy.planning.simulators.chains import Chains  # scipy.sparse is slow to load

        means = self._known_means()
        row = np.repeat(np.arange(2 * len(means)), np.diff(self._bounds))
        chances = self._chances * np.column_stack([1 - means, means]).ravel()[row]
        return Chains(row // 2, self._targets, chances, means * self._payoffs, self._widths)

    def dead_ends(self) -> Bools:
        # The file was checked for loops, so only a mean of 0 or 1 can have made one.
        if self.discount < 1 or not np.isin(self._known_means(), (0, 1)).any():
            return super().dead_ends()
        dead = self.chains().dead_ends()
        if dead.all():
            raise self.endless(0, 0)
        return dead

    def endless(self, state: int, action: int) -> PlanningError:
        return PlanningError(
            "`discount` is 1, but with these means an episode may never end after "
            f"{self.place(state, action)}: give it a chance to end, or lower `discount`"
        )

    def _expected_next(self, values: Floats) -> Floats:
        """Return for every move the mean of `values` over the states that it leads to."""
        after = np.add.reduceat(self._chances * values[self._targets], self._bounds[:-1])
        means = self._known_means()
        expected: Floats = (1 - means) * after[::2] + means * after[1::2]
        return expected

    def length(self, neglected: float, most: int) -> int:
        live = self._widths > 0
        going_on = live.astype(np.float64)  # the highest chance, over all choices of actions
        for moves in range(1, most):
            by_move = self._expected_next(going_on)
            going_on[live] = np.maximum.reduceat(by_move, self._first_move[live])
            if going_on[0] <= neglected:
                return moves
        return most

    def _known_means(self) -> Floats:
        if self._lacking:
            raise PlanningError(
                f"the model takes rewards from the arm {self._lacking[0]!r}, which has no mean: "
                "give one with `--mean ARM=MEAN`, or `with_means` in Python"
            )
        return self._means

    def with_means(self, means: Mapping[str, float]) -> Self:
        for arm, mean in means.items():
            require(0 <= mean <= 1, f"the mean of {arm!r} must be between 0 and 1, not {mean}")
        model = copy.copy(self)
        model._lacking = [arm for arm in self._lacking if arm not in means]
        model._means = self._means.copy()
        for move, reward in enumerate(self._rewards):
            if isinstance(reward, str) and reward in means:
                model._means[move] = means[reward]
        return model

    def place(self, state: int, action: int) -> str:
        name, content = list(self._states.items())[state]
        return f"state {name!r}, action {list(content.actions)[action]!r}"

    def obstacle_to_sequences(self) -> str | None:
        if self.is_game:
            return super().obstacle_to_sequences()
        starts, targets = self._bounds[:-1:2], self._targets
        random = np.minimum.reduceat(targets, starts) < np.maximum.reduceat(targets, starts)
        if not random.any():
            return None
        move = int(random.argmax())
        state = int(np.searchsorted(self._first_move, move, side="right")) - 1
        return f"{self.place(state, move - self._first_move[state])} has a random next state"


def _outcomes(
    actions: list[Action], numbers: Mapping[str, int]
) -> tuple[Ints, Ints, Floats, Floats]:
    """Lay out the next states of move m after failure in row 2m, and after success in 2m + 1."""
    bounds, targets, shares, cumulative = [0], [], [], []
    for action in actions:
        for chances in action.outcomes():
            total, so_far = sum(chances.values()), 0.0
            for name, chance in chances.items():
                if chance > 0:
                    so_far += chance / total
                    targets.append(numbers[name])
                    shares.append(chance / total)
                    cumulative.append(so_far)
            bounds.append(len(targets))
    return np.array(bounds), np.array(targets), np.array(shares), np.array(cumulative)


@kernel
def _step(
    moves: Ints,
    draws: Floats,
    means: Floats,
    payoffs: Floats,
    bounds: Ints,
    targets: Ints,
    cumulative: Floats,
) -> tuple[Floats, Ints]:
    rewards = np.empty(len(moves))
    following = np.empty(len(moves), np.int64)
    for call, move in enumerate(moves):
        success = int(draws[call, 0] < means[move])
        rewards[call] = success * payoffs[move]
        low = bounds[2 * move + success]
        left = bounds[2 * move + success + 1] - low
        while left > 1:  # a bisection without branches, since the draws cannot be predicted
            half = left >> 1
            low += half * (cumulative[low + half - 1] <= draws[call, 1])
            left -= half
        following[call] = targets[low]
    return rewards, following
