"""Turns the escapes of JSON strings into plain UTF-8."""

import numpy as np

from detector.compiled import Ints, Table, inline, kernel, subroutine
from streams.decoding.columns import END, KIND, NESTED, TEXT, VALUE
from streams.decoding.json.lists import BACKSLASH
from streams.decoding.text import LOWER_CASE, PADDING, ZERO, Text, is_digit, text_of

ESCAPED = NESTED + 1  # a kind of cell that only the scanner leaves
MAX_KEY_BYTES = 4096  # a longer key with escapes in it is not looked at

_A, _U = b"au"
_MEANING = np.frombuffer(bytes.maketrans(b"bfnrt", b"\b\f\n\r\t"), np.uint8)


def with_plain_text(data: bytes, cells: Ints) -> bytes:
    """Append the plain text of each escaped cell to `data`, and point the cell there."""
    return b"".join((data, _unescape_all(data, cells.reshape(-1, 3)).data, PADDING))


@kernel
def _unescape_all(data: bytes, cells: Ints) -> Table:
    size = 0
    for cell in range(len(cells)):
        size += (cells[cell, KIND] == ESCAPED) * (cells[cell, END] - cells[cell, VALUE])
    text, out, at = text_of(data), np.empty(size, np.uint8), 0
    for cell in range(len(cells)):
        if cells[cell, KIND] == ESCAPED:
            start, at = at, unescape(text, cells[cell, VALUE], cells[cell, END], out, at)
            cells[cell, KIND] = TEXT
            cells[cell, VALUE], cells[cell, END] = len(data) + start, len(data) + at
    return out[:at]


@subroutine
def unescape(text: Text, at: int, end: int, out: Table, to: int) -> int:
    """Copy a valid string to `out`, and return its end there. It never grows.

    Half of a surrogate pair comes out as bytes that are not UTF-8, for the rules to refuse.
    """
    while at < end:
        if text[at] != BACKSLASH:
            out[to], at, to = text[at], at + 1, to + 1
        elif text[at + 1] != _U:
            out[to], at, to = _MEANING[text[at + 1]], at + 2, to + 1
        else:
            code, at = _hexadecimal(text, at + 2), at + 6
            pair = code >> 10 == 0x36 and at < end and text[at] == BACKSLASH and text[at + 1] == _U
            low = _hexadecimal(text, at + 2) if pair else 0
            if low >> 10 == 0x37:
                code, at = 0x10000 + ((code & 0x3FF) << 10 | low & 0x3FF), at + 6
            more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
            out[to] = (0xFF80 >> more & 0xFF if more else 0) | code >> 6 * more
            for place in range(1, more + 1):
                out[to + place] = 0x80 | code >> 6 * (more - place) & 0x3F
            to += more + 1
    return to


@inline
def _hexadecimal(text: Text, at: int) -> int:
    code = 0
    for place in range(at, at + 4):
        digit = int(text[place])
        code = 16 * code + (digit - ZERO if is_digit(digit) else (digit | LOWER_CASE) - _A + 10)
    return code
