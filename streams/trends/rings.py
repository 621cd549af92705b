"""A series is the sums of an arm's rows, or of a whole experiment's, in buckets of event time.

It has a ring of buckets for each of four widths, as in RRDtool. A ring is made of chunks of 24
buckets, and a chunk is a row of a saved table, so a checkpoint writes only the chunks that moved.

A row is only added to its series' head, which holds one bucket of the finest width. The head is
added to the rings when a row of another bucket comes.
"""

import math

import numpy as np

from detector.compiled import Bools, Floats, Ints, Record, Table, inline, kernel, subroutine
from streams.incidents.clock import believed, tick
from streams.incidents.tables import CLOCK, DAY, HOUR

# The sums of a bucket. `JUDGED` counts the trials of which something was `EXPECTED`.
TRIALS, TOTAL, JUDGED, EXPECTED, CHANGES = range(5)
SUMS = 5
BUCKETS = 24

WIDTHS = (10.0, 120.0, HOUR, 6 * HOUR)
SPANS = (HOUR, DAY, 28 * DAY, 186 * DAY)  # for which each width is kept, at least
# Besides its span, a ring has the chunk that is under way and the next, for clocks that run ahead.
_SIZES = tuple(math.ceil(s / (w * BUCKETS)) + 2 for w, s in zip(WIDTHS, SPANS, strict=True))
_STARTS = tuple(sum(_SIZES[:ring]) for ring in range(len(_SIZES)))
CHUNKS = sum(_SIZES)  # of a series

CHUNK = np.dtype([("number", "i4"), ("used", "i4"), ("sums", "f4", (BUCKETS, SUMS))])
HEAD = np.dtype(
    [
        ("bucket", "f8"),  # when it starts
        ("sums", "f8", (SUMS,)),
        ("first", "f8"),  # the times of the earliest and the latest row; NaN without any
        ("last", "f8"),
        ("clock", CLOCK),  # only in an experiment's series
        ("experiment", "i4"),  # -1 while the series is free
        ("arm", "i4"),  # -1 in an experiment's series
        ("lent", "i8"),  # if it was given for an incident: how many had been until then
    ],
    align=True,
)

BUSY_ROWS = 1_000  # after so many rows without a series, an arm asks for one


@kernel
def record(
    heads: Table,
    chunks: Table,
    dirty_heads: Bools,
    dirty_chunks: Bools,
    of_arm: Ints,
    of_experiment: Ints,
    missed: Ints,
    slots: Ints,
    owners: Ints,
    trials: Floats,
    total: Floats,
    times: Floats,
    expected: Floats,
    now: float,
) -> Ints:
    """Add rows to their series, and return the busy arms that have none."""
    busy, count = np.empty(len(slots), np.int64), 0
    for row in range(len(slots)):
        whole, own = of_experiment[owners[row]], of_arm[slots[row]]
        if own < 0:
            missed[slots[row]] += 1
            if missed[slots[row]] == BUSY_ROWS:
                missed[slots[row]], busy[count] = 0, slots[row]
                count += 1
        if whole < 0:
            continue
        time, clock = now if math.isnan(times[row]) else times[row], heads[whole]["clock"]
        tick(clock, time, trials[row])
        latest = max(clock["now"], believed(clock, time))
        for series in (whole, own):
            if series >= 0:
                head = heads[series]
                if not 0.0 <= time - head["bucket"] < WIDTHS[0]:
                    _spread(
                        chunks, dirty_chunks, series, head["bucket"], head["sums"], clock["now"]
                    )
                    head["bucket"] = math.floor(time / WIDTHS[0]) * WIDTHS[0]
                _add(head, trials[row], total[row], expected[row], time, latest)
                dirty_heads[series] = True
    return busy[:count]


@inline
def _add(head: Record, trials: float, total: float, mean: float, time: float, now: float) -> None:
    sums = head["sums"]
    sums[TRIALS] += trials
    sums[TOTAL] += total
    if mean != 0.0 and not math.isnan(mean):  # the watch expects nothing of an arm's first rows
        sums[JUDGED] += trials
        sums[EXPECTED] += trials * mean
    if time >= now - SPANS[-1] and (
        not time >= head["first"] or head["first"] < now - 2 * SPANS[-1]
    ):
        head["first"] = time
    head["last"] = now


@kernel
def count_change(chunks: Table, dirty: Bools, series: int, time: float, now: float) -> None:
    sums = np.zeros(SUMS)
    sums[CHANGES] = 1.0
    _spread(chunks, dirty, series, time, sums, now)


@subroutine
def _spread(
    chunks: Table, dirty: Bools, series: int, time: float, sums: Floats, now: float
) -> None:
    """Move sums into each ring. A wild time cannot push out a chunk that is still to be kept."""
    for ring in range(len(WIDTHS) if sums[TRIALS] > 0.0 or sums[CHANGES] > 0.0 else 0):
        number, place = divmod(math.floor(time / WIDTHS[ring]), BUCKETS)
        row = series * CHUNKS + _STARTS[ring] + number % _SIZES[ring]
        chunk = chunks[row]
        if not chunk["used"] or chunk["number"] != number:
            age = math.floor(now / (WIDTHS[ring] * BUCKETS)) - chunk["number"]
            if chunk["used"] and -1 <= age < _SIZES[ring] - 1:
                continue
            chunk["number"], chunk["used"] = number, 1
            chunk["sums"][:] = 0.0
        for kind in range(SUMS):
            chunk["sums"][place, kind] += sums[kind]
        dirty[row] = True
    sums[:] = 0.0


@kernel
def read(
    heads: Table, chunks: Table, series: Ints, ring: int, start: float, step: float, steps: int
) -> Floats:
    """Return the sums by series and step. `start` and `step` are multiples of the ring's width."""
    found = np.zeros((len(series), steps, SUMS))
    for i in range(len(series)):
        first = series[i] * CHUNKS + _STARTS[ring]
        for row in range(first, first + _SIZES[ring]):
            chunk = chunks[row]
            for place in range(BUCKETS if chunk["used"] else 0):
                at = math.floor(((chunk["number"] * BUCKETS + place) * WIDTHS[ring] - start) / step)
                for kind in range(SUMS if 0 <= at < steps else 0):
                    found[i, at, kind] += chunk["sums"][place, kind]
        head = heads[series[i]]
        at = math.floor((head["bucket"] - start) / step)
        for kind in range(SUMS if 0 <= at < steps else 0):
            found[i, at, kind] += head["sums"][kind]
    return found
