"""The contract between a planner and what it plans on."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import numpy as np

from detector.compiled import Bools, Floats, Ints


class Simulator(ABC):
    """A generative model that answers arrays of questions at a time.

    States are numbered from 0, the start, and a state's actions from 0 too. A state without
    actions is worth nothing.
    """

    discount: float
    is_game: bool  # whether an opponent moves in some states
    most_actions: int  # in any one state
    start_actions: Sequence[Any]  # as the user names them
    start_arms: Sequence[str]  # the arm that each of those sends traffic to
    arms: Sequence[str]  # those whose means the rewards are known to depend on

    @abstractmethod
    def __len__(self) -> int:
        """Count the states that have a number."""

    @abstractmethod
    def widths(self, states: Ints) -> Ints:
        """Return the number of actions in each state."""

    @abstractmethod
    def signs(self, states: Ints) -> Floats:
        """Return 1 for each of our states and -1 for each of the opponent's."""

    @abstractmethod
    def step(self, states: Ints, actions: Ints, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """Draw a reward and a next state for each pair."""

    @abstractmethod
    def with_means(self, means: Mapping[str, float]) -> Self:
        """Return a copy whose rewards follow these arm means."""

    @abstractmethod
    def place(self, state: int, action: int) -> str:
        """Name a move for an error message."""

    def obstacle_to_sequences(self) -> str | None:
        """Say why a fixed sequence of actions is no plan here, if that is known beforehand."""
        return "it is a two-player game" if self.is_game else None

    def dead_ends(self) -> Bools:
        """Say which first moves are known never to end an episode that has to end."""
        return np.zeros(len(self.start_actions), np.bool_)

    def length(self, neglected: float, most: int) -> int:
        """Return the moves that all episodes but that share end within, or `most` if unknown."""
        return most

    def scratch(self) -> AbstractContextManager[None]:
        """Allow states first met within this block to be forgotten after it."""
        return nullcontext()
