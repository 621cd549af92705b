"""Compares cells with values that the user has listed, whatever their type or letter case."""

import math
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime

import numpy as np

from detector.compiled import Bools, Ints, inline, kernel
from streams.decoding.columns import ABSENT, FLOAT, INTEGER, TEXT, Column
from streams.decoding.hash_table import UNKNOWN, HashTable, look_up
from streams.decoding.text import Text, digest, mix, text_of
from streams.decoding.values import cell_at
from streams.names import TRUTHS, folded


def listing(codes: Mapping[str, int]) -> Ints:
    """Make the table in which `code_of` finds the code of each listed value."""
    pairs = [(form, code) for value, code in codes.items() for form in _forms(value)]
    table = HashTable()
    if pairs:
        column = Column.of([form for form, _ in pairs])
        table.add(_identities(column.data, column.cells), np.array([code for _, code in pairs]))
    return table.slots


@inline
def code_of(listed: Ints, text: Text, kind: int, value: int, end: int) -> int:
    """Return `UNKNOWN` for a value that is not listed."""
    return look_up(listed, _identity(text, kind, value, end))


@kernel
def narrow(data: bytes, cells: Ints, listed: Ints, negated: bool, kept: Bools) -> None:
    """Keep only the rows whose value is listed, or with `negated` those whose value is not."""
    text = text_of(data)
    for row in range(len(cells)):
        kind, value, end = cell_at(text, cells, row)
        kept[row] &= (code_of(listed, text, kind, value, end) != UNKNOWN) != negated


def _forms(value: str) -> Iterator[object]:
    """Yield each cell that the user may have meant. Only ASCII's cases are one to a kernel."""
    name = folded(value)
    for text in (name, name.lower(), name.upper(), name.title(), name.capitalize()):
        yield from (text, unicodedata.normalize("NFD", text))
    if (truth := TRUTHS.get(name.lower())) is not None:
        yield from (truth, str(truth), int(truth), str(int(truth)), str(float(truth)))
    with suppress(ValueError):
        if str(int(name)) == name and abs(int(name)) < 2**63:  # so 00 is no number
            yield from (int(name), f"{name}.0")
    with suppress(ValueError):
        if "." in name:
            yield from (float(name), str(float(name)), f"{name}0")  # as prices are written
    with suppress(ValueError):
        if "-" in name:
            yield datetime.fromisoformat(name)


@kernel
def _identities(data: bytes, cells: Ints) -> Ints:
    text, found = text_of(data), np.empty(len(cells), np.int64)
    for row in range(len(cells)):
        kind, value, end = cell_at(text, cells, row)
        found[row] = _identity(text, kind, value, end)
    return found


@inline
def _identity(text: Text, kind: int, value: int, end: int) -> int:
    if kind >= TEXT:
        return digest(text, value, end, TEXT, True)
    if kind == FLOAT:
        number = float(np.int64(value).view(np.float64))
        if abs(number) < 2**53 and number == math.floor(number):
            kind, value = INTEGER, int(number)
    return mix(mix(0, kind), 0 if kind == ABSENT else value)
