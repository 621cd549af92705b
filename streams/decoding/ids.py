"""Hashes the ids of decisions to 64 bits.

The hashes are saved, so they must never change. With ten million waiting, about one new decision in
a million million is taken for a repeat.
"""

import math

import numpy as np

from detector.compiled import Ints, inline, kernel
from streams.decoding.columns import ABSENT, BOOLEAN, FLOAT, INTEGER, TEXT
from streams.decoding.text import (
    DOT,
    ZERO,
    Text,
    digest,
    is_digit,
    lower_case,
    mix,
    short_word,
    text_of,
    word,
    word_at,
)
from streams.decoding.values import GAPS, cell_at

_NO_ID = tuple(word(gap.encode()) for gap in (*GAPS, "-", "nil", "<nil>", "unknown"))
_UNDEFINE = word(b"undefine")  # of `undefined`, as much as a word holds


@kernel
def hash_ids(data: bytes, cells: Ints) -> Ints:
    """Return 0 where there is no id. The numbers 7 and 7.0 and their texts are one id."""
    text, ids = text_of(data), np.zeros(len(cells), np.int64)
    for row in range(len(cells)):
        kind, value, end = cell_at(text, cells, row)
        if kind == FLOAT:
            number = float(np.int64(value).view(np.float64))
            if not abs(number) < 2**53:  # it has lost digits, and may stand for many ids
                kind = ABSENT
            elif number == math.floor(number):
                kind, value = INTEGER, int(number)
        elif kind == TEXT and _means_none(text, value, end):
            kind = ABSENT
        elif kind == TEXT and _whole_number(text, value, end) >= 0:
            kind, value = INTEGER, _whole_number(text, value, end)
        if kind >= TEXT:
            ids[row] = mix(digest(text, value, end, TEXT, False), 0) or 1
        elif kind != ABSENT and kind != BOOLEAN:
            ids[row] = mix(mix(mix(0, kind), value), 0) or 1
    return ids


@inline
def _means_none(text: Text, at: int, end: int) -> bool:
    """Taken for an id, such a word would make repeats of all the events that have none."""
    if end - at == len(b"undefined"):
        return bool(word_at(text, at) == _UNDEFINE)
    return end - at <= 7 and lower_case(short_word(text, at, end - at)) in _NO_ID


@inline
def _whole_number(text: Text, at: int, end: int) -> int:
    """Return a negative number for text that is none, or that does not fit 63 bits."""
    if end - at > 2 and text[end - 2] == DOT and text[end - 1] == ZERO:
        end -= 2
    if end - at > 19 or (text[at] == ZERO and end - at > 1):
        return -1
    number = 0
    for place in range(at, end):
        if not is_digit(text[place]):
            return -1
        number = 10 * number + (text[place] - ZERO)
    return number
