"""The level that the statistic must reach after n samples.

Besson, Kaufmann, Maillard and Seznec, "Efficient Change-Point Detection for Tackling
Piecewise-Stationary Bandits", JMLR 2022.
"""

import math

from detector.compiled import kernel


@kernel
def threshold(trials: float, delta: float, proven: bool) -> float:
    """Return ln(3 n^1.5 / delta), or the larger level for which the paper proves its bound."""
    log_trials = math.log(trials)
    practical = 1.5 * log_trials + math.log(3.0 / delta)
    if not proven:
        return practical
    y = (unlog(1.0 + practical / 2.0) + math.log(math.pi**2 / 3.0)) / 2.0
    if y >= 1.5636:  # where the two branches meet
        root = unlog(y)
        calibrated = root * math.exp(1.0 / root)
    else:
        calibrated = 1.5 * (y - math.log(math.log(1.5)))
    return 4.0 * calibrated + 6.0 * math.log1p(log_trials)


@kernel
def unlog(x: float) -> float:
    """Return the u > 1 with u - ln u = x, for x > 1."""
    u = x + math.log(x) + 1.0
    for _ in range(50):
        correction = (u - math.log(u) - x) * u / (u - 1.0)
        u -= correction
        if correction < 1e-12 * u:
            break
    return u
