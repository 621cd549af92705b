"""PlaTγPOOS (Bartlett, Gabillon, Healey and Valko, ICML 2019).

It opens each depth once, a few promising sequences many times and many sequences a few times, so
it needs to know neither the range of the rewards nor that of their noise. One number, here the
*scale*, sets the whole schedule. The published scale spends a few percent of the budget. Here the
search takes up to three quarters, and the rest goes to judging its candidates.
"""

import bisect

import numpy as np

from bandit_policy.planning.planners.oracle import Plan
from bandit_policy.planning.planners.sequences import SequenceTree
from bandit_policy.planning.simulators.base import Simulator
from detector.compiled import Bools, Floats, Ints, inline, kernel

_SEARCH = 0.75  # the share of the budget that the search may take; the rest judges its candidates
_ROUNDS = 4  # of judging


def platypoos(simulator: Simulator, budget: int, seed: int | None = None) -> Plan:
    """Choose a first move where moves are deterministic and rewards are noisy, of any range."""
    tree = SequenceTree(simulator, budget, seed)
    oracle = tree.oracle
    # Deeper levels would take calls from those that decide, but a few levels are always cheap.
    horizon = max(
        oracle.horizon(budget**-0.4), min(oracle.horizon(1 / budget), int(budget).bit_length())
    )
    shape = len(oracle.start.action), simulator.most_actions, horizon

    def cost(scale: int) -> int:
        return _cost(scale, float(oracle.discount), *shape)

    # The published scale spends a few percent of the budget, so take the largest that fits.
    scale = max(1, bisect.bisect_right(range(1, budget), _SEARCH * budget, key=cost))
    free = min(256, budget // simulator.most_actions // horizon)
    tree.open(np.zeros(1, np.int64), np.full(1, scale))
    for depth in range(1, horizon if cost(scale) <= budget else 1):
        nodes, times = _choose(tree, depth, scale, free)
        if not len(nodes):
            break
        tree.open(nodes, times)
    values = _judge(tree, scale)
    return tree.plan(values)


@inline
def _times(depth: int, power: int, discount: float) -> int:
    """Return how often a node of this depth is opened for this power of 2."""
    return max(1, int(np.ceil(depth * 2.0**power * discount ** (2.0 * depth))))


@kernel
def _schedule(depth: int, scale: int, discount: float) -> list[tuple[int, int, int]]:
    """List how many nodes of a depth to open, how often, and the samples that they must have."""
    highest = np.floor(np.log2(scale / max(1.0, np.ceil(depth**2 * discount ** (2.0 * depth)))))
    steps = []
    for power in range(int(highest), -1, -1):
        times = _times(depth, power, discount)
        steps.append((scale // (depth * times), times, _times(depth - 1, power, discount)))
    return steps


@kernel
def _cost(scale: int, discount: float, width: int, most_actions: int, horizon: int) -> int:
    """Count the search's calls if no sequence ends and every state has the most actions."""
    calls, nodes = scale * width, [(width, scale)]  # how many nodes have how many samples
    for depth in range(1, min(scale + 1, horizon)):
        taken, children = 0, nodes[:0]
        for count, times, needed in _schedule(depth, scale, discount):
            available = -taken
            for size, samples in nodes:
                available += size * (samples >= needed)
            count = min(count, available)
            taken += count
            calls += count * times * most_actions
            children.append((count * most_actions, times))
        nodes = children
    return calls


def _choose(tree: SequenceTree, depth: int, scale: int, free: int) -> tuple[Ints, Ints]:
    """Return the nodes of this depth to open, and how often: for up to `free` of them, never."""
    level = tree.levels[depth]
    order = np.argsort(-level.value, kind="stable")
    order = order[level.live[order]]
    # Of sequences that start alike and meet in one state, only the best can lead anywhere better.
    meeting = level.state[order] * len(tree.oracle.start.action) + level.opening[order]
    order = order[np.sort(np.unique(meeting, return_index=True)[1])]
    samples, times = tree.moves["samples"][level.move[order]], np.zeros(len(order), np.int64)
    for count, often, needed in _schedule(depth, scale, float(tree.oracle.discount)):
        times[np.flatnonzero((times == 0) & (samples >= needed))[:count]] = often
    # A state that another sequence has opened costs nothing to pass through.
    opened = times > 0
    opened[np.flatnonzero(tree.is_opened(level.state[order]))[:free]] = True
    return order[opened], times[opened]


def _standards(tree: SequenceTree, scale: int) -> Ints:
    """Return for every node the highest power whose sample sizes its whole sequence has."""
    powers = range(scale.bit_length())
    met = [np.full(len(tree.levels[1].move), powers[-1])]
    for depth, level in enumerate(tree.levels[2:], start=1):
        needed = [_times(depth, power, float(tree.oracle.discount)) for power in powers]
        own = np.searchsorted(needed, tree.moves["samples"][level.move], side="right") - 1
        met.append(np.minimum(own, met[-1][level.parent]))
    return np.concatenate(met)


def _judge(tree: SequenceTree, scale: int) -> Floats:
    """Spend what is left on candidates, and return the best value by first move.

    A candidate is the best sequence of some standard of sampling, or of some first move. Its
    samples flatter it, since it was chosen for them, so each round chooses anew.
    """
    opening = np.concatenate([level.opening for level in tree.levels[1:]])
    standard, judged = _standards(tree, scale), np.zeros(len(opening), np.bool_)
    for rounds_left in range(_ROUNDS, 0, -1):
        order = np.argsort(-np.concatenate(tree.scores()), kind="stable")
        chosen = np.zeros(len(opening), np.bool_)
        chosen[order[np.unique(opening[order], return_index=True)[1]]] = True
        chosen[[order[np.argmax(standard[order] >= p)] for p in range(scale.bit_length())]] = True
        _resample(tree, chosen, tree.oracle.left // rounds_left)
        judged |= chosen
    values = np.full(len(tree.oracle.start.action), -np.inf)
    np.maximum.at(values, opening[judged], np.concatenate(tree.scores())[judged])
    return values


def _resample(tree: SequenceTree, chosen: Bools, calls: int) -> None:
    """Share calls among the moves of the chosen sequences, by their weights in the return."""
    levels = tree.levels[1:]
    ends = np.split(chosen.copy(), np.cumsum([len(level.move) for level in levels])[:-1])
    for depth in range(len(levels) - 1, 0, -1):
        ends[depth - 1][levels[depth].parent[ends[depth]]] = True
    moves = [level.move[passed] for level, passed in zip(levels, ends, strict=True)]
    weights = np.repeat(tree.oracle.discount ** np.arange(len(moves)), [*map(len, moves)])
    edges = np.round(np.cumsum(weights) / weights.sum() * calls).astype(np.int64)
    tree.sample(np.concatenate(moves), np.diff(edges, prepend=0))
