"""The test for a few values beyond all but the most extreme one so far, such as hangs.

Were such values as likely all along, k of them would come within the last m of n rows with a chance
of about (m / n)^(k - 1), whatever their distribution. So a *run* of them is a change when

    (k - 1) ln(n / (c m)) >= ln(1.7 / delta)

Here c allows for the tries that chance has. Values that barely pass the extreme come again and
again as n grows, so c is 11 for them, and falls to 3 for values that stand far apart. Correlated
values come in bursts, so one that follows closely on another counts for less than one.
"""

import math

import numpy as np

from detector.compiled import Record, inline, subroutine
from detector.walk import short_inflation

_LEAST_ROWS = 16.0
# A value that is so many times as far out as the extreme stands apart. It has nothing to do with a
# run of nearer ones, and two of its kind make a run.
APART = 8.0
_BURST_POWER = 0.8  # bursts of extremes are shorter than the inflation: about this power of it

# For one side. Values have the sign that makes them grow outward.
RUN = np.dtype(
    [
        ("edge", "f8"),  # the most extreme value but one
        ("beyond", "f8"),  # what a value must pass: the edge, as it was when the run began
        ("reach", "f8"),  # and the deviation that it must pass, for rows of many trials
        ("extreme", "f8"),  # the deviation of the most extreme value before the run
        ("apart", "f8"),  # the run's least deviation, as a multiple of that
        ("burst", "f8"),  # rows
        ("furthest", "f8"),  # its largest deviation
        ("first_row", "f8"),
        ("trials", "f8"),  # the walk's before that row, with their sum, and the row's time
        ("total", "f8"),
        ("time", "f8"),
        ("last_row", "f8"),
        ("count", "f8"),  # 0 without a run
        ("repeats", "f8"),  # k - 1
    ]
)


@subroutine
def take(
    run: Record,
    walk: Record,
    side: int,
    value: float,
    deviation: float,
    extreme: float,
    time: float,
) -> float:
    """Take a value that passes `beyond`, before the walk does. Return the run's evidence."""
    rows = walk["rows"]
    if run["count"] > 0.0 and deviation <= run["reach"]:
        return 0.0
    spent = _tries(run) * (rows - run["first_row"]) > rows
    if run["count"] == 0.0 or spent or deviation > APART * extreme:
        run["beyond"], run["reach"], run["extreme"] = run["edge"], walk["reach"][side], extreme
        run["count"] = value > run["edge"] and deviation > run["reach"] and rows >= _LEAST_ROWS
        run["apart"], run["burst"] = deviation / extreme, short_inflation(walk) ** _BURST_POWER
        run["first_row"], run["last_row"], run["repeats"] = rows, rows, 0.0
        run["trials"], run["total"], run["time"] = walk["trials"], walk["total"], time
        run["furthest"] = deviation
        return 0.0
    run["count"], run["furthest"] = run["count"] + 1.0, max(run["furthest"], deviation)
    run["repeats"] += min((rows - run["last_row"]) / run["burst"], 1.0)
    run["last_row"], run["apart"] = rows, min(run["apart"], deviation / run["extreme"])
    if run["count"] < 3.0 and run["apart"] < APART:
        return 0.0
    return float(run["repeats"] * math.log(rows / (_tries(run) * (rows - run["first_row"]))))


@inline
def _tries(run: Record) -> float:
    return float(3.0 + 8.0 / max(run["apart"], 1.0) ** 2)


@inline
def level(delta: float) -> float:
    return math.log(1.7 / delta)


@inline
def widen(run: Record, value: float) -> None:
    """Take a value that is not the most extreme."""
    run["edge"] = max(run["edge"], value)
    if run["count"] == 0.0:
        run["beyond"] = run["edge"]


@inline
def clear(run: Record) -> None:
    run["edge"], run["beyond"], run["count"] = -math.inf, -math.inf, 0.0
