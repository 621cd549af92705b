"""What the writer and the reader of the weights topic have in common."""

import logging
from abc import abstractmethod
from contextlib import closing

from streams.config.kafka import Kafka
from streams.kafka import clients, topics
from streams.kafka.background import Service
from streams.kafka.keeper import CHECK_SECONDS, TopicKeeper

log = logging.getLogger(__name__)


class WeightsClient(Service):
    """Starts its work again whenever the topic has been replaced."""

    def __init__(self, settings: Kafka, verb: str) -> None:
        self._settings, self._topic = settings, str(settings.weights_to)
        super().__init__(f"{verb} the topic {self._topic}")
        self._keeper = TopicKeeper(settings, self._topic, compacted=True)
        self._generation: int | None = None

    @abstractmethod
    def _use_topic(self) -> None:
        """Connect, and go on while `_topic_is_usable`."""

    def _topic_is_usable(self) -> bool:
        self.problem = self._keeper.problem
        same_topic = self._keeper.generation == self._generation
        return same_topic and not self._keeper.refusal and not self._stopping.is_set()

    def close(self) -> None:
        super().close()
        self._keeper.close()

    def _work(self) -> None:
        if self._generation is None:
            self._open()
        self._generation = self._keeper.generation
        if self._keeper.refusal:
            self.problem = self._keeper.refusal
            self._stopping.wait(CHECK_SECONDS)
        else:
            self._use_topic()

    def _open(self) -> None:
        """A missing right ends the daemon only here, at its start."""
        with closing(clients.admin(self._settings)) as admin:
            topic = topics.ensure(admin, self._topic, 1, compacted=True)
            policy = topics.cleanup_policy(admin, self._topic)
        if not topic.writable:
            raise topics.missing_right("Write", f"topic {self._topic}")
        # Nothing is lost that way, since owners repeat their weights every few seconds.
        if policy != "compact":
            log.warning(
                "the topic %s has cleanup.policy=%s, so it grows and its readers are slow to "
                "start; set cleanup.policy=compact",
                *(self._topic, policy),
            )
        self._keeper.start_from(topic)
