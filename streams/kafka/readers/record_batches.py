"""Reads the record batches of a fetch: Python runs once for a batch, and a kernel for its records.

The format is that of https://kafka.apache.org/documentation/#recordbatch. A batch has a header with
a checksum, and then its records, which may be compressed together. A transaction's batches end
with a control batch of the same producer, and the broker lists where each aborted one begins.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from kafka import codec
from kafka.errors import CorruptRecordError
from kafka.record.util import calc_crc32c

from detector.compiled import Ints, Table, inline, kernel
from streams.config.fields import HEADER, KEY
from streams.decoding.text import PADDING, Text, text_of
from streams.kafka.readers.base import Run

RUN_BYTES = 2**18  # after decompression. A run ends with the batch that reaches this.

_MAGIC_AT, _MAGIC = 16, 2  # the format's version, which is 2 since Kafka 0.11
_HEADER = struct.Struct(">qiibIhiqqq6xi")
_LENGTH_END, _CHECKSUM_END = 12, 21  # each covers the rest of the batch
_CODEC, _APPEND_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20
_DECOMPRESS = codec.gzip_decode, codec.snappy_decode, codec.lz4_decode, codec.zstd_decode
_SMALLEST_RECORD = 7
_FAULT = 1 << 62  # a place beyond the end of any batch
_NO_SIGN = 2**63 - 1
_NIL, _BIN32, _ARRAY32, _PREFIX = 0xC0, 0xC6, 0xDD, 5  # of MessagePack


class Piece(NamedTuple):
    """The committed records of some whole batches, and the position after those batches."""

    run: Run
    next_offset: int
    leader_epoch: int


def has_old_format(fetched: bytes) -> bool:
    return len(fetched) > _MAGIC_AT and fetched[_MAGIC_AT] < _MAGIC


def pieces(
    fetched: bytes, start: int, aborted: Iterable[tuple[int, int]], metadata: Sequence[str]
) -> Iterator[Piece]:
    """Read from offset `start`. `aborted` has each such transaction's first offset and producer.

    Reading ends before a batch that has a wrong checksum or an older format, or that the fetch has
    cut short. If that is the first, or a batch cannot be unpacked, it raises `CorruptRecordError`.
    """
    view, at, size = memoryview(fetched), 0, 0
    coming, aborting = sorted(aborted, reverse=True), set[int]()
    bodies: list[bytes | memoryview] = []
    batches: list[int] = []
    position: tuple[int, int] | None = None
    while at + _HEADER.size <= len(view):
        offset, length, epoch, magic, checksum, flags, last, time, max_time, producer, count = (
            _HEADER.unpack_from(view, at)
        )
        end = at + _LENGTH_END + length
        if (
            not at + _HEADER.size <= end <= len(view)
            or magic != _MAGIC
            or checksum != calc_crc32c(view[at + _CHECKSUM_END : end])
        ):
            break
        while coming and coming[-1][0] <= offset + last:
            aborting.add(coming.pop()[1])
        if flags & _CONTROL:
            aborting.discard(producer)
        elif not (flags & _TRANSACTIONAL and producer in aborting):
            body: bytes | memoryview = view[at + _HEADER.size : end]
            if flags & _CODEC:
                body = _decompressed(bytes(body), flags & _CODEC, offset)
            size += len(body)
            bodies.append(body)
            stamped = flags & _APPEND_TIME
            batches += size, count, offset, max_time if stamped else time, stamped
        at, position = end, (offset + last + 1, epoch)
        if size >= RUN_BYTES:
            yield Piece(_run(bodies, batches, start, metadata), *position)
            size, bodies, batches, position = 0, [], [], None
    if not at and len(view):
        raise CorruptRecordError(f"the batch with offset {start} is damaged")
    if position:
        yield Piece(_run(bodies, batches, start, metadata), *position)


def _decompressed(body: bytes, kind: int, offset: int) -> bytes:
    try:
        return bytes(_DECOMPRESS[kind - 1](body))
    except Exception as error:  # each library has errors of its own
        message = f"the batch with offset {offset} cannot be decompressed: {error!r}"
        raise CorruptRecordError(message) from None


def _run(
    bodies: list[bytes | memoryview], batches: list[int], start: int, metadata: Sequence[str]
) -> Run:
    names = [name.removeprefix(HEADER).encode() for name in metadata]
    name_ends = np.cumsum([0, *map(len, names)])
    key_column = 1 + metadata.index(KEY) if KEY in metadata else 0
    data, table = b"".join([*bodies, PADDING]), np.array(batches, np.int64).reshape(-1, 5)
    packed, times, offsets, damaged = _unpack(
        data, table, start, b"".join(names), name_ends, key_column
    )
    if damaged >= 0:
        raise CorruptRecordError(f"the batch with offset {damaged} has a damaged record")
    # MessagePack is the quickest way from one buffer to an object for each value.
    cells = msgspec.msgpack.decode(packed.data)
    contents = np.fromiter(cells, object, len(cells)).reshape(-1, 1 + len(metadata))
    return Run(contents, times, offsets)


@kernel
def _unpack(
    data: bytes, batches: Ints, start: int, names: bytes, name_ends: Ints, key_column: int
) -> tuple[Table, Ints, Ints, int]:
    """Return the records' contents as one MessagePack array, their times, and their offsets.

    Last comes the offset of a batch that is damaged, or -1. A row of `batches` has the batch's end
    in `data`, its count, its first offset, its time, and whether all its records have that time.
    """
    text, columns = text_of(data), len(name_ends)
    most = min(np.maximum(batches[:, 1], 0).sum(), len(data) // _SMALLEST_RECORD)
    packed = np.empty(len(data) + _PREFIX * (1 + most * columns), np.uint8)
    times, offsets = np.empty(most, np.int64), np.empty(most, np.int64)
    spans = np.empty((columns, 2), np.int64)
    at, rows, used = 0, 0, _PREFIX
    for batch in range(len(batches)):
        batch_end, count, first_offset, time, stamped = batches[batch]
        for _ in range(count):
            length, at = _varint(text, at, batch_end)
            if not 0 < length <= batch_end - at:
                return packed, times, offsets, first_offset
            end = at + length
            delay, at = _varint(text, at + 1, end)  # after a byte of attributes, which is unused
            place, at = _varint(text, at, end)
            if _find_contents(text, at, end, text_of(names), name_ends, key_column, spans) != end:
                return packed, times, offsets, first_offset
            at = end
            if first_offset + place >= start:
                times[rows], offsets[rows] = time if stamped else time + delay, first_offset + place
                rows += 1
                for column in range(columns):
                    used = _pack(packed, used, text, spans[column, 0], spans[column, 1])
        if at != batch_end:
            return packed, times, offsets, first_offset
    _prefix(packed, 0, _ARRAY32, rows * columns)
    return packed[:used], times[:rows], offsets[:rows], -1


@inline
def _find_contents(
    text: Text, at: int, end: int, names: Text, name_ends: Ints, key_column: int, spans: Ints
) -> int:
    """Put the start and length of each column's bytes in `spans`. Return where the record ends."""
    for column in range(1, len(spans)):
        spans[column, 1] = -1
    start, length, at = _span(text, at, end)
    spans[key_column, 0], spans[key_column, 1] = start, length  # the value replaces it in column 0
    spans[0, 0], spans[0, 1], at = _span(text, at, end)
    headers, at = _varint(text, at, end)
    for _ in range(headers):
        name, name_length, at = _span(text, at, end)
        start, length, at = _span(text, at, end)
        if at > end or name_length < 0:
            return _FAULT
        for column in range(1, len(spans)):
            wanted = name_ends[column - 1]
            same = column != key_column and name_ends[column] - wanted == name_length
            for i in range(name_length if same else 0):
                same &= text[name + i] == names[wanted + i]
            if same:
                spans[column, 0], spans[column, 1] = start, length
    return at if headers >= 0 else _FAULT


