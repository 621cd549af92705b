"""The Beta posterior of a mean: its tails, and exact draws from below a threshold."""

import math

from numpy.random import Generator

from detector.compiled import inline, kernel

# Beyond this the tails lose their digits, and a posterior is as good as a point anyway.
_MOST_TRIALS = 1e9


@inline
def shape(trials: float, mean: float) -> tuple[float, float]:
    """Return the posterior's two parameters, from a uniform prior."""
    trials = min(trials, _MOST_TRIALS)
    return 1.0 + trials * mean, 1.0 + trials * (1.0 - mean)


@kernel
def log_tails(a: float, b: float, x: float) -> tuple[float, float]:
    """Return the logarithms of the masses of Beta(a, b) below and above x. Neither underflows."""
    if x < (a + 1.0) / (a + b + 2.0):
        below = _log_lower_tail(a, b, x)
        return below, math.log1p(-math.exp(below))
    above = _log_lower_tail(b, a, 1.0 - x)
    return math.log1p(-math.exp(above)), above


@kernel
def _log_lower_tail(a: float, b: float, x: float) -> float:
    """Sum the incomplete beta function's continued fraction by Lentz's method."""
    upper, lower = 1.0, 1.0 / (1.0 - (a + b) * x / (a + 1.0))
    fraction = lower
    for m in range(1, 100_000):
        even = m * (b - m) * x / ((a + 2 * m - 1.0) * (a + 2 * m))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1.0))
        for term in (even, odd):
            upper, lower = 1.0 + term / upper, 1.0 / (1.0 + term * lower)
            fraction *= upper * lower
        if not abs(upper * lower - 1.0) > 1e-11:
            break
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return a * math.log(x) + b * math.log1p(-x) - log_beta + math.log(fraction / a)


@kernel
def draw_below(a: float, b: float, limit: float, log_mass: float, random: Generator) -> float:
    """Draw from Beta(a, b) given a value under `limit`, which has a mass of exp(log_mass).

    It takes a few tries however small that mass is: the density is log-concave, so in the tail
    the exponential that touches it at `limit` is a tight envelope.
    """
    slope = (a - 1.0) / limit - (b - 1.0) / (1.0 - limit)
    while True:
        if log_mass > -1.4:
            x = random.beta(a, b)
            if x < limit:
                return x
            continue
        uniform = random.random()
        gap = uniform * limit
        if slope != 0.0:
            gap = -math.log1p(uniform * math.expm1(-slope * limit)) / slope
        fall = (a - 1.0) * math.log1p(-gap / limit) + (b - 1.0) * math.log1p(gap / (1.0 - limit))
        if not math.log(random.random()) > fall + slope * gap:
            return limit - gap
