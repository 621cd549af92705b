"""Kafka to metrics: events per CPU-second of `rearm run`, beside its peers on the same client."""

import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import polars as pl
from confluent_kafka import Producer

from benchmarks import kafka_peers as peers
from benchmarks.kafka_peers import PARTITIONS
from tests.support.daemon import RunningDaemon
from tests.support.kafka import Broker

EXPERIMENTS = 100
_START = 1_700_000_000_000
_OUTCOME_DELAY = 1000  # decisions, and so milliseconds
_KEYS = [b"experiment-%d" % e for e in range(EXPERIMENTS)]
_STATUS_FIELDS = '[fields]\nreward = "status"\nsuccess = "CHARGED"\nwhere = "type=payment"'
_TLS = 'tls = {{ ca = "{}", certificate = "{}", key = "{}" }}'
_NESTED_FIELDS = '[fields]\narm = "payment.gateway"\nreward = "payment.ok"\ntime = "at"'


class Backlog(NamedTuple):
    address: str
    topic: str
    events: int


class Run(NamedTuple):
    rate: float
    megabytes: float
    restart_seconds: float


def rewards(events: int, arms: int = 1000) -> pl.DataFrame:
    """A thousand a second of event time. `key` is the number of the experiment."""
    random = np.random.default_rng(0)
    arm, key = np.divmod(random.integers(arms, size=events), EXPERIMENTS)
    return pl.DataFrame({"key": key, "arm": arm}).select(
        "key",
        experiment=pl.format("experiment-{}", "key"),
        arm=pl.format("gateway-{}", "arm"),
        reward=pl.Series(random.random(events) < 0.7 + arm % 10 / 50).cast(int),
        timestamp=_START + pl.int_range(events),
    )


def nested(table: pl.DataFrame) -> pl.DataFrame:
    at = pl.from_epoch("timestamp", "ms").dt.strftime("%FT%T%.3fZ")
    return table.select("key", "experiment", payment=pl.struct(gateway="arm", ok="reward"), at=at)


def with_status(table: pl.DataFrame) -> pl.DataFrame:
    status = pl.col("reward").replace_strict({0: "FAILURE", 1: "CHARGED"})
    return table.with_columns(type=pl.lit("payment"), status=status).drop("reward")


def messages(table: pl.DataFrame) -> pl.DataFrame:
    return table.select("key", value=pl.struct(pl.exclude("key")).struct.json_encode())


def decisions_and_outcomes(table: pl.DataFrame) -> pl.DataFrame:
    """Each reward becomes two messages, a second apart. The outcome has the id but not the arm."""
    table = table.with_columns(decision_id=pl.format("request-{}", pl.col("timestamp").hash()))
    later = table.drop("arm").with_columns(pl.col("timestamp") + _OUTCOME_DELAY)
    both = (messages(t).with_columns(t["timestamp"]) for t in (table.drop("reward"), later))
    return pl.concat(both).sort("timestamp", maintain_order=True).drop("timestamp")


def fill(broker: Broker, table: pl.DataFrame, batch=500) -> Backlog:
    """Produce what `messages` gave, keyed by experiment."""
    topic = broker.topic(PARTITIONS)
    options = {"batch.num.messages": batch, "linger.ms": 500, "enable.idempotence": True}
    producer = Producer({"bootstrap.servers": broker.address, **options})
    for rows in table.iter_slices(50_000):
        for key, value in rows.iter_rows():
            producer.produce(topic, value, _KEYS[key], key % PARTITIONS)
        producer.flush()
    return Backlog(broker.address, topic, len(table))


