"""What ids cost a daemon that follows a file, and what ten million waiting decisions take."""

import tempfile
import time
from pathlib import Path

import click
import numpy as np
import polars as pl

from streams.batch import Batch
from streams.config.settings import Settings
from streams.engine.engine import Engine
from tests.support.daemon import RunningDaemon

_BATCH = 10_000


def _megabytes(field: str) -> float:
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0]) / 1024


def waiting(decisions: int) -> None:
    engine, random, names = Engine(Settings()), np.random.default_rng(0), [("e", "a"), ("e", "b")]
    ids = random.integers(1, 2**63, decisions + _BATCH)

    def process(rows: np.ndarray, reward: float) -> None:
        ones, times = np.ones(len(rows)), 1.7e9 + 500 * rows / decisions
        engine.process(Batch(names, rows % 2, ones, reward * ones, times, rows, id=ids[rows]))

    def checkpoint() -> tuple[float, float]:
        started = time.process_time()
        size = sum(len(record or b"") for record in engine.pending().records.values())
        return 1e3 * (time.process_time() - started), size / 1e3

    print("| Waiting | Memory | A checkpoint after 1,000 outcomes |\n|--:|--:|--:|")
    process(np.arange(_BATCH), np.nan)
    checkpoint()
    before = _megabytes("VmRSS")
    for count in range(2 * _BATCH, decisions + 1, _BATCH):
        process(np.arange(count - _BATCH, count), np.nan)
        checkpoint()
        if count in (decisions // 100, decisions // 10, decisions):
            process(random.integers(1, count, 1_000), 1.0)
            cost = "{:.1f} ms, {:.0f} kB".format(*checkpoint())
            print(f"| {count:,} | {_megabytes('VmHWM') - before:,.0f} MB | {cost} |", flush=True)


def _rate(table: pl.DataFrame) -> float:
    """Return the events a CPU-second, after the first tenth."""
    with tempfile.TemporaryDirectory() as folder:
        table.write_ndjson(path := Path(folder, "rewards.jsonl"))
        with RunningDaemon(Path(folder), "--follow", path) as daemon:
            readings = []
            for goal in (len(table) / 10, len(table)):
                while True:
                    listed = daemon.http.get("/v1/experiments").json()["experiments"].values()
                    if (seen := sum(each["events"] for each in listed)) >= goal:
                        break
                    time.sleep(0.1)
                readings.append((seen, daemon.cpu_seconds()))
    events, seconds = np.diff(readings, axis=0)[0]
    return float(events / seconds)


def ingest(events: int) -> None:
    random = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "experiment": random.integers(100, size=events),
            "arm": random.integers(10, size=events),
            "reward": (random.random(events) < 0.9).astype(int),
            "timestamp": 1_700_000_000_000 + np.arange(events),
            "request": random.integers(2**62, size=events),
        }
    ).with_columns(pl.format("request-{}", "request").alias("request"))
    plain, with_ids = _rate(table), _rate(table.rename({"request": "decision_id"}))
    print("\n| Following a file | Events a CPU-second | Ratio |\n|---|--:|--:|")
    print(f"| Ids that are not read | {plain:,.0f} | |")
    print(f"| An id on every event | {with_ids:,.0f} | {with_ids / plain:.2f} |")


@click.command()
@click.option("--decisions", default=10_000_000, show_default=True)
@click.option("--events", default=6_000_000, show_default=True)
def main(decisions: int, events: int) -> None:
    waiting(decisions)
    ingest(events)


if __name__ == "__main__":
    main()
