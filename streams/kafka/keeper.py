"""Keeps a topic that rearm writes to in existence."""

import logging
from contextlib import closing, suppress

from kafka import KafkaAdminClient, errors

from streams.config.kafka import Kafka
from streams.errors import UsageError
from streams.kafka import clients, topics
from streams.kafka.background import Service
from streams.kafka.topics import Topic

log = logging.getLogger(__name__)

CHECK_SECONDS = 1.0
_OUTAGES = (errors.KafkaConnectionError, errors.NodeNotReadyError, errors.RequestTimedOutError)


class TopicKeeper(Service):
    """Notices that the topic was deleted, and creates it again. Its attributes are for any thread.

    If someone else has created it first, perhaps a client by merely asking for it, the keeper adds
    the partitions and the compaction that it lacks.
    """

    def __init__(self, settings: Kafka, name: str, partitions: int = 1, *, compacted: bool) -> None:
        super().__init__(f"check the topic {name}")
        self.name = name
        self.generation = 0  # how often the topic has been replaced by an empty one
        self.refusal: str | None = None  # why nothing can be written to it
        self._settings, self._partitions, self._compacted = settings, partitions, compacted
        self._known: Topic | None = None
        self._needs_compaction = False

    def start_from(self, topic: Topic) -> None:
        """Start, for a caller that must learn of any replacement since it saw `topic`."""
        self._known = topic
        self.start()

    def _work(self) -> None:
        # The source and the group report an outage, so the keepers need not each repeat it.
        with suppress(*_OUTAGES), closing(clients.admin(self._settings)) as admin:
            while not self._stopping.is_set():
                try:
                    problem, self.refusal = self._keep(admin), None
                except (UsageError, errors.InvalidReplicationFactorError) as error:
                    problem = self.refusal = f"cannot write to the topic {self.name}: {error}"
                if problem and problem != self.problem:
                    log.error("%s", problem)
                self.problem = problem
                self._stopping.wait(CHECK_SECONDS)
        self._stopping.wait(CHECK_SECONDS)

    def _keep(self, admin: KafkaAdminClient) -> str | None:
        """Return a problem that does not stop writing, and raise one that does."""
        name, known = self.name, self._known
        found = topics.describe(admin, name)
        # Producers remember the number of partitions, so the new topic must have no fewer.
        partitions = known.partitions if known else self._partitions
        topic = found or topics.ensure(admin, name, partitions, compacted=self._compacted)
        # Before Kafka 2.8 topics have no id, and only an absence shows.
        if known and (topic.id != known.id or not (found or topic.id)):
            if topic.partitions < partitions:
                topics.add_partitions(admin, name, partitions)
                topic = topic._replace(partitions=partitions)
            log.warning("the topic %s was deleted, and has been created again", name)
            self._needs_compaction = self._compacted
            self.generation += 1
        self._known = topic
        if not topic.writable:
            raise topics.missing_right("Write", f"topic {name}")
        if self._needs_compaction:
            policy = topics.cleanup_policy(admin, name)
            if policy != "compact" and not topics.make_compacted(admin, name):
                return f"the topic {name} has cleanup.policy={policy}; set cleanup.policy=compact"
            self._needs_compaction = False
        return None
