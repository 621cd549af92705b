"""Runs the speed and outage benchmarks, each in a process of its own. Use a quiet machine."""

import compileall
import subprocess
import sys
import time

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
OF_OTHER_PAGES = ("outcomes", "continuous", "continuous_engine", "outages", "payments")

# An installed package has its bytecode, as the peers do, even under PYTHONDONTWRITEBYTECODE.
for package in ("rearm", "streams", "bandit_policy", "detector"):
    compileall.compile_dir(package, quiet=1)
# A process that compiles kernels keeps the compiler's memory, which no benchmark should count.
subprocess.run([sys.executable, "-m", "tests.support.warm_up"], check=True)

for name in (*SPEED, *OF_OTHER_PAGES):
    print(f"\n## {name}\n", flush=True)
    started = time.monotonic()
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
    print(f"\nThat took {time.monotonic() - started:.0f} s.", flush=True)
