"""From a reward in the user's units to the total that kernels work with."""

import math

import numpy as np

from detector.compiled import Record, inline

UNITS = np.dtype(
    [
        ("low", "f8"),
        ("high", "f8"),
        ("lower_is_better", "?"),
        ("continuous", "?"),
        ("needs_propensity", "?"),
    ],
    align=True,
)

# What became of a row. One with a negative code is refused.
FITS, CLIPPED = 0, 1
OUT_OF_RANGE, RATE, NO_PROPENSITY, ARMS_FULL, EXPERIMENTS_FULL, TOO_MANY_WAITING = range(-2, -8, -1)


@inline
def scaled(units: Record, trials: float, reward: float) -> tuple[float, int]:
    """Return a total in [0, trials], of which more is better, and what became of the row."""
    total, code = (reward - trials * units["low"]) / (units["high"] - units["low"]), FITS
    if not 0.0 <= total <= trials:
        total = trials if total > 0.0 else 0.0
        code = CLIPPED if units["continuous"] else OUT_OF_RANGE
    elif trials > 1.0 and not units["continuous"] and total != math.floor(total):
        code = RATE
    return (trials - total if units["lower_is_better"] else total), code
