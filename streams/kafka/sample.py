"""Some records of every partition, to look at. Joins no group, and writes nothing."""

import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from kafka import KafkaConsumer, TopicPartition, errors

from streams.batch import Records
from streams.config.fields import HEADER, KEY, TOPIC
from streams.config.kafka import Kafka
from streams.errors import UsageError
from streams.kafka import clients, topics
from streams.kafka.readers.base import FETCH_BYTES, Partition, partition_fetch_bytes
from streams.kafka.survey import Survey, take_survey

MAX_SECONDS = 10.0  # of reading, once connected
MAX_BYTES = 32e6
MAX_HEADERS = 1000  # names; the rarest are left out
_POLL_RECORDS = 64  # few, because the bytes are counted between polls


@dataclass
class _Share:
    """What one partition is to give."""

    unread: range  # of offsets
    count: int
    max_bytes: float
    records: list[Any] = field(default_factory=list)
    bytes: int = 0

    @property
    def missing(self) -> int:
        return max(self.count - len(self.records), 0) if self.bytes < self.max_bytes else 0

    def next_window(self, size: int, *, earliest: bool) -> range:
        if earliest:
            window, self.unread = self.unread[:size], self.unread[size:]
        else:
            window, self.unread = self.unread[-size:], self.unread[:-size]
        return window


def sample(settings: Kafka, count: int) -> Records:
    """Return the latest committed records, or with `from_beginning` the earliest, in time order.

    There are fewer than `count` if the topics hold fewer, or `MAX_SECONDS` or `MAX_BYTES` is
    reached. The metadata has the key, the topic and every header.
    """
    try:
        with closing(clients.admin(settings)) as admin:
            survey = take_survey(admin, settings.topics, with_starts=True)
        if survey.problem:
            raise UsageError(f"{survey.problem} in Kafka at {settings.brokers}")
        records = _read(settings, _shares(survey, count))
    except errors.TopicAuthorizationFailedError as error:
        raise topics.unreadable(error.args[0]) from None
    except errors.KafkaError as error:
        raise UsageError(f"cannot read from Kafka at {settings.brokers}: {error}") from None
    records.sort(key=lambda r: (r.timestamp, r.topic, r.partition, r.offset))
    return _columns(records[:count] if settings.from_beginning else records[-count:])


def _shares(survey: Survey, count: int) -> dict[Partition, _Share]:
    """Share `count` equally. What a short partition cannot give falls to the longer ones."""
    held = {p: span for p, end in survey.ends.items() if (span := range(survey.starts[p], end))}
    shares: dict[Partition, _Share] = {}
    for partition in sorted(held, key=lambda p: len(held[p])):
        equal = max(count // (len(held) - len(shares)), 1)
        own = min(equal, len(held[partition]))
        shares[partition] = _Share(held[partition], own, MAX_BYTES / len(held))
        count -= own
    return shares


def _read(settings: Kafka, shares: dict[Partition, _Share]) -> list[Any]:
    options = {
        "auto_offset_reset": "earliest",  # records may expire while they are being read
        "fetch_max_bytes": FETCH_BYTES,
        "max_partition_fetch_bytes": partition_fetch_bytes(len(shares) or 1),
        "fetch_max_wait_ms": 20,
    }
    earliest = settings.from_beginning
    with closing(clients.consumer(settings, **options)) as consumer:
        deadline, widening = time.monotonic() + MAX_SECONDS, 1
        while windows := {
            TopicPartition(*p): share.next_window(share.missing * widening, earliest=earliest)
            for p, share in shares.items()
            if share.missing and share.unread
        }:
            if not _read_windows(consumer, windows, shares, deadline):
                break
            # Offsets can be empty: transactions' markers, aborted records, and compacted ones.
            widening *= 4
    records = []
    for share in shares.values():
        share.records.sort(key=lambda record: record.offset, reverse=not earliest)
        records += share.records[: share.count]
    if windows and not records:
        raise errors.KafkaTimeoutError(f"no record arrived in {MAX_SECONDS:g} s")
    return records


def _read_windows(
    consumer: KafkaConsumer,
    windows: dict[TopicPartition, range],
    shares: dict[Partition, _Share],
    deadline: float,
) -> bool:
    """Add the records at these offsets to their shares. Return False if a limit cut that short."""
    consumer.assign(list(windows))
    consumer.resume(*windows)
    for partition, window in windows.items():
        consumer.seek(partition, window.start)
    reading = set(windows)
    while reading:
        if time.monotonic() > deadline or sum(s.bytes for s in shares.values()) > MAX_BYTES:
            return False
        for partition, records in consumer.poll(50, _POLL_RECORDS).items():
            share = shares[partition]
            for record in records:
                if record.offset in windows[partition] and share.bytes < share.max_bytes:
                    share.records.append(record)
                    share.bytes += _size(record)
        for partition in list(reading):
            share, reached = shares[partition], clients.position(consumer, partition)
            if reached >= windows[partition].stop or share.bytes >= share.max_bytes:
                consumer.pause(partition)
                reading.remove(partition)
    return True


def _size(record: Any) -> int:
    parts = [record.key, record.value, *(part for header in record.headers for part in header)]
    return sum(len(part or "") + 50 for part in parts)  # Python's own bytes for each object


def _columns(records: list[Any]) -> Records:
    headers = [dict(record.headers) for record in records]
    seen = Counter(name for own in headers for name in own)
    metadata = {KEY: [r.key for r in records], TOPIC: [r.topic.encode() for r in records]}
    for name, _ in seen.most_common(MAX_HEADERS):
        metadata[HEADER + name] = [own.get(name) for own in headers]
    places = [f"{Partition(r.topic, r.partition)}@{r.offset}" for r in records]
    times = np.array([record.timestamp for record in records])
    values = [record.value for record in records]
    return Records(values, np.where(times < 0, np.nan, times / 1000), places.__getitem__, metadata)
