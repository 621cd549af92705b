"""Writes the weights of this instance's experiments to the weights topic, off the ingest path."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import TypeAlias

from kafka import KafkaProducer, errors

from streams.config.kafka import Kafka
from streams.engine.allocation import NoSuchArmError
from streams.engine.view import EngineView
from streams.kafka import clients, topics
from streams.kafka.weights import records
from streams.kafka.weights.cache import WeightsCache
from streams.kafka.weights.topic import WeightsClient
from streams.names import folded

# A round covers the experiments that have had events, or have just ceased to. A sweep covers all:
# plans change without events, and a former owner's record may be the latest. Each waits a multiple
# of its own CPU time.
_ROUND_SECONDS, _ROUND_PAUSE = 0.5, 20
_SWEEP_SECONDS, _SWEEP_PAUSE = 5.0, 300
_LOOK_SECONDS = 0.1  # weights that a command or a reload has moved wait for no round

_Records: TypeAlias = Iterator[tuple[bytes, bytes | None]]  # keys and values


class Publisher(WeightsClient):
    def __init__(
        self,
        settings: Kafka,
        views: Callable[[], Mapping[int, EngineView]],  # by shard
        cache: WeightsCache | None = None,
        url: str = "",
    ) -> None:
        super().__init__(settings, "publish weights to")
        self._views, self._cache, self._url = views, cache, url
        self._published: dict[int, dict[str, tuple[int, int]]] = {}  # by shard: events and parts
        self._revisions: dict[int, int] = {}  # by shard

    def _use_topic(self) -> None:
        producer = clients.producer(
            self._settings,
            linger_ms=20,
            batch_size=records.PART_BYTES,
            allow_auto_create_topics=False,
        )
        try:
            round_at = sweep_at = 0.0
            while not self._stopping.wait(_LOOK_SECONDS) and self._topic_is_usable():
                views = self._views()
                self._published = {shard: self._published.get(shard, {}) for shard in views}
                self._revisions = {shard: self._revisions.get(shard, 0) for shard in views}
                self._send(producer, self._revised(views))
                if time.monotonic() < round_at:
                    continue
                sweep, started = time.monotonic() >= sweep_at, time.thread_time()
                self._send(producer, self._round(views, sweep))
                cost = time.thread_time() - started
                round_at = time.monotonic() + max(_ROUND_SECONDS, _ROUND_PAUSE * cost)
                if sweep:
                    sweep_at = time.monotonic() + max(_SWEEP_SECONDS, _SWEEP_PAUSE * cost)
        except errors.TopicAuthorizationFailedError:
            raise topics.missing_right("Write", f"topic {self._topic}") from None
        finally:
            clients.discard(producer)

    def _send(self, producer: KafkaProducer, due: _Records) -> None:
        receipts = [producer.send(self._topic, value, key, partition=0) for key, value in due]
        for receipt in receipts:
            receipt.get(clients.REQUEST_SECONDS)

    def _revised(self, views: Mapping[int, EngineView]) -> _Records:
        for shard, view in views.items():
            if (revision := view.revision) != self._revisions[shard]:
                names = view.revised_since(self._revisions[shard])
                self._revisions[shard], counts = revision, view.events_by_experiment()
                for name in names:
                    if name in counts:
                        yield from self._records(shard, view, name, counts[name])

    def _round(self, views: Mapping[int, EngineView], sweep: bool) -> _Records:
        for shard, view in views.items():
            published, counts = self._published[shard], view.events_by_experiment()
            quiet = set(view.falling_silent())
            # A name that is gone comes first, as its tombstone also ends any other spelling's.
            for name in [*(published.keys() - counts.keys()), *counts]:
                events = counts.get(name, -1)
                if sweep or name in quiet or events != published.get(name, (None, 0))[0]:
                    yield from self._records(shard, view, name, events)
                    yield from self._revised(views)

    def _records(self, shard: int, view: EngineView, name: str, events: int) -> _Records:
        """`events` is negative for an experiment that is gone."""
        if not self._is_publisher(shard, name, events):
            return
        published, values = self._published[shard], list[bytes | None]()
        with suppress(NoSuchArmError):  # all its arms are retired
            if events >= 0 and (allocation := view.allocation(name)):
                values += records.encode(name, allocation, shard, events, time.time(), self._url)
        _, parts_before = published.pop(name, (0, 0))
        if events >= 0:
            published[name] = events, len(values)
        for part, value in enumerate(values + [None] * (parts_before - len(values))):
            yield records.key(name, part), value

    def _is_publisher(self, shard: int, name: str, events: int) -> bool:
        """Every shard knows a listed experiment. Until one has its rewards, shard 0 publishes."""
        if events or self._cache is None:
            return True
        weights = self._cache.latest.get(folded(name))
        return shard == 0 and self._cache.caught_up and (weights is None or weights.shard == 0)
