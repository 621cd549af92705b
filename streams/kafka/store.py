"""A shard's state in its own partition of a compacted topic.

A checkpoint is one transaction. Each shard has one transactional id, and whoever loads the state
takes it over, after which the broker refuses the writes of the owner before.

A checkpoint holds only what has changed, so it means nothing in a topic that was deleted and
created again. A keeper notices that within a second. Until it does, a commit notices that the
offsets have started again at zero.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import pairwise

from kafka import KafkaAdminClient, KafkaProducer, OffsetSpec, TopicPartition, errors

from streams.config.kafka import Kafka
from streams.errors import FatalError, UsageError
from streams.kafka import clients, topics
from streams.kafka.background import in_background
from streams.kafka.keeper import TopicKeeper
from streams.state.base import Changed, Checkpoint, Message, OwnershipLostError, StateLostError

PART_BYTES = 2**18  # a quarter of what a broker takes by default
_TIMEOUT_SECONDS = 20.0  # without any progress
_FENCED = (errors.ProducerFencedError, errors.InvalidProducerEpochError)


class KafkaStore:
    """A value is kept as the records KEY#0, KEY#1 and so on."""

    def __init__(
        self, settings: Kafka, shard: int = 0, has_run: Callable[[], bool] = lambda: False
    ) -> None:
        """`has_run` says whether anything else shows that the shard once had state."""
        self._settings, self._has_run = settings, has_run
        self._place = TopicPartition(settings.state_topic, shard)
        self._id = f"{settings.group_id}-{shard}"
        self.keeper = TopicKeeper(settings, settings.state_topic, compacted=True)
        self._producer: KafkaProducer = None
        self._parts: dict[str, int] = {}  # by key: the number of its records
        self._generation: int | None = 0  # of the topic that holds the state; None if none does
        self._last_offset = -1
        self._messages: list[Message] = []  # of checkpoints that are not written yet

    def load(self) -> Iterator[tuple[str, bytes]]:
        topic, shard = self._place
        try:
            with closing(clients.admin(self._settings)) as admin:
                found = ensure_state_topic(admin, self._settings)
                has_committed = self._has_committed(admin)  # which fencing makes the broker forget
                self._fence()
                ends = topics.offsets(admin, [self._place], OffsetSpec.LATEST, "read_uncommitted")
            values = self._read(ends[self._place])
        except errors.KafkaError as error:
            raise self._explained(error, "Read", f"topic {topic}") from None
        self.keeper.start_from(found)
        self._last_offset = ends[self._place] - 1
        if not values and (has_committed or self._has_run()):
            raise StateLostError(f"it has run before, but {topic}[{shard}] is empty")
        self._parts = {key: len(parts) for key, parts in values.items()}
        while values:
            key, parts = values.popitem()
            if max(parts) != len(parts) - 1:
                raise self._damaged(f"a part of {key} is missing")
            yield key, b"".join(parts[number] for number in range(len(parts)))

    def commit(self, checkpoint: Checkpoint) -> None:
        self._messages += checkpoint.messages
        records, generation = checkpoint.records, self.keeper.generation
        if self.keeper.refusal or (generation != self._generation and not checkpoint.whole):
            raise self._lost()
        if checkpoint.whole:
            records, self._last_offset = dict.fromkeys(self._parts) | records, -1
        if not records and not self._messages:
            return
        try:
            self._transact(records)
        except (errors.KafkaError, TimeoutError) as error:
            gone = self.keeper.refusal or self.keeper.generation != self._generation
            # While this owner has the only copy of the state, it yields only to another owner.
            if gone and not _mentions(error, *_FENCED):
                self._disconnect()
                raise self._lost(error) from None
            # A hook's topic must not end the daemon. Without messages, any other cause will recur.
            if self._messages and not _mentions(error, *_FENCED):
                written = sorted({self._place.topic, *(each.topic for each in self._messages)})
                raise _failed("Write", f"topics {' and '.join(written)}", error) from None
            raise self._explained(error, "Write", f"topic {self._place.topic}") from None
        self._generation, self._messages = generation, []

    def close(self) -> None:
        self._disconnect()
        self.keeper.close()

    def _transact(self, records: Changed) -> None:
        if self._producer is None:
            self._fence()
        producer, (topic, shard) = self._producer, self._place
        parts = {key: _split(value) for key, value in records.items()}
        producer.begin_transaction()
        published = [producer.send(m.topic, m.value, m.key) for m in self._messages]
        saved = [
            producer.send(topic, part, f"{key}#{number}".encode(), partition=shard)
            for key, own in parts.items()
            # Tombstones remove the parts that only the key's last value had.
            for number, part in enumerate([*own, *[None] * (self._parts.get(key, 0) - len(own))])
        ]
        # Do not leave the receipts to the commit: after a refused record, the client may take the
        # transactional id back from the new owner and carry on.
        for receipt in published:
            receipt.get(_TIMEOUT_SECONDS)
        offsets = [self._last_offset, *(receipt.get(_TIMEOUT_SECONDS).offset for receipt in saved)]
        if any(later <= earlier for earlier, later in pairwise(offsets)):
            self._disconnect()  # the next producer's fencing aborts this transaction
            raise self._lost()
        in_background(producer.commit_transaction).result(_TIMEOUT_SECONDS)
        self._last_offset = offsets[-1]
        for key, own in parts.items():
            if own:
                self._parts[key] = len(own)
            else:
                self._parts.pop(key, None)

    def _disconnect(self) -> None:
        if self._producer is not None:
            clients.discard(self._producer)
            self._producer = None

    def _has_committed(self, admin: KafkaAdminClient) -> bool:
        """Brokers from 3.0 tell how the id's last transaction ended, by default for a week."""
        try:
            last = admin.describe_transactions([self._id])[self._id]
        except errors.KafkaError:
            return False
        return last.state.value in ("PrepareCommit", "CompleteCommit")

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
        try:
            self._producer.init_transactions()
        except errors.KafkaTimeoutError:
            raise errors.KafkaTimeoutError(
                "no transaction coordinator answered; are there as many brokers as "
                "transaction.state.log.replication.factor and transaction.state.log.min.isr?"
            ) from None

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
                elif time.monotonic() - moved_at > _TIMEOUT_SECONDS:
                    raise errors.KafkaTimeoutError(f"stuck at offset {position} of {end}")
        values: dict[str, dict[int, bytes]] = defaultdict(dict)
        for name, part in latest.items():
            try:
                key, number = name.decode().rsplit("#", 1)
                values[key][int(number)] = part
            except ValueError:
                raise self._damaged(f"rearm did not write the key {name[:80]!r}") from None
        return values

    def _explained(self, error: Exception, operation: str, resource: str) -> Exception:
        if _mentions(error, errors.TransactionalIdAuthorizationFailedError):
            return topics.missing_right("Write", f"transactional id {self._id}")
        if _mentions(error, errors.TopicAuthorizationFailedError):
            return topics.missing_right(operation, resource)
        if _mentions(error, errors.MessageSizeTooLargeError):
            return FatalError(f"max.message.bytes of {resource} must be {2 * PART_BYTES} or more")
        if _mentions(error, *_FENCED):
            return OwnershipLostError("another instance has taken it over")
        return _failed(operation, resource, error)

    def _lost(self, error: Exception | None = None) -> StateLostError:
        self._generation = None
        cause = f"the topic {self._place.topic} was deleted"
        return StateLostError(self.keeper.refusal or (f"{cause}: {error!r}" if error else cause))

    def _damaged(self, how: str) -> FatalError:
        topic, shard = self._place
        return FatalError(f"the state in {topic}[{shard}] is damaged: {how}")


