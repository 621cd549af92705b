"""Events to a topic, when the state is local and so cannot share a transaction with them."""

from collections.abc import Sequence

from kafka import KafkaProducer
from kafka.errors import KafkaConnectionError, KafkaError, KafkaTimeoutError

from streams.config.hooks import KafkaHook
from streams.config.kafka import Kafka
from streams.errors import UsageError
from streams.events import Event
from streams.hooks.senders.base import DeliveryError, Sender, message
from streams.hooks.status import Failure
from streams.kafka.clients import discard, producer

_FAILURES = {KafkaTimeoutError: Failure.TIMEOUT, KafkaConnectionError: Failure.UNREACHABLE}


class KafkaSender(Sender):
    batch = 500

    def __init__(self, hook: KafkaHook, cluster: Kafka | None) -> None:
        if cluster is None:
            raise UsageError("a hook of type kafka needs the `[kafka]` section")
        if hook.topic in (cluster.topic, cluster.state_topic, cluster.weights_to):
            raise UsageError(f"events need a topic of their own, and {hook.topic} has another use")
        self._hook = hook
        self._cluster = cluster
        self._producer: KafkaProducer | None = None

    def send(self, events: Sequence[Event]) -> None:
        try:
            self._producer = self._producer or producer(self._cluster)
            messages = (message(self._hook.topic, event) for event in events)
            receipts = [self._producer.send(m.topic, m.value, m.key) for m in messages]
            self._producer.flush(self._hook.timeout_seconds)
            for receipt in receipts:
                receipt.get(self._hook.timeout_seconds)
        except (KafkaError, UsageError) as error:
            self.close()  # the next attempt connects anew
            raise DeliveryError(_FAILURES.get(type(error), Failure.ERROR), str(error)) from None

    def close(self) -> None:
        if self._producer is not None:
            discard(self._producer)
            self._producer = None
