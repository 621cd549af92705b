"""Which shards are this instance's: the partitions of the state topic that its group assigns it."""

from kafka import ConsumerRebalanceListener, TopicPartition, errors
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor

from streams.config.kafka import Kafka
from streams.kafka import clients, topics

HEARTBEAT_SECONDS = 1.0  # at most; a standby learns from its next one that it is wanted


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """Only a way to share out the work: the store's fencing keeps two owners from doing harm."""

    def __init__(self, settings: Kafka) -> None:
        self.shards: frozenset[int] = frozenset()  # for any thread
        self._group = settings.group_id
        session_ms = int(settings.session_seconds * 1000)
        self._consumer = clients.consumer(
            settings,
            group_id=self._group,
            partition_assignment_strategy=[CooperativeStickyAssignor],
            session_timeout_ms=session_ms,
            max_poll_interval_ms=max(session_ms, 30_000),
            heartbeat_interval_ms=int(min(HEARTBEAT_SECONDS * 1000, session_ms / 4)),
            retry_backoff_ms=250,  # also how long a poll sleeps when there is nothing to fetch
        )
        self._consumer.subscribe([settings.state_topic], listener=self)

    def attend(self, seconds: float) -> None:
        """Call this again at once: the client discards a join that ends between two polls."""
        try:
            self._consumer.poll(seconds * 1000)
        except errors.GroupAuthorizationFailedError:
            raise topics.missing_right("Read", f"group {self._group}") from None

    def close(self) -> None:
        self._consumer.close(timeout_ms=2000)

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        for partition in assigned:  # the store reads them, not this consumer
            self._consumer.pause(partition)
            self._consumer.seek(partition, 0)
        self.shards |= {partition.partition for partition in assigned}

    def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        self.shards -= {partition.partition for partition in revoked}
