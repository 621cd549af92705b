"""Makes one frame of a poll, whose messages may be any mix of Avro, Protobuf and JSON."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streams.batch import Reason, Records, Reject
from streams.config.fields import KEY, Fields
from streams.config.limits import Limits
from streams.decoding.columns import Column, Frame
from streams.decoding.json.reader import JsonReader
from streams.decoding.mismatch import parsed
from streams.decoding.registry.logical import Instant
from streams.decoding.registry.objects import columns_of, found, frame_of
from streams.decoding.registry.records import Decoded, FramedRecords, Schema, decoded
from streams.decoding.registry.wanted import EVERYTHING, Wanted


class RegistryReader:
    def __init__(self, fields: Fields, limits: Limits, json_reader: JsonReader) -> None:
        self._fields, self._limits, self._json = fields, limits, json_reader
        self._in_values, self._in_keys = Wanted.in_values(fields), Wanted.in_keys(fields)
        self._key_names = {name: name for name in fields.names if name.split(".")[0] == KEY}

    def read(self, records: FramedRecords) -> Frame:
        """Origins are indices into `records.values`. `JsonReader.unnest` must follow."""
        limits, framing = self._limits, records.framed_values
        objects, texts, rejects = decoded(
            framing, records.schemas, self._in_values, limits.event_bytes
        )
        if len(objects) + len(texts) + len(rejects) < len(records.values):
            framed = {row for rows in framing.groups.values() for row in rows}
            texts |= {row: text for row, text in enumerate(records.values) if row not in framed}
        keys = self._keys(records)
        rejected = {reject.origin for reject in rejects}
        for row, reason, detail in keys.rejects:
            if row not in rejected:
                objects.pop(row, None)
                texts.pop(row, None)
                rejects.append(Reject(row, reason, f"the key: {detail}"))

        frame = frame_of(objects, self._fields, limits)
        if texts:
            rows = sorted(texts)
            of_json = self._json.read(Column.of_plain([texts[row] for row in rows]))
            frame = _interleaved(frame, of_json.renumbered(np.array(rows, np.int64)))
        frame.rejects += rejects
        if keys.objects:
            holders = [{KEY: keys.objects.get(row)} for row in range(len(records.values))]
            for name, column in columns_of(found(holders, self._key_names)).items():
                frame.underlay(name, column.take(frame.origins))
        return frame

    def _keys(self, records: FramedRecords) -> Decoded:
        keys = decoded(
            records.framed_keys, records.schemas, self._in_keys, self._limits.event_bytes
        )
        for row, text in keys.json.items():
            try:
                # Only a string needs decoding. The JSON reader looks into the text of an object.
                keys.objects[row] = msgspec.json.decode(text) if text and text[:1] == b'"' else text
            except ValueError:
                keys.rejects.append(Reject(row, Reason.MALFORMED, "not valid JSON"))
        return keys


def _interleaved(one: Frame, other: Frame) -> Frame:
    origins = np.concatenate([one.origins, other.origins])
    ones, others = np.arange(len(one)), np.arange(len(one), len(origins))
    absent = Column.absent(len(origins))
    columns = {
        name: absent.overlaid(others, other.column(name)).overlaid(ones, one.column(name))
        for name in one.columns | other.columns
    }
    items = [np.zeros(len(f), np.int64) if f.items is None else f.items for f in (one, other)]
    joined = Frame(columns, origins, one.rejects + other.rejects, np.concatenate(items))
    return joined.take(np.argsort(origins, kind="stable"))


class Message(NamedTuple):
    """A message with all its fields, as dicts, lists and scalars. Times are `datetime`s."""

    format: str | None  # "Avro", "Protobuf", "JSON Schema" or "JSON"; None if it is not known
    value: Any = None
    problem: str | None = None  # why there is no value


def whole_messages(
    records: Records, rows: Sequence[int], limits: Limits, *, keys: bool = False
) -> list[Message]:
    """Read these rows' values, or their keys, for people to look at. Any records will do."""
    raw = records.metadata[KEY] if keys else records.values
    messages = {row: _json_message("JSON", raw[row]) for row in rows}
    if isinstance(records, FramedRecords):
        framing = (records.framed_keys if keys else records.framed_values).among(messages)
        objects, texts, rejects = decoded(framing, records.schemas, EVERYTHING, limits.event_bytes)
        problems = {reject.origin: reject.detail for reject in rejects}
        for schema_id, group in framing.groups.items():
            schema = records.schemas[schema_id]
            name = schema.format if isinstance(schema, Schema) else None
            for row in group:
                messages[row] = (
                    _json_message(name, texts[row])
                    if row in texts
                    else Message(name, _readable(objects.get(row)), problems.get(row))
                )
    return [messages[row] for row in rows]


def _readable(value: Any) -> Any:
    if isinstance(value, dict):
        return dict(zip(value, map(_readable, value.values()), strict=True))
    if isinstance(value, list):
        return list(map(_readable, value))
    return value.readable() if isinstance(value, Instant) else value


def _json_message(name: str | None, text: bytes | None) -> Message:
    with suppress(StopIteration):
        return Message(name, next(parsed([text])))
    if not text:
        return Message(None, problem="it is empty")
    if text[0] == 0 and len(text) > 5 and name == "JSON":
        return Message(None, problem="not JSON; for Avro or Protobuf, give --registry URL")
    return Message(None if name == "JSON" else name, problem="not JSON")
