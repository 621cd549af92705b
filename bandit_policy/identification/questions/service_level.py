"""Is any arm's mean below a threshold?

Kaufmann, Koolen and Garivier, "Sequential Test for the Lowest Mean: From Thompson to Murphy
Sampling", NeurIPS 2018.
"""

import math

import numpy as np

from detector.compiled import Floats, inline, kernel
from detector.divergence import kl, upper_bound
from detector.threshold import unlog

BOX, AGGREGATE, GLRT = range(3)


@kernel
def is_above(trials: Floats, means: Floats, threshold: float, delta: float) -> bool:
    level = calibrated(-math.log(delta))
    for arm in range(len(means)):
        if means[arm] <= threshold or _surplus(trials[arm], means[arm], threshold) < level:
            return False
    return len(means) > 0


@kernel
def is_below(trials: Floats, means: Floats, threshold: float, delta: float, rule: int) -> bool:
    if rule != GLRT:
        return bound_on_minimum(trials, means, threshold, delta, rule) < threshold
    arms, surplus = len(means), 0.0
    for arm in range(arms):
        if means[arm] < threshold and trials[arm] > 0.0:
            surplus += max(_surplus(trials[arm], means[arm], threshold), 0.0)
    return surplus > 0.0 and surplus >= arms * calibrated(-math.log(delta) / arms)


@kernel
def bound_on_minimum(trials: Floats, means: Floats, bound: float, delta: float, rule: int) -> float:
    """Lower `bound` to the least upper confidence bound of any set of arms that the rule tries.

    Box tries each arm alone. The other rules also pool the lowest two arms, the lowest three, ...
    """
    arms = len(means)
    risk = math.log(arms) - math.log(delta)
    alone = risk if rule == BOX else risk + math.log(arms)
    lowest = 1.0
    for arm in range(arms):
        bound = _tighten(bound, trials[arm], means[arm], alone)
        lowest = min(lowest, means[arm])
    if rule == BOX or lowest >= bound:
        return bound
    size, pooled, total = 0, 0.0, 0.0
    for arm in np.argsort(means):
        if trials[arm] > 0.0:
            size += 1
            risk += math.log((arms - size + 1) / size)  # of the sets of this size, it is but one
            pooled += trials[arm]
            total += trials[arm] * means[arm]
            bound = _tighten(bound, pooled, total / pooled, risk)
    return bound


@inline
def _tighten(bound: float, trials: float, mean: float, risk: float) -> float:
    # The calibrated level exceeds `risk`, which dismisses most sets before it is worked out.
    if trials <= 0.0 or mean >= bound or trials * kl(mean, bound) <= risk:
        return bound
    return min(bound, upper_bound(mean, (peeking_cost(trials) + calibrated(risk)) / trials))


@inline
def _surplus(trials: float, mean: float, threshold: float) -> float:
    return trials * kl(mean, threshold) - peeking_cost(trials)


@inline
def peeking_cost(trials: float) -> float:
    """Return what a bound must add to its level, to hold at every count of trials at once."""
    return 3.0 * math.log1p(math.log(trials))


@kernel
def calibrated(risk: float) -> float:
    """Return the level that chance exceeds with probability exp(-risk): the paper's function T."""
    lifted = unlog(1.0 + max(risk, 0.04))  # the paper's bound starts there
    return 2.0 * unlog(1.0 + (lifted + math.log(math.pi**2 / 6.0)) / 2.0)


def oracle(means: Floats, threshold: float) -> tuple[float, Floats]:
    """Return the characteristic time, and the shares of the pulls with which it is reached."""
    deciding = means == means.min() if means.min() <= threshold else np.ones(len(means), np.bool_)
    rates = np.array([kl(mean, threshold) for mean in means[deciding].tolist()])
    shares = np.zeros(len(means))
    if not rates.all():
        shares[deciding] = rates == 0
        return math.inf, shares / shares.sum()
    shares[deciding] = 1 / rates
    time = shares.max() if means.min() < threshold else shares.sum()
    return float(time), shares / shares.sum()
