"""Makes plain values of the wanted fields of a message that Google's library has parsed."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date
from operator import attrgetter, methodcaller
from typing import Any, TypeAlias

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import MessageToDict

from streams.decoding.registry.logical import Instant, decimal, single
from streams.decoding.registry.wanted import Wanted

Convert: TypeAlias = Callable[[Any], Any]

_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
WRAPPERS = [f"google.protobuf.{kind}Value" for kind in _WRAPPED]


def _date(day: Any) -> date | None:
    return date(day.year, day.month, day.day) if day.year and day.month and day.day else None


WELL_KNOWN: dict[str, Convert] = {
    "google.protobuf.Timestamp": lambda time: Instant(time.seconds * 10**6 + time.nanos // 1000),
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "google.protobuf.Struct": MessageToDict,
    "google.protobuf.ListValue": MessageToDict,
    "google.protobuf.Value": MessageToDict,
    "google.type.Date": _date,
    "google.type.Decimal": attrgetter("value"),
    "confluent.type.Decimal": lambda number: decimal(number.value, number.scale),
    **dict.fromkeys(WRAPPERS, attrgetter("value")),
    "google.protobuf.FloatValue": lambda number: single(number.value),
}


class Converters:
    """Builds a function for each message and field once, so that reading asks no descriptor."""

    def __init__(self, latest: Any) -> None:
        self._latest = latest
        self._built: dict[tuple[str, Wanted], Convert] = {}

    def of(self, message: Any, wanted: Wanted) -> Convert:
        key = (message.full_name, wanted)
        if known := WELL_KNOWN.get(message.full_name) or self._built.get(key):
            return known
        getters: list[tuple[str, Convert]] = []
        # It is noted before its fields are, since a message may hold its own kind.
        # An unset field gets no key, so that an item of a list takes it from its message.
        self._built[key] = lambda message: {
            name: value for name, get in getters if (value := get(message)) is not None
        }
        for name, field in self.named(message, wanted):
            getters.append((name, self.getter(field, wanted.field(name))))
        # The name of a oneof stands for the name of the field that is set. protoc makes a oneof
        # that begins with an underscore for each `optional` field.
        for name in message.oneofs_by_name:
            if wanted.field(name) and not name.startswith("_"):
                getters.append((name, methodcaller("WhichOneof", name)))
        return self._built[key]

    def named(self, message: Any, wanted: Wanted) -> Iterator[tuple[str, Any]]:
        """Yield each field that is wanted, with the name by which it is."""
        for field in message.fields:
            if name := next(filter(wanted.field, self._names(message, field)), None):
                yield name, field

    def _names(self, message: Any, field: Any) -> list[str]:
        """A field also goes by the name that its number has in the subject's latest schema."""
        if self._latest:
            with suppress(KeyError):
                latest = self._latest.FindMessageTypeByName(message.full_name)
                name = latest.fields_by_number[field.number].name
                if name not in message.fields_by_name:
                    return [field.name, name]
        return [field.name]

    def getter(self, field: Any, wanted: Wanted) -> Convert:
        name, get = field.name, attrgetter(field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            entry = self.value(field.message_type.fields_by_name["value"], wanted.values())
            return lambda message: {str(k): entry(v) for k, v in get(message).items()} or None
        if field.is_repeated:
            item = self.value(field, wanted.items())
            return lambda message: list(map(item, get(message))) or None
        convert = self.value(field, wanted)
        if field.has_presence and not field.has_default_value:
            return lambda message: convert(get(message)) if message.HasField(name) else None
        # The wire cannot tell these fields' zeros from no value. A zero counts, but empty text not.
        textual = field.type in (FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_BYTES)
        if textual or (wanted.zero_is_absent and not field.enum_type):
            return lambda message: convert(get(message)) or None
        return get if convert is _same else lambda message: convert(get(message))

    def value(self, field: Any, wanted: Wanted) -> Convert:
        if field.enum_type:
            names = {value.number: value.name for value in reversed(field.enum_type.values)}
            return lambda number: names.get(number, number)
        if field.type == FieldDescriptor.TYPE_FLOAT:
            return single
        return self.of(field.message_type, wanted) if field.message_type else _same


def _same(value: Any) -> Any:
    return value
