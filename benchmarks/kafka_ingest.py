"""Kafka to metrics: events per CPU-second of `rearm run`, beside its peers on the same topic."""

import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from confluent_kafka import Producer

from benchmarks import kafka_peers as peers
from benchmarks.kafka_peers import PARTITIONS
from tests.support.daemon import RunningDaemon
from tests.support.kafka import Broker

EXPERIMENTS = 100
_START = 1_700_000_000_000
_FLAT = b'{"experiment":"experiment-%d","arm":"gateway-%d","reward":%d,"timestamp":%d}'
_NESTED = b'{"experiment":"experiment-%d","payment":{"gateway":"gateway-%d","ok":%d},"at":"%bZ"}'
_STATUS = b'{"type":"payment",' + _FLAT[1:].replace(b'"reward":%d', b'"status":"%b"')
_STATUS_FIELDS = '[fields]\nreward = "status"\nsuccess = "CHARGED"\nwhere = "type=payment"'
_NESTED_FIELDS = '[fields]\narm = "payment.gateway"\nreward = "payment.ok"\ntime = "at"'


class Backlog(NamedTuple):
    address: str
    topic: str
    events: int


class Run(NamedTuple):
    rate: float
    megabytes: float
    restart_seconds: float


def fill(broker: Broker, events: int, arms=1000, batch=500, layout=_FLAT) -> Backlog:
    """Rewards keyed by experiment, a thousand a second of event time."""
    topic, random = broker.topic(PARTITIONS), np.random.default_rng(0)
    options = {"bootstrap.servers": broker.address, "batch.num.messages": batch, "linger.ms": 500}
    producer, keys = Producer(options), [b"experiment-%d" % e for e in range(EXPERIMENTS)]
    for first in range(0, events, 50_000):
        times = _START + np.arange(first, min(first + 50_000, events))
        arm, experiment = np.divmod(random.integers(arms, size=len(times)), EXPERIMENTS)
        reward = random.random(len(times)) < 0.7 + arm % 10 / 50
        stamps = times.astype("datetime64[ms]").astype("S23") if layout is _NESTED else times
        columns = (column.tolist() for column in (experiment, arm, reward, stamps))
        for row in zip(*columns, strict=True):
            if layout is _STATUS:
                value = layout % (*row[:2], (b"FAILURE", b"CHARGED")[row[2]], row[3])
            else:
                value = layout % row
            producer.produce(topic, value, keys[row[0]], row[0] % PARTITIONS)
        producer.flush()
    return Backlog(broker.address, topic, events)


def daemon_run(backlog: Backlog, more: str = "") -> Run:
    """Counts all threads from the first tenth of the backlog to its end, a scrape included."""
    address, topic, events = backlog
    config = f"""[kafka]
        brokers = "{address}"
        topic = "{topic}"
        group = "bench-{time.time_ns()}"
        from_beginning = true
        {more}"""

    def reading_after(count: float) -> tuple[int, float]:
        while True:
            assert daemon.process.poll() is None, daemon.log
            listed = daemon.http.get("/v1/experiments").json()["experiments"]
            if (seen := sum(experiment["events"] for experiment in listed.values())) >= count:
                return seen, daemon.cpu_seconds()
            time.sleep(0.25)

    with tempfile.TemporaryDirectory() as folder:
        daemon = RunningDaemon(Path(folder), config=config)
        try:
            daemon.start()
            skipped, started = reading_after(events / 10)
            daemon.http.get("/metrics").raise_for_status()
            rate = (events - skipped) / (reading_after(events)[1] - started)
            megabytes = daemon.megabytes("VmHWM")
            daemon.stop()
            stopped = time.perf_counter()
            daemon.start()
            return Run(rate, megabytes, time.perf_counter() - stopped)
        finally:
            daemon.kill()


def _row(work: str, run: Run, peer: str, rate: float) -> None:
    ours = f"{run.rate:,.0f} | {run.megabytes:.0f} MB | {run.restart_seconds:.1f} s"
    print(f"| {work} | {ours} | {peer} | {rate:,.0f} | {run.rate / rate:.2f} |", flush=True)


def compare(broker: Broker, events: int, quix: Path | None) -> None:
    print("| Work | Events/CPU-s | Peak memory | Restart | Peer | Its events/CPU-s | Ratio |")
    print("|---|---|---|---|---|---|---|")
    usual = fill(broker, events)
    short = usual._replace(events=events // 8)
    base = daemon_run(usual)
    _row("1,000 arms", base, "plain loop", peers.plain_loop(*short))
    _row("1,000 arms", base, "bare confluent-kafka", peers.bare_client(*usual))
    if quix is not None:
        command = [quix, "-P", peers.__file__, *map(str, short)]
        _row("1,000 arms", base, "Quix Streams", float(subprocess.check_output(command)))

    few = fill(broker, events // 4)
    run = daemon_run(few, 'reader = "kafka-python"')
    _row("Without the extra", run, "kafka-python, decoding", peers.kafka_python_and_decoding(*few))
    small = fill(broker, events // 2, batch=5)
    _row("Batches of 5", daemon_run(small), "bare confluent-kafka", peers.bare_client(*small))

    many = fill(broker, events, arms=100_000)
    for work, backlog, more in [
        ("ISO times, nested fields", fill(broker, events, layout=_NESTED), _NESTED_FIELDS),
        ("A filter and a value map", fill(broker, events, layout=_STATUS), _STATUS_FIELDS),
        ("State in Kafka", usual, 'state = "kafka"'),
        ("100,000 arms", many, ""),
        ("100,000 arms, state in Kafka", many, 'state = "kafka"'),
    ]:
        _row(work, daemon_run(backlog, more), "rearm, first row", base.rate)


@click.command()
@click.option("--events", default=3_000_000, show_default=True)
@click.option(
    "--quix",
    type=click.Path(exists=True, path_type=Path),
    envvar="QUIX_PYTHON",
    help="The Python of an environment with quixstreams and prometheus-client.",
)
def main(events: int, quix: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        compare(broker, events, quix)


if __name__ == "__main__":
    main()
