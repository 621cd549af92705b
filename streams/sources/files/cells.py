"""Finds the cells of regular CSV lines, where each is either quoted whole or free of quotes.

The cells point into the text, so nothing is copied but those with a doubled quote.
"""

import numpy as np

from detector.compiled import Ints, Table, inline, kernel
from streams.decoding.columns import END, KIND, NESTED, TEXT, VALUE
from streams.decoding.text import (
    DOT,
    MINUS,
    PADDING,
    QUOTE,
    SPACE,
    ZERO,
    Text,
    is_digit,
    next_stop,
    stripped,
    text_of,
)

REGULAR, BLANK, IRREGULAR, EXTRA_CELLS = range(4)  # what a line is
UNWANTED = -1

_ESCAPED = NESTED + 1  # a kind of cell that does not leave this module


def split(data: bytes, lines: Ints, delimiter: str, slots: Ints) -> tuple[bytes, Ints, Ints]:
    """Return the text, the cells for each slot, and what each line is.

    `lines` are cells of `data`, each with a line end after it. `slots` has a number or `UNWANTED`
    for each column of the header.
    """
    cells = np.zeros((slots.max() + 1, len(lines), 3), np.int64)
    states, escaped = _split(data, lines, ord(delimiter), slots, cells)
    if escaped:
        data = b"".join((data, _unescape(data, cells.reshape(-1, 3), escaped).data, PADDING))
    return data, cells, states


@kernel
def _split(data: bytes, lines: Ints, delimiter: int, slots: Ints, cells: Ints) -> tuple[Ints, int]:
    """Also count the bytes of the cells that have doubled quotes."""
    text, states, escaped = text_of(data), np.full(len(lines), REGULAR), 0
    for row in range(len(lines)):
        at, end, column = lines[row, VALUE], lines[row, END], 0
        if _is_blank(text, at, end, delimiter):
            states[row] = BLANK
        while at < end:
            kind, start, stop, at = _cell(text, at, end, delimiter)
            if at > end or (at < end and text[at] != delimiter):
                states[row] = IRREGULAR
                break
            if column >= len(slots):
                start, stop = stripped(text, start, stop)
                if start < stop and states[row] == REGULAR:
                    states[row] = EXTRA_CELLS
            elif slots[column] != UNWANTED and start < stop:
                slot = slots[column]
                cells[slot, row, KIND] = kind
                cells[slot, row, VALUE], cells[slot, row, END] = start, stop
                escaped += (stop - start) * (kind == _ESCAPED)
            at, column = at + 1, column + 1
    return states, escaped


@inline
def _is_blank(text: Text, at: int, end: int, delimiter: int) -> bool:
    while at < end and (text[at] <= SPACE or text[at] == delimiter or text[at] == QUOTE):
        at += 1
    return at == end


@inline
def _cell(text: Text, start: int, end: int, delimiter: int) -> tuple[int, int, int, int]:
    """Return the cell, and the place after it. That is past `end` if its quote is not closed."""
    if text[start] != QUOTE:
        stop = _next(text, start, end, delimiter)
        return TEXT, start, stop, stop
    kind, stop = TEXT, _next(text, start + 1, end, QUOTE)
    while stop < end and text[stop + 1] == QUOTE:
        kind, stop = _ESCAPED, _next(text, stop + 2, end, QUOTE)
    return kind, start + 1, stop, stop + 1


@inline
def _next(text: Text, at: int, end: int, byte: int) -> int:
    """Find that byte or a quote, or else the line's end."""
    at = next_stop(text, at, byte, QUOTE)
    while at < end and text[at] != byte and text[at] != QUOTE:
        at = next_stop(text, at + 1, byte, QUOTE)
    return at


@kernel
def _unescape(data: bytes, cells: Ints, size: int) -> Table:
    """Return the text of the cells with doubled quotes, and point them past `data`, at it."""
    text, out, to = text_of(data), np.empty(size, np.uint8), 0
    for cell in range(len(cells)):
        if cells[cell, KIND] == _ESCAPED:
            at, start = cells[cell, VALUE], to
            while at < cells[cell, END]:
                out[to], to, at = text[at], to + 1, at + 1 + (text[at] == QUOTE)
            cells[cell, KIND] = TEXT
            cells[cell, VALUE], cells[cell, END] = len(data) + start, len(data) + to
    return out[:to]


@kernel
def trim_whole_numbers(data: bytes, cells: Ints) -> None:
    """Make 7 of 7.0. CSV has no types, so as a name it is the number."""
    text = text_of(data)
    for row in range(len(cells)):
        start, end = stripped(text, cells[row, VALUE], cells[row, END])
        if end - start > 2 and text[end - 2] == DOT and text[end - 1] == ZERO:
            first = at = start + (text[start] == MINUS)
            while is_digit(text[at]):
                at += 1
            if first < at == end - 2 and (text[first] != ZERO or end - start == 3):
                cells[row, END] = at
