"""From a reward in the user's units to the total that kernels work with."""

import math

import numpy as np

from bandit_policy.backend import LARGEST
from detector.compiled import Record, inline

UNITS = np.dtype(
    [
        ("low", "f8"),
        ("high", "f8"),
        ("lower_is_better", "?"),
        ("bounded", "?"),
        ("clips", "?"),  # a range was given
        ("bad_below", "f8"),  # both are infinite, unless a reward is judged by them
        ("bad_above", "f8"),
        ("needs_propensity", "?"),
    ],
    align=True,
)

# What became of a row. One with a negative code is refused.
FITS, CLIPPED = 0, 1
OUT_OF_RANGE, RATE, NO_PROPENSITY, ARMS_FULL, EXPERIMENTS_FULL, TOO_MANY_WAITING = range(-2, -8, -1)
MEAN, UNJUDGED = -8, -9


@inline
def scaled(units: Record, trials: float, reward: float) -> tuple[float, int]:
    """Return a total of which more is better, and what became of the row.

    If the units are bounded, it lies in [0, trials].
    """
    if units["bad_below"] > -math.inf or units["bad_above"] < math.inf:
        good = units["bad_below"] <= reward <= units["bad_above"]
        return trials * good, UNJUDGED if trials > 1.0 else FITS
    total, code = (reward - trials * units["low"]) / (units["high"] - units["low"]), FITS
    if not units["bounded"]:
        if abs(total) > trials * LARGEST:
            total, code = math.copysign(trials * LARGEST, total), CLIPPED
    elif not 0.0 <= total <= trials:
        total = trials if total > 0.0 else 0.0
        code = CLIPPED if units["clips"] else OUT_OF_RANGE
        if units["clips"] and trials > 1.0 and units["low"] <= reward <= units["high"]:
            code = MEAN  # as a sum it is impossible, and as a mean it fits
    elif trials > 1.0 and not units["clips"] and total != math.floor(total):
        code = RATE
    return (trials - total if units["lower_is_better"] else total), code
