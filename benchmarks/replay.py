"""`rearm replay` and `rearm.replay`, beside a loop of `csv` or polars and river's ADWIN.

The number of rows may be given as an argument.
"""

import os
import subprocess
import sys
import tempfile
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


# It prints the CPU seconds from `import rearm` to the result, with the frame already in memory.
FROM_PYTHON = """
import sys, time

data, kind = sys.argv[1:]
if kind != "path":
    import polars as pl

    data = pl.read_parquet(data)
if kind == "pandas":
    import pandas as pd

    data = pd.DataFrame({column.name: column.to_numpy() for column in data})
started = time.process_time()
import rearm

rearm.replay(data).incidents
print(time.process_time() - started)
"""


def measure(*command: str | Path) -> tuple[float, float]:
    """Return the CPU seconds and the peak megabytes of the better of two runs."""
    runs = []
    for _ in range(2):
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"{command[0]} failed")
        runs.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return min(runs)


def from_python(path: Path, kind: str) -> float:
    command = [sys.executable, "-c", FROM_PYTHON, path, kind]
    return min(float(subprocess.check_output(command)) for _ in range(2))


def _row(work: str, ours: float, theirs: float) -> None:
    print(f"| {work} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.1f} |", flush=True)


def main(rows: int = 10_000_000) -> None:
    print("| Work | rearm | The peer | Ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        csv, parquet = Path(folder, "rewards.csv"), Path(folder, "rewards.csv.parquet")
        most = 0.0
        for size, kind, path, loop in (
            (10_000, "CSV", csv, PLAIN_LOOP),
            (rows, "CSV", csv, PLAIN_LOOP),
            (rows, "Parquet", parquet, PARQUET_LOOP),
        ):
            if path is csv:
                subprocess.run([sys.executable, "-c", WRITE_LOG, csv, str(size)], check=True)
            ours, megabytes = measure(sys.executable, "-m", "streams", "replay", path)
            theirs, _ = measure(sys.executable, "-c", loop, path)
            _row(f"{size:,} rows of {kind}", ours, theirs)
            most = max(most, megabytes)
        for kind in ("path", "polars", "pandas"):
            _row(f"`rearm.replay`, {kind}", from_python(parquet, kind), theirs)
    print(f"\nThe command takes at most {most:.0f} MB.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