def daemon_run(backlog: Backlog, client: str, more: str = "", ids: bool = False) -> Run:
    """Counts all threads from the first tenth of the backlog to its end, a scrape included."""
    address, topic, events = backlog
    config = f"""[kafka]
        brokers = "{address}"
        topic = "{topic}"
        group = "bench-{time.time_ns()}"
        from_beginning = true
        reader = "{client}"
        {more}"""

    def reading_after(count: float) -> tuple[int, float]:
        while True:
            assert daemon.process.poll() is None, daemon.log
            listed = daemon.http.get("/v1/experiments").json()["experiments"]
            seen = sum(experiment["events"] for experiment in listed.values())
            seen *= 2 if ids else 1  # a decision and its outcome are listed as one
            if seen >= count:
                return seen, daemon.cpu_seconds()
            time.sleep(0.25)

    with tempfile.TemporaryDirectory() as folder:
        daemon = RunningDaemon(Path(folder), config=config)
        try:
            daemon.start()
            skipped, started = reading_after(events / 10)
            assert skipped < 0.8 * events, "too little is left to time: raise --events"
            daemon.http.get("/metrics").raise_for_status()
            rate = (events - skipped) / (reading_after(events)[1] - started)
            megabytes = daemon.megabytes("VmHWM")
            daemon.stop()
            stopped = time.perf_counter()
            daemon.start()
            return Run(rate, megabytes, time.perf_counter() - stopped)
        finally:
            daemon.kill()


def _part(backlog: Backlog) -> Backlog:
    """Enough to time a peer by."""
    return backlog._replace(events=backlog.events // 5)


def _compared(client: str, peer: str, ours: float, theirs: float) -> None:
    print(f"| {client} | {peer} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.1f} |", flush=True)


def beside_peers(usual: Backlog, joined: Backlog, quix: Path | None) -> list[Run]:
    print("| Client | Peer | rearm | The peer | Ratio |\n|---|---|--:|--:|--:|")
    runs = []
    for name, client in peers.CLIENTS.items():
        runs.append(daemon_run(usual, name))
        _compared(name, "The loop", runs[-1].rate, peers.river_loop(client, *_part(usual)))
        ours = daemon_run(joined, name, ids=True).rate
        _compared(name, "With ids", ours, peers.river_loop(client, *_part(joined), True))
    name, ours = "confluent-kafka", runs[0].rate
    _compared(name, "The client alone", ours, peers.bare_client(peers.confluent_kafka, *usual))
    if quix is not None:
        command = [quix, "-P", peers.__file__, *map(str, _part(usual))]
        _compared(name, "Quix Streams", ours, float(subprocess.check_output(command)))
    return runs


def _variant(name: str, runs: list[Run]) -> None:
    rates = " | ".join(f"{run.rate:,.0f}" for run in runs)
    _, megabytes, seconds = np.max(runs, axis=0)
    print(f"| {name} | {rates} | {megabytes:.0f} MB | {seconds:.1f} s |", flush=True)


def compare(broker: Broker, events: int, quix: Path | None) -> None:
    table = rewards(events)
    usual = fill(broker, messages(table))
    runs = beside_peers(usual, fill(broker, decisions_and_outcomes(table[: events // 2])), quix)

    print(f"\n| Variant | {' | '.join(peers.CLIENTS)} | Peak memory | Restart |")
    print("|---|--:|--:|--:|--:|")
    _variant("As above", runs)
    many = fill(broker, messages(rewards(events, arms=100_000)))
    for name, backlog, more in [
        ("Batches of 5", fill(broker, messages(table[: events // 2]), batch=5), ""),
        ("ISO times, nested", fill(broker, messages(nested(table))), _NESTED_FIELDS),
        ("Filter, value map", fill(broker, messages(with_status(table))), _STATUS_FIELDS),
        ("TLS", usual._replace(address=broker.tls_address), _TLS.format(*broker.pem)),
        ("State in Kafka", usual, 'state = "kafka"'),
        ("100,000 arms", many, ""),
        ("Both", many, 'state = "kafka"'),
    ]:
        _variant(name, [daemon_run(backlog, client, more) for client in peers.CLIENTS])


@click.command()
@click.option("--events", default=3_000_000, show_default=True)
@click.option(
    "--quix",
    type=click.Path(exists=True, path_type=Path),
    envvar="QUIX_PYTHON",
    help="The Python of an environment with quixstreams and prometheus-client.",
)
def main(events: int, quix: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder), secure=True) as broker:
        compare(broker, events, quix)


if __name__ == "__main__":
    main()
