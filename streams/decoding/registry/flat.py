"""Reads Protobuf fields that lie in no list or map straight into columns, with no Python a message.

The results are those of `Converters`, which supplies the names, the defaults and the enums.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from google.protobuf.descriptor import FieldDescriptor as Type
from google.protobuf.message_factory import GetMessageClass

from detector.compiled import Bools, Ints
from streams.decoding.columns import (
    ABSENT,
    BOOLEAN,
    END,
    FLOAT,
    INSTANT,
    KIND,
    TEXT,
    VALUE,
    Column,
)
from streams.decoding.registry.converters import WELL_KNOWN, WRAPPERS, Converters
from streams.decoding.registry.wanted import EVERYTHING, Wanted
from streams.decoding.registry.wire import DELIMITED, FIXED32, FIXED64, VARINT, Sought, find

# Takes a field's raw cells, the messages that hold them, and the marks of odd rows, which it may
# add to. Yields columns, each with the rest of its name.
_Step: TypeAlias = Callable[[Column, Column, Bools], Iterator[tuple[str, Column]]]

_WIRE_TYPES = {
    **dict.fromkeys([Type.TYPE_DOUBLE, Type.TYPE_FIXED64, Type.TYPE_SFIXED64], FIXED64),
    **dict.fromkeys([Type.TYPE_FLOAT, Type.TYPE_FIXED32, Type.TYPE_SFIXED32], FIXED32),
    **dict.fromkeys([Type.TYPE_STRING, Type.TYPE_BYTES, Type.TYPE_MESSAGE], DELIMITED),
}
_CASTS = {
    Type.CPPTYPE_INT32: np.int32,
    Type.CPPTYPE_ENUM: np.int32,
    Type.CPPTYPE_UINT32: np.uint32,
    Type.CPPTYPE_BOOL: np.bool_,
}
_TIME_PARTS = np.array([Sought(1, VARINT, 0, False), Sought(2, VARINT, 1, False)])
_MOST_SECONDS = 9 * 10**9  # as far as a double holds microseconds exactly


class NotFlatError(Exception):
    """Some field that is wanted needs the library."""


class Flat:
    """One kind of message."""

    def __init__(self, message: Any, wanted: Wanted, converters: Converters) -> None:
        is_whole = EVERYTHING.paths <= wanted.paths or message.full_name in WELL_KNOWN
        if is_whole or any(map(wanted.field, message.oneofs_by_name)):
            raise NotFlatError
        named = dict(converters.named(message, wanted))
        self._steps = {n: _step(field, wanted.field(n), converters) for n, field in named.items()}
        fields = list(named.values())
        oneofs = [field.containing_oneof for field in fields if field.containing_oneof]
        self._sought = _sought(list(dict.fromkeys(fields + [f for o in oneofs for f in o.fields])))

    def columns(self, messages: Column, odd: Bools) -> Iterator[tuple[str, Column]]:
        """What they hold for the rows that end up `odd` means nothing."""
        found = find(messages.data, messages.cells, self._sought, odd)
        for (name, step), cells in zip(self._steps.items(), found, strict=False):
            for rest, column in step(Column(cells, messages.data), messages, odd):
                yield name + rest, column


def _sought(fields: list[Any]) -> Ints:
    groups = [(field.containing_oneof or field).full_name for field in fields]
    rows = [
        Sought(f.number, _WIRE_TYPES.get(f.type, VARINT), groups.index(g), f.type == f.TYPE_STRING)
        for f, g in zip(fields, groups, strict=True)
    ]
    return np.array(rows, np.int64).reshape(-1, len(Sought._fields))


def _step(field: Any, wanted: Wanted, converters: Converters) -> _Step:
    message, enum = field.message_type, field.enum_type
    if field.is_repeated or field.type == Type.TYPE_GROUP or (enum and enum.is_closed):
        raise NotFlatError
    if not message:
        default = converters.getter(field, wanted)(GetMessageClass(field.containing_type)())
        return _Scalar(field, converters.value(field, wanted), default).columns
    if message.full_name == "google.protobuf.Timestamp":
        return _times
    if message.full_name in WRAPPERS:
        inner = message.fields_by_name["value"]
        scalar = _Scalar(inner, converters.value(inner, wanted), inner.default_value)
        return partial(_unwrapped, scalar, _sought([inner]))
    flat = Flat(message, wanted, converters)
    return lambda raw, _, odd: ((f".{name}", column) for name, column in flat.columns(raw, odd))


class _Scalar(NamedTuple):
    field: Any
    convert: Callable[[Any], Any]
    default: Any  # where the message is there and the field is not

    def columns(self, raw: Column, messages: Column, odd: Bools) -> Iterator[tuple[str, Column]]:
        is_set = raw.cells[:, KIND] != ABSENT
        column = self._typed(raw, odd)
        if not self.field.has_presence:  # a zero that is written says no more than none
            zero = raw.cells[:, END] * (raw.cells[:, KIND] == TEXT)
            is_set &= raw.cells[:, VALUE] != zero
        if not is_set.all():
            column.cells[~is_set, KIND] = ABSENT
            if self.default is not None:
                rows = np.flatnonzero(~is_set & (messages.cells[:, KIND] != ABSENT))
                column = column.overlaid(rows, Column.of([self.default]).take(0 * rows))
        yield "", column

    def _typed(self, raw: Column, odd: Bools) -> Column:
        """Also turn the bits in `raw` into their number."""
        field, bits = self.field, raw.cells[:, VALUE]
        if field.type in (Type.TYPE_SINT32, Type.TYPE_SINT64):
            size = 2**31 - 1 if field.type == Type.TYPE_SINT32 else 2**63 - 1
            bits[:] = (bits >> 1 & size) ^ -(bits & 1)  # zigzag
        elif field.cpp_type in _CASTS:
            bits[:] = bits.astype(_CASTS[field.cpp_type])
        elif field.cpp_type == Type.CPPTYPE_UINT64:
            odd |= bits < 0
        if field.enum_type or field.type == Type.TYPE_FLOAT:
            distinct, which = np.unique(bits, return_inverse=True)
            numbers = distinct if field.enum_type else distinct.astype(np.uint32).view(np.float32)
            return Column.of(list(map(self.convert, numbers.tolist()))).take(which)
        if field.type in (Type.TYPE_BOOL, Type.TYPE_DOUBLE):
            raw.cells[:, KIND] = BOOLEAN if field.type == Type.TYPE_BOOL else FLOAT
        return raw


def _unwrapped(
    scalar: _Scalar, sought: Ints, raw: Column, _: Column, odd: Bools
) -> Iterator[tuple[str, Column]]:
    return scalar.columns(Column(find(raw.data, raw.cells, sought, odd)[0], raw.data), raw, odd)


def _times(raw: Column, _: Column, odd: Bools) -> Iterator[tuple[str, Column]]:
    seconds, nanos = find(raw.data, raw.cells, _TIME_PARTS, odd)[:, :, VALUE]
    odd |= (seconds < -_MOST_SECONDS) | (seconds > _MOST_SECONDS)
    raw.cells[:, KIND] = INSTANT * (raw.cells[:, KIND] != ABSENT)
    raw.cells[:, VALUE] = seconds * 10**6 + nanos.astype(np.int32) // 1000
    yield "", raw
