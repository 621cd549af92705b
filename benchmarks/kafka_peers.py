"""What `kafka_ingest` compares rearm with. Each peer returns its events per CPU-second.

Quix Streams needs an environment of its own, in which this file runs as a script.
"""

import json
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing

PARTITIONS = 16


class Meter:
    """Leaves out the first tenth of the events, and with it all start-up."""

    def __init__(self, events: int) -> None:
        self._events, self._seen, self._start = events, 0, None
        self.rate = 0.0

    def done_after(self, count: int) -> bool:
        self._seen += count
        if self._start is None and self._seen >= self._events / 10:
            self._start = self._seen, time.process_time()
        elif self._seen >= self._events and not self.rate:
            self.rate = (self._seen - self._start[0]) / (time.process_time() - self._start[1])
        return bool(self.rate)


def kafka_python(address: str, topic: str) -> Iterator[list[bytes]]:
    from kafka import KafkaConsumer

    options = {"auto_offset_reset": "earliest", "metrics_enabled": False}
    with closing(KafkaConsumer(topic, bootstrap_servers=address, **options)) as consumer:
        while True:
            polled = consumer.poll(1000, max_records=1024).values()
            yield [record.value for records in polled for record in records]


def confluent_kafka(address: str, topic: str) -> Iterator[list[bytes]]:
    """It has rearm's settings, and reads as many messages at a time as rearm does."""
    from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

    from streams.config.kafka import Kafka
    from streams.kafka.readers.confluent import MESSAGES, consumer_options

    options = consumer_options(Kafka(address, topic), PARTITIONS)
    with closing(Consumer(options | {"enable.partition.eof": False})) as consumer:
        consumer.assign([TopicPartition(topic, p, OFFSET_BEGINNING) for p in range(PARTITIONS)])
        while True:
            yield [m.value() for m in consumer.consume(MESSAGES, 0.05) if not m.error()]


CLIENTS = {"confluent-kafka": confluent_kafka, "kafka-python": kafka_python}


def _rate(client, address: str, topic: str, events: int, handle) -> float:
    meter = Meter(events)
    with closing(client(address, topic)) as polls:
        for values in polls:
            handle(values)
            if meter.done_after(len(values)):
                break
    return meter.rate


def river_loop(client, address: str, topic: str, events: int, ids: bool = False) -> float:
    """`json.loads`, and an ADWIN and a labelled counter for each arm. A dict joins the ids."""
    from prometheus_client import Counter
    from river.drift import ADWIN

    detectors, waiting = defaultdict(ADWIN), {}
    rewards = Counter("rewards", "Rewards.", ["experiment", "arm"], registry=None)

    def handle(values: list[bytes]) -> None:
        for value in values:
            event = json.loads(value)
            if not ids:
                arm = event["experiment"], event["arm"]
            elif "reward" in event:
                arm = waiting.pop(event["decision_id"])
            else:
                waiting[event["decision_id"]] = event["experiment"], event["arm"]
                continue
            detectors[arm].update(event["reward"])
            rewards.labels(*arm).inc()

    return _rate(client, address, topic, events, handle)


def bare_client(client, address: str, topic: str, events: int) -> float:
    """The client hands over each value, and nothing is done with it."""
    return _rate(client, address, topic, events, len)


def quix_streams(address: str, topic: str, events: int) -> float:
    """Checkpointed state and a labelled counter for each arm. A CUSUM stands in for the GLR."""
    from prometheus_client import Counter
    from quixstreams import Application

    meter = Meter(events)
    rewards = Counter("rewards", "Rewards.", ["experiment", "arm"], registry=None)

    def update(event, state) -> None:
        count, total, fall = state.get(event["arm"], (0, 0, 0.0))
        count, total = count + 1, total + event["reward"]
        state.set(event["arm"], (count, total, max(0.0, fall + total / count - event["reward"])))
        rewards.labels(event["experiment"], event["arm"]).inc()
        if meter.done_after(1):
            app.stop()

    with tempfile.TemporaryDirectory() as folder:
        options = {"auto_offset_reset": "earliest", "state_dir": folder, "loglevel": "ERROR"}
        app = Application(address, consumer_group=f"quix-{time.time_ns()}", **options)
        app.dataframe(app.topic(topic)).update(update, stateful=True)
        app.run()
    return meter.rate


if __name__ == "__main__":
    print(quix_streams(sys.argv[1], sys.argv[2], int(sys.argv[3])))
