"""The continuous test's plain walk as it is defined, from the whole list of its rows each time."""

import numpy as np

from tests.support.naive_glr import kl


def tamed(values):
    """Each value from the third on, clipped to the extremes of those before it."""
    return np.array(
        [np.clip(v, min(values[:i]), max(values[:i])) for i, v in enumerate(values) if i > 1]
    )


def deviations(values, trials):
    """Return each row's deviation from the mean before it, and from the mean after it."""
    means = np.cumsum(values * trials) / np.cumsum(trials)
    return trials * (values - np.append(values[0], means[:-1])), trials * (values - means)


def by_neighbours(values, trials, explained=0.0):
    before, after = deviations(values, trials)
    correlation = 1 - np.sum(np.diff(before) ** 2) / (2 * (before @ after - explained))
    excess = 2 * correlation / (1 - correlation) if 0 < correlation < 1 else 0.0
    return min(1 + excess * (1 + 8 / np.sqrt(len(values))), 200)


def inflation(values, trials):
    """As of the last batch that is complete."""
    before, after = deviations(values, trials)
    start, squares, batches, found = 0, 0.0, 0, 1.0
    for end in range(1, len(values) + 1):
        if (end - start) ** 2 >= end:
            squares += before[start:end].sum() ** 2 * start / end
            start, batches = end, batches + 1
            if (total := before[:end] @ after[:end]) > 0:
                excess = squares / total - 1 - np.sqrt(2 / batches)
                found = max(min(1 + 1.5 * excess, 200), by_neighbours(values[:end], trials[:end]))
    return found


def statistic(values, trials, split):
    """Return the statistic of a change after so many rows."""
    before, after = deviations(values, trials)
    rows, mean, nats = len(values), np.average(values, weights=trials), 0.0
    variance, sizes = before @ after / rows, []
    for part in (slice(split), slice(split, None)):
        sizes.append(trials[part].sum())
        own = rows * sizes[-1] / trials.sum()
        gap = trials[part] @ (values[part] - mean)
        # The coin with this variance whose heads lie as far out as any row did.
        heads = max((np.sign(gap) * before).max(), abs(gap) / own)
        tails = -variance / heads
        seen = min((abs(gap) / own - tails) / (heads - tails), 1.0)
        nats += own * kl(seen, -tails / (heads - tails))
    explained = (gap * trials.sum()) ** 2 / (sizes[0] * sizes[1] * rows)
    earlier = inflation(values[:split], trials[:split])
    return nats / min(max(earlier, by_neighbours(values, trials, explained)), 20)
