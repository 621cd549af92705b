"""Reads Protobuf with Google's library, and makes plain values of the fields that are wanted."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date
from functools import cache
from operator import attrgetter, methodcaller
from typing import Any, TypeAlias

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass

from streams.decoding.registry.client import Definition
from streams.decoding.registry.logical import Instant, decimal, single
from streams.decoding.registry.protoc import compiled
from streams.decoding.registry.records import Read
from streams.decoding.registry.wanted import Wanted

_Convert: TypeAlias = Callable[[Any], Any]

_MAX_NESTING = 32  # of one message's declaration in another
_WRAPPED = ("Double", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")


def _date(day: Any) -> date | None:
    return date(day.year, day.month, day.day) if day.year and day.month and day.day else None


_WELL_KNOWN: dict[str, _Convert] = {
    "google.protobuf.Timestamp": lambda time: Instant(time.seconds * 10**6 + time.nanos // 1000),
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "google.protobuf.Struct": MessageToDict,
    "google.protobuf.ListValue": MessageToDict,
    "google.protobuf.Value": MessageToDict,
    "google.type.Date": _date,
    "google.type.Decimal": attrgetter("value"),
    "confluent.type.Decimal": lambda number: decimal(number.value, number.scale),
    "google.protobuf.FloatValue": lambda number: single(number.value),
    **{f"google.protobuf.{kind}Value": attrgetter("value") for kind in _WRAPPED},
}


class ProtobufSchema:
    format = "Protobuf"

    def __init__(self, definition: Definition, latest: Definition | None) -> None:
        self._file: Any = compiled(definition)
        self._latest: Any = compiled(latest).pool if latest else None

    def reader(self, wanted: Wanted) -> Read:
        converters = _Converters(self._latest)

        @cache
        def parser(indexes: tuple[int, ...]) -> tuple[_Convert, _Convert]:
            declared = self._file.message_types_by_name.values()
            for index in indexes:
                if index >= len(declared):
                    raise ValueError(f"the schema has no message at {list(indexes)}")
                descriptor = list(declared)[index]
                declared = descriptor.nested_types
            return GetMessageClass(descriptor).FromString, converters.of(descriptor, wanted)

        def read(payload: bytes) -> Any:
            indexes, start = ((0,), 1) if payload[0] == 0 else _message_indexes(payload)
            parse, convert = parser(indexes)
            return convert(parse(payload[start:]))

        return read


def _message_indexes(payload: bytes) -> tuple[tuple[int, ...], int]:
    """Read which of the file's messages this is: a count and a path, as zigzag varints."""
    numbers: list[int] = []
    number = shift = 0
    for end, byte in enumerate(payload[: 3 * _MAX_NESTING], 1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            if number & 1:
                break
            numbers.append(number >> 1)
            number = shift = 0
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:]) or (0,), end
    raise ValueError("its message indexes are damaged")


class _Converters:
    """Builds a function for each message and field once, so that reading asks no descriptor."""

    def __init__(self, latest: Any) -> None:
        self._latest = latest
        self._built: dict[tuple[str, Wanted], _Convert] = {}

    def of(self, message: Any, wanted: Wanted) -> _Convert:
        key = (message.full_name, wanted)
        if known := _WELL_KNOWN.get(message.full_name) or self._built.get(key):
            return known
        getters: list[tuple[str, _Convert]] = []
        # It is noted before its fields are, since a message may hold its own kind.
        # An unset field gets no key, so that an item of a list takes it from its message.
        self._built[key] = lambda message: {
            name: value for name, get in getters if (value := get(message)) is not None
        }
        for field in message.fields:
            if name := next(filter(wanted.field, self._names(message, field)), None):
                getters.append((name, self._getter(field, wanted.field(name))))
        # The name of a oneof stands for the name of the field that is set. protoc makes a oneof
        # that begins with an underscore for each `optional` field.
        for name in message.oneofs_by_name:
            if wanted.field(name) and not name.startswith("_"):
                getters.append((name, methodcaller("WhichOneof", name)))
        return self._built[key]

    def _names(self, message: Any, field: Any) -> list[str]:
        """A field also goes by the name that its number has in the subject's latest schema."""
        if self._latest:
            with suppress(KeyError):
                latest = self._latest.FindMessageTypeByName(message.full_name)
                name = latest.fields_by_number[field.number].name
                if name not in message.fields_by_name:
                    return [field.name, name]
        return [field.name]

    def _getter(self, field: Any, wanted: Wanted) -> _Convert:
        name, get = field.name, attrgetter(field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            entry = self._value(field.message_type.fields_by_name["value"], wanted.values())
            return lambda message: {str(k): entry(v) for k, v in get(message).items()} or None
        if field.is_repeated:
            item = self._value(field, wanted.items())
            return lambda message: list(map(item, get(message))) or None
        convert = self._value(field, wanted)
        if field.has_presence and not field.has_default_value:
            return lambda message: convert(get(message)) if message.HasField(name) else None
        # The wire cannot tell these fields' zeros from no value. A zero counts, but empty text not.
        textual = field.type in (FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_BYTES)
        if textual or (wanted.zero_is_absent and not field.enum_type):
            return lambda message: convert(get(message)) or None
        return get if convert is _same else lambda message: convert(get(message))

    def _value(self, field: Any, wanted: Wanted) -> _Convert:
        if field.enum_type:
            names = {value.number: value.name for value in reversed(field.enum_type.values)}
            return lambda number: names.get(number, number)
        if field.type == FieldDescriptor.TYPE_FLOAT:
            return single
        return self.of(field.message_type, wanted) if field.message_type else _same


def _same(value: Any) -> Any:
    return value
