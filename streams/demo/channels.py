"""The two ways from the shop to the daemon: a queue in memory, or a Kafka topic."""

import queue
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TypeAlias

import numpy as np

from streams.batch import Records
from streams.config.kafka import Kafka
from streams.errors import UsageError
from streams.sources.base import SourceStatus

Send: TypeAlias = Callable[[list[bytes]], None]


class QueueSource:
    def __init__(self) -> None:
        self.status = SourceStatus(connected=True, caught_up=True, lag_events=0)
        self._queue: queue.SimpleQueue[list[bytes]] = queue.SimpleQueue()
        self.send: Send = self._queue.put

    def open(self, position: bytes | None) -> None:
        pass

    def poll(self, timeout: float) -> Records | None:
        try:
            values = self._queue.get(timeout=timeout)
        except queue.Empty:
            return None
        return Records(list(values), np.full(len(values), time.time()), "demo[{}]".format)

    def position(self) -> bytes:
        return b"demo"

    def close(self) -> None:
        pass


def scratch_topic() -> str:
    return f"rearm-demo-{uuid.uuid4().hex[:8]}"


@contextmanager
def topic_writer(kafka: Kafka, *, temporary: bool) -> Iterator[Send]:
    """Create the topic unless it exists. A temporary one is deleted at the end."""
    from kafka.errors import KafkaError

    from streams.kafka import clients, topics

    topic = kafka.topics[0]

    def send(values: list[bytes]) -> None:
        for value in values:
            producer.send(topic, value)

    try:
        with ExitStack() as parts:
            admin = parts.enter_context(closing(clients.admin(kafka)))
            if topics.describe(admin, topic) is None:
                admin.create_topics({topic: {"num_partitions": 3}})
                admin.wait_for_topics([topic])
            if temporary:
                parts.callback(admin.delete_topics, [topic])
            producer = clients.producer(kafka)
            parts.callback(producer.close, clients.REQUEST_SECONDS)
            yield send
    except KafkaError as error:
        raise UsageError(f"cannot write to Kafka at {kafka.brokers}: {error}") from None
