"""Makes one frame of a poll, whose messages may be any mix of Avro, Protobuf and JSON."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streams.batch import Reason, Records, Reject
from streams.config.fields import KEY, Fields
from streams.config.limits import Limits
from streams.decoding.columns import KIND, TEXT, VALUE, Column, Frame
from streams.decoding.json.reader import JsonReader
from streams.decoding.mismatch import parsed
from streams.decoding.registry.logical import Instant
from streams.decoding.registry.objects import columns_of, found, frame_of
from streams.decoding.registry.records import Decoded, FramedRecords, Schema, decoded, scanned
from streams.decoding.registry.wanted import EVERYTHING, Wanted


class RegistryReader:
    def __init__(self, fields: Fields, limits: Limits, json_reader: JsonReader) -> None:
        self._fields, self._limits, self._json = fields, limits, json_reader
        self._in_values, self._in_keys = Wanted.in_values(fields), Wanted.in_keys(fields)
        self._key_names = {name: name for name in fields.names if name.split(".")[0] == KEY}

    def read(self, records: FramedRecords) -> Frame:
        """Origins are indices into `records.values`. `JsonReader.unnest` must follow."""
        limits, framing, frames = self._limits, records.framed_values, list[Frame]()
        if not self._fields.each:
            frames, framing = scanned(records, self._in_values, limits.event_bytes)
        objects, texts, rejects = decoded(
            framing, records.schemas, self._in_values, limits.event_bytes
        )
        groups = records.framed_values.groups.values()
        if sum(map(len, groups)) < len(records.values):
            framed = {row for rows in groups for row in rows}
            texts |= {row: text for row, text in enumerate(records.values) if row not in framed}
        keys = self._keys(records)
        rejected = {reject.origin for reject in rejects}
        for row, reason, detail in keys.rejects:
            if row not in rejected:
                objects.pop(row, None)
                texts.pop(row, None)
                rejects.append(Reject(row, reason, f"the key: {detail}"))
        if bad := [reject.origin for reject in keys.rejects]:
            frames = [each.take(np.flatnonzero(~np.isin(each.origins, bad))) for each in frames]

        if texts:
            rows = sorted(texts)
            of_json = self._json.read(Column.of_plain([texts[row] for row in rows]))
            frames.append(of_json.renumbered(np.array(rows, np.int64)))
        if objects or not frames:
            frames.append(frame_of(objects, self._fields, limits))
        frame = frames[0] if len(frames) == 1 else _interleaved(frames)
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


def _interleaved(frames: list[Frame]) -> Frame:
    origins = np.concatenate([frame.origins for frame in frames])
    names = dict.fromkeys(name for frame in frames for name in frame.columns)
    columns = {name: _joined([frame.column(name) for frame in frames]) for name in names}
    items = [np.zeros(len(f), np.int64) if f.items is None else f.items for f in frames]
    rejects = [reject for frame in frames for reject in frame.rejects]
    joined = Frame(columns, origins, rejects, np.concatenate(items))
    return joined.take(np.argsort(origins, kind="stable"))


def _joined(columns: list[Column]) -> Column:
    cells = np.concatenate([column.cells for column in columns])
    sizes = np.array([len(column.data) for column in columns])
    starts = np.repeat(sizes.cumsum() - sizes, [len(column.cells) for column in columns])
    cells[:, VALUE:] += (starts * (cells[:, KIND] >= TEXT))[:, None]
    return Column(cells, b"".join(column.data for column in columns))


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
