"""Reads Protobuf: a poll at a time where the wanted fields are flat, or else with the library."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import numpy as np
from google.protobuf.message_factory import GetMessageClass

from streams.decoding.columns import END, KIND, VALUE, Column, Frame
from streams.decoding.registry.client import Definition
from streams.decoding.registry.converters import Convert, Converters
from streams.decoding.registry.flat import Flat, NotFlatError
from streams.decoding.registry.protoc import compiled
from streams.decoding.registry.records import Read, Scan
from streams.decoding.registry.wanted import Wanted

_MAX_NESTING = 32  # of one message's declaration in another


class ProtobufSchema:
    format = "Protobuf"

    def __init__(self, definition: Definition, latest: Definition | None) -> None:
        self._file: Any = compiled(definition)
        self._latest: Any = compiled(latest).pool if latest else None

    def reader(self, wanted: Wanted) -> Read:
        converters = Converters(self._latest)

        @cache
        def parser(indexes: tuple[int, ...]) -> tuple[Convert, Convert]:
            descriptor = self._message_at(indexes)
            return GetMessageClass(descriptor).FromString, converters.of(descriptor, wanted)

        def read(payload: bytes) -> Any:
            indexes, start = ((0,), 1) if payload[0] == 0 else _message_indexes(payload)
            parse, convert = parser(indexes)
            return convert(parse(payload[start:]))

        return read

    def scanner(self, wanted: Wanted) -> Scan:
        @lru_cache(maxsize=1024)
        def flat_after(prefix: bytes) -> Flat | None:
            with suppress(ValueError, NotFlatError):
                indexes, start = _message_indexes(prefix)
                if start == len(prefix):
                    return Flat(self._message_at(indexes), wanted, Converters(self._latest))
            return None

        def scan(payloads: list[bytes], max_bytes: int) -> Iterator[Frame]:
            by_prefix = defaultdict(list)
            for row, payload in enumerate(payloads):
                if payload:  # its indexes are as long as this if each takes one byte
                    by_prefix[payload[: 1 + payload[0] // 2]].append(row)
            for prefix, rows in by_prefix.items():
                if flat := flat_after(prefix):
                    messages = Column.of_plain([payloads[row] for row in rows])
                    odd = messages.cells[:, END] - messages.cells[:, VALUE] > max_bytes
                    messages.cells[:, VALUE] += len(prefix)
                    found = list(flat.columns(messages, odd))
                    columns = {n: column for n, column in found if column.cells[~odd, KIND].any()}
                    frame = Frame(columns, np.array(rows))
                    yield frame.take(np.flatnonzero(~odd)) if odd.any() else frame

        return scan

    def _message_at(self, indexes: tuple[int, ...]) -> Any:
        declared = self._file.message_types_by_name.values()
        for index in indexes:
            if index >= len(declared):
                raise ValueError(f"the schema has no message at {list(indexes)}")
            descriptor = list(declared)[index]
            declared = descriptor.nested_types
        return descriptor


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
