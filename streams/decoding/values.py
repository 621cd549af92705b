"""Reads a cell as a number, a reward or a point. Whatever cannot be read is NaN."""

import math

import numpy as np

from detector.compiled import Floats, Ints, inline, subroutine
from streams.decoding.columns import ABSENT, BOOLEAN, END, FLOAT, INTEGER, KIND, TEXT, VALUE
from streams.decoding.text import (
    CLOSE_LIST,
    COMMA,
    DOT,
    LOWER_CASE,
    MAX_NUMBER_BYTES,
    MINUS,
    OPEN_LIST,
    PLUS,
    ZERO,
    Text,
    is_digit,
    lower_case,
    short_word,
    stripped,
    strtod,
    word,
)

MAX_DIMENSIONS = 64
GAPS = ("na", "n/a", "#n/a", "null", "none", "nan", "nat", "\\n")  # as exports mark no value

_E = ord("e")
_YES = tuple(map(word, (b"true", b"t", b"yes", b"y")))
_NO = tuple(map(word, (b"false", b"f", b"no", b"n")))
_POWERS_OF_TEN = 10.0 ** np.arange(19)


@inline
def cell_at(text: Text, cells: Ints, row: int) -> tuple[int, int, int]:
    """Return a cell without white space around it. Blank text and NaN are absent."""
    kind, value, end = cells[row, KIND], cells[row, VALUE], cells[row, END]
    if kind == TEXT:
        value, end = stripped(text, value, end)
        if value == end:
            kind = ABSENT
    elif kind == FLOAT and math.isnan(np.int64(value).view(np.float64)):
        kind = ABSENT
    return kind, value, end


@inline
def number_of(text: Text, kind: int, value: int, end: int) -> float:
    if kind == INTEGER:
        return float(value)
    if kind == FLOAT:
        number = float(np.int64(value).view(np.float64))
        return number if math.isfinite(number) else math.nan
    return read_number(text, value, end) if kind == TEXT else math.nan


@inline
def reward_of(text: Text, kind: int, value: int, end: int, measured: bool) -> float:
    if kind == BOOLEAN:
        return float(value)
    if kind == TEXT:
        length = end - value
        if length == 1 and is_digit(text[value]):
            return float(text[value] - ZERO)
        if not measured and text[value] == ZERO and is_digit(text[value + 1]):
            return math.nan  # a code, such as 00 for an approved card
        if length <= 5:
            letters = lower_case(short_word(text, value, length))
            if letters in _YES or letters in _NO:
                return 1.0 * (letters in _YES)
    return number_of(text, kind, value, end)


@subroutine
def coordinates_of(text: Text, kind: int, at: int, end: int, out: Floats) -> int:
    """Read a number, or a list of them, into `out`. Return how many, or 0 if it is neither."""
    if kind < TEXT or text[at] != OPEN_LIST:
        out[0] = number_of(text, kind, at, end)
        return 0 if math.isnan(out[0]) else 1
    for count in range(len(out)):
        start = at = at + 1
        while at < end and text[at] != COMMA and text[at] != CLOSE_LIST:
            at += 1
        start, stop = stripped(text, start, at)
        out[count] = read_number(text, start, stop)
        if at == end or math.isnan(out[count]):
            break
        if text[at] == CLOSE_LIST:
            return count + 1
    return 0


@subroutine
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
    if (
        digits == 0
        or end - start >= MAX_NUMBER_BYTES
        or (at < end and not _is_exponent(text, at, end))
    ):
        return math.nan
    if at < end or digits > 18 or (point >= 0 and mantissa > 1 << 53):
        value = float(strtod(text, start, end - start))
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
