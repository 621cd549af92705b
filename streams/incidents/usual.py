"""How low a level usually goes, learned from the lowest segment mean of each recent day.

A daily cycle reaches its trough every day, and so makes it usual. An outage is one day that stands
out from the rest, however long or deep it was, and so cannot hide the next one.
"""

import math

import numpy as np

from detector.compiled import Floats, Record, inline, kernel
from streams.incidents.tables import DAY, DAYS, FALLEN

# Rarer failures than this are as good as none, or a spotless arm would have no room at all.
_LEAST_FAILURES = 1e-4
# A day stands out when it is this many median deviations under the median day.
_DEVIATIONS = 4.5
# Of a long trouble only so much is history: enough to recognise a weekend by.
_TROUBLE_REMEMBERED = 1.5 * DAY


@inline
def lowered(mean: float, drop: float, failure_factor: float) -> float:
    """Return the mean with fewer successes or more failures, whichever is reached first."""
    return max((1.0 - drop) * mean, 1.0 - failure_factor * max(1.0 - mean, _LEAST_FAILURES))


@inline
def bar_under(mean: float, rules: Record) -> float:
    return lowered(mean, rules["drop"], rules["failure_factor"])


@kernel
def remember(level: Record, mean: float, end: float) -> None:
    """Book the segment that ends at this age, on its first day and once more for each whole day."""
    start = level["started"]
    if level["trouble"] == FALLEN:
        end = min(end, level["fell"] + _TROUBLE_REMEMBERED)
    first = int(start // DAY)
    last = first + math.floor((end - start) / DAY)
    if last < first:
        return
    lows = level["lows"]
    for day in range(max(level["day"] + 1, last - DAYS + 1), last + 1):
        lows[day % DAYS] = np.nan
    level["day"] = max(level["day"], last)
    for day in range(max(first, level["day"] - DAYS + 1), last + 1):
        if not lows[day % DAYS] <= mean:
            lows[day % DAYS] = mean
            bit = 1 << day % DAYS
            level["unusual"] = level["unusual"] & ~bit | (bit if mean < level["bar"] else 0)


@kernel
def revise(level: Record, rules: Record, age: float) -> None:
    """Set the usual low and the bar for today."""
    today = int(age // DAY)
    usual = _lowest_ordinary_day(level, today)
    if math.isnan(usual):
        usual = level["usual"]
    else:
        level["best"] = usual if age < level["settles"] else max(level["best"], usual)
    lately = _lately(level, min(today - 1, level["day"]))
    if lately < usual:
        usual = lately
    # A slide makes each day look like the one before, so it is held against the best of times.
    if lately < bar_under(level["best"], rules) and age >= level["settles"]:
        usual = max(usual, bar_under(level["best"], rules))
    level["usual"] = usual
    level["bar"] = bar_under(min(usual, _this_time_of_week(level, today)), rules)


@inline
def _low(level: Record, day: int) -> float:
    known = max(level["day"] - DAYS, -1) < day <= level["day"]
    return float(level["lows"][day % DAYS]) if known else math.nan


@kernel
def _lowest_ordinary_day(level: Record, today: int) -> float:
    """Return the lowest of the past days' lows that is no outlier, or NaN if there is none."""
    lows, days = np.empty(DAYS), 0
    for day in range(level["day"] - DAYS + 1, min(today, level["day"] + 1)):
        low = _low(level, day)
        if not math.isnan(low):
            lows[days] = low
            days += 1
    if days == 0:
        return math.nan
    _sort(lows, days)
    median, second_lowest = lows[days // 2], lows[1] if days > 1 else math.inf
    for i in range(days):
        lows[i] = abs(lows[i] - median)
    _sort(lows, days)
    fence = max(median - _DEVIATIONS * lows[(days - 1) // 2], second_lowest)
    lowest = math.inf
    for day in range(level["day"] - DAYS + 1, min(today, level["day"] + 1)):
        low = _low(level, day)
        if low < lowest and (low >= fence or not level["unusual"] >> day % DAYS & 1):
            lowest = low
    if days > 2:
        lowest = max(lowest, second_lowest)
    return lowest if lowest < math.inf else math.nan


@kernel
def _sort(values: Floats, count: int) -> None:
    """Sort by insertion, which compiles in a tenth of the time that numpy's sort takes."""
    for i in range(1, count):
        while i > 0 and values[i] < values[i - 1]:
            values[i], values[i - 1] = values[i - 1], values[i]
            i -= 1


@kernel
def _lately(level: Record, last: int) -> float:
    """Return what each of the three days up to `last` sank to, or NaN if one is unknown."""
    highest = 0.0
    for day in range(last - 2, last + 1):
        low = _low(level, day)
        if math.isnan(low):
            return low
        highest = max(highest, low)
    return highest


@kernel
def _this_time_of_week(level: Record, today: int) -> float:
    """Return what two days sank to about a week ago, or one day in each of the last two weeks."""
    lowest = second_lowest = fortnight_ago = 1.0
    for day in range(today - 9, today - 5):
        low = _low(level, day)
        if low < second_lowest:
            lowest, second_lowest = min(low, lowest), max(low, lowest)
        low = _low(level, day - 7)
        if low < fortnight_ago:
            fortnight_ago = low
    return min(second_lowest, max(lowest, fortnight_ago))
