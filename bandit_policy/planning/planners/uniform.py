"""Uniform planning (Bubeck and Munos, 2010), the baseline for PlaTγPOOS."""

import numpy as np

from bandit_policy.planning.planners.oracle import Plan
from bandit_policy.planning.planners.sequences import SequenceTree
from bandit_policy.planning.simulators.base import Simulator


def uniform(simulator: Simulator, budget: int, seed: int | None = None) -> Plan:
    """Play all sequences of the greatest affordable length equally often, and take the best."""
    tree = SequenceTree(simulator, budget, seed)
    oracle, depth = tree.oracle, 1
    width, horizon = len(oracle.start.action), oracle.horizon(1 / budget)
    while depth < horizon and (depth + 1) * width * simulator.most_actions**depth <= budget:
        depth += 1

    for levels_left in range(depth, 0, -1):
        nodes = np.flatnonzero(tree.levels[-1].live)
        if not len(nodes):
            break
        moves = simulator.widths(tree.levels[-1].state[nodes]).sum()
        tree.open(nodes, np.full(len(nodes), oracle.left // levels_left // moves))

    values = np.full(width, -np.inf)
    for level, scores in zip(tree.levels[1:], tree.scores(), strict=True):
        ends = ~level.live | (level is tree.levels[-1])
        np.maximum.at(values, level.opening[ends], scores[ends])
    return tree.plan(values)
