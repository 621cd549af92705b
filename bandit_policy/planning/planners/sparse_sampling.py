"""Sparse sampling (Kearns, Mansour and Ng, 2002), the baseline for SmoothCruiser."""

import bisect
import math

from bandit_policy.planning.errors import require
from bandit_policy.planning.planners.oracle import Oracle, Plan
from bandit_policy.planning.planners.sampling_tree import Estimate, Sample, SamplingTree
from bandit_policy.planning.simulators.base import Simulator

_MAX_DEPTH = 30
_NOISE = 0.5  # the relative error from one sample a move, roughly


def sparse_sampling(
    simulator: Simulator, budget: int, temperature: float = 0.0, seed: int | None = None
) -> Plan:
    """Try every action equally often at every node of a tree, with the soft maximum at each.

    The depth is the one that balances what is cut off against the noise of the samples that the
    budget then allows. With no discount, the tree must reach the end of the episodes.
    """
    oracle = Oracle(simulator, budget, seed)
    sizes = {depth: _samples(oracle, depth) for depth in range(1, _MAX_DEPTH + 1)}
    depth = min(
        (depth for depth in sizes if sizes[depth]),
        key=lambda depth: oracle.discount**depth + _NOISE / math.sqrt(sizes[depth]),
    )
    if oracle.discount == 1:
        depth = oracle.horizon(0.01)
        require(
            sizes.get(depth, 0) > 0,
            "with a discount of 1, sparse sampling needs a model file whose episodes are short "
            "enough for the budget: use smoothcruiser instead",
        )
    how = Estimate(sizes[depth], None)
    for _ in range(depth - 1):
        how = Estimate(sizes[depth], Sample(how))
    return SamplingTree(oracle, temperature).plan(how)


def _samples(oracle: Oracle, depth: int) -> int:
    """Return the most samples of each move with which a tree of this depth fits the budget."""

    def cost(samples: int) -> int:
        branches = oracle.simulator.most_actions * samples
        return len(oracle.start.action) * samples * sum(branches**level for level in range(depth))

    return bisect.bisect_right(range(1, oracle.budget + 1), oracle.budget, key=cost)
