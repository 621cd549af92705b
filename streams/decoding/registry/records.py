"""Finds the schema id of each message of a poll, and reads the messages once schemas are there."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streams.batch import Reason, Records, Reject
from streams.config.fields import HEADER, KEY, Fields
from streams.decoding.columns import Frame
from streams.decoding.registry.wanted import Wanted

Read: TypeAlias = Callable[[bytes], Any]  # may raise anything, if the payload is damaged
# Reads at once what it can of the payloads of up to so many bytes. Origins are their indices.
Scan: TypeAlias = Callable[[list[bytes], int], Iterable[Frame]]
SchemaId: TypeAlias = int | uuid.UUID

VALUE_ID, KEY_ID = f"{HEADER}__value_schema_id", f"{HEADER}__key_schema_id"
_ID_BYTES = {b"\0": 5, b"\1": 17}  # after a zero comes a 32-bit id, and after a one a GUID


class Schema(NamedTuple):
    format: str
    reader: Callable[[Wanted], Read] | None = None  # None for JSON, which needs no schema
    scanner: Callable[[Wanted], Scan] | None = None  # quicker, for the messages that it can read


class Refusal(NamedTuple):
    """Why there is no schema for an id."""

    reason: Reason
    detail: str


def metadata_of(fields: Fields) -> list[str]:
    """What a source must supply with each record, where a registry is used."""
    return [*fields.metadata, VALUE_ID, *([KEY_ID] if KEY in fields.metadata else [])]


class Framing:
    """The values or the keys of a poll, by their schemas. One with no id is in no group."""

    def __init__(self, messages: list[bytes | None], headers: list[bytes | None] | None) -> None:
        # A header holds what would otherwise come before the payload.
        self._messages = messages
        tags = [message and message[:5] for message in messages]
        if headers and any(headers):
            self._messages = list(messages)
            for row, (header, message) in enumerate(zip(headers, messages, strict=True)):
                if header and message is not None and len(header) >= _ID_BYTES.get(header[:1], 99):
                    self._messages[row] = header + message
                    tags[row] = header[: _ID_BYTES[header[:1]]]
        rows: dict[Any, list[int]] = defaultdict(list)
        for row, tag in enumerate(tags):
            rows[tag].append(row)
        self.groups: dict[SchemaId, list[int]] = {
            uuid.UUID(bytes=tag[1:]) if tag[0] else int.from_bytes(tag): group
            for tag, group in rows.items()
            if tag and len(tag) == _ID_BYTES.get(tag[:1])
        }

    def among(self, rows: Container[int]) -> "Framing":
        part = copy(self)
        part.groups = {key: [r for r in group if r in rows] for key, group in self.groups.items()}
        return part

    def payloads(self, schema_id: SchemaId) -> list[bytes]:
        start, messages = 5 if isinstance(schema_id, int) else 17, self._messages
        return [messages[row][start:] for row in self.groups[schema_id]]  # type: ignore[index]


@dataclass(frozen=True, slots=True)
class FramedRecords(Records):
    """A poll that can be decoded once `schemas` has an entry for each of its `counts`."""

    framed_values: Framing = field(kw_only=True)
    framed_keys: Framing = field(kw_only=True)
    schemas: dict[SchemaId, Schema | Refusal] = field(default_factory=dict)

    @classmethod
    def of(cls, records: Records) -> "FramedRecords":
        metadata = dict(records.metadata)
        values = Framing(records.values, metadata.get(VALUE_ID))
        keys = Framing(metadata.get(KEY, []), metadata.get(KEY_ID) if KEY in metadata else None)
        if keys.groups:  # what they decode to takes their place
            framed = {row for rows in keys.groups.values() for row in rows}
            metadata[KEY] = [
                None if row in framed else key for row, key in enumerate(metadata[KEY])
            ]
        plain = (records.values, records.times, records.locate, metadata)
        return cls(*plain, framed_values=values, framed_keys=keys)

    @property
    def counts(self) -> dict[SchemaId, int]:
        """How many messages name each schema."""
        groups = self.framed_keys.groups | self.framed_values.groups
        return {schema_id: len(rows) for schema_id, rows in groups.items()}


def scanned(records: FramedRecords, wanted: Wanted, max_bytes: int) -> tuple[list[Frame], Framing]:
    """Return what the schemas' scanners have read of the values, and the framing of the rest."""
    framing, frames = records.framed_values, []
    rest = copy(framing)
    rest.groups = dict(framing.groups)
    for schema_id, group in framing.groups.items():
        schema = records.schemas[schema_id]
        if isinstance(schema, Schema) and schema.scanner:
            rows, is_left = np.array(group), np.ones(len(group), np.bool_)
            for frame in schema.scanner(wanted)(framing.payloads(schema_id), max_bytes):
                is_left[frame.origins] = False
                frames.append(frame.renumbered(rows))
            rest.groups[schema_id] = rows[is_left].tolist()
    return frames, rest


class Decoded(NamedTuple):
    """Each of the messages that have a schema is in exactly one of these, under its row."""

    objects: dict[int, Any]
    json: dict[int, bytes | None]
    rejects: list[Reject]


def decoded(
    framing: Framing, schemas: Mapping[SchemaId, Schema | Refusal], wanted: Wanted, max_bytes: int
) -> Decoded:
    result = Decoded({}, {}, [])
    objects, json, rejects = result
    for schema_id, rows in framing.groups.items():
        schema = schemas[schema_id]
        if isinstance(schema, Refusal):
            rejects += [Reject(row, *schema) for row in rows]
            continue
        payloads = zip(rows, framing.payloads(schema_id), strict=True)
        if schema.reader is None:
            json.update(payloads)
            continue
        read = schema.reader(wanted)
        for row, payload in payloads:
            if len(payload) > max_bytes:
                rejects.append(Reject(row, Reason.TOO_LARGE, f"over {max_bytes:,} bytes long"))
                continue
            try:
                objects[row] = read(payload)
            except Exception as error:  # the libraries raise whatever the damage leads to
                cause = f"{type(error).__name__}: {error}".rstrip(": ")[:100]
                detail = f"not valid {schema.format} of schema {schema_id}: {cause!r}"
                rejects.append(Reject(row, Reason.MALFORMED, detail))
    return result
