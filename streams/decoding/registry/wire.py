"""Finds fields in Protobuf's wire format, for a whole poll at once.

A message is a run of fields. Each is a varint with its number and wire type, and then its value
(https://protobuf.dev/programming-guides/encoding/). Only what encoders usually write is read here.
A message with anything else, such as damage, a group or a field that comes twice, is marked as odd
and left to Google's library.
"""

from typing import NamedTuple

import numpy as np

from detector.compiled import Bools, Ints, inline, kernel
from streams.decoding.columns import END, INTEGER, KIND, TEXT, VALUE
from streams.decoding.json.scan import last_byte_of_character
from streams.decoding.text import Text, text_of, word_at

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5

_NUMBER, _WIRE_TYPE, _GROUP, _IS_STRING = range(4)


class Sought(NamedTuple):
    number: int
    wire_type: int
    group: int  # a message has at most one field of each, as of a oneof; below the count of fields
    is_string: bool


@kernel
def find(data: bytes, messages: Ints, sought: Ints, odd: Bools) -> Ints:
    """Return a column's cells for each `Sought`: TEXT if it is delimited, and else its raw bits."""
    text, cells = text_of(data), np.zeros((len(sought), len(messages), 3), np.int64)
    last_rows = np.full(len(sought), -1)  # in which each group was met
    for row in range(len(messages)):
        at, end = messages[row, VALUE], messages[row, END]
        while at < end and not odd[row]:
            tag, at = _varint(text, at, end, 5)
            number, wire_type = tag >> 3, tag & 7
            value, at = _value(text, at, end, wire_type)
            if at > end or not 0 < number < 1 << 29:
                odd[row] = True
                break
            for field in range(len(sought)):
                if sought[field, _NUMBER] != number:
                    continue
                group = sought[field, _GROUP]
                odd[row] = sought[field, _WIRE_TYPE] != wire_type or last_rows[group] == row
                if odd[row] or (sought[field, _IS_STRING] and not _is_utf8(text, value, at)):
                    odd[row] = True
                    break
                last_rows[group] = row
                cells[field, row, KIND] = TEXT if wire_type == DELIMITED else INTEGER
                cells[field, row, VALUE], cells[field, row, END] = value, at
    return cells


@inline
def _value(text: Text, at: int, end: int, wire_type: int) -> tuple[int, int]:
    """Return the bits or the start, and the end. After a fault, that lies beyond `end`."""
    if wire_type == VARINT:
        return _varint(text, at, end, 10)
    if wire_type == DELIMITED:
        length, at = _varint(text, at, end, 5)
        return at, at + length
    if wire_type == FIXED64:
        return word_at(text, at), at + 8
    return word_at(text, at) & 0xFFFFFFFF, at + 4 if wire_type == FIXED32 else end + 1


@inline
def _varint(text: Text, at: int, end: int, most_bytes: int) -> tuple[int, int]:
    value = 0
    for place in range(most_bytes):
        byte = np.int64(text[at + place])
        value |= int(byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, at + place + 1
    return 0, end + 1


@inline
def _is_utf8(text: Text, at: int, end: int) -> bool:
    while at < end:
        at = 1 + (at if text[at] < 0x80 else last_byte_of_character(text, at))
    return at == end
