"""Finds the fields of JSON events in one pass, which also checks that each is one valid object.

`NaN` and `Infinity` pass as tokens, as Python's producers write them: in a field that rearm
ignores they do no harm, and elsewhere the rules name the field.
"""

import json
import re

import numpy as np

from detector.compiled import Ints, inline, kernel
from streams.config.fields import Fields
from streams.decoding.cells import WHOLE, Fault, field_names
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
    digest,
    is_digit,
    next_stop,
    short_word,
    text_of,
    word,
    word_at,
)

MAX_DEPTH = 128

_OPEN_OBJECT, _CLOSE_OBJECT, _BACKSLASH, _A, _E, _F, _N, _U = b"{}\\aefnu"
_ESCAPES = tuple(b'"\\/bfnrt')
_TRUE, _FALSE, _NULL, _NAN, _INFINITY = map(word, (b"true", b"false", b"null", b"NaN", b"Infinity"))
_BYTE_ORDER_MARK = word("\ufeff".encode())
_REGISTRY_PREFIX = 5  # a zero byte and a schema id
_ROOT, _IN_LIST = 1, 0  # a path is a hash of the keys that lead to a value, or one of these
_BROKEN = 1 << 62  # a position past the end of any message


def field_paths(fields: Fields) -> Ints:
    """Rows of (path, role). A dotted name is sought both nested and as one key."""
    paths = set()
    for role, name in field_names(fields).items():
        for keys in (name.split("."), [name]):
            for spelling in zip(*map(_spellings, keys), strict=True):
                path = _ROOT
                for key in spelling:
                    path = _path_to(key.encode() + PADDING, path)
                paths.add((path, role))
    return np.array(sorted(paths), np.int64)


def _spellings(key: str) -> tuple[str, str, str]:
    """Encoders write a letter such as é as it is, as \\u00e9 or as \\u00E9."""
    escaped = json.dumps(key)
    capitals = re.sub(r"(?<=\\u)\w{4}", lambda digits: digits[0].upper(), escaped)
    return json.dumps(key, ensure_ascii=False), escaped, capitals


@kernel
def _path_to(key: bytes, parent: int) -> int:
    return digest(text_of(key), 1, len(key) - len(PADDING) - 1, parent)


@kernel
def scan(data: bytes, spans: Ints, faults: Ints, paths: Ints, max_bytes: int) -> None:
    """Fill in the cells of each row whose WHOLE span is given.

    The byte after each message must be a control character or not ASCII.
    """
    text = text_of(data)
    parents = np.empty(MAX_DEPTH, np.int64)  # the path of each open object, or _IN_LIST
    for row in range(len(spans)):
        at, end = spans[row, WHOLE, 0], spans[row, WHOLE, 1]
        at, fault = _find_object(text, at, end, max_bytes)
        depth, path = 0, _ROOT
        while fault == Fault.NONE:
            start, first = at, text[at]
            opens = (first == _OPEN_OBJECT) | (first == OPEN_LIST)
            at = at + 1 if opens else _skip_scalar(text, at, end)
            if at > end:
                fault = Fault.NOT_JSON
                break
            for entry in range(len(paths)):
                if paths[entry, 0] == path:
                    role = paths[entry, 1]
                    spans[row, role, 0] = start
                    # The end of a list or object is not known yet. Its reader stops by itself.
                    spans[row, role, 1] = end if opens else start if first == _N else at
            if opens:
                if depth == MAX_DEPTH:
                    fault = Fault.TOO_DEEP
                    break
                parents[depth] = _IN_LIST if first == OPEN_LIST else path or _ROOT + 1
                depth += 1
            at = _skip_space(text, at, end)
            while depth and at < end and text[at] == _closer(parents[depth - 1]):
                depth, opens = depth - 1, False
                at = _skip_space(text, at + 1, end)
            if depth == 0:
                fault = Fault.NONE if at == end else Fault.TRAILING_TEXT
                break
            at, path = _next_value(text, at, end, parents[depth - 1], opens)
            if at >= end:
                fault = Fault.NOT_JSON
        faults[row] = fault.value


@inline
def _find_object(text: Text, at: int, end: int, max_bytes: int) -> tuple[int, Fault]:
    if end - at > max_bytes:
        return at, Fault.TOO_LARGE
    framed = end - at > _REGISTRY_PREFIX and text[at] == 0
    if framed:
        at += _REGISTRY_PREFIX
    elif end - at >= 3 and short_word(text, at, 3) == _BYTE_ORDER_MARK:
        at += 3
    at = _skip_space(text, at, end)
    if at == end:
        return at, Fault.EMPTY
    if text[at] == _OPEN_OBJECT:
        return at, Fault.NONE
    return at, Fault.BINARY if framed else Fault.NOT_AN_OBJECT


@inline
def _closer(parent: int) -> int:
    return CLOSE_LIST if parent == _IN_LIST else _CLOSE_OBJECT


@inline
def _next_value(text: Text, at: int, end: int, parent: int, first: bool) -> tuple[int, int]:
    """Pass the comma and key that lead to the next value. Return its position and path."""
    if not first:
        if text[at] != COMMA:
            return _BROKEN, 0
        at = _skip_space(text, at + 1, end)
    if parent == _IN_LIST:
        return at, _IN_LIST
    after = _skip_string(text, at, end) if text[at] == QUOTE else _BROKEN
    colon = _skip_space(text, after, end)
    if colon >= end or text[colon] != COLON:
        return _BROKEN, 0
    return _skip_space(text, colon + 1, end), digest(text, at + 1, after - 1, parent)


@inline
def _skip_space(text: Text, at: int, end: int) -> int:
    while at < end and text[at] <= SPACE:
        byte = text[at]
        if byte != SPACE and byte != NEWLINE and byte != RETURN and byte != TAB:
            break
        at += 1
    return at


@inline
def _skip_scalar(text: Text, at: int, end: int) -> int:
    if text[at] == QUOTE:
        return _skip_string(text, at, end)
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
def _skip_string(text: Text, at: int, end: int) -> int:
    while at < end:
        at = next_stop(text, at + 1, QUOTE, _BACKSLASH)
        if text[at] == QUOTE:
            return at + 1
        at = _last_byte_of_character(text, at)
    return _BROKEN


@kernel
def _last_byte_of_character(text: Text, at: int) -> int:
    """Check an escape, or a UTF-8 sequence (table 3-7 of the Unicode Standard)."""
    lead, second = text[at], text[at + 1]
    if lead == _BACKSLASH:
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
