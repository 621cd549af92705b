"""A shard's state in its own partition of a compacted topic.

A checkpoint is one transaction. Each shard has one transactional id, and whoever loads the state
takes it over, after which the broker refuses the writes of the owner before.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing

from kafka import KafkaAdminClient, KafkaProducer, OffsetSpec, TopicPartition, errors

from streams.config.kafka import Kafka
from streams.errors import FatalError, UsageError
from streams.kafka import clients, topics
from streams.kafka.background import in_background
from streams.state.base import Checkpoint, OwnershipLostError

PART_BYTES = 2**18  # a quarter of what a broker takes by default
_PATIENCE_SECONDS = 20.0  # without any progress


class KafkaStore:
    """A value is kept as the records KEY#0, KEY#1 and so on."""

    publishes = True

    def __init__(self, settings: Kafka, shard: int = 0) -> None:
        self._settings = settings
        self._place = TopicPartition(settings.state_topic, shard)
        self._id = f"{settings.group_id}-{shard}"
        self._producer: KafkaProducer = None
        self._parts: dict[str, int] = {}

    def load(self) -> Iterator[tuple[str, bytes]]:
        try:
            with closing(clients.admin(self._settings)) as admin:
                ensure_state_topic(admin, self._settings)
                self._fence()
                topic, shard = self._place
                ends = topics.offsets(admin, topic, [shard], OffsetSpec.LATEST, "read_uncommitted")
            values = self._read(ends[shard])
        except errors.KafkaError as error:
            raise self._explained(error, "Read", f"topic {self._place.topic}") from None
        self._parts = {key: len(parts) for key, parts in values.items()}
        while values:
            key, parts = values.popitem()
            if max(parts) != len(parts) - 1:
                raise self._damaged(f"a part of {key} is missing")
            yield key, b"".join(parts[number] for number in range(len(parts)))

    def commit(self, checkpoint: Checkpoint) -> None:
        producer, (topic, shard) = self._producer, self._place
        try:
            producer.begin_transaction()
            receipts = [producer.send(m.topic, m.value, m.key) for m in checkpoint.messages]
            for key, value in checkpoint.records.items():
                for number, part in enumerate(self._split(key, value)):
                    name = f"{key}#{number}".encode()
                    receipts.append(producer.send(topic, part, name, partition=shard))
            # Do not leave this to the commit: after a refused record, the client may take the
            # transactional id back from the new owner and carry on.
            for receipt in receipts:
                receipt.get(_PATIENCE_SECONDS)
            in_background(producer.commit_transaction).result(_PATIENCE_SECONDS)
        except (errors.KafkaError, TimeoutError) as error:
            written = sorted({topic, *(message.topic for message in checkpoint.messages)})
            raise self._explained(error, "Write", f"topic {' and '.join(written)}") from None

    def close(self) -> None:
        if self._producer is not None:
            clients.discard(self._producer)

    def _fence(self) -> None:
        """Returns once the last owner's open transaction is settled."""
        self._producer = clients.producer(
            self._settings,
            transactional_id=self._id,
            compression_type="lz4",
            batch_size=PART_BYTES,
            linger_ms=2,
            retry_backoff_ms=20,
            allow_auto_create_topics=False,
        )
        self._producer.init_transactions()

    def _read(self, end: int) -> dict[str, dict[int, bytes]]:
        latest: dict[bytes, bytes] = {}
        options = {"auto_offset_reset": "earliest", "max_partition_fetch_bytes": 2**22}
        with closing(clients.consumer(self._settings, fetch_max_wait_ms=20, **options)) as consumer:
            consumer.assign([self._place])
            position, moved_at = -1, time.monotonic()
            while position < end:
                for record in consumer.poll(50).get(self._place, ()):
                    if record.value is None:
                        latest.pop(record.key, None)
                    else:
                        latest[record.key] = record.value
                if (reached := consumer.position(self._place, 0) or 0) > position:
                    position, moved_at = reached, time.monotonic()
                elif time.monotonic() - moved_at > _PATIENCE_SECONDS:
                    raise errors.KafkaTimeoutError(f"stuck at offset {position} of {end}")
        values: dict[str, dict[int, bytes]] = defaultdict(dict)
        for name, part in latest.items():
            try:
                key, number = name.decode().rsplit("#", 1)
                values[key][int(number)] = part
            except ValueError:
                raise self._damaged(f"rearm did not write the key {name[:80]!r}") from None
        return values

    def _split(self, key: str, value: bytes | None) -> list[bytes | None]:
        """The parts of a value, then tombstones for those that only its last value had."""
        parts: list[bytes | None] = []
        before = self._parts.pop(key, 0)
        if value is not None:
            parts += [value[at : at + PART_BYTES] for at in range(0, len(value) or 1, PART_BYTES)]
            self._parts[key] = len(parts)
        return parts + [None] * (before - len(parts))

    def _explained(self, error: Exception, operation: str, resource: str) -> Exception:
        # The client wraps what ended a transaction in a general error.
        text = f"{error!r} {error}"
        if errors.TransactionalIdAuthorizationFailedError.__name__ in text:
            return topics.missing_right("Write", f"transactional id {self._id}")
        if errors.TopicAuthorizationFailedError.__name__ in text:
            return topics.missing_right(operation, resource)
        if errors.MessageSizeTooLargeError.__name__ in text:
            return FatalError(f"max.message.bytes of {resource} must be {2 * PART_BYTES} or more")
        return OwnershipLostError(str(error) or "Kafka did not answer in time")

    def _damaged(self, how: str) -> FatalError:
        topic, shard = self._place
        return FatalError(f"the state in {topic}[{shard}] is damaged: {how}")


def ensure_state_topic(admin: KafkaAdminClient, settings: Kafka) -> None:
    topic = topics.ensure(admin, settings.state_topic, settings.shards, compacted=True)
    if topic.partitions != settings.shards:
        raise UsageError(
            f"the topic {settings.state_topic} holds {topic.partitions} shard(s), one a partition, "
            f"but shards = {settings.shards}; go back, or start anew with another `group`"
        )
