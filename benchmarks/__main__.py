"""Runs the speed and outage benchmarks, each in a process of its own. Use a quiet machine."""

import compileall
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

# In the order of docs/performance.md.
SPEED = (
    "kafka_ingest",
    "alert_latency",
    "serving",
    "daemon",
    "replay",
    "decoding",
    "registry",
    "detector",
    "policy",
    "backends",
    "history",
)
# These give no times by the clock, so two can run at once. The longest come first.
OF_OTHER_PAGES = ("continuous_engine --runs 5", "payments", "outages", "continuous", "outcomes")


def run(part: str) -> None:
    started, command = time.monotonic(), [sys.executable, "-m", *f"benchmarks.{part}".split()]
    printed = subprocess.check_output(command, text=True)
    print(f"\n## {part} ({time.monotonic() - started:.0f} s)\n\n{printed}", end="", flush=True)


# An installed package has its bytecode, as the peers do, even under PYTHONDONTWRITEBYTECODE.
for package in ("rearm", "streams", "bandit_policy", "detector"):
    compileall.compile_dir(package, quiet=1)
# A process that compiles kernels keeps the compiler's memory, which no benchmark should count.
subprocess.run([sys.executable, "-m", "tests.support.warm_up"], check=True)

for part in SPEED:
    run(part)
with ThreadPoolExecutor(2) as pool:
    list(pool.map(run, OF_OTHER_PAGES))
