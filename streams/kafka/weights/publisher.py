"""Writes the weights of this instance's experiments to the weights topic, off the ingest path."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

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

    def _use_topic(self) -> None:
        producer = clients.producer(
            self._settings,
            linger_ms=20,
            batch_size=records.PART_BYTES,
            allow_auto_create_topics=False,
        )
        try:
            pause = sweep_at = 0.0
            while not self._stopping.wait(pause) and self._topic_is_usable():
                sweep, started = time.monotonic() >= sweep_at, time.thread_time()
                self._publish(producer, sweep)
                cost = time.thread_time() - started
                pause = max(_ROUND_SECONDS, _ROUND_PAUSE * cost)
                if sweep:
                    sweep_at = time.monotonic() + max(_SWEEP_SECONDS, _SWEEP_PAUSE * cost)
        except errors.TopicAuthorizationFailedError:
            raise topics.missing_right("Write", f"topic {self._topic}") from None
        finally:
            clients.discard(producer)

    def _publish(self, producer: KafkaProducer, sweep: bool) -> None:
        views = self._views()
        self._published = {shard: self._published.get(shard, {}) for shard in views}
        receipts = [
            producer.send(self._topic, value, key, partition=0)
            for shard, view in views.items()
            for key, value in self._records(shard, view, sweep)
        ]
        for receipt in receipts:
            receipt.get(clients.REQUEST_SECONDS)

    def _records(
        self, shard: int, view: EngineView, sweep: bool
    ) -> Iterator[tuple[bytes, bytes | None]]:
        published, counts = self._published[shard], view.events_by_experiment()
        quiet = set(view.falling_silent())
        for name in counts.keys() | published.keys():
            events = counts.get(name, -1)
            events_before, parts_before = published.get(name, (None, 0))
            due = sweep or events != events_before or name in quiet
            if not (due and self._is_publisher(shard, name, events)):
                continue
            values: list[bytes | None] = []
            with suppress(NoSuchArmError):  # all its arms are retired
                if allocation := view.allocation(name):
                    values += records.encode(
                        name, allocation, shard, events, time.time(), self._url
                    )
            published[name] = events, len(values)
            if name not in counts:
                del published[name]
            for part, value in enumerate(values + [None] * (parts_before - len(values))):
                yield records.key(name, part), value

    def _is_publisher(self, shard: int, name: str, events: int) -> bool:
        """Every shard knows a listed experiment. Until one has its rewards, shard 0 publishes."""
        if events or self._cache is None:
            return True
        weights = self._cache.latest.get(folded(name))
        return shard == 0 and self._cache.caught_up and (weights is None or weights.shard == 0)
