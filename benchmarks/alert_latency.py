"""From producing the event that decides an incident to its arrival at a webhook, at half load.

The peer is the floor for any consumer: a bare client that posts as soon as it sees the event.
"""

import itertools
import json
import multiprocessing
import random
import signal
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import httpx
import numpy as np
from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition

from tests.support.daemon import RunningDaemon
from tests.support.kafka import Broker
from tests.support.receiver import Receiver
from tests.support.servers import wait_for

PARTITIONS = 6
BACKLOG = 1_500_000  # events, read flat out to find what full load is
SECONDS = 15
OUTAGES_A_SECOND = 20
_CHUNK = 500

_PROCESSES = multiprocessing.get_context("spawn")


class Traffic:
    """A thousand steady arms, and experiments that one row of counts brings down."""

    def __init__(self, address: str, topic: str) -> None:
        self._producer = Producer({"bootstrap.servers": address, "linger.ms": 5})
        self._topic = topic
        chance = random.Random(1)
        self._steady = itertools.cycle(
            _encode(f"steady-{n % 100}", f"arm-{n // 100 % 10}", reward=int(chance.random() < 0.9))
            for n in range(200_000)
        )
        self._partitions = itertools.cycle(range(PARTITIONS))

    def steady(self, count: int) -> None:
        for _ in range(count // _CHUNK):
            while len(self._producer) > 50_000:
                self._producer.poll(0.005)
            produce, topic, partition = self._producer.produce, self._topic, next(self._partitions)
            for value in itertools.islice(self._steady, _CHUNK):
                produce(topic, value, partition=partition)
            self._producer.poll(0)

    def outage(self, name: str) -> None:
        """The deciding event carries the time of its producing, which the incident repeats."""
        partition = next(self._partitions)
        for reward in (950, 950, 100):
            value = _encode(name, "a", trials=1000, reward=reward, timestamp=time.time())
            self._producer.produce(self._topic, value, partition=partition)

    def flush(self) -> None:
        self._producer.flush()


def _encode(experiment: str, arm: str, **fields: float) -> bytes:
    return json.dumps({"experiment": experiment, "arm": arm, **fields}).encode()


def _produce(address: str, topic: str, rate: float) -> None:
    traffic = Traffic(address, topic)
    started, sent = time.monotonic(), 0
    for outage in range(SECONDS * OUTAGES_A_SECOND):
        while sent < rate * outage / OUTAGES_A_SECOND:
            traffic.steady(_CHUNK)
            sent += _CHUNK
            time.sleep(max(started + sent / rate - time.monotonic(), 0))
        traffic.outage(f"outage-{outage}")
    traffic.flush()


def _relay(address: str, topic: str, url: str) -> None:
    # By default a full queue stops fetching for a second, and the relay never catches up.
    settings = {"bootstrap.servers": address, "group.id": "relay", "fetch.queue.backoff.ms": 10}
    consumer = Consumer(settings)
    consumer.assign([TopicPartition(topic, number, OFFSET_END) for number in range(PARTITIONS)])
    with httpx.Client() as client:
        consumer.consume(1, 2.0)
        client.post(url, json={"experiment": "ready"})
        while True:
            for record in consumer.consume(5_000, 0.005):
                if b'"reward": 100,' in record.value():
                    event = json.loads(record.value())
                    at = datetime.fromtimestamp(event["timestamp"], UTC).isoformat()
                    client.post(url, json=event | {"at": at})


def _arrivals(webhook: Receiver, prefix: str) -> list[tuple[float, dict[str, str]]]:
    posts = [(request.time, request.json) for request in webhook.requests]
    return [post for post in posts if post[1]["experiment"].startswith(prefix)]


def _measure(broker: Broker, topic: str, rate: float, webhook: Receiver) -> tuple[float, ...]:
    """Return the events a second that were really produced, then p50, p99 and the maximum in ms."""
    producer = _PROCESSES.Process(target=_produce, args=(broker.address, topic, rate))
    producer.start()
    producer.join()
    wait_for(lambda: len(_arrivals(webhook, "outage")) == SECONDS * OUTAGES_A_SECOND)
    arrived, events = zip(*_arrivals(webhook, "outage"), strict=True)
    produced = np.array([datetime.fromisoformat(event["at"]).timestamp() for event in events])
    real_rate = rate * (len(produced) - 1) / OUTAGES_A_SECOND / np.ptp(produced)
    return real_rate, *np.percentile(1000 * (arrived - produced), [50, 99, 100])


def _measure_daemon(broker: Broker, topic: str, folder: Path) -> tuple[float, tuple[float, ...]]:
    traffic = Traffic(broker.address, topic)
    for mark in ("backlog-start", "backlog-end"):
        traffic.steady(BACKLOG if mark == "backlog-end" else BACKLOG // 10)
        traffic.outage(mark)
    traffic.flush()
    with Receiver() as webhook:
        source = "--kafka", broker.address, "--topic", topic, "--from-beginning"
        config = f'hooks.main = {{ type = "webhook", url = "{webhook.url}" }}'
        daemon = RunningDaemon(folder, *source, config=config)
        try:
            daemon.start().wait_for(lambda: len(_arrivals(webhook, "backlog")) == 2)
            (start, _), (end, _) = _arrivals(webhook, "backlog")
            full_load = BACKLOG / (end - start)
            return full_load, _measure(broker, topic, full_load / 2, webhook)
        finally:
            daemon.kill()


def _measure_relay(broker: Broker, topic: str, rate: float) -> tuple[float, ...]:
    with Receiver() as webhook:
        relay = _PROCESSES.Process(target=_relay, args=(broker.address, topic, webhook.url))
        relay.start()
        try:
            wait_for(lambda: webhook.requests)
            return _measure(broker, topic, rate, webhook)
        finally:
            relay.kill()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        broker = Broker(Path(folder, "kafka"))
        broker.start()
        try:
            topic = broker.topic(PARTITIONS)
            full_load, ours = _measure_daemon(broker, topic, Path(folder, "daemon"))
            floor = _measure_relay(broker, topic, full_load / 2)
        finally:
            broker.stop(signal.SIGKILL)
    print("| Work | p50, ms | p99, ms |\n|---|--:|--:|")
    for name, (_, p50, p99, _) in (("An alert", ours), ("Peer: a bare relay", floor)):
        print(f"| {name} | {p50:.0f} | {p99:.0f} |")
    print(f"\nAt {ours[0]:,.0f} events a second, where full load is {full_load:,.0f}.")


if __name__ == "__main__":
    main()
