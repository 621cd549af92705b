"""What a level remembers: the lowest segment mean of each recent day, and the hours of its dips.

A daily cycle reaches its trough every day, and so makes it usual. An outage is one day that stands
out from the rest, however long or deep it was, and so cannot hide the next one.
"""

import math

import numpy as np

from detector.compiled import Floats, Record, inline, kernel
from streams.incidents.tables import DAY, DAYS, FALLEN, HOUR, WEEK

# A day stands out when it is this many median deviations under the median day.
_DEVIATIONS = 4.5
# Of a long outage only so much is history: enough to recognise a weekend by.
_LONGEST_OUTAGE = 1.5 * DAY


@inline
def remember(level: Record, mean: float, end: float) -> None:
    """Book the segment that ends at this age: on one day, and one more for each whole day of it."""
    length = end - level["started"]
    if level["trouble"] == FALLEN:
        length = min(length, _LONGEST_OUTAGE)
    more_days = math.floor(length / DAY)
    first = math.floor((level["started"] + (length - more_days * DAY) / 2.0) / DAY)
    last, lows = first + more_days, level["lows"]
    for day in range(max(level["day"] + 1, last - DAYS + 1), last + 1):
        lows[day % DAYS] = np.nan
    level["day"] = max(level["day"], last)
    for day in range(max(first, level["day"] - DAYS + 1), last + 1):
        if not lows[day % DAYS] <= mean:
            lows[day % DAYS] = mean
            bit = 1 << day % DAYS
            level["unusual"] = level["unusual"] & ~bit | (bit if mean < level["bar"] else 0)


@inline
def remember_dip(level: Record, end: float) -> None:
    """Mark the hours of the day around the segment that ends at this age."""
    hours, week = level["dip_hours"], math.floor(end / WEEK)
    if week > level["dip_week"]:
        hours[1] = hours[0] if week == level["dip_week"] + 1 else 0
        hours[0], level["dip_week"] = 0, week
    first = math.floor(level["started"] / HOUR)
    for hour in range(first - 1, min(math.floor(end / HOUR) + 2, first + 24)):
        hours[0] |= 1 << hour % 24


@inline
def dips_at(level: Record, age: float) -> bool:
    """Whether the level has lately dipped at this time of day."""
    hours = level["dip_hours"][0] | level["dip_hours"][1]
    return bool(hours >> math.floor(age / HOUR) % 24 & 1)


@kernel
def lowest_ordinary_day(level: Record, bursty: bool) -> float:
    """Return the lowest daily low that is no outlier, or NaN if there is none.

    Only a day under the bar can be an outlier. Where rewards are `bursty`, bad days are their
    nature, and any level that two days have reached is ordinary.
    """
    first, last = level["day"] - DAYS + 1, _last_day(level)
    lows, days = np.empty(DAYS), 0
    for day in range(first, last + 1):
        lows[days] = _low(level, day)
        days += not math.isnan(lows[days])
    if days == 0:
        return math.nan
    _sort(lows, days)
    median, second_lowest = lows[days // 2], lows[1] if days > 1 else math.inf
    for i in range(days):
        lows[i] = abs(lows[i] - median)
    _sort(lows, days)
    fence = max(0.0 if bursty else median - _DEVIATIONS * lows[(days - 1) // 2], second_lowest)
    lowest = math.inf
    for day in range(first, last + 1):
        low = _low(level, day)
        if low < lowest and (low >= fence or not _is_unusual(level, day)):
            lowest = low
    if days > 2:
        lowest = max(lowest, second_lowest)
    return lowest if lowest < math.inf else math.nan


@inline
def lately(level: Record) -> float:
    """Return what each of the last three days sank to, or NaN if one is unknown."""
    last, highest = _last_day(level), 0.0
    for day in range(last - 2, last + 1):
        low = _low(level, day)
        if math.isnan(low):
            return low
        highest = max(highest, low)
    return highest


@kernel
def this_time_of_week(level: Record, age: float) -> float:
    """Return what a day about a week ago sank to, along with its eve or the day a week before."""
    today, lowest = math.floor(age / DAY), 1.0
    for day in range(today - 8, today - 5):
        low = _low(level, day)
        for twin in (_low(level, day - 1), _low(level, day - 7)):
            if low < lowest and twin < lowest:
                lowest = max(low, twin)
    return lowest


@kernel
def _last_day(level: Record) -> int:
    """The day on which the current segment began may yet sink, so it counts only once it has."""
    day: int = level["day"]
    unfinished = level["started"] < (day + 1) * DAY
    return day - 1 if unfinished and not _is_unusual(level, day) else day


@kernel
def _low(level: Record, day: int) -> float:
    known = max(level["day"] - DAYS, -1) < day <= level["day"]
    return float(level["lows"][day % DAYS]) if known else math.nan


@inline
def _is_unusual(level: Record, day: int) -> bool:
    return bool(level["unusual"] >> day % DAYS & 1)


@kernel
def _sort(values: Floats, count: int) -> None:
    """Sort by insertion, which compiles far sooner than numpy's sort."""
    for i in range(1, count):
        while i > 0 and values[i] < values[i - 1]:
            values[i], values[i - 1] = values[i - 1], values[i]
            i -= 1
