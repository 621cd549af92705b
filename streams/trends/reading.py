"""Cuts a span of time into steps that the rings can give, and reads them."""

import math
from typing import NamedTuple

import numpy as np

from detector.compiled import Floats, Ints
from streams.incidents.tables import DAY, HOUR
from streams.trends.rings import SPANS, TRIALS, WIDTHS
from streams.trends.store import Trends

MOST_STEPS = 2_000
_STEPS = (10, 20, 30, 60, 120, 240, 600, 1200, 1800, *(n * HOUR for n in (1, 2, 3, 6, 12)))
# Unless a step is asked for, there are up to so many. Sparse traffic gets fewer, down to the second
# number, so that an average arm has so many trials in each and its line is not all noise.
_USUAL_STEPS, _FEWEST_STEPS, _TRIALS_A_STEP = 250, 48, 50


class Window(NamedTuple):
    """Step `i` covers the times from `start + i * step`."""

    start: float
    step: float
    sums: Floats  # by series, step and kind of sum


def kept_times(trends: Trends, series: int) -> tuple[float, float]:
    """Return the first and the last time for which a series has something, or NaN."""
    first, last = trends.heads[series][["first", "last"]].tolist()
    return (math.nan, math.nan) if math.isnan(first) else (max(first, last - SPANS[-1]), last)


def window(trends: Trends, series: Ints, start: float, end: float, step: float | None) -> Window:
    """The first of `series` is the experiment's. A `step` is rounded up to one that is kept."""
    first, last = kept_times(trends, series[0])
    age = last - max(start, first)  # of the oldest bucket that is needed
    finest = next((w for w, span in zip(WIDTHS, SPANS, strict=True) if age <= span), WIDTHS[-1])
    if math.isnan(age):
        finest = WIDTHS[0]
    if step is None:
        step = _usable(max((end - start) / _USUAL_STEPS, finest))
        trials = _read(trends, series[:1], start, end, step).sums[0, :, TRIALS]
        wanted = _TRIALS_A_STEP * max(len(series) - 1, 1) * np.count_nonzero(trials) * step
        step = max(step, min(wanted / max(trials.sum(), 1.0), (end - start) / _FEWEST_STEPS, DAY))
    step = _usable(max(step, finest, (end - start) / MOST_STEPS))
    return _read(trends, series, start, end, step)


def _usable(seconds: float) -> float:
    return float(next((s for s in _STEPS if s >= seconds), math.ceil(seconds / DAY) * DAY))


def _read(trends: Trends, series: Ints, start: float, end: float, step: float) -> Window:
    # The widest buckets that fit are those that are kept the longest.
    ring = max(ring for ring, width in enumerate(WIDTHS) if step % width == 0.0)
    start = math.floor(start / step) * step
    steps = max(math.ceil((end - start) / step), 1)
    return Window(start, step, trends.read(series, ring, start, step, steps))
