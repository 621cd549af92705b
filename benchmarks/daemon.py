"""The daemon's footprint: start-up, memory and restore with 100,000 arms, and CPU when idle."""

import tempfile
import time
from pathlib import Path

import numpy as np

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


def wait_for_events(daemon, events):
    while (Scrape(daemon.http).value("rearm_events_total") or 0) < events:
        assert daemon.process.poll() is None, daemon.log
        time.sleep(1)


def large_state(folder, arms_per_experiment):
    events, path = 50 * ARMS, folder / "rewards.jsonl"
    write_rewards(path, events, ARMS, arms_per_experiment)
    with RunningDaemon(folder, "--follow", path) as daemon:
        wait_for_events(daemon, events)
        time.sleep(10)  # for the last checkpoint
        cpu = daemon.cpu_seconds()
        time.sleep(10)
        idle, peak = (daemon.cpu_seconds() - cpu) / 10, daemon.megabytes("VmHWM")
        daemon.stop()
        started = time.perf_counter()
        daemon.start()
        restore, peak = time.perf_counter() - started, max(peak, daemon.megabytes("VmHWM"))
    shape = f"{ARMS // arms_per_experiment:,} of {arms_per_experiment:,} arms"
    print(f"| {shape} | {peak:.0f} MB | {restore:.1f} s | {idle:.1%} |")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        small = Path(scratch) / "small.jsonl"
        write_rewards(small, 1000, 4, 4)
        print("| Command | Wall time |\n|---|---|")
        print(f"| `rearm --help` | {best_of(5, '--help'):.2f} s |")
        print(f"| `rearm replay` of 1,000 rows | {best_of(3, 'replay', small):.2f} s |")
    print("\n| Experiments | Peak memory | From start to ready | Idle CPU |\n|---|---|---|---|")
    for arms_per_experiment in (ARMS, 4):
        with tempfile.TemporaryDirectory() as scratch:
            large_state(Path(scratch), arms_per_experiment)


if __name__ == "__main__":
    main()
