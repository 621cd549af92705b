"""What `kafka_ingest` compares rearm with. Each peer returns its events per CPU-second.

Quix Streams needs an environment of its own, in which this file runs as a script.
"""

import json
import sys
import tempfile
import time
from collections import defaultdict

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


def _polls(address: str, topic: str, events: int, handle) -> float:
    from kafka import KafkaConsumer

    consumer = KafkaConsumer(topic, bootstrap_servers=address, auto_offset_reset="earliest")
    meter, count = Meter(events), 0
    while not meter.done_after(count):
        records = [r for batch in consumer.poll(1000, max_records=5000).values() for r in batch]
        handle(records)
        count = len(records)
    consumer.close()
    return meter.rate


def plain_loop(address: str, topic: str, events: int) -> float:
    """kafka-python, `json.loads`, and an ADWIN and a labelled counter for each arm."""
    from prometheus_client import Counter
    from river.drift import ADWIN

    detectors = defaultdict(ADWIN)
    rewards = Counter("rewards", "Rewards.", ["experiment", "arm"], registry=None)

    def handle(records) -> None:
        for record in records:
            event = json.loads(record.value)
            arm = event["experiment"], event["arm"]
            detectors[arm].update(event["reward"])
            rewards.labels(*arm).inc()

    return _polls(address, topic, events, handle)


def kafka_python_and_decoding(address: str, topic: str, events: int) -> float:
    import msgspec

    fields = [("experiment", str), ("arm", str), ("reward", float), ("timestamp", int)]
    decode = msgspec.json.Decoder(msgspec.defstruct("Reward", fields, gc=False)).decode_lines
    return _polls(address, topic, events, lambda rs: decode(b"\n".join([r.value for r in rs])))


def bare_client(address: str, topic: str, events: int) -> float:
    """confluent-kafka without a look at any message, in the long reads that suit it best."""
    from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

    from streams.config.kafka import Kafka
    from streams.kafka.readers.confluent import consumer_options

    options = consumer_options(Kafka(address, topic), PARTITIONS)
    options |= {"queued.min.messages": 8192, "fetch.queue.backoff.ms": 2}
    consumer = Consumer(options | {"enable.partition.eof": False})
    consumer.assign([TopicPartition(topic, p, OFFSET_BEGINNING) for p in range(PARTITIONS)])
    meter = Meter(events)
    while not meter.done_after(len(consumer.consume(2048, 0.05))):
        pass
    consumer.close()
    return meter.rate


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
