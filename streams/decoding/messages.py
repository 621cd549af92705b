"""Decodes JSON events: the messages of a poll, or the lines of a file."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

import msgspec

from detector.compiled import Floats, Ints, kernel
from streams.batch import Batch, Records, Reject
from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.decoding.cells import WHOLE, Cells
from streams.decoding.json_scan import field_paths, scan
from streams.decoding.reader import CellReader
from streams.decoding.rejects import expected_and_seen
from streams.decoding.text import PADDING, text_of

_NIL, _BIN_8, _ARRAY_16, _ARRAY_32 = 0xC0, 0xC4, 0xDC, 0xDD  # MessagePack's tags
_SAMPLE = 100
_decode_name = msgspec.json.Decoder(str | int | float).decode


class Decoder:
    """Used by one thread."""

    def __init__(self, fields: Fields, limits: Limits) -> None:
        self._paths = field_paths(fields)
        self._max_bytes = limits.event_bytes
        self._reader = CellReader(fields, limits, _name)

    def decode(self, records: Records) -> tuple[Batch, list[Reject]]:
        """Origins are indices into `records.values`."""
        # MessagePack is the quickest way to one buffer that keeps each message's length.
        packed = msgspec.msgpack.encode((records.values, PADDING))
        cells = Cells.blank(packed, len(records.values))
        _find_messages(packed, cells.spans)
        return self.decode_cells(cells, records.times)

    def decode_cells(self, cells: Cells, record_times: Floats) -> tuple[Batch, list[Reject]]:
        """Decode the messages that the WHOLE spans of `cells` mark."""
        scan(cells.data, cells.spans, cells.faults, self._paths, self._max_bytes)
        return self._reader.read(cells, record_times)


def _name(cell: bytes) -> str:
    """Take 7.0 for 7: pandas makes floats of a column of integers that has a gap."""
    name = _decode_name(cell)
    if not isinstance(name, float):
        return str(name)
    if not (name.is_integer() and abs(name) < 2**53):
        raise ValueError("not exactly an integer")
    return str(int(name))


@kernel
def _find_messages(packed: bytes, spans: Ints) -> None:
    text = text_of(packed)
    at = 6 if text[1] == _ARRAY_32 else 4 if text[1] == _ARRAY_16 else 2
    for row in range(len(spans)):
        tag, length = text[at], 0
        if tag != _NIL and not _BIN_8 <= tag <= _BIN_8 + 2:
            raise TypeError("a message must be bytes or None")
        start = at + 1 + (0 if tag == _NIL else 1 << (tag - _BIN_8))
        for place in range(at + 1, start):
            length = 256 * length + text[place]
        at = start + length
        spans[row, WHOLE, 0], spans[row, WHOLE, 1] = start, at


def describe_mismatch(fields: Fields, sample_values: Iterable[bytes | None]) -> str:
    """Say which fields were expected and which were seen, for when nearly all is rejected."""
    return expected_and_seen(fields, fields_seen(sample_values), "JSON fields")


def fields_seen(sample_values: Iterable[bytes | None]) -> list[str]:
    """List the dotted names in the first events."""
    seen: list[str] = []
    for value in islice(filter(None, sample_values), _SAMPLE):
        with suppress(ValueError, RecursionError):
            seen += _leaves(json.loads(value[5:] if value[0] == 0 else value))
    return seen


def _leaves(value: object, prefix: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, f"{prefix}{key}.")
    elif prefix:
        yield prefix[:-1]
