"""Finds the fields of JSON values in one pass, which also checks that each is valid.

`NaN` and `Infinity` pass as tokens, as Python's producers write them: in a field that rearm
ignores they do no harm, and elsewhere the rules name the field.
"""

import math

import numpy as np

from detector.compiled import Ints, Table, inline, kernel, subroutine
from streams.decoding.columns import (
    ABSENT,
    BOOLEAN,
    END,
    FLOAT,
    INTEGER,
    KIND,
    NESTED,
    TEXT,
    VALUE,
)
from streams.decoding.faults import MAX_DEPTH, Fault
from streams.decoding.json.lists import BACKSLASH, CLOSE_OBJECT, OPEN_OBJECT, value_end
from streams.decoding.json.paths import LEADS_ON, NOWHERE, ROOT, UNCHECKED, WANTED, by_index, by_key
from streams.decoding.json.strings import ESCAPED, MAX_KEY_BYTES, unescape
from streams.decoding.text import (
    CLOSE_LIST,
    COLON,
    COMMA,
    DOT,
    LOWER_CASE,
    MINUS,
    NEWLINE,
    OPEN_LIST,
    PADDING,
    PLUS,
    QUOTE,
    RETURN,
    SPACE,
    TAB,
    ZERO,
    Text,
    is_digit,
    next_stop,
    short_word,
    text_of,
    word,
    word_at,
)
from streams.decoding.values import read_number

_A, _E, _F, _N, _T, _U = b"aefntu"
_ESCAPES = tuple(b'"\\/bfnrt')
_TRUE, _FALSE, _NULL, _NAN, _INFINITY = map(word, (b"true", b"false", b"null", b"NaN", b"Infinity"))
_BROKEN = 1 << 62  # a position past the end of any message
_IN_OBJECT = -1  # in place of the index that an open list has reached


@kernel
def scan(
    data: bytes, values: Ints, steps: Ints, uses: Ints, cells: Ints, faults: Ints
) -> tuple[Ints, bool]:
    """Fill in `cells[node, row]` for the rows without a fault: see `Paths`.

    Returns how many cells each node got, and whether any text is still `ESCAPED`.
    """
    text, counts, any_escaped = text_of(data), np.zeros(len(uses), np.int64), False
    nodes, indices = np.empty(MAX_DEPTH, np.int64), np.empty(MAX_DEPTH, np.int64)  # of open values
    key = np.empty(MAX_KEY_BYTES + len(PADDING), np.uint8)
    for row in range(len(values)):
        if faults[row]:
            continue
        at, end = values[row, VALUE], values[row, END]
        depth, node, fault = 0, ROOT, Fault.NONE
        while fault == Fault.NONE:
            start, first, use, escaped = at, text[at], uses[node], False
            nested = (first == OPEN_OBJECT) | (first == OPEN_LIST)
            opens = nested and not use & UNCHECKED
            if first == QUOTE:
                at, escaped = _skip_string(text, at, end)
            elif nested:
                at = at + 1 if opens else value_end(text, at, end)
            else:
                at = _skip_word_or_number(text, at)
            if at > end:
                fault = Fault.NOT_JSON
                break
            if use & WANTED or (use & LEADS_ON and first == QUOTE):
                kind, value, stop = (NESTED, start, at) if nested else _cell(text, start, at)
                cells[node, row, KIND] = ESCAPED if escaped else kind
                cells[node, row, VALUE], cells[node, row, END] = value, stop
                counts[node] += 1
                any_escaped |= escaped
            if opens:
                if depth == MAX_DEPTH:
                    fault = Fault.TOO_DEEP
                    break
                nodes[depth], indices[depth] = node, 0 if first == OPEN_LIST else _IN_OBJECT
                depth += 1
            at = _skip_space(text, at, end)
            while depth and at < end and text[at] == _closer(indices[depth - 1]):
                depth, opens = depth - 1, False
                if uses[nodes[depth]] & WANTED:
                    cells[nodes[depth], row, END] = at + 1
                at = _skip_space(text, at + 1, end)
            if depth == 0:
                fault = Fault.NONE if at == end else Fault.TRAILING_TEXT
                break
            if not opens:
                at = _skip_space(text, at + 1, end) if text[at] == COMMA else _BROKEN
            parent, index = nodes[depth - 1], indices[depth - 1]
            leads_on = uses[parent] & LEADS_ON != 0
            if index != _IN_OBJECT:
                node = by_index(steps, parent, index) if leads_on else NOWHERE
                indices[depth - 1] += 1
            elif at < end:
                at, node = _after_key(text, at, end, steps, parent if leads_on else NOWHERE, key)
            if at >= end:
                fault = Fault.NOT_JSON
        faults[row] = fault.value
        if fault != Fault.NONE:
            for node in range(len(uses)):
                cells[node, row, KIND] = ABSENT
    return counts, any_escaped


