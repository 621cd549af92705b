"""The tree of action sequences, for planners that need deterministic moves."""

from typing import NamedTuple

import numpy as np

from bandit_policy.planning.errors import PlanningError, require
from bandit_policy.planning.planners.oracle import Oracle, Plan
from bandit_policy.planning.simulators.base import Simulator
from detector.compiled import Bools, Floats, Ints, Table, grown

MAX_TREE_CALLS = 10**8  # the tree is held in memory
_NEEDS = "this planner needs one player and deterministic moves"
_INSTEAD = "use smoothcruiser instead"

_MOVE = np.dtype(
    [("source", "i8"), ("action", "i8"), ("target", "i8"), ("samples", "i8"), ("total", "f8")]
)


class Level(NamedTuple):
    """The sequences of one length."""

    parent: Ints  # each one's place in the level above
    opening: Ints  # its first action
    move: Ints  # its last move, in `SequenceTree.moves`
    state: Ints  # where it ends
    live: Bools  # whether that state has actions
    value: Floats  # the discounted sum of its moves' mean rewards


class SequenceTree:
    """Sequences that make the same move in the same state share its samples."""

    def __init__(self, simulator: Simulator, budget: int, seed: int | None) -> None:
        obstacle = simulator.obstacle_to_sequences()
        require(obstacle is None, f"{_NEEDS}, but {obstacle}: {_INSTEAD}")
        self.oracle = Oracle(simulator, budget, seed, MAX_TREE_CALLS)
        zero = np.zeros(1, np.int64)
        self.levels = [Level(zero, zero, zero, zero, zero == 0, np.zeros(1))]
        self.moves: Table = np.zeros(1, _MOVE)  # row 0 is not used
        self._used = 1
        self._first_move = zero.copy()  # by state, and 0 until it is opened

    def open(self, nodes: Ints, times: Ints) -> None:
        """Add a level: every move after some nodes of the last, each sampled its node's `times`."""
        above, depth = self.levels[-1], len(self.levels) - 1
        self._list_moves(above.state[nodes])
        made = self.oracle.moves(above.state[nodes])
        parent, move = nodes[made.owner], self._first_move[made.state] + made.action
        self.sample(move, times[made.owner])
        state = self.moves["target"][move]
        live = self.oracle.simulator.widths(state) > 0
        value = above.value[parent] + self.oracle.discount**depth * self.means(move)
        opening = above.opening[parent] if depth else made.action
        self.levels.append(Level(parent, opening, move, state, live, value))

    def sample(self, moves: Ints, counts: Ints) -> None:
        moves, counts = moves[counts > 0], counts[counts > 0]
        sources, actions, targets = (self.moves[key] for key in ("source", "action", "target"))

        def checked(index: Ints, rewards: Floats, following: Ints) -> Floats:
            made = moves[index]
            targets[made] = np.where(targets[made] < 0, following, targets[made])
            if (strayed := made[targets[made] != following]).size:
                place = self.oracle.simulator.place(sources[strayed[0]], actions[strayed[0]])
                raise PlanningError(f"{_NEEDS}, but {place} has a random next state: {_INSTEAD}")
            return rewards

        means = self.oracle.average(sources[moves], actions[moves], counts, checked)
        np.add.at(self.moves["samples"], moves, counts)
        np.add.at(self.moves["total"], moves, means * counts)

    def is_opened(self, states: Ints) -> Bools:
        self._first_move = grown(self._first_move, len(self.oracle.simulator))
        return self._first_move[states] > 0

    def means(self, moves: Ints) -> Floats:
        means: Floats = self.moves["total"][moves] / self.moves["samples"][moves]
        return means

    def scores(self) -> list[Floats]:
        """Value the sequences of each length from 1 on, by all samples so far.

        One that could go on is taken to earn nothing more, unless rewards can be negative: then it
        earns the lowest, or it would win by being short.
        """
        discount, deepest = self.oracle.discount, len(self.levels) - 1
        lowest = min(0.0, self.means(np.arange(1, self._used)).min())
        scores, value = [], np.zeros(1)
        for depth, level in enumerate(self.levels[1:]):
            value = value[level.parent] + discount**depth * self.means(level.move)
            # Undiscounted, it is taken to last one move more than the longest sequence.
            tail = lowest / (1 - discount) if discount < 1 else lowest * (deepest - depth)
            scores.append(value + tail * discount ** (depth + 1) * level.live)
        return scores

    def plan(self, values: Floats) -> Plan:
        return self.oracle.plan(values.max(), values, len(self.levels) - 1)

    def _list_moves(self, states: Ints) -> None:
        new = np.unique(states[~self.is_opened(states)])
        moves = self.oracle.moves(new)
        self._first_move[new] = self._used + moves.first
        self.moves = grown(self.moves, self._used + len(moves.state))
        rows = self.moves[self._used : self._used + len(moves.state)]
        rows["source"], rows["action"], rows["target"] = moves.state, moves.action, -1
        self._used += len(rows)
