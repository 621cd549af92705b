"""What a reader makes of its format: a named, typed column for each field that is wanted.

A reader only says what is there. Whether that makes an event is for the rules to say.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np

from detector.compiled import Ints, inline, kernel
from streams.batch import Reject
from streams.decoding.text import PADDING, Text, text_of

# A cell is three integers: its kind, its value and, where the value is a start in `data`, the end.
KIND, VALUE, END = range(3)
# INSTANT counts microseconds since 1970, and FLOAT holds the bits of a double. TEXT is plain UTF-8,
# with no quotes or escapes. NESTED is a list or an object, as JSON.
ABSENT, BOOLEAN, INTEGER, FLOAT, INSTANT, TEXT, NESTED = range(7)

Value: TypeAlias = bool | int | float | datetime | bytes | None

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_PLAIN = {type(None), bool, int, float, str, bytes}
_LARGE = 2**63


class Column(NamedTuple):
    """Each cell has a kind of its own, since JSON and unions may differ from event to event."""

    cells: Ints  # [row, KIND or VALUE or END]
    data: bytes = PADDING  # ends in PADDING

    @classmethod
    def absent(cls, rows: int) -> "Column":
        return cls(np.zeros((rows, 3), np.int64))

    @classmethod
    def of(cls, values: Sequence[Any]) -> "Column":
        """Take Python's values. Bytes count as text."""
        if not _PLAIN.issuperset(map(type, values)):
            values = [value if type(value) in _PLAIN else _packable(value) for value in values]
        return cls.of_plain(values)

    @classmethod
    def of_plain(cls, values: Sequence[Any]) -> "Column":
        """Like `of`, if all are None, booleans, numbers of up to 64 bits, text or bytes."""
        # MessagePack is the quickest way to one buffer that keeps each value's type and length.
        packed = msgspec.msgpack.encode((values, PADDING))
        cells = np.zeros((len(values), 3), np.int64)
        if _unpack(packed, cells):
            return cls(cells, packed)
        return cls.of_plain([str(v) if type(v) is int and v >= _LARGE else v for v in values])

    def take(self, rows: Ints | slice) -> "Column":
        cells = self.cells[rows] if isinstance(rows, slice) else self.cells.take(rows, axis=0)
        return Column(cells, self.data)

    def overlaid(self, rows: Ints, other: "Column") -> "Column":
        """Put the cells of `other`, where they are not absent, in place of these rows."""
        present = other.cells[:, KIND] != ABSENT
        cells, theirs, data = self.cells.copy(), other.cells[present], other.data
        if self.data is not PADDING and not data.startswith(self.data):
            theirs[theirs[:, KIND] >= TEXT, VALUE:] += len(self.data)
            data = self.data + data
        cells[rows[present]] = theirs
        return Column(cells, data)

    def values(self, rows: Ints, max_bytes: int | None = None) -> list[Value]:
        """Text and nested values come as bytes."""
        data, most = self.data, max_bytes or len(self.data)
        return [
            data[value : min(end, value + most)] if kind >= TEXT else _scalar(kind, value)
            for kind, value, end in self.cells[rows].tolist()
        ]


@dataclass(slots=True)
class Frame:
    """A row for each event. A field that no row has may be left out of `columns`."""

    columns: dict[str, Column]
    origins: Ints  # as in `Batch.origin`; never decreasing, and shared by the events of one list
    rejects: list[Reject] = field(default_factory=list)  # what could not be made a row
    items: Ints | None = None  # each row's place in its list, from 1; 0 if it was in none
    filtered: int = 0  # rows that the filters have taken out

    def __len__(self) -> int:
        return len(self.origins)

    def column(self, name: str) -> Column:
        return self.columns.get(name) or Column.absent(len(self))

    def underlay(self, name: str, column: Column) -> None:
        """Take a field from `column` in the rows that lack it."""
        own = self.columns.get(name)
        self.columns[name] = column.overlaid(np.arange(len(self)), own) if own else column

    def take(self, rows: Ints | slice) -> "Frame":
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        items = None if self.items is None else self.items[rows]
        return Frame(columns, self.origins[rows], self.rejects, items, self.filtered)

    def renumbered(self, origins: Ints) -> "Frame":
        """Give each row and reject the origin that `origins` holds for its present one."""
        rejects = [Reject(int(origins[r.origin]), r.reason, r.detail) for r in self.rejects]
        return replace(self, origins=origins[self.origins], rejects=rejects)


def _packable(value: Any) -> Any:
    if isinstance(value, date):
        if not isinstance(value, datetime):
            value = datetime(value.year, value.month, value.day)
        since = value.replace(tzinfo=value.tzinfo or UTC) - _EPOCH
        return msgspec.msgpack.Ext(INSTANT, struct.pack(">q", since // _MICROSECOND))
    if isinstance(value, list | tuple | dict):
        return msgspec.msgpack.Ext(NESTED, msgspec.json.encode(value, enc_hook=str))
    if isinstance(value, Decimal):
        return int(value) if abs(value) < _LARGE and value == int(value) else float(value)
    return str(value)


def _scalar(kind: int, value: int) -> Value:
    if kind == FLOAT:
        return float(np.int64(value).view(np.float64))
    if kind == INSTANT:
        return _EPOCH + _MICROSECOND * min(max(value, -6 * 10**16), 25 * 10**16)  # Python's years
    return None if kind == ABSENT else bool(value) if kind == BOOLEAN else value


@kernel
def _unpack(packed: bytes, cells: Ints) -> bool:
    """Walk a MessagePack array that comes first in another. Fail at a number over 63 bits."""
    text = text_of(packed)
    at = 6 if text[1] == 0xDD else 4 if text[1] == 0xDC else 2
    for row in range(len(cells)):
        tag, at = int(text[at]), at + 1
        kind, value, length = TEXT, 0, 0
        if 0xC4 <= tag <= 0xC6 or 0xD9 <= tag <= 0xDB:  # bytes, or text
            length, at = _big_endian(text, at, 1 << (tag - (0xC4 if tag <= 0xC6 else 0xD9)))
        elif 0xA0 <= tag <= 0xBF:
            length = tag - 0xA0
        elif tag <= 0x7F or tag >= 0xE0:
            kind, value = INTEGER, tag - 2 * (tag & 0x80)
        elif tag in (0xC0, 0xC2, 0xC3):
            kind, value = (ABSENT, 0) if tag == 0xC0 else (BOOLEAN, tag - 0xC2)
        elif 0xCB <= tag <= 0xD3:  # a double, then unsigned and signed integers of each size
            size = 1 << (tag & 3)
            kind, (value, at) = FLOAT if tag == 0xCB else INTEGER, _big_endian(text, at, size)
            if tag >= 0xD0:
                value = value << (64 - 8 * size) >> (64 - 8 * size)
            elif tag == 0xCF and value < 0:
                return False
        elif 0xC7 <= tag <= 0xC9 or 0xD4 <= tag <= 0xD8:  # an extension, whose code is its kind
            length, at = (
                (1 << (tag - 0xD4), at) if tag >= 0xD4 else _big_endian(text, at, 1 << (tag - 0xC7))
            )
            kind, at = text[at], at + 1
            if kind == INSTANT:
                value, at = _big_endian(text, at, length)
        else:
            raise TypeError("a value is not plain")
        if kind >= TEXT:
            value, at = at, at + length
        cells[row, KIND], cells[row, VALUE], cells[row, END] = kind, value, at
    return True


@inline
def _big_endian(text: Text, at: int, size: int) -> tuple[int, int]:
    value = 0
    for place in range(at, at + size):
        value = value << 8 | text[place]
    return value, at + size
