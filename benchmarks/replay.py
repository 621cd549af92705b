"""`rearm replay` as a whole process, beside a loop of `csv` or polars and river's ADWIN.

The number of rows may be given as an argument.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PLAIN_LOOP = """
import collections, csv, sys
from river.drift import ADWIN

detectors, alarms = collections.defaultdict(ADWIN), 0
for row in csv.DictReader(open(sys.argv[1], newline="")):
    detector = detectors[row["arm"]]
    detector.update(float(row["reward"]))
    alarms += detector.drift_detected
print(alarms)
"""

PARQUET_LOOP = """
import collections, sys
import polars as pl
from river.drift import ADWIN

detectors, alarms = collections.defaultdict(ADWIN), 0
for arm, reward in pl.read_parquet(sys.argv[1], columns=["arm", "reward"]).iter_rows():
    detector = detectors[arm]
    detector.update(reward)
    alarms += detector.drift_detected
print(alarms)
"""

# In a process of its own, since a child's peak memory starts from that of its parent.
WRITE_LOG = """
import sys
import numpy as np, polars as pl

rows, rng = int(sys.argv[2]), np.random.default_rng(1)
arm = rng.integers(100, size=rows)
mean = np.where((arm < 10) & (np.arange(rows) > rows // 2), 0.7, 0.9)
table = pl.DataFrame({"ms": 1_700_000_000_000 + 100 * np.arange(rows), "arm": arm}).select(
    timestamp=pl.from_epoch("ms", "ms"),
    arm=pl.format("gateway-{}", "arm"),
    reward=pl.Series((rng.random(rows) < mean).astype(int)),
)
table.write_csv(sys.argv[1], datetime_format="%Y-%m-%dT%H:%M:%S%.3fZ")
table.write_parquet(sys.argv[1] + ".parquet")
"""


def measure(*command: str | Path) -> tuple[float, float, float]:
    """Return seconds on the clock, seconds of CPU and peak megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command[0]} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(rows: int = 10_000_000) -> None:
    rearm = Path(sys.executable).with_name("rearm")
    print("| `replay` | rearm | A loop with ADWIN | Ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        csv = Path(folder, "rewards.csv")
        for size in (10_000, rows):
            measure(sys.executable, "-c", WRITE_LOG, csv, str(size))
            for path, loop in ((csv, PLAIN_LOOP), (Path(f"{csv}.parquet"), PARQUET_LOOP)):
                measure(rearm, "replay", path)  # fills the caches of kernels and of the disk
                ours = measure(rearm, "replay", path)
                theirs = measure(sys.executable, "-c", loop, path)
                label = f"{size:,} rows, {path.suffix[1:]}, {path.stat().st_size / 2**20:,.1f} MB"
                units = "seconds", "CPU seconds", "MB"
                for unit, our, their in zip(units, ours, theirs, strict=True):
                    print(f"| {label}: {unit} | {our:,.2f} | {their:,.2f} | {their / our:.1f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
