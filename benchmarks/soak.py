"""A long run through a real broker, to show that the daemon's memory stays flat."""

import tempfile
import time
from pathlib import Path

import click
import numpy as np
from confluent_kafka import Producer

from tests.support.daemon import RunningDaemon
from tests.support.kafka import Broker
from tests.support.prometheus import Scrape
from tests.support.receiver import Receiver

PARTITIONS, EXPERIMENTS, ARMS = 8, 100, 1000
ROUND = 500_000
_EVENT = b'{"experiment":"experiment-%d","arm":"gateway-%d","reward":%d}'
_VALUES = np.array(
    [
        [*(_EVENT % (arm % EXPERIMENTS, arm // EXPERIMENTS, r) for r in (0, 1)), b'{"arm": broken']
        for arm in range(ARMS)
    ],
    object,
)


def produce_round(producer, topic, random):
    """In each round one arm in fifty is failing, and one event in a hundred is malformed."""
    means = np.where(random.random(ARMS) < 0.02, 0.4, 0.9)
    arms = random.integers(ARMS, size=ROUND)
    kinds = np.where(random.random(ROUND) < 0.01, 2, random.random(ROUND) < means[arms])
    partitions = arms % EXPERIMENTS % PARTITIONS
    for value, partition in zip(_VALUES[arms, kinds].tolist(), partitions.tolist(), strict=True):
        producer.produce(topic, value, None, partition)
    producer.flush()


def wait_until_read(daemon, events):
    while True:
        scrape = Scrape(daemon.http)
        if sum(map(scrape.value, ["rearm_events_total", "rearm_rejected_events_total"])) >= events:
            return scrape
        time.sleep(0.5)


def soak(folder, broker, receiver, events):
    topic, random = broker.topic(PARTITIONS), np.random.default_rng(0)
    options = {"compression.type": "lz4", "queue.buffering.max.messages": ROUND, "linger.ms": 100}
    producer = Producer({"bootstrap.servers": broker.address, **options})
    source = "--kafka", broker.address, "--topic", topic, "--from-beginning"
    config = f'hooks.pager = {{ type = "webhook", url = "{receiver.url}" }}'
    rounds = events // ROUND
    print("| Events | Changes | Sent to the hook | Resident memory |\n|---|---|---|---|")
    with RunningDaemon(folder, *source, config=config) as daemon:
        for done in range(1, rounds + 1):
            produce_round(producer, topic, random)
            scrape = wait_until_read(daemon, done * ROUND)
            daemon.http.get(f"/v1/experiments/experiment-{done % EXPERIMENTS}/decision")
            if done % max(rounds // 5, 1) == 0:
                changes = scrape.value("rearm_experiment_changes_total")
                counts = f"{done * ROUND:,} | {changes:,.0f} | {len(receiver.requests):,}"
                print(f"| {counts} | {daemon.megabytes():.0f} MB |", flush=True)


@click.command()
@click.option("--events", default=100_000_000, show_default=True)
def main(events):
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder) / "kafka") as broker,
        Receiver() as receiver,
    ):
        soak(Path(folder) / "daemon", broker, receiver, events)


if __name__ == "__main__":
    main()
