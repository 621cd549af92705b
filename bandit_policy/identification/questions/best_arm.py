"""Which arm is best, to within a tolerance?

Garivier and Kaufmann, "Optimal Best Arm Identification with Fixed Confidence", COLT 2016.
"""

import math

import numpy as np

from detector.compiled import Floats, inline, kernel
from detector.divergence import kl

# The oracle keeps means this far from 0 and 1, and tolerances from 0, where its times are infinite.
_EDGE = 1e-6


@kernel
def is_settled(trials: Floats, means: Floats, tolerance: float, level: float) -> bool:
    """Tell whether the evidence exceeds `level` that no arm beats the leader by `tolerance`."""
    best = np.argmax(means)
    for arm in range(len(means)):
        lead = evidence(trials[best], means[best], trials[arm], means[arm], tolerance)
        if arm != best and lead <= level:
            return False
    return len(means) > 1


@inline
def stopping_level(samples: float, arms: int, delta: float, proven: bool) -> float:
    if proven:
        return math.log(2.0 * samples * (arms - 1)) - math.log(delta)
    return math.log1p(math.log(samples)) - math.log(delta)


@kernel
def evidence(trials: float, mean: float, rival_trials: float, rival: float, bonus: float) -> float:
    """Return the log likelihood ratio that a mean, with a bonus of either sign, beats a rival."""
    if mean + bonus <= rival or min(trials, rival_trials) <= 0.0:
        return 0.0
    own, other = _closest_tie(mean, rival, rival_trials / trials, bonus, 0.0)
    return trials * kl(mean, own) + rival_trials * kl(rival, other)


@kernel
def _closest_tie(
    mean: float, rival: float, ratio: float, bonus: float, precision: float
) -> tuple[float, float]:
    """Return the q and q + bonus that minimise kl(mean, q) + ratio kl(rival, q + bonus)."""
    low, high = max(rival - bonus, 0.0), min(mean, 1.0 - bonus)
    q = (mean + ratio * (rival - bonus)) / (1.0 + ratio)  # exact without a bonus
    precision = max(precision * (high - low), 1e-15)
    for _ in range(60):
        if not low < q < high:  # Newton's step has left the bracket: the root is near that end
            q = low + (high - low) * (0.05 if q <= low else 0.95)
        own_variance, variance = q * (1.0 - q), (q + bonus) * (1.0 - q - bonus)
        own_slope, slope = (q - mean) / own_variance, (q + bonus - rival) / variance
        own_curve = own_slope**2 + mean * (1.0 - mean) / own_variance**2
        curve = slope**2 + rival * (1.0 - rival) / variance**2
        step = (own_slope + ratio * slope) / (own_curve + ratio * curve)
        low, high = (low, q) if step > 0.0 else (q, high)
        if not min(abs(step), high - low) > precision:
            break
        q -= step
    # Rounding must not reach 0 or 1, where the divergence is infinite.
    return min(max(q, 1e-16), 1.0 - 1e-16), min(max(q + bonus, 1e-16), 1.0 - 1e-16)


@kernel
def oracle(means: Floats, tolerance: float) -> tuple[float, Floats]:
    """Return the characteristic time, and the shares of the pulls with which it is reached.

    With one pull of the best arm to `ratios[a]` of arm a, all rivals must yield equal evidence.
    That leaves one free number, the runner-up's ratio, which bisection finds.
    """
    arms, tolerance = len(means), max(tolerance, _EDGE)
    if arms == 1:
        return 0.0, np.ones(1)
    inside, best = np.empty(arms), np.argmax(means)
    for arm in range(arms):
        inside[arm] = min(max(means[arm], _EDGE), 1.0 - _EDGE) if arm != best else 0.0
    mean, runner_up = min(max(means[best], _EDGE), 1.0 - _EDGE), inside.max()
    ratios, below = np.zeros(arms), np.zeros(arms)
    low, high, level = 0.0, 1.0, 0.0
    for _ in range(16):
        share, balance = (low + high) / 2.0, 0.0
        level = evidence(1.0, mean, share / (1.0 - share), runner_up, tolerance)
        for arm in range(arms):
            if arm != best:
                ratios[arm], slope = _ratio(mean, inside[arm], tolerance, level, below[arm])
                balance += slope
        if balance < 1.0:
            low, below = share, ratios.copy()
        else:
            high = share
    ratios[best] = 1.0
    return ratios.sum() / level, ratios / ratios.sum()


@inline
def _ratio(
    mean: float, rival: float, tolerance: float, level: float, ratio: float
) -> tuple[float, float]:
    """Raise `ratio` until the evidence reaches `level`, by Newton's steps on a concave curve.

    Also return what a pull of the best arm then adds to it, relative to a pull of the rival.
    """
    # Any tie puts a floor under the ratio. The one halfway spares the slow first steps from 0.
    own = (max(rival - tolerance, 0.0) + min(mean, 1.0 - tolerance)) / 2.0
    ratio = max(ratio, (level - kl(mean, own)) / kl(rival, own + tolerance))
    for _ in range(50):
        own, other = _closest_tie(mean, rival, ratio, tolerance, 1e-7)
        own_rate, rate = kl(mean, own), kl(rival, other)
        step = (level - own_rate) / rate - ratio
        ratio += max(step, 0.0)
        if not step > 1e-4 * ratio:
            break
    return ratio, own_rate / rate
