"""Asks the broker for the rewards topic's id, its partitions, and where they start and end."""

import time
from concurrent.futures import Future, wait
from typing import NamedTuple

from kafka import KafkaAdminClient, OffsetSpec

from streams.config.kafka import Kafka
from streams.errors import UsageError
from streams.kafka import clients, topics
from streams.kafka.background import in_background


class Survey(NamedTuple):
    exists: bool
    topic_id: str | None
    starts: dict[int, int]  # of the shard's partitions; only if asked for
    ends: dict[int, int]  # the last stable offsets: a reader stops at an open transaction
    high_watermarks: dict[int, int]  # the ends of all that is written


class Surveyor:
    """Asks in the background, so that a broker that hangs does not hang the caller."""

    def __init__(self, settings: Kafka, shard: int) -> None:
        self._settings = settings
        self._shard = shard
        self._admin: KafkaAdminClient | None = None
        self._pending: Future[Survey] | None = None
        self._asked_at = -float("inf")

    def poll(self, every: float, timeout: float, with_starts: bool) -> Survey | None:
        """Ask if the last time is `every` seconds ago. Returns, or raises, each answer once."""
        if self._pending is None:
            if time.monotonic() - self._asked_at < every:
                return None
            self._asked_at = time.monotonic()
            self._pending = in_background(lambda: self._survey(with_starts))
        if not wait([self._pending], timeout).done:
            return None
        answered, self._pending = self._pending, None
        return answered.result()

    def close(self) -> None:
        if self._pending is None:
            self._disconnect()
        else:
            self._pending.add_done_callback(lambda _: self._disconnect())

    def _survey(self, with_starts: bool) -> Survey:
        name = self._settings.topic
        try:
            admin = self._admin = self._admin or clients.admin(self._settings)
            topic = _describe(admin, name)
            if topic is None:
                return Survey(False, None, {}, {}, {})
            mine = range(self._shard, topic.partitions, self._settings.shards)
            starts = topics.offsets(admin, name, mine if with_starts else (), OffsetSpec.EARLIEST)
            # Asked first, so that it exceeds an end only if a transaction is open.
            written = topics.offsets(admin, name, mine, OffsetSpec.LATEST, "read_uncommitted")
            ends = topics.offsets(admin, name, mine, OffsetSpec.LATEST)
            return Survey(True, topic.id, starts, ends, written)
        except Exception:
            self._disconnect()  # connecting anew tells a refused login from a broker that is down
            raise

    def _disconnect(self) -> None:
        if self._admin is not None:
            self._admin.close()
            self._admin = None


def _describe(admin: KafkaAdminClient, name: str) -> topics.Topic | None:
    try:
        return topics.describe(admin, name)
    except UsageError:  # Read implies Describe, so it is the one right to ask for.
        raise topics.missing_right("Read", f"topic {name}") from None
