"""Gives each event its time, by what it says, what its record says and what came before it.

One number cannot tell whether it is a date, such as 20240131 or day 19753 since 1970, because a
count of seconds runs through such numbers too. In a file, a sample decides. In a stream, numbers
are dates while most of the latest have looked like dates. Neither depends on where batches are cut.
"""

import math
import time

import numpy as np

from detector.compiled import Floats, Ints, inline, kernel
from streams.decoding.columns import ABSENT, Column
from streams.decoding.faults import Fault
from streams.decoding.text import text_of
from streams.decoding.times import (
    DAY,
    LIST_PARTS,
    calendar_time,
    date_of_key,
    epoch_time,
    is_calendar_time,
)
from streams.decoding.values import cell_at, number_of

SAMPLE_ROWS = 10_000  # more than a count of seconds can spend among the numbers of recent days
EARLIEST = -8_520_336_000.0  # the year 1700
FURTHEST_AHEAD = 3653.0 * DAY

# The state: how many more numbers have looked like dates than not, whether the last time was near
# zero, and whether it was ahead of the clock.
_LEAD, _NEAR_ZERO, _AHEAD = range(3)
_LONGEST_LEAD = 1000  # so that a stream can change its spelling
_SETTLED = _LONGEST_LEAD + 1  # by the sample of a file
_NEARLY_ALL = 0.9
_SMALL = 1e8  # seconds; among times so small, 0 is no placeholder
_FIRST_DAY = 14_610  # 2010; a smaller number does not look like days since 1970
_YEAR = 365 * DAY


class Timing:
    def __init__(self) -> None:
        self.state: Ints = np.zeros(3, np.int64)

    def settle(self, sample: list[Column]) -> None:
        """Decide by the first rows of a file what its numbers are."""
        parts = [_numbers(data, cells) for cells, data in sample]
        numbers = np.concatenate([np.empty(0), *parts])[:SAMPLE_ROWS]
        numbers = numbers[np.abs(numbers) > 0]
        if len(numbers):
            dates = _count_dates(numbers, time.time()) > _NEARLY_ALL * len(numbers)
            self.state[_LEAD] = _SETTLED if dates else -_SETTLED
            self.state[_NEAR_ZERO] = not dates and abs(numbers[0]) < _SMALL

    def times(self, column: Column, record_times: Floats, faults: Ints) -> Floats:
        return _times(column.data, column.cells, record_times, time.time(), self.state, faults)


@kernel
def _times(
    data: bytes, cells: Ints, record_times: Floats, now: float, state: Ints, faults: Ints
) -> Floats:
    text, times, parts = text_of(data), np.empty(len(cells)), np.empty(LIST_PARTS)
    lead, near_zero, was_ahead = state[_LEAD], state[_NEAR_ZERO] > 0, state[_AHEAD] > 0
    for row in range(len(cells)):
        if faults[row]:
            continue
        kind, value, end = cell_at(text, cells, row)
        recorded, stated = record_times[row], math.nan
        has_record = 0 < recorded <= now + DAY
        if is_calendar_time(text, kind, value, end):
            stated = calendar_time(text, kind, value, end, parts)
        elif kind != ABSENT:
            number = number_of(text, kind, value, end)
            if abs(number) > 0 and abs(lead) != _SETTLED:
                # A count of seconds passes 1700 to 2099, so years get no vote. It also passes
                # thousands of day numbers in a row, so those get none once dates have lost.
                may_be_date = number >= (1e4 if lead >= 0 else 1e5)
                lead += 1 if may_be_date and _looks_like_date(number, now) else -1
                lead = min(max(lead, -_LONGEST_LEAD), _LONGEST_LEAD)
            stated = _date_of(number, now) if lead > 0 else epoch_time(number)
            if has_record and lead > 0 and _is_day_number(number):
                stated = recorded
        if kind != ABSENT and not EARLIEST <= stated <= now + FURTHEST_AHEAD:
            if not math.isnan(stated):
                faults[row] = Fault.WILD_TIME.value
                continue
            if not has_record:
                faults[row] = Fault.BAD_TIME.value
                continue
        if abs(stated) > 0:
            near_zero = abs(stated) < _SMALL
        # One fast clock must not age an experiment's history, yet its reward counts. With no record
        # to go by, a lone leap past the present is dropped, and a log that lies ahead is kept.
        ahead = not has_record and stated > now + DAY
        if has_record:
            times[row] = stated if stated != 0 and stated <= recorded + DAY else recorded
        elif (ahead and not was_ahead) or (stated == 0 and not near_zero):
            times[row] = math.nan
        else:
            times[row] = stated
        was_ahead = ahead
    state[_LEAD], state[_NEAR_ZERO], state[_AHEAD] = lead, near_zero, was_ahead
    return times


@inline
def _is_day_number(number: float) -> bool:
    return 1e4 <= number < 1e5


@inline
def _has_shape_of_key(number: float, now: float) -> bool:
    """Whether it is a year and pairs of digits. Today's epoch seconds are too, and come first."""
    if 1e9 <= number < max(now + _YEAR, 1.9e9) or 1e12 <= number < 1e13 or not number < 1e14:
        return False
    while number >= 1e4:
        number /= 100
    return 1700 <= number < 2100


@inline
def _looks_like_date(number: float, now: float) -> bool:
    if _is_day_number(number):
        return number % 1 == 0 and _FIRST_DAY <= number <= (now + _YEAR) / DAY
    return _has_shape_of_key(number, now) and not math.isnan(date_of_key(number))


@inline
def _date_of(number: float, now: float) -> float:
    if _is_day_number(number):
        return number * DAY
    if _has_shape_of_key(number, now):
        return date_of_key(number)
    return math.nan if 0 < abs(number) < _SMALL else epoch_time(number)


@kernel
def _count_dates(numbers: Floats, now: float) -> int:
    count = 0
    for number in numbers:
        count += _looks_like_date(number, now)
    return count


@kernel
def _numbers(data: bytes, cells: Ints) -> Floats:
    text, numbers = text_of(data), np.empty(min(len(cells), SAMPLE_ROWS))
    for row in range(len(numbers)):
        kind, value, end = cell_at(text, cells, row)
        numbers[row] = number_of(text, kind, value, end)
    return numbers
