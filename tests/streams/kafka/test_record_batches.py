"""The twin is kafka-python's own parser, given the same bytes."""

import struct
from types import SimpleNamespace

import numpy as np
import pytest
from kafka import TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.protocol.consumer import IsolationLevel
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.legacy_records import LegacyRecordBatchBuilder
from kafka.record.util import calc_crc32c

from streams.kafka.readers import record_batches
from streams.kafka.readers.base import ReadError
from streams.kafka.readers.kafka_python import _FetchedRuns

APPEND_TIME, CONTROL = 0x08, 0x20
METADATA = ["@header.é", "@key", "@header.ab"]
HEADER_BYTES = 61


def sealed(batch):
    batch[17:21] = struct.pack(">I", calc_crc32c(bytes(batch[21:])))
    return bytes(batch)


def batch_of(offset, records, codec=0, producer=-1, flags=0):
    """Each record is its offset within the batch, its time, key, value and headers."""
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, 0, 0, 2**30)
    for record in records:
        builder.append(*record)
    batch = bytearray(builder.build())
    batch[:8], batch[12:16] = struct.pack(">q", offset), struct.pack(">i", offset // 50)
    batch[22] |= flags
    return sealed(batch)


def random_fetch(random):
    """Return the batches of three transactional producers and a plain one, and those aborted."""

    def content():
        return None if random.random() < 0.1 else bytes(random.integers(3, size=size(), dtype="u1"))

    def size():
        return random.choice([0, 1, 7, 70, 300])

    batches, aborted, began, offset = [], [], {}, 0
    for _ in range(30):
        producer = int(random.integers(-1, 3))
        if producer in began and random.random() < 0.5:
            commits, first = bool(random.integers(2)), began.pop(producer)
            marker = (0, 0, struct.pack(">hh", 0, commits), bytes(6), [])
            batches.append(batch_of(offset, [marker], 0, producer, CONTROL))
            aborted += [SimpleNamespace(producer_id=producer, first_offset=first)] * (not commits)
            offset += 1
            continue
        if producer >= 0:
            began.setdefault(producer, offset)
        places = np.cumsum(
            random.integers(1, 40, random.integers(1, 6))
        ).tolist()  # as if compacted
        records = [
            (
                place,
                int(random.integers(2**41)),
                content(),
                content(),
                [
                    (str(name), content())
                    for name in random.choice(["é", "ab", "a", "ac"], place % 4)
                ],
            )
            for place in places
        ]
        stamp = APPEND_TIME * (random.random() < 0.2)
        batches.append(batch_of(offset, records, int(random.integers(5)), producer, stamp))
        offset += places[-1] + 1
    return b"".join(batches), aborted


def parsed(kind, fetched, start=0, aborted=()):
    options = {"isolation_level": IsolationLevel.READ_COMMITTED, "aborted_transactions": aborted}
    part = kind(start, TopicPartition("t", 3), MemoryRecords(fetched), **options)
    taken = []
    while part:
        taken += part.take(2)
    return taken, (part.next_fetch_offset, part.leader_epoch)


def ours(*fetch):
    runs, position = parsed(lambda *a, **k: _FetchedRuns(METADATA, *a, **k), *fetch)
    columns = ((run.offsets.tolist(), run.times.tolist(), run.contents.tolist()) for run in runs)
    return [row for run in columns for row in zip(*run, strict=True)], position


def twin(*fetch):
    records, position = parsed(Fetcher.PartitionRecords, *fetch)
    return [
        (
            r.offset,
            r.timestamp,
            [r.value, dict(r.headers).get("é"), r.key, dict(r.headers).get("ab")],
        )
        for r in records
    ], position


@pytest.mark.parametrize("run_bytes", [1, 2000, 2**18])
def test_records_and_positions_are_those_of_the_clients_parser(run_bytes, monkeypatch):
    monkeypatch.setattr(record_batches, "RUN_BYTES", run_bytes)
    random, rows = np.random.default_rng(run_bytes), 0
    for _ in range(15):
        fetched, aborted = random_fetch(random)
        fetch = fetched[: -int(random.integers(1, 200))], int(random.integers(30)), aborted
        assert ours(*fetch) == twin(*fetch)
        rows += len(ours(*fetch)[0])
    assert rows > 300


def plain(offset, codec=0):
    records = [(i, 5, b"key", b"value" * 20, [("ab", b"1"), ("x", None)]) for i in range(2)]
    return batch_of(offset, records, codec)


def test_reading_goes_as_far_as_a_wrong_checksum_and_no_further():
    damaged = plain(2).replace(b"value", b"valve", 1)
    assert ours(plain(0) + damaged + plain(4)) == twin(plain(0))
    with pytest.raises(ReadError, match=r"t\[3\]: the batch with offset 2 is damaged"):
        ours(damaged + plain(4), 2)


@pytest.mark.parametrize("codec", [0, 3])
def test_damage_under_a_right_checksum_is_refused_or_read_as_the_client_reads_it(codec):
    whole, refused = plain(0, codec), 0
    for place in range(HEADER_BYTES - 4, len(whole)):
        for byte in (0x00, 0x01, 0x7E, 0xFF):
            damaged = sealed(bytearray([*whole[:place], byte, *whole[place + 1 :]]))
            try:
                found = ours(damaged)
            except ReadError:
                refused += 1
                continue
            try:
                expected, _ = twin(damaged)
            except Exception:  # it wants a header's name to be UTF-8, and reads the unused byte
                assert len(found[0]) == 2
            else:
                assert found[0] == [row for row in expected if row[0] >= 0]
    assert refused > 50


@pytest.mark.parametrize("start", [0, 5])
@pytest.mark.parametrize("empty", [False, True])
def test_a_compacted_batch_keeps_its_last_offset(start, empty):
    batch = bytearray(plain(0)[:HEADER_BYTES] if empty else plain(0))
    batch[8:12], batch[23:27] = struct.pack(">i", len(batch) - 12), struct.pack(">i", 9)
    batch[57:61] = struct.pack(">i", 0 if empty else 2)
    assert ours(sealed(batch), start) == twin(sealed(batch), start)
    assert ours(sealed(batch), start)[1][0] == 10


def old_batch(magic):
    builder = LegacyRecordBatchBuilder(magic, 0, 2**20)
    for offset in range(300):
        builder.append(offset, 5, None, b"<%d>" % offset)
    return bytes(builder.build())


@pytest.mark.parametrize(("magic", "time"), [(0, -1), (1, 5)])
def test_the_formats_before_kafka_0_11_are_still_read(magic, time):
    rows, (position, _) = ours(old_batch(magic) + plain(300), 7)
    assert rows[:-2] == [(at, time, [b"<%d>" % at, None, None, None]) for at in range(7, 300)]
    assert (len(rows), position) == (295, 302)


def test_after_damage_the_next_fetch_starts_at_the_first_record_that_was_not_given():
    damaged = MemoryRecords(old_batch(1).replace(b"<200>", b"<2oo>"))
    part = _FetchedRuns([], 0, TopicPartition("t", 3), damaged)
    [run] = part.take(1)
    with pytest.raises(ReadError):
        part.take(1)
    assert not part and part.next_fetch_offset == run.offsets[-1] + 1
