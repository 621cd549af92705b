"""The daemon's footprint with 100,000 arms: memory, restart, CPU when idle, and scrapes."""

import re
import tempfile
import time
from pathlib import Path

import numpy as np
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from tests.support.daemon import RunningDaemon, rearm
from tests.support.prometheus import Scrape

ARMS = 100_000


def best_of(runs, *arguments):
    seconds = []
    for _ in range(runs):
        started = time.perf_counter()
        rearm(*arguments, check=True)
        seconds.append(time.perf_counter() - started)
    return min(seconds)


def write_rewards(path, events, arms, arms_per_experiment, start=0):
    random = np.random.default_rng()
    with path.open("a") as file:
        for first in range(start, start + events, 100_000):
            size = min(100_000, start + events - first)
            rows = random.integers(0, arms, size).tolist(), (random.random(size) < 0.8).tolist()
            file.writelines(
                f'{{"experiment":"e{arm // arms_per_experiment}","arm":"arm-{arm}",'
                f'"reward":{reward:d},"timestamp":{1_700_000_000_000 + row}}}\n'
                for row, (arm, reward) in enumerate(zip(*rows, strict=True), first)
            )


def library_seconds(scrape):
    """How long prometheus_client takes merely to write the same series."""
    registry, gauges = CollectorRegistry(), {}
    for sample in scrape.samples:
        if sample.labels:
            if sample.name not in gauges:
                gauges[sample.name] = Gauge(sample.name, "", sample.labels, registry=registry)
            gauges[sample.name].labels(**sample.labels).set(sample.value)
    started = time.perf_counter()
    generate_latest(registry)
    return time.perf_counter() - started


def timed_scrape(daemon):
    started = time.perf_counter()
    text = daemon.http.get("/metrics").raise_for_status().text
    return time.perf_counter() - started, text


def counted(metrics):
    return float(re.search(r"^rearm_events_total\S* (\S+)", metrics, re.MULTILINE)[1])


def scrapes_until(daemon, events):
    """Return how long each scrape took, until one showed that many events."""
    took = []
    while True:
        assert daemon.process.poll() is None, daemon.log
        seconds, text = timed_scrape(daemon)
        took.append(seconds)
        if counted(text) >= events:
            return took
        time.sleep(1)


def large_state(folder, arms_per_experiment):
    events, path = 50 * ARMS, folder / "rewards.jsonl"
    write_rewards(path, events, ARMS, arms_per_experiment)
    with RunningDaemon(folder, "--follow", path) as daemon:
        busy = np.median(scrapes_until(daemon, events))
        time.sleep(10)  # for the last checkpoint
        cpu = daemon.cpu_seconds()
        time.sleep(5)
        idle, peak = (daemon.cpu_seconds() - cpu) / 5, daemon.megabytes("VmHWM")
        rest = np.median([timed_scrape(daemon)[0] for _ in range(5)])
        peer = library_seconds(Scrape(daemon.http))
        daemon.stop()
        started = time.perf_counter()
        daemon.start()
        restore, peak = time.perf_counter() - started, max(peak, daemon.megabytes("VmHWM"))
    figures = f"{peak:.0f} MB | {restore:.1f} s | {idle:.1%} | {busy:.2f} | {rest:.2f} | {peer:.2f}"
    print(f"| {ARMS // arms_per_experiment:,} | {figures} |", flush=True)


def main():
    print("| Experiments | Peak memory | Restart | Idle CPU | Busy scrape | At rest | Peer |")
    print("|--:" * 7 + "|")
    for arms_per_experiment in (ARMS, 4):
        with tempfile.TemporaryDirectory() as scratch:
            large_state(Path(scratch), arms_per_experiment)
    print(f"\n`rearm --help` takes {best_of(5, '--help'):.2f} s.")


if __name__ == "__main__":
    main()
