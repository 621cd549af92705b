"""Asks the broker about the topics of rewards: their ids, and where partitions start and end."""

import time
from concurrent.futures import Future, wait
from typing import NamedTuple

from kafka import KafkaAdminClient, OffsetSpec

from streams.config.kafka import Kafka
from streams.kafka import clients, topics
from streams.kafka.background import in_background
from streams.kafka.readers.base import Partition


class Survey(NamedTuple):
    ids: dict[str, str | None]  # of the topics that exist
    missing: list[str]
    starts: dict[Partition, int]  # of the shard's partitions; only if asked for
    ends: dict[Partition, int]  # the last stable offsets: a reader stops at an open transaction
    high_watermarks: dict[Partition, int]  # the ends of all that is written

    @property
    def problem(self) -> str | None:
        return "; ".join(f"the topic {name} does not exist" for name in self.missing) or None


def take_survey(
    admin: KafkaAdminClient, names: list[str], shard: int = 0, shards: int = 1, *, with_starts: bool
) -> Survey:
    found = {name: topic for name, topic in topics.describe_inputs(admin, names).items() if topic}
    mine = [
        Partition(name, number)
        for name, topic in found.items()
        for number in range(shard, topic.partitions, shards)
    ]
    starts = topics.offsets(admin, mine if with_starts else [], OffsetSpec.EARLIEST)
    # Asked first, so that it exceeds an end only if a transaction is open.
    written = topics.offsets(admin, mine, OffsetSpec.LATEST, "read_uncommitted")
    ends = topics.offsets(admin, mine, OffsetSpec.LATEST)
    ids = {name: topic.id for name, topic in found.items()}
    return Survey(ids, [name for name in names if name not in found], starts, ends, written)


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
        names, shards = self._settings.topics, self._settings.shards
        try:
            admin = self._admin = self._admin or clients.admin(self._settings)
            return take_survey(admin, names, self._shard, shards, with_starts=with_starts)
        except Exception:
            self._disconnect()  # connecting anew tells a refused login from a broker that is down
            raise

    def _disconnect(self) -> None:
        if self._admin is not None:
            self._admin.close()
            self._admin = None
