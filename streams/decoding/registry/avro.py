"""Reads Avro with fastavro, through a copy of the writer's schema that is cut to what is wanted.

The copy describes the same bytes. It leaves other fields undecoded, gives a field the name by
which it is wanted, and adds those that only the subject's latest schema has, with their defaults.
"""

import uuid
from collections.abc import Callable, Iterator
from io import BytesIO
from typing import Any

import fastavro
import msgspec
from fastavro.read import LOGICAL_READERS

from streams.decoding.registry.client import Definition
from streams.decoding.registry.logical import Instant, decimal, single
from streams.decoding.registry.records import Read
from streams.decoding.registry.wanted import Wanted

_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
_NAMED = ("record", "error", "enum", "fixed")
_MAX_DEPTH = 64  # of records. fastavro recurses in C, and some versions overflow the stack.
_CONVERTED = "rearm"  # a logical type whose schema carries its own function, as `convert`
_TIMES: dict[str, Callable[[int], object]] = {
    "date": lambda days: Instant(days * 86_400_000_000),
    "timestamp-millis": lambda millis: Instant(millis * 1000),
    "timestamp-micros": Instant,
    "timestamp-nanos": lambda nanos: Instant(nanos // 1000),
}


def _converted(value: Any, schema: Any, _: Any) -> Any:
    return schema["convert"](value)


LOGICAL_READERS.update({f"{kind}-{_CONVERTED}": _converted for kind in (*_PRIMITIVES, "fixed")})


class AvroSchema:
    format = "Avro"

    def __init__(self, definition: Definition, latest: Definition | None) -> None:
        self._types = _Types(definition)
        self._latest = _Types(latest) if latest else None

    def reader(self, wanted: Wanted) -> Read:
        message = _Copy(self._types, self._latest).of(self._types.root, wanted, 0)
        # Only a record is parsed once and for all. fastavro parses any other type on each call.
        outer = {"type": "record", "name": "outer", "fields": [{"name": "it", "type": message}]}
        schema: Any = fastavro.parse_schema(outer)
        schemaless_reader: Any = fastavro.schemaless_reader

        def read(payload: bytes) -> Any:
            stream = BytesIO(payload)
            value = schemaless_reader(stream, schema, None)["it"]
            if stream.read(1):
                raise ValueError("more follows the record")
            return value

        return read


class _Types:
    """A schema whose named types stand apart, under their full names.

    fastavro could do this, but refuses defaults and names that registries have long accepted.
    """

    def __init__(self, definition: Definition) -> None:
        self.named: dict[str, dict[str, Any]] = {}
        for text in definition.references.values():
            self._take(msgspec.json.decode(text), "")
        self.root = self._take(msgspec.json.decode(definition.text), "")

    def find(self, name: str) -> dict[str, Any]:
        found = self.named.get(name) or self.named.get(_short(name))
        if found is None:
            raise ValueError(f"the type {name!r} is not defined")
        return found

    def _take(self, schema: Any, namespace: str) -> Any:
        if isinstance(schema, list):
            return [self._take(branch, namespace) for branch in schema]
        if isinstance(schema, str):
            return {"type": schema} if schema in _PRIMITIVES else _full(schema, namespace)
        kind = schema["type"]
        if kind in _NAMED:
            name = _full(schema["name"], schema.get("namespace", namespace))
            fields = [
                field | {"type": self._take(field["type"], name.rpartition(".")[0])}
                for field in schema.get("fields", [])
            ]
            self.named[name] = schema | {"name": name, "fields": fields}
            return name
        if kind in ("array", "map"):
            inner = "items" if kind == "array" else "values"
            return {"type": kind, inner: self._take(schema[inner], namespace)}
        return schema if kind in _PRIMITIVES else self._take(kind, namespace)


class _Copy:
    def __init__(self, types: _Types, latest: _Types | None) -> None:
        self._types = types
        self._names: dict[tuple[str, Wanted, int], str] = {}
        self._latest = {
            spelling: record["fields"]
            for record in (latest.named.values() if latest else ())
            for name in _names_of(record)
            for spelling in (name, _short(name))
        }

    def of(self, schema: Any, wanted: Wanted, depth: int) -> Any:
        if isinstance(schema, list):
            return [self.of(branch, wanted, depth) for branch in schema]
        if isinstance(schema, str):
            return self._named(self._types.find(schema), wanted, depth)
        kind = schema["type"]
        if kind == "map":
            return {"type": kind, "values": self.of(schema["values"], wanted.values(), depth)}
        if kind == "array":
            if self._takes_no_bytes(schema["items"]):
                # Nothing would end a list that claims 2^60 such items. An empty list has the
                # bytes of a union's first branch, so only that is read.
                return [_constant([])]
            return {"type": kind, "items": self.of(schema["items"], wanted.items(), depth)}
        if not wanted:
            return "bytes" if kind == "string" else kind
        return {"type": kind, **logical} if (logical := _logical(schema)) else kind

    def _named(self, schema: dict[str, Any], wanted: Wanted, depth: int) -> Any:
        key = (schema["name"], wanted, depth)
        if key in self._names:
            return self._names[key]
        name = self._names[key] = f"type{len(self._names)}"
        if schema["type"] == "enum":
            return {"type": "enum", "name": name, "symbols": schema["symbols"]}
        if depth > _MAX_DEPTH:  # no value of this can be read
            return {"type": "enum", "name": name, "symbols": []}
        if schema["type"] == "fixed":
            logical = _logical(schema) if wanted else {}
            return {"type": "fixed", "name": name, "size": schema["size"], **logical}
        return {
            "type": "record",
            "name": name,
            "fields": list(self._fields(schema, wanted, depth + 1)),
        }

    def _fields(
        self, record: dict[str, Any], wanted: Wanted, depth: int
    ) -> Iterator[dict[str, Any]]:
        latest = self._latest.get(record["name"]) or self._latest.get(_short(record["name"]), [])
        taken = {field["name"] for field in record["fields"]}
        for field in record["fields"]:
            names = _names_of(field)
            names += [
                name for new in latest if names[0] in _names_of(new) for name in _names_of(new)
            ]
            free = (name for name in names if name == names[0] or name not in taken)
            name = next(filter(wanted.field, free), names[0])
            taken.update(names)
            yield {"name": name, "type": self.of(field["type"], wanted.field(name), depth)}
        for field in latest:
            default, below = field.get("default"), wanted.field(field["name"])
            if isinstance(default, int) and abs(default) > 2**63:
                raise ValueError(f"the default of {field['name']!r} has more than 64 bits")
            unset = default is None or (default == 0 and below.zero_is_absent)
            if below and not unset and taken.isdisjoint(_names_of(field)):
                yield {"name": field["name"], "type": _constant(default)}

    def _takes_no_bytes(self, schema: Any) -> bool:
        if isinstance(schema, list):
            return False
        schema = self._types.find(schema) if isinstance(schema, str) else schema
        if schema["type"] in ("record", "error"):
            return all(self._takes_no_bytes(field["type"]) for field in schema["fields"])
        return bool(schema["type"] == "null" or (schema["type"] == "fixed" and schema["size"] < 1))


def _logical(schema: dict[str, Any]) -> dict[str, Any]:
    """Avro says to ignore a logical type that does not suit its base type."""
    kind, logical = schema["type"], str(schema.get("logicalType")).removeprefix("local-")
    if kind == "float":
        return _converting(single)
    if kind in ("int", "long") and logical in _TIMES:
        return _converting(_TIMES[logical])
    if kind in ("bytes", "fixed") and logical == "decimal":
        return _converting(lambda unscaled: decimal(unscaled, schema.get("scale", 0)))
    if kind == "fixed" and logical == "uuid" and schema["size"] == 16:
        return _converting(lambda raw: str(uuid.UUID(bytes=raw)))
    return {}


def _converting(convert: Callable[[Any], object]) -> dict[str, Any]:
    return {"logicalType": _CONVERTED, "convert": convert}


def _constant(value: object) -> dict[str, Any]:
    return {"type": "null", **_converting(lambda _: value)}


def _names_of(declared: dict[str, Any]) -> list[str]:
    return [declared["name"], *map(str, declared.get("aliases", []))]


def _full(name: str, namespace: str | None) -> str:
    return f"{namespace}.{name}" if namespace and "." not in name else name


def _short(name: str) -> str:
    return name.rpartition(".")[2]
