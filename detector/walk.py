"""A test for a change in the mean of some numbers, by their own variance, extremes and correlation.

Of all numbers with variance v that lie at most b beyond their mean, those whose sums stray furthest
that way take only two values, b and -v/b (Bennett 1962, Hoeffding 1963). So each side of a split is
weighed as tosses of that coin. On numbers that do take two values, this is the Bernoulli GLR
statistic. On a bell curve it is close to the Gaussian one, and on a heavy tail it stays cautious.

The statistic is divided by the *inflation*: how many rows are worth one independent row. That is
the larger of two estimates. One is (1 + r) / (1 - r), for the correlation r of neighbouring rows.
The other is the method of batch means, which also sees slow swings under noise. Neither may take
the change itself for correlation, so the second counts only as it stood before the split.

The splits are the vertices of the `hull` of those that the caller adds. The constants were chosen
on the shapes and the server metrics of `benchmarks.continuous`.
"""

import math

import numpy as np

from detector.compiled import Record, Table, inline, subroutine
from detector.divergence import kl
from detector.hull import push
from detector.threshold import threshold

UP, DOWN = 0, 1  # a rise starts on the hull's lower chain, which has the same number

# The test allows for this much inflation. A level that wanders more slowly counts as changing.
_SLOWEST = 20.0
_MOST_INFLATION = 200.0  # keeps the variance of a smooth curve finite
# Estimates of correlation are too low, and more so from few rows. These make up for it.
_BATCH_MARGIN, _FEW_ROWS_MARGIN = 1.5, 8.0

# A row's deviation is its sum, less what the mean before it would give.
WALK = np.dtype(
    [
        ("rows", "f8"),
        ("trials", "f8"),
        ("total", "f8"),
        ("mean", "f8"),
        ("squares", "f8"),  # of the deviations
        ("steps", "f8"),  # the squares of the differences between neighbouring deviations
        ("reach", "f8", (2,)),  # the largest deviation, up and down
        ("last_value", "f8"),
        ("last_deviation", "f8"),
        ("strayed", "f8"),  # the sum of the deviations since the last test
        ("batch", "f8"),  # and that of the batch that is under way
        ("batch_rows", "f8"),
        ("batches", "f8"),
        ("batch_squares", "f8"),
        ("inflation", "f8"),  # as of the last batch
        ("lengths", "i2", (2,)),  # of the two chains
    ],
    align=True,
)

# A vertex, with the walk's inflation and a sum of the caller's as they were at that point.
SPLIT = np.dtype([(name, "f8") for name in ("trials", "total", "time", "inflation", "mark")])


@inline
def add_split(walk: Record, hull: Table, place: int, side: int, time: float, mark: float) -> None:
    """Let a change to that side start with the next row, which comes at `time`."""
    lengths = walk["lengths"]
    lengths[side] = push(hull, place, side, lengths[side], walk["trials"], walk["total"], time)
    vertex = hull[lengths[side] - 1, place, side]
    vertex["inflation"], vertex["mark"] = walk["inflation"], mark


@inline
def add(walk: Record, trials: float, value: float, leash: float) -> bool:
    """Add a row of so many trials with the mean `value`.

    Return whether a test is due: the sum has strayed since the last by `leash` deviations of a row.
    """
    if walk["rows"] == 0.0:
        walk["mean"] = value
    deviation = trials * (value - walk["mean"])
    walk["rows"] += 1.0
    walk["trials"] += trials
    walk["total"] += trials * value
    walk["mean"] += deviation * (1.0 / walk["trials"])
    walk["squares"] += deviation * trials * (value - walk["mean"])
    walk["steps"] += (deviation - walk["last_deviation"]) ** 2
    walk["reach"][UP] = max(walk["reach"][UP], deviation)
    walk["reach"][DOWN] = max(walk["reach"][DOWN], -deviation)
    walk["last_value"], walk["last_deviation"] = value, deviation
    walk["strayed"] += deviation
    walk["batch"] += deviation
    walk["batch_rows"] += 1.0
    if walk["batch_rows"] ** 2 >= walk["rows"]:
        _end_batch(walk)
    return bool(walk["strayed"] ** 2 * walk["rows"] > leash**2 * walk["squares"])


