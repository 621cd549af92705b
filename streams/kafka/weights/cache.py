"""Reads the weights topic, to know every shard's experiments."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

import msgspec
from kafka import TopicPartition, errors

from streams.config.kafka import Kafka
from streams.engine.allocation import Allocation
from streams.kafka import clients, topics
from streams.kafka.weights import records, relay
from streams.kafka.weights.records import Part
from streams.kafka.weights.topic import WeightsClient
from streams.names import folded

log = logging.getLogger(__name__)

_LOGGED_SPLITS = 20


@dataclass(frozen=True)
class PublishedWeights:
    """One experiment's weights, in the records that they were split into."""

    parts: list[Part]

    @property
    def shard(self) -> int:
        return self.parts[0].shard

    @property
    def events(self) -> int:
        return self.parts[0].events

    @cached_property
    def allocation(self) -> Allocation:
        return records.decode(self.parts)


class WeightsCache(WeightsClient):
    """Its attributes are for any thread."""

    def __init__(
        self, settings: Kafka, hear: Callable[[Sequence[tuple[str, bytes]]], None] | None = None
    ) -> None:
        """`hear` gets the headers of each new record of the relay."""
        super().__init__(settings, "read")
        self._hear = hear
        self.latest: dict[str, PublishedWeights] = {}  # by the experiment's folded name
        self.split: set[str] = set()  # experiments that have rewards in more than one shard
        self.owners: dict[int, str] = {}  # by shard, the URL of its latest publisher
        self.caught_up = False
        self._place = TopicPartition(self._topic, 0)
        self._arriving: dict[str, list[Part]] = {}
        self._first_shard: dict[str, int] = {}

    def has_events_of(self, shard: int) -> bool:
        return any(w.shard == shard and w.events for w in list(self.latest.values()))

    def _use_topic(self) -> None:
        with closing(clients.consumer(self._settings, auto_offset_reset="earliest")) as consumer:
            consumer.assign([self._place])
            end, live = consumer.end_offsets([self._place])[self._place], False
            while self._topic_is_usable():
                try:
                    live = live or (consumer.position(self._place, 1000) or 0) >= end
                    self.caught_up |= live
                    polled = consumer.poll(500)
                except errors.TopicAuthorizationFailedError:
                    raise topics.missing_right("Read", f"topic {self._place.topic}") from None
                for record in polled.get(self._place, ()):
                    if record.key != relay.KEY:
                        self._take(record.key or b"", record.value, live=record.offset >= end)
                    elif self._hear and record.offset >= end:
                        self._hear(record.headers)

    def _take(self, key: bytes, value: bytes | None, live: bool) -> None:
        if value is None:
            name = key.decode(errors="surrogateescape")  # a later part's key is no one's name
            self.latest.pop(folded(name), None)
            self._first_shard.pop(name, None)
            self.split.discard(name)
            return
        try:
            part = msgspec.json.decode(value, type=Part)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return  # not rearm's
        if part.owner:
            self.owners[part.shard] = part.owner
        # Compaction and crashes leave stray parts, so only an unbroken set counts.
        parts = self._arriving.pop(part.experiment, [])
        parts = [*(p for p in parts if p.published_at == part.published_at), part]
        if len(parts) == part.parts:
            self.latest[folded(part.experiment)] = PublishedWeights(parts)
        else:
            self._arriving[part.experiment] = parts
        # Old records may be from another layout. Owners repeat theirs, so a split will show anew.
        if live and part.events:
            self._check_for_split(part.experiment, part.shard)

    def _check_for_split(self, name: str, shard: int) -> None:
        first = self._first_shard.setdefault(name, shard)
        if first != shard and name not in self.split:
            self.split.add(name)
            if len(self.split) <= _LOGGED_SPLITS:
                log.error(
                    "the experiment %r is split between shards %d and %d, which each see only some "
                    "of its rewards. With shards > 1, every producer must key by experiment with "
                    "the same partitioner, and partitions must not be added",
                    *(name, first, shard),
                )
