"""Reads a cell as a time in epoch seconds. Whatever cannot be read is NaN."""

import math

import numpy as np

from detector.compiled import Floats, inline, subroutine
from streams.decoding.columns import INSTANT, TEXT
from streams.decoding.text import (
    COLON,
    COMMA,
    DOT,
    LOWER_CASE,
    MINUS,
    OPEN_LIST,
    PLUS,
    SPACE,
    ZERO,
    Text,
    is_digit,
    short_word,
    word,
)
from streams.decoding.values import coordinates_of

DAY = 86_400
LIST_PARTS = 7  # year, month, day, hour, minute, second and nanosecond, as Jackson writes them

_T, _Z = b"tz"
_UTC = word(b"UTC")
_DAYS_BEFORE_MONTH = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DAYS_BEFORE_1970 = 719_162
_NOT_DIGITS = 1 << 20  # more than any part of a date can be


@inline
def is_calendar_time(text: Text, kind: int, value: int, end: int) -> bool:
    """Whether it is typed, or looks like ISO 8601 or a list. Any other time must be a number."""
    if kind < TEXT:
        return kind == INSTANT
    iso = end - value >= 10 and (text[value + 4] == MINUS or text[value + 8] == _T - LOWER_CASE)
    return bool(iso or text[value] == OPEN_LIST)


@inline
def calendar_time(text: Text, kind: int, value: int, end: int, parts: Floats) -> float:
    """`parts` is room for `LIST_PARTS` numbers."""
    if kind == INSTANT:
        return value / 1e6
    if text[value] != OPEN_LIST:
        return _read_iso_time(text, value, end)
    for part in range(LIST_PARTS):
        parts[part] = 0.0
    if coordinates_of(text, kind, value, end, parts) < 3 or not 0 <= parts[6] < 1e9:
        return math.nan
    date, clock = (parts[0], parts[1], parts[2]), (parts[3], parts[4], parts[5])
    return _seconds_of(date, clock) + float(parts[6]) // 1e3 / 1e6


@inline
def epoch_time(number: float) -> float:
    """Its size tells its unit."""
    # Micro- and nanoseconds only from 2008 on: less is more likely a wild count of milliseconds.
    if number >= 1.2e18:
        return number / 1e9
    if number >= 1.2e15:
        return number / 1e6
    return number / 1e3 if abs(number) >= 1e11 else number


@subroutine
def date_of_key(key: float) -> float:
    """Read the digits of a year, and of as many further parts as follow: 1984, or 20240131."""
    digits = int(key)
    while digits < 10**13:
        digits = 100 * digits + (digits < 10**7)  # months and days count from 1
    date = float(digits // 10**10), float(digits // 10**8 % 100), float(digits // 10**6 % 100)
    clock = float(digits // 10**4 % 100), float(digits // 100 % 100), float(digits % 100)
    return math.nan if key % 1 else _seconds_of(date, clock)


@subroutine
def _seconds_of(date: tuple[float, float, float], clock: tuple[float, float, float]) -> float:
    (year, month, day), (hours, minutes, seconds) = date, clock
    if not (0 <= hours < 24 and 0 <= minutes < 60 and 0 <= seconds <= 60 and 0 < year < 1e4):
        return math.nan
    midnight = _days_since_1970(int(year), int(month), int(day)) * DAY
    return midnight + 3600 * hours + 60 * minutes + seconds


@subroutine
def _read_iso_time(text: Text, at: int, end: int) -> float:
    """A time without a zone is in UTC."""
    dashes = text[at + 4] == MINUS
    century, year = _two_digits(text, at), _two_digits(text, at + 2)
    month, day = _two_digits(text, at + 4 + dashes), _two_digits(text, at + 6 + 2 * dashes)
    if max(century, year) == _NOT_DIGITS or (dashes and text[at + 7] != MINUS):
        return math.nan
    seconds = _days_since_1970(100 * century + year, month, day) * DAY
    at += 8 + 2 * dashes
    if at == end:
        return seconds
    if text[at] != SPACE and text[at] | LOWER_CASE != _T:
        return math.nan
    clock, at = _read_clock(text, at + 1, end)
    microseconds, at = _read_fraction(text, at, end)
    return ((seconds + clock - _read_zone(text, at, end)) * 1e6 + microseconds) / 1e6


@inline
def _two_digits(text: Text, at: int) -> int:
    if is_digit(text[at]) and is_digit(text[at + 1]):
        return int(10 * (text[at] - ZERO) + text[at + 1] - ZERO)
    return _NOT_DIGITS


@inline
def _days_since_1970(year: int, month: int, day: int) -> float:
    if not 1 <= month <= 12:
        return math.nan
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    before = _DAYS_BEFORE_MONTH[month - 1] + (leap and month > 2)
    if not 1 <= day <= _DAYS_BEFORE_MONTH[month] + (leap and month >= 2) - before:
        return math.nan
    past = year - 1
    days = 365 * past + past // 4 - past // 100 + past // 400 + before + day - 1
    return float(days - _DAYS_BEFORE_1970)


@inline
def _read_clock(text: Text, at: int, end: int) -> tuple[float, int]:
    """Read hours, and minutes and seconds if they follow. Return seconds and the next position."""
    hours, minutes, seconds = _two_digits(text, at), 0, 0
    at += 2
    if at < end and (text[at] == COLON or is_digit(text[at])):
        at += 2 + (text[at] == COLON)
        minutes = _two_digits(text, at - 2)
        if at < end and (text[at] == COLON or is_digit(text[at])):
            at += 2 + (text[at] == COLON)
            seconds = _two_digits(text, at - 2)
    if at > end or hours > 23 or minutes > 59 or seconds > 60:
        return math.nan, end
    return 3600.0 * hours + 60 * minutes + seconds, at


@inline
def _read_fraction(text: Text, at: int, end: int) -> tuple[int, int]:
    microseconds, worth = 0, 100_000
    if at + 1 < end and (text[at] == DOT or text[at] == COMMA) and is_digit(text[at + 1]):
        at += 1
        while at < end and is_digit(text[at]):
            microseconds += worth * (text[at] - ZERO)
            at, worth = at + 1, worth // 10
    return microseconds, at


@inline
def _read_zone(text: Text, at: int, end: int) -> float:
    """Return the seconds east of UTC."""
    at += at < end and text[at] == SPACE
    if at == end or (at + 1 == end and text[at] | LOWER_CASE == _Z):
        return 0.0
    if at + 3 == end and short_word(text, at, 3) == _UTC:
        return 0.0
    offset, after = _read_clock(text, at + 1, end)
    if after != end or (text[at] != PLUS and text[at] != MINUS):
        return math.nan
    return offset if text[at] == PLUS else -offset
