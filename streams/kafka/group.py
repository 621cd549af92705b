"""Which shards are this instance's: the partitions of the state topic that its group assigns it."""

from contextlib import closing
from types import SimpleNamespace
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition, errors
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.structs import MemberState

from streams.config.kafka import Kafka
from streams.errors import UsageError
from streams.kafka import clients, topics
from streams.kafka.background import Service
from streams.kafka.store import ensure_state_topic

HEARTBEAT_SECONDS = 1.0  # at most; a standby learns from its next one that it is wanted


class _ShardAssignor(CooperativeStickyAssignor):  # type: ignore[misc]
    """Shares out the configured shards, whatever the broker says of the topic's partitions.

    While the state topic is deleted, the owners hold the only copy and must keep their shards.
    """

    def __init__(self, settings: Kafka) -> None:
        super().__init__()
        self._layout = SimpleNamespace(
            topics=lambda: {settings.state_topic},
            partitions_for_topic=lambda _: set(range(settings.shards)),
        )

    def assign(self, cluster: Any, members: Any) -> Any:
        return super().assign(self._layout, members)


class Membership(Service, ConsumerRebalanceListener):  # type: ignore[misc]
    """Only a way to share out the work: the store's fencing keeps two owners from doing harm."""

    def __init__(self, settings: Kafka) -> None:
        super().__init__(f"join the group {settings.group_id}")
        self.shards: frozenset[int] = frozenset()
        self.joined = False
        self._settings = settings
        self._consumer: KafkaConsumer = None

    def _work(self) -> None:
        if not self.joined:  # from then on, the shards' owners look after the topic
            with closing(clients.admin(self._settings)) as admin:
                topic = ensure_state_topic(admin, self._settings)
                topics.warn_if_unreplicated(admin, self._settings.state_topic, topic)
        self._consumer = self._connect()
        try:
            self._consumer.subscribe([self._settings.state_topic], listener=self)
            self.problem = None
            # No pause between polls: the client discards a join that ends in one.
            while not self._stopping.is_set():
                try:
                    self._consumer.poll(500)
                except errors.RetriableError:  # an outage of the broker is no reason to leave
                    self._stopping.wait(0.25)
                self.joined |= self._consumer.group_metadata().state == MemberState.STABLE
        except errors.GroupAuthorizationFailedError:
            raise topics.missing_right("Read", f"group {self._settings.group_id}") from None
        except errors.InvalidSessionTimeoutError:
            bounds = "group.min.session.timeout.ms and group.max.session.timeout.ms"
            raise UsageError(f"`session_seconds` must lie between the broker's {bounds}") from None
        finally:
            self._consumer.close(timeout_ms=2000)
            self.shards = frozenset()

    def _connect(self) -> KafkaConsumer:
        session_ms = int(self._settings.session_seconds * 1000)
        return clients.consumer(
            self._settings,
            group_id=self._settings.group_id,
            partition_assignment_strategy=[_ShardAssignor(self._settings)],
            session_timeout_ms=session_ms,
            max_poll_interval_ms=max(session_ms, 30_000),
            heartbeat_interval_ms=int(min(HEARTBEAT_SECONDS * 1000, session_ms / 4)),
            retry_backoff_ms=250,  # also how long a poll sleeps when there is nothing to fetch
        )

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        for partition in assigned:  # the store reads them, not this consumer
            self._consumer.pause(partition)
            self._consumer.seek(partition, 0)
        self.shards |= {partition.partition for partition in assigned}

    def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        self.shards -= {partition.partition for partition in revoked}
