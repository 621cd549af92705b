"""Upper confidence indices, and the shares of traffic that follow from them.

An arm's index is the largest q with trials * divergence(mean, q) <= level. The divergence is
Bernoulli's kl or, with `gaussian`, the squared distance.
"""

import math

import numpy as np

from bandit_policy.backend import Arms
from bandit_policy.gaussian import measured
from detector.compiled import Bools, Floats, Table, inline, kernel
from detector.divergence import kl, upper_bound


def indices(arms: Arms) -> Floats:
    """Return each arm's kl-UCB index: the highest mean that its rewards leave plausible."""
    return _indices(arms.rows, arms.experiment["rounds"])


@kernel
def _indices(rows: Table, rounds: float) -> Floats:
    found = np.empty(len(rows))
    for i, arm in enumerate(rows):
        level = level_after(rounds - arm["restarted"])
        if arm["continuous"]:
            bonus = math.sqrt(2.0 * arm["variance"] * level / measured(arm))
            found[i] = arm["level"] + bonus if bonus < math.inf else math.inf
        else:
            found[i] = min(_index(arm["trials"], arm["total"], level, False), 1.0)
    return found


@inline
def level_after(rounds: float) -> float:
    return math.log(max(rounds, 1.0))


@inline
def share(
    trials: Floats, total: Floats, eligible: Bools, lookahead: int, gaussian: bool, weights: Floats
) -> None:
    """Give each arm its share of the next `lookahead` pulls, were the means to stay as they are.

    On entry, `weights` holds each arm's level.
    """
    if lookahead > 1:
        _level_off(trials, total, eligible, lookahead, gaussian, weights)
    else:
        _highest(trials, total, eligible, gaussian, weights)


@inline
def spread(evenly: float, eligible: Bools, weights: Floats) -> None:
    """Scale the weights to a sum of 1, of which the eligible arms share `evenly` in equal parts."""
    mass, arms = 0.0, 0
    for arm in range(len(weights)):
        mass += weights[arm]
        arms += eligible[arm]
    scale, each = (1.0 - evenly) / mass, evenly / arms
    for arm in range(len(weights)):
        weights[arm] = weights[arm] * scale + each * eligible[arm]


@inline
def _index(trials: float, total: float, level: float, gaussian: bool) -> float:
    if trials <= 0.0:
        return math.inf
    mean = _mean(trials, total)
    return mean + math.sqrt(level / trials) if gaussian else upper_bound(mean, level / trials)


@inline
def _mean(trials: float, total: float) -> float:
    return min(max(total / trials, 0.0), 1.0)  # sums that were subtracted from can be a hair off


@inline
def _highest(
    trials: Floats, total: Floats, eligible: Bools, gaussian: bool, weights: Floats
) -> None:
    """Mark the highest indices. Most often that is the most pulled arm's, with no need to solve."""
    favourite, most = 0, -1.0
    for arm in range(len(weights)):
        if eligible[arm] and trials[arm] > most:
            favourite, most = arm, trials[arm]
    highest = 0.0 if gaussian else _floor(most, total[favourite], weights[favourite])
    solved = False
    for arm in range(len(weights)):
        level = weights[arm]
        if arm == favourite:
            continue
        weights[arm] = 0.0
        if not eligible[arm] or _under(trials[arm], total[arm], level, highest, gaussian):
            continue
        if not solved:
            highest = _index(most, total[favourite], weights[favourite], gaussian)
            weights[favourite], solved = highest, True
            if _under(trials[arm], total[arm], level, highest, gaussian):
                continue
        weights[arm] = _index(trials[arm], total[arm], level, gaussian)
        highest = max(highest, weights[arm])
    if not solved:
        weights[favourite] = 1.0
        return
    for arm in range(len(weights)):
        weights[arm] = eligible[arm] and weights[arm] == highest


@inline
def _floor(trials: float, total: float, level: float) -> float:
    """Return a close lower bound on a kl-UCB index, or 0."""
    # kl(p, q) is (q - p)^2 / 2v, where v is the variance at some mean between p and q.
    mean, room = total / trials, 2.0 * level / trials
    far = mean + 0.5 * math.sqrt(room)
    if not (mean > 0.0 and far < 1.0):
        return 0.0
    return mean + math.sqrt(room * min(mean * (1.0 - mean), far * (1.0 - far)))


@inline
def _under(trials: float, total: float, level: float, height: float, gaussian: bool) -> bool:
    """Say whether an index is sure to lie under `height`, without solving for it."""
    gap = height - total / trials - 1e-9  # a tie must not be settled by rounding
    # By Jensen's inequality, kl(p, q) >= (q - p)^2 / 2v for the variance v at (p + 2 q) / 3.
    between = height - gap * (1.0 / 3.0)
    return not gaussian and gap > 0.0 and trials * gap**2 > 2.0 * between * (1.0 - between) * level


@kernel
def _level_off(
    trials: Floats, total: Floats, eligible: Bools, pulls: int, gaussian: bool, weights: Floats
) -> None:
    """Find by bisection the height to which so many pulls would press down the highest indices."""
    arms, low, high = 0, 0.0, 1.0
    for arm in range(len(weights)):
        arms += eligible[arm]
        if eligible[arm] and trials[arm] > 0.0:
            low = max(low, _mean(trials[arm], total[arm]))
            high = max(high, 1.0 + math.sqrt(weights[arm] / trials[arm]) * gaussian)
    # An arm without rewards has no mean to go by. It gets an even share, so that one that never
    # answers cannot take all the traffic.
    even = pulls / arms
    for _ in range(40):
        height, needed = (low + high) / 2.0, 0.0
        for arm in range(len(weights)):
            if eligible[arm]:
                level = weights[arm]
                needed += min(_need(trials[arm], total[arm], level, height, gaussian, even), pulls)
        low, high = (height, high) if needed >= pulls else (low, height)
        if pulls <= needed < 1.05 * pulls:
            break
    for arm in range(len(weights)):
        need = _need(trials[arm], total[arm], weights[arm], low, gaussian, even)
        weights[arm] = min(need, pulls) * eligible[arm]


@inline
def _need(
    trials: float, total: float, level: float, height: float, gaussian: bool, if_empty: float
) -> float:
    """Return the pulls that would bring an index down to `height`."""
    if trials <= 0.0:
        return if_empty
    mean = _mean(trials, total)
    divergence = (height - mean) ** 2 if gaussian else kl(mean, height)
    if height <= mean or divergence <= 0.0:
        return math.inf
    return max(level / divergence - trials, 0.0)


@inline
def share_at_level(
    trials: Floats, total: Floats, level: float, eligible: Bools, lookahead: int, weights: Floats
) -> None:
    """`share` for kl-UCB with one level for all arms."""
    for arm in range(len(weights)):
        weights[arm] = level
    share(trials, total, eligible, lookahead, False, weights)
