"""Cuts lists into items by brackets and quotes alone, so that a bad item costs only itself."""

import numpy as np

from detector.compiled import Ints, inline, kernel, subroutine
from streams.decoding.columns import END, KIND, TEXT, VALUE
from streams.decoding.faults import Fault
from streams.decoding.text import (
    CLOSE_LIST,
    COLON,
    COMMA,
    NEWLINE,
    OPEN_LIST,
    PADDING,
    QUOTE,
    SPACE,
    Text,
    next_stop,
    stripped,
    text_of,
)

OPEN_OBJECT, CLOSE_OBJECT, BACKSLASH = b"{}\\"
_LOW_BITS = 2**63 - 1


@kernel
def split(data: bytes, lists: Ints, max_items: int) -> tuple[Ints, Ints, Ints]:
    """Return the number of items in each cell, and the cell and the fault of each item.

    A cell that is not a list is its own item. So is a list that is refused as a whole.
    """
    text, counts = text_of(data), np.empty(len(lists), np.int64)
    found = [(0, 0, 0) for _ in range(0)]  # (start, end, fault), typed for numba
    for row in range(len(lists)):
        start, end = stripped(text, lists[row, VALUE], lists[row, END])
        at, first, whole = start + 1, len(found), Fault.NONE
        is_list = start < end and text[start] == OPEN_LIST
        while is_list and whole == Fault.NONE:
            while at < end and (text[at] <= SPACE or text[at] == COMMA):
                at += 1
            if at == end:
                found.append((at, at, Fault.OPEN_LIST.value))
            elif at < end and text[at] == CLOSE_LIST:
                whole = Fault.NONE if at + 1 == end else Fault.TRAILING_TEXT
            elif at < end:
                item, at = at, value_end(text, at, end)
                found.append((item, min(at, end), Fault.NONE.value))
                whole = Fault.LONG_LIST if len(found) - first > max_items else Fault.NONE
                continue
            break
        if whole != Fault.NONE or not is_list:
            del found[first:]
            found.append((start, end, whole.value))
        counts[row] = len(found) - first
    cells, faults = np.empty((len(found), 3), np.int64), np.empty(len(found), np.int64)
    for item, (start, end, fault) in enumerate(found):
        cells[item, KIND], cells[item, VALUE], cells[item, END] = TEXT, start, end
        faults[item] = fault
    return counts, cells, faults


@kernel
def split_document(data: bytes) -> Ints:
    """Return a cell for each value in a file's text, and for each item of a list at its top."""
    text, at, end = text_of(data), 0, len(data) - len(PADDING)
    found = []
    while at < end:
        if text[at] <= SPACE or text[at] in (COMMA, OPEN_LIST, CLOSE_LIST):
            at += 1
        else:
            start, at = at, min(value_end(text, at, end), end)
            found.append((TEXT, start, at))
    return np.array(found).reshape(len(found), 3)


@subroutine
def value_end(text: Text, at: int, end: int) -> int:
    """Return the position after the value at `at`, or more than `end` if it is not closed.

    A value that lacks its closing brace ends where another object starts in place of a key.
    """
    start, depth, objects, last = at, 0, 0, 0  # `objects` has a bit for each open value
    while at < end:
        byte = text[at]
        if depth == 0 and at > start and byte in (COMMA, CLOSE_LIST, NEWLINE):
            return at
        if byte == QUOTE:
            at = _closing_quote(text, at, end)
        elif (byte == OPEN_OBJECT) | (byte == OPEN_LIST):
            if byte == OPEN_OBJECT and objects & 1 and last != COLON:
                return at
            depth, objects = depth + 1, objects << 1 | (byte == OPEN_OBJECT)
        elif (byte == CLOSE_OBJECT) | (byte == CLOSE_LIST):
            depth, objects = depth - 1, objects >> 1 & _LOW_BITS
            if depth <= 0:
                return at + 1
        last = byte if byte > SPACE else last
        at += 1
    return end + 1


@inline
def _closing_quote(text: Text, at: int, end: int) -> int:
    """A quote that is lost or stray must not turn the rest inside out.

    So a line end closes a string too, and a quote with a letter after it is taken to open one.
    """
    while at < end:
        at = next_stop(text, at + 1, QUOTE, BACKSLASH)
        after = text[at + 1]
        closes = after <= SPACE or after in (COMMA, COLON, CLOSE_LIST, CLOSE_OBJECT)
        if text[at] == NEWLINE or (text[at] == QUOTE and (closes or at + 1 >= end)):
            break
        at += text[at] == BACKSLASH
    return at