@inline
def _span(text: Text, at: int, end: int) -> tuple[int, int, int]:
    """Return the start of some bytes, their length, which is negative for null, and their end."""
    length, at = _varint(text, at, end)
    return at, length, at + max(length, 0) if length <= end - at else _FAULT


@inline
def _varint(text: Text, at: int, end: int) -> tuple[int, int]:
    """Read a signed number in zigzag form, and return the place after it."""
    bits = 0
    for place in range(min(end - at, 10)):
        byte = np.int64(text[at + place])
        bits |= int(byte & 0x7F) << 7 * place
        if byte < 0x80:
            return (bits >> 1 & _NO_SIGN) ^ -(bits & 1), at + place + 1
    return 0, _FAULT


@inline
def _pack(packed: Table, at: int, text: Text, start: int, length: int) -> int:
    if length < 0:
        packed[at] = _NIL
        return at + 1
    _prefix(packed, at, _BIN32, length)
    for i in range(length):  # with an unsigned index, the compiler copies many bytes at a time
        packed[np.uint64(at + _PREFIX + i)] = text[start + i]
    return at + _PREFIX + length


@inline
def _prefix(packed: Table, at: int, tag: int, length: int) -> None:
    packed[at] = tag
    for i in range(1, _PREFIX):
        packed[at + i] = length >> 8 * (_PREFIX - 1 - i) & 0xFF