def _split(value: bytes | None) -> list[bytes]:
    if value is None:
        return []
    return [value[at : at + PART_BYTES] for at in range(0, len(value) or 1, PART_BYTES)]


def _failed(operation: str, resource: str, error: Exception) -> OwnershipLostError:
    cause = str(error) or "Kafka did not answer in time"
    return OwnershipLostError(f"cannot {operation.lower()} the {resource}: {cause}")


def _mentions(error: Exception, *kinds: type) -> bool:
    """The client wraps what ended a transaction in a general error, so only the text tells."""
    return any(kind.__name__ in f"{error!r} {error}" for kind in kinds)


def ensure_state_topic(admin: KafkaAdminClient, settings: Kafka) -> topics.Topic:
    name = settings.state_topic
    topics.check_internal_topics(admin)
    topic = topics.ensure(admin, name, settings.shards, compacted=True)
    if (policy := topics.cleanup_policy(admin, name)) != "compact":
        raise UsageError(
            f"the topic {name} has cleanup.policy={policy}, so Kafka would delete what rearm "
            "keeps there; set cleanup.policy=compact"
        )
    # Spare partitions do no harm. If they hold state, the saved position refuses the new `shards`.
    if topic.partitions < settings.shards:
        raise UsageError(
            f"the topic {name} holds {topic.partitions} shard(s), one a partition, "
            f"but shards = {settings.shards}; go back, or start anew with another `group`"
        )
    if not topic.writable:
        raise topics.missing_right("Write", f"topic {name}")
    return topic
