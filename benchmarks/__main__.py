"""Runs the speed and outage benchmarks, each in a process of its own. Use a quiet machine."""

import subprocess
import sys

SPEED = (
    "detector",
    "continuous",
    "continuous_engine",
    "policy",
    "backends",
    "decoding",
    "registry",
    "replay",
    "daemon",
    "history",
    "outcomes",
    "kafka_ingest",
    "serving",
    "alert_latency",
)

for name in (*SPEED, "outages", "payments"):
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
