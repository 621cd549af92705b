"""The GLR test as it is defined: every split, after every row."""

import numpy as np
from scipy.special import rel_entr


def kl(p, q):
    return rel_entr(p, q) + rel_entr(1 - p, 1 - q)


def first_alarm(totals, trials=None, delta=0.01):
    """Return (detected index, started index, statistic), or None."""
    counts = np.cumsum(np.ones(len(totals)) if trials is None else trials)
    sums = np.cumsum(totals, dtype=float)
    for row in range(1, len(totals)):
        n, s = counts[row], counts[:row]
        mean = sums[row] / n
        before, after = sums[:row] / s, np.clip((sums[row] - sums[:row]) / (n - s), 0, 1)
        statistics = s * kl(before, mean) + (n - s) * kl(after, mean)
        if statistics.max() >= np.log(3 * n**1.5 / delta):
            return n, s[statistics.argmax()] + 1, statistics.max()
    return None
