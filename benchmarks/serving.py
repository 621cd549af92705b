"""Decisions over HTTP while the daemon reads flat out."""

import asyncio
import itertools
import re
import signal
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.alert_latency import PARTITIONS, Traffic
from benchmarks.daemon import counted
from streams.config.settings import host_and_port
from tests.support.daemon import RunningDaemon
from tests.support.kafka import Broker

BACKLOG = 10_000_000
RATE = 1000  # requests a second
SECONDS = 4
CONNECTIONS = 32
SHARES = "defaults.shares = { arm-0.max = 0.05, arm-1.min = 0.3 }"
# What the status page asks for while it shows an experiment, in order.
PAGE = (
    "/v1/status",
    "/v1/experiments/steady-0?limit=50",
    "/v1/incidents?experiment=steady-0&limit=100",
    "/v1/experiments/steady-0/history?last=86400",
    "/v1/experiments?limit=50",
    "/v1/incidents?state=open&limit=1",
)
PAGE_SECONDS = 1  # the page itself pauses for twice as long


async def latencies(address, paths, page):
    """Count from when each request was due, so that a stall cannot hide those behind it."""
    idle = asyncio.Queue()
    for _ in range(CONNECTIONS):
        idle.put_nowait(await asyncio.open_connection(*host_and_port(address)))

    async def ask(path, due):
        reader, writer = await idle.get()
        writer.write(f"GET {path} HTTP/1.1\r\nhost: {address}\r\n\r\n".encode())
        head = await reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), head
        await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        idle.put_nowait((reader, writer))
        return time.monotonic() - due

    async def keep_page_open():
        for _ in range(SECONDS // PAGE_SECONDS):
            for path in page:
                await ask(path, 0.0)
            await asyncio.sleep(PAGE_SECONDS)

    requests, started = [], time.monotonic()
    browser = asyncio.create_task(keep_page_open())
    for number, path in zip(range(RATE * SECONDS), itertools.cycle(paths)):
        due = started + number / RATE
        await asyncio.sleep(due - time.monotonic())
        requests.append(asyncio.create_task(ask(path, due)))
    took = await asyncio.gather(*requests)
    await browser
    return 1000 * np.array(took)


def events_read(daemon):
    return counted(daemon.http.get("/metrics").text)


def decide(daemon, paths, page):
    """Return the events read a second, and the p50 and p99 of the requests."""
    before, started = events_read(daemon), time.monotonic()
    took = asyncio.run(latencies(daemon.address, paths, page))
    rate = (events_read(daemon) - before) / (time.monotonic() - started)
    return rate, *np.percentile(took, [50, 99])


def decisions(broker, folder):
    topic = broker.topic(PARTITIONS)
    traffic = Traffic(broker.address, topic)
    traffic.steady(BACKLOG)
    traffic.flush()
    source = "--kafka", broker.address, "--topic", topic, "--from-beginning"
    spread = [f"/v1/experiments/steady-{n}/decision" for n in range(100)]
    print("| Work | p50, ms | p99, ms |\n|---|--:|--:|")
    rates = []
    for name, paths, page, config in (
        ("A decision", spread, (), None),
        ("With the status page open", spread, PAGE, None),
        ("With bounds too", spread, PAGE, SHARES),
        ("Peer: `/healthz`", ["/healthz"], (), None),
    ):
        daemon = RunningDaemon(Path(tempfile.mkdtemp(dir=folder)), *source, config=config)
        try:
            daemon.start().wait_for_count(1000, "steady-99")
            rate, p50, p99 = decide(daemon, paths, page)
            assert events_read(daemon) < BACKLOG, "ingest ran dry: raise BACKLOG"
        finally:
            daemon.kill()
        rates.append(rate)
        print(f"| {name} | {p50:.1f} | {p99:.1f} |", flush=True)
    print(f"\nIngest went on at {min(rates):,.0f} to {max(rates):,.0f} events a second.")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        broker = Broker(Path(scratch, "kafka"))
        broker.start()
        try:
            decisions(broker, scratch)
        finally:
            broker.stop(signal.SIGKILL)


if __name__ == "__main__":
    main()