@inline
def _closer(index: int) -> int:
    return CLOSE_OBJECT if index == _IN_OBJECT else CLOSE_LIST


@inline
def _after_key(
    text: Text, at: int, end: int, steps: Ints, parent: int, room: Table
) -> tuple[int, int]:
    """Pass a key and its colon. Return the position of the value, and its node."""
    after, escaped = _skip_string(text, at, end) if text[at] == QUOTE else (_BROKEN, False)
    colon = _skip_space(text, after, end)
    if colon >= end or text[colon] != COLON:
        return _BROKEN, NOWHERE
    if parent == NOWHERE or (escaped and after - at > MAX_KEY_BYTES):
        node = NOWHERE
    elif escaped:
        node = by_key(steps, parent, text_of(room), 0, unescape(text, at + 1, after - 1, room, 0))
    else:
        node = by_key(steps, parent, text, at + 1, after - 1)
    return _skip_space(text, colon + 1, end), node


@inline
def _cell(text: Text, start: int, end: int) -> tuple[int, int, int]:
    """Give a valid scalar its type."""
    first = text[start]
    if first == QUOTE:
        return TEXT, start + 1, end - 1
    if first == _N:
        return TEXT, start, start  # as blank, it keeps an item from taking its message's value
    if (first == _T) | (first == _F):
        return BOOLEAN, int(first == _T), 0
    at, whole = start + (first == MINUS), 0
    while is_digit(text[at]):
        at, whole = at + 1, 10 * whole + (text[at] - ZERO)
    if at == end:
        # The digits of an integer too large for 64 bits serve as a name and as a number alike.
        fits = end - start <= 18 or (end - start == 19 and whole >= 0)
        return (INTEGER, -whole if first == MINUS else whole, 0) if fits else (TEXT, start, end)
    number = read_number(text, start, end)
    if math.isnan(number) and first != _N - LOWER_CASE:
        number = math.inf
    return FLOAT, int(np.float64(number).view(np.int64)), 0


@inline
def _skip_space(text: Text, at: int, end: int) -> int:
    while at < end and text[at] <= SPACE:
        byte = text[at]
        if byte != SPACE and byte != NEWLINE and byte != RETURN and byte != TAB:
            break
        at += 1
    return at


@inline
def _skip_word_or_number(text: Text, at: int) -> int:
    digits = at + (text[at] == MINUS)
    if is_digit(text[digits]):
        return _skip_number(text, digits)
    if short_word(text, at, 4) == _TRUE or short_word(text, at, 4) == _NULL:
        return at + 4
    if short_word(text, at, 5) == _FALSE:
        return at + 5
    if short_word(text, at, 3) == _NAN:
        return at + 3
    return digits + 8 if word_at(text, digits) == _INFINITY else _BROKEN


@inline
def _skip_number(text: Text, at: int) -> int:
    at = at + 1 if text[at] == ZERO else _skip_digits(text, at)
    if text[at] == DOT:
        at = _skip_digits(text, at + 1)
    if at != _BROKEN and text[at] | LOWER_CASE == _E:
        at = _skip_digits(text, at + 1 + (text[at + 1] == PLUS or text[at + 1] == MINUS))
    return at


@inline
def _skip_digits(text: Text, at: int) -> int:
    start = at
    while is_digit(text[at]):
        at += 1
    return at if at > start else _BROKEN


@inline
def _skip_string(text: Text, at: int, end: int) -> tuple[int, bool]:
    """Also say whether it has an escape."""
    escaped = False
    while at < end:
        at = next_stop(text, at + 1, QUOTE, BACKSLASH)
        if text[at] == QUOTE:
            return at + 1, escaped
        escaped |= text[at] == BACKSLASH
        at = last_byte_of_character(text, at)
    return _BROKEN, False


@subroutine
def last_byte_of_character(text: Text, at: int) -> int:
    """Check an escape, or a UTF-8 sequence (table 3-7 of the Unicode Standard)."""
    lead, second = text[at], text[at + 1]
    if lead == BACKSLASH:
        if second != _U:
            return at + 1 if second in _ESCAPES else _BROKEN
        for place in range(at + 2, at + 6):
            if not (is_digit(text[place]) or _A <= text[place] | LOWER_CASE <= _F):
                return _BROKEN
        return at + 5
    low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
    high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
    if not (0xC2 <= lead <= 0xF4 and low <= second <= high):
        return _BROKEN
    last: int = at + 1 + (lead >= 0xE0) + (lead >= 0xF0)
    for place in range(at + 2, last + 1):
        if text[place] & 0xC0 != 0x80:
            return _BROKEN
    return last