@subroutine
def _end_batch(walk: Record) -> None:
    walk["batch_squares"] += walk["batch"] ** 2 * (1.0 - walk["batch_rows"] / walk["rows"])
    walk["batches"] += 1.0
    walk["batch"] = walk["batch_rows"] = 0.0
    if walk["squares"] > 0.0:
        # One standard error is taken off, so that independent rows lose little to chance.
        excess = walk["batch_squares"] / walk["squares"] - 1.0 - math.sqrt(2.0 / walk["batches"])
        by_batches = min(1.0 + _BATCH_MARGIN * excess, _MOST_INFLATION)
        walk["inflation"] = max(by_batches, _by_neighbours(walk, 0.0))


@inline
def short_inflation(walk: Record) -> float:
    """Return the inflation that the correlation of neighbouring rows accounts for."""
    return min(_by_neighbours(walk, 0.0), _SLOWEST) if walk["steps"] > 0.0 else 1.0


@inline
def _by_neighbours(walk: Record, explained: float) -> float:
    """Return the inflation that is left if a split explains so much of the `squares`."""
    excess = 4.0 * (walk["squares"] - explained) / walk["steps"] - 2.0  # 2 r / (1 - r)
    margin = 1.0 + _FEW_ROWS_MARGIN / math.sqrt(walk["rows"])
    return float(min(1.0 + max(excess, 0.0) * margin, _MOST_INFLATION))


@subroutine
def best_split(
    walk: Record, hull: Table, place: int, side: int, delta: float, proven: bool, least: float
) -> tuple[int, float, float]:
    """Return the depth, statistic and threshold of the split that stands best against the last.

    Splits whose statistic cannot be `least` are passed over. The depth is -1 if none is left.
    """
    trials, rows = walk["trials"], walk["rows"]
    best, best_statistic, best_level = -1, 0.0, math.inf
    for depth in range(walk["lengths"][side]):
        vertex = hull[depth, place, side]
        before, after = vertex["trials"], trials - vertex["trials"]
        gap = abs(vertex["total"] - before * walk["mean"])
        # kl(p, q) <= (p - q)^2 / (q (1 - q))
        if not (gap * trials) ** 2 > least * before * after * walk["squares"]:
            continue
        explained = (gap * trials) ** 2 / (before * after * rows)
        statistic = _nats(walk, after, gap, side) + _nats(walk, before, gap, 1 - side)
        statistic /= min(max(vertex["inflation"], _by_neighbours(walk, explained)), _SLOWEST)
        level = level_for(rows, trials / after, delta, proven)
        if best < 0 or statistic - level > best_statistic - best_level:
            best, best_statistic, best_level = depth, statistic, level
    return best, best_statistic, best_level


@inline
def _nats(walk: Record, trials: float, gap: float, side: int) -> float:
    """Return the evidence of some trials whose sum lies `gap` to one side of the mean."""
    rows, variance = walk["rows"] * trials / walk["trials"], walk["squares"] / walk["rows"]
    reach = max(walk["reach"][side], gap / rows)
    chance = variance / (variance + reach**2)
    seen = (variance + reach * gap / rows) / (variance + reach**2)
    return float(rows * kl(min(seen, 1.0), chance))


@inline
def level_for(rows: float, stretches: float, delta: float, proven: bool) -> float:
    """Return the threshold of a stretch that goes so many times into the rows.

    Chance has had fewer tries at a long stretch than at a short one, so a long one needs less
    (Duembgen and Spokoiny, "Multiscale Testing of Qualitative Hypotheses", 2001).
    """
    if proven:
        return threshold(rows, delta, True)
    tries = 1.2 * math.log(min(stretches, rows)) + 1.5 * math.log(math.log(rows + 2.0))
    tries += 0.25 * math.log(max(rows / 1_000.0, 1.0))  # so that no length adds up to delta
    return least_level(delta) + tries + 5.0 / math.sqrt(rows)


@inline
def least_level(delta: float) -> float:
    return math.log(12.0 / delta)


@inline
def clear(walk: Record) -> None:
    walk["rows"] = walk["trials"] = walk["total"] = walk["mean"] = walk["squares"] = 0.0
    walk["steps"] = walk["last_deviation"] = walk["strayed"] = 0.0
    walk["batch"] = walk["batch_rows"] = walk["batches"] = walk["batch_squares"] = 0.0
    walk["inflation"] = 1.0
    for side in (UP, DOWN):
        walk["reach"][side], walk["lengths"][side] = 0.0, 0
