"""A model's moves as a sparse matrix. Each policy makes a Markov chain of them."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from detector.compiled import Bools, Floats, Ints

_FEW_STATES = 1_000  # that are factorised quickly, however they are linked
_KRYLOV_STEPS = 300


class Chains:
    """Only the states that have actions and that an episode can pass, the start first.

    It is made from the chances of each state after each move, with a state's moves side by side.
    """

    def __init__(
        self, move: Ints, target: Ints, chance: Floats, rewards: Floats, widths: Ints
    ) -> None:
        size, owner = len(widths), np.repeat(np.arange(len(widths)), widths)
        possible = chance > 0
        move, target, chance = move[possible], target[possible], chance[possible]
        links = sparse.csr_matrix((chance, (owner[move], target)), (size, size))
        passed = np.sort(csgraph.breadth_first_order(links, 0, return_predecessors=False))
        self.states: Ints = passed[widths[passed] > 0].astype(np.int64)
        kept = np.isin(owner, self.states)
        chances = sparse.csr_matrix((chance, (move, target)), (len(owner), size))[kept]
        self.rewards = rewards[kept]
        self.onward = chances[:, self.states]  # for each move, the chance of each of `states`
        self._may_end: Bools = chances @ (widths == 0) > 0
        self._owner = np.searchsorted(self.states, owner[kept])

    def steps_to_end(self, allowed: Bools | None = None) -> Floats:
        """Return the fewest moves that can end an episode: each move, then `allowed` ones."""
        size, links = len(self.states), self.onward.tocoo()
        move = np.append(links.row, np.flatnonzero(self._may_end))
        target = np.append(links.col, np.full(self._may_end.sum(), size))  # the ends, as one state
        taken = slice(None) if allowed is None else allowed[move]
        edges = target[taken], self._owner[move[taken]]
        back = sparse.csr_matrix((np.ones(len(edges[0])), edges), (size + 1, size + 1))
        distances = csgraph.dijkstra(back, indices=size, unweighted=True)
        steps = np.full(len(self.rewards), np.inf)
        np.minimum.at(steps, move, distances[target] + 1)
        return steps

    def dead_ends(self) -> Bools:
        """Say for each first move whether no episode can end while the start keeps to it."""
        dead: Bools = np.isinf(self.steps_to_end(self._owner > 0)[self._owner == 0])
        return dead

    def endless_moves(self) -> Bools:
        """Say for each move whether some choice of later moves is sure never to end."""
        endless = ~self._may_end
        while True:
            ending = np.bincount(self._owner, endless) == 0
            still: Bools = endless & (self.onward @ ending == 0)
            if (still == endless).all():
                return still
            endless = still

    def total(self, policy: Floats, discount: float, rewards: Floats) -> Floats:
        """Return each state's expected discounted sum of `rewards`, or NaN if there is none."""
        choices = sparse.csr_matrix((policy, (self._owner, np.arange(len(policy)))))
        system = sparse.identity(len(rewards)) - discount * (choices @ self.onward)
        # Where many states are linked at random the factors fill up, but iteration is quick.
        if len(rewards) > _FEW_STATES:
            size = np.abs(rewards).max()
            guess = np.random.default_rng(0).random(len(rewards))  # from zeros it can break down
            with np.errstate(all="ignore"):
                found, _ = linalg.bicgstab(
                    system, rewards / size, guess, rtol=1e-8, maxiter=_KRYLOV_STEPS
                )
                if np.abs(system @ found - rewards / size).max() < 1e-4:
                    return np.asarray(size * found)
        try:
            return np.asarray(linalg.splu(system.tocsc()).solve(rewards))
        except RuntimeError:  # the system is singular
            return np.full(len(rewards), np.nan)
