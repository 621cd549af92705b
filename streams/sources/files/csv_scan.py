"""Finds the cells of delimited text.

CSV libraries give up on a whole file over one stray quote, or lose count of its lines. Here a bad
row costs only itself, and is known by its line.
"""

from detector.compiled import Ints, inline, kernel
from streams.decoding.cells import WHOLE, Fault
from streams.decoding.text import (
    NEWLINE,
    PADDING,
    QUOTE,
    RETURN,
    SPACE,
    Text,
    next_stop,
    text_of,
)

_UNCLOSED = -1


@kernel
def split(
    data: bytes,
    at: int,
    stop: int,
    line: int,
    delimiter: int,
    roles: Ints,
    max_bytes: int,
    spans: Ints,
    faults: Ints,
    lines: Ints,
) -> tuple[int, int, int]:
    """Fill in rows that start from `at` and before `stop`, as long as there is room.

    `roles` has a bit for each role that a column plays. Empty rows are left out. Returns the number
    of rows, and the position and line of the next.
    """
    text, size, row = text_of(data), len(data) - len(PADDING), 0
    while at < stop and row < len(spans):
        first, column, filled, fault = at, 0, False, Fault.NONE
        lines[row] = line
        while True:
            while text[at] == SPACE:
                at += 1
            start = at
            if text[at] == QUOTE:
                at, breaks = _after_quotes(text, at, min(size, first + max_bytes + 1), delimiter)
                line += breaks
                if at == _UNCLOSED:
                    at, fault = start, Fault.OPEN_QUOTE
            at = _cell_end(text, at, size, delimiter)
            if at - start > 2 * (text[start] == QUOTE):
                filled = True
                if column >= len(roles):
                    fault = Fault.EXTRA_CELLS
                else:
                    role, bits = 0, roles[column]
                    while bits:
                        if bits & 1:
                            spans[row, role, 0], spans[row, role, 1] = start, at
                        role, bits = role + 1, bits >> 1
            if text[at] != delimiter:
                break
            at, column = at + 1, column + 1
        if filled:
            spans[row, WHOLE, 0], spans[row, WHOLE, 1] = first, at
            faults[row] = Fault.TOO_LARGE.value if at - first > max_bytes else fault.value
            row += 1
        at += 2 if text[at] == RETURN and text[at + 1] == NEWLINE else 1
        line += 1
    return row, at, line


@inline
def _ends_line(byte: int) -> bool:
    return (byte == NEWLINE) | (byte == RETURN)


@inline
def _cell_end(text: Text, at: int, size: int, delimiter: int) -> int:
    at = next_stop(text, at, delimiter, delimiter)
    while text[at] != delimiter and not _ends_line(text[at]) and at < size:
        at = next_stop(text, at + 1, delimiter, delimiter)
    return at


@kernel
def _after_quotes(text: Text, at: int, limit: int, delimiter: int) -> tuple[int, int]:
    """Return the position after the closing quote, and the number of line breaks before it.

    A quote on a later line closes the cell only if the cell ends there. Otherwise it opens another
    row's cell, and this row's quote was a stray.
    """
    breaks = 0
    while True:
        at = next_stop(text, at + 1, QUOTE, QUOTE)
        if at >= limit:
            return _UNCLOSED, 0
        if text[at] != QUOTE:
            breaks += _ends_line(text[at]) and not (text[at] == RETURN and text[at + 1] == NEWLINE)
        elif text[at + 1] == QUOTE:
            at += 1
        else:
            after = text[at + 1]
            ends_cell = after == delimiter or _ends_line(after) or at + 1 == limit
            return (at + 1, breaks) if ends_cell or breaks == 0 else (_UNCLOSED, 0)
