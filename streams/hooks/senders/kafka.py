"""Events to a topic, when they cannot share a transaction with the state."""

from collections.abc import Sequence
from contextlib import closing

from kafka import KafkaProducer
from kafka.errors import KafkaConnectionError, KafkaError, KafkaTimeoutError

from streams.config.hooks import KafkaHook
from streams.config.kafka import Kafka
from streams.errors import UsageError
from streams.events import Event
from streams.hooks.senders.base import DeliveryError, Sender, message
from streams.hooks.status import Failure
from streams.kafka import clients, topics

_FAILURES = {KafkaTimeoutError: Failure.TIMEOUT, KafkaConnectionError: Failure.UNREACHABLE}


class KafkaSender(Sender):
    batch = 500

    def __init__(self, hook: KafkaHook, cluster: Kafka | None) -> None:
        if cluster is None:
            raise UsageError("a hook of type kafka needs the `[kafka]` section")
        if hook.topic in (*cluster.topics, cluster.state_topic, cluster.weights_to):
            raise UsageError(f"events need a topic of their own, and {hook.topic} has another use")
        self._hook = hook
        self._cluster = cluster
        self._producer: KafkaProducer | None = None

    def send(self, events: Sequence[Event]) -> None:
        try:
            self._producer = self._producer or self._connect()
            messages = (message(self._hook.topic, event) for event in events)
            receipts = [self._producer.send(m.topic, m.value, m.key) for m in messages]
            self._producer.flush(self._hook.timeout_seconds)
            for receipt in receipts:
                receipt.get(self._hook.timeout_seconds)
        except (KafkaError, UsageError) as error:
            self.close()  # the next attempt connects anew
            raise DeliveryError(_FAILURES.get(type(error), Failure.ERROR), str(error)) from None

    def _connect(self) -> KafkaProducer:
        # A producer would only time out on a topic that is missing, and name no cause.
        with closing(clients.admin(self._cluster)) as admin:
            if not topics.ensure(admin, self._hook.topic, 1, compacted=False).writable:
                raise topics.missing_right("Write", f"topic {self._hook.topic}")
        return clients.producer(self._cluster)

    def close(self) -> None:
        if self._producer is not None:
            clients.discard(self._producer)
            self._producer = None
