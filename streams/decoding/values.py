"""Reads numbers, booleans and times from cells. Whatever cannot be read is NaN."""

import math

import numpy as np

from detector.compiled import inline, kernel
from streams.decoding.text import (
    COLON,
    COMMA,
    DOT,
    LOWER_CASE,
    MINUS,
    PLUS,
    QUOTE,
    SPACE,
    ZERO,
    Text,
    is_digit,
    short_word,
    strtod,
    word,
)

DAY = 86_400

_E, _T, _Z = b"etz"
_TRUE, _YES, _FALSE, _NO, _UTC = map(word, (b"true", b"yes", b"false", b"no", b"UTC"))
_ALL_LOWER_CASE = word(bytes([LOWER_CASE] * 5))
_POWERS_OF_TEN = 10.0 ** np.arange(19)
_DAYS_BEFORE_MONTH = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DAYS_BEFORE_1970 = 719_162
_NOT_DIGITS = 1 << 20  # more than any part of a date can be


@inline
def trimmed(text: Text, start: int, end: int) -> tuple[int, int]:
    """Take off quotes, and the white space inside them."""
    if end - start >= 2 and text[start] == QUOTE and text[end - 1] == QUOTE:
        start, end = start + 1, end - 1
    return stripped(text, start, end)


@inline
def stripped(text: Text, start: int, end: int) -> tuple[int, int]:
    while start < end and text[start] <= SPACE:
        start += 1
    while start < end and text[end - 1] <= SPACE:
        end -= 1
    return start, end


@kernel
def read_number(text: Text, start: int, end: int) -> float:
    at = start + (text[start] == MINUS or text[start] == PLUS)
    mantissa, digits, point = 0, 0, -1
    while at < end:
        if is_digit(text[at]):
            mantissa, digits = mantissa * 10 + (text[at] - ZERO), digits + 1
        elif text[at] == DOT and point < 0:
            point = digits
        else:
            break
        at += 1
    if digits == 0 or (at < end and not _is_exponent(text, at, end)):
        return math.nan
    if at < end or digits > 18 or (point >= 0 and mantissa > 1 << 53):
        value = float(strtod(text, start))
        return value if math.isfinite(value) else math.nan
    # Both sides are exact, so the quotient is correctly rounded.
    value = mantissa / _POWERS_OF_TEN[digits - point] if point >= 0 else float(mantissa)
    return -value if text[start] == MINUS else value


@inline
def _is_exponent(text: Text, at: int, end: int) -> bool:
    first = last = at + 1 + (text[at + 1] == MINUS or text[at + 1] == PLUS)
    while last < end and is_digit(text[last]):
        last += 1
    return bool(text[at] | LOWER_CASE == _E and first < last == end)


@inline
def read_reward(text: Text, start: int, end: int) -> float:
    length = end - start
    if length == 1 and is_digit(text[start]):
        return float(text[start] - ZERO)
    if 2 <= length <= 5:
        letters = short_word(text, start, length) | _ALL_LOWER_CASE >> 8 * (5 - length)
        success = (letters == _TRUE) | (letters == _YES)
        if success | (letters == _FALSE) | (letters == _NO):
            return 1.0 * success
    return read_number(text, start, end)


@inline
def read_time(text: Text, start: int, end: int) -> float:
    """Read ISO 8601 or an epoch time, whose size tells its unit, as epoch seconds."""
    if end - start >= 10 and (text[start + 4] == MINUS or text[start + 8] == _T - LOWER_CASE):
        return _read_iso_time(text, start, end)
    number = read_number(text, start, end)
    # Micro- and nanoseconds only from 2008 on: less is more likely a wild count of milliseconds.
    if number >= 1.2e18:
        return number / 1e9
    if number >= 1.2e15:
        return number / 1e6
    return number / 1e3 if abs(number) >= 1e11 else number


@kernel
def date_of_key(key: float) -> float:
    """Read the digits of a year, and of as many further parts as follow, as epoch seconds."""
    digits = int(key)
    while digits < 10**13:
        digits = 100 * digits + (digits < 10**7)  # months and days count from 1
    date, hours, minutes = digits // 10**6, digits // 10**4 % 100, digits // 100 % 100
    if key % 1 or hours > 23 or minutes > 59 or digits % 100 > 60:
        return math.nan
    days = _days_since_1970(date // 10**4, date // 100 % 100, date % 100)
    return days * DAY + 3600 * hours + 60 * minutes + digits % 100


@kernel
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
