"""Decisions and scrapes over HTTP while the daemon reads flat out."""

import asyncio
import itertools
import re
import signal
import tempfile
import time
from pathlib import Path

import numpy as np
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from benchmarks.alert_latency import PARTITIONS, Traffic
from benchmarks.daemon import ARMS, write_rewards
from streams.config.settings import host_and_port
from tests.support.daemon import RunningDaemon
from tests.support.kafka import Broker
from tests.support.prometheus import Scrape

BACKLOG = 8_000_000
RATE = 1000  # requests a second
SECONDS = 4
CONNECTIONS = 32
SCRAPES = 5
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


def counted(daemon):
    text = daemon.http.get("/metrics").text
    return float(re.search(r"^rearm_events_total\S* (\S+)", text, re.MULTILINE)[1])


def decide(daemon, paths, page):
    """Return the events read a second, and the p50 and p99 of the requests."""
    before, started = counted(daemon), time.monotonic()
    took = asyncio.run(latencies(daemon.address, paths, page))
    return (counted(daemon) - before) / (time.monotonic() - started), *np.percentile(took, [50, 99])


def decisions(broker, folder):
    topic = broker.topic(PARTITIONS)
    traffic = Traffic(broker.address, topic)
    traffic.steady(BACKLOG)
    traffic.flush()
    source = "--kafka", broker.address, "--topic", topic, "--from-beginning"
    spread = [f"/v1/experiments/steady-{n}/decision" for n in range(100)]
    print("| 1,000 requests a second | Events a second | p50, ms | p99, ms | p99 / the peer's |")
    print("|---|---:|---:|---:|---:|")
    floor = None
    for name, paths, page, config in (
        ("Peer: `/healthz`, which does no work", ["/healthz"], (), None),
        ("Decisions of one experiment", spread[:1], (), None),
        ("Decisions of 100 experiments", spread, (), None),
        ("The same, with the status page open", spread, PAGE, None),
        ("The same, with bounds on two arms of each", spread, PAGE, SHARES),
    ):
        daemon = RunningDaemon(Path(tempfile.mkdtemp(dir=folder)), *source, config=config)
        try:
            daemon.start().wait_for_count(1000, "steady-99")
            rate, p50, p99 = decide(daemon, paths, page)
            assert counted(daemon) < BACKLOG, "ingest ran dry: raise BACKLOG"
        finally:
            daemon.kill()
        floor = floor or p99
        print(f"| {name} | {rate:,.0f} | {p50:.1f} | {p99:.1f} | {p99 / floor:.1f} |", flush=True)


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


def scrape_seconds(daemon):
    started = time.perf_counter()
    daemon.http.get("/metrics").raise_for_status()
    return time.perf_counter() - started


def scrapes(folder, arms_per_experiment):
    path, events = folder / "rewards.jsonl", 40 * ARMS
    folder.mkdir()
    write_rewards(path, events, ARMS, arms_per_experiment)
    daemon = RunningDaemon(folder, "--follow", path)
    try:
        daemon.start().wait_for(lambda: counted(daemon) > 8 * ARMS)
        before, started, busy = counted(daemon), time.monotonic(), []
        while len(busy) < SCRAPES and counted(daemon) < events:
            busy.append(scrape_seconds(daemon))
        rate = (counted(daemon) - before) / (time.monotonic() - started)
        daemon.wait_for(lambda: counted(daemon) == events)
        idle = np.median([scrape_seconds(daemon) for _ in range(SCRAPES)])
        peer = library_seconds(Scrape(daemon.http))
    finally:
        daemon.kill()
    shape = f"{ARMS // arms_per_experiment:,} of {arms_per_experiment:,} arms"
    figures = f"{max(busy):.3f} | {rate:,.0f} | {idle:.3f} | {peer:.3f} | {peer / idle:.1f}"
    print(f"| {shape} | {figures} |", flush=True)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        broker = Broker(Path(scratch, "kafka"))
        broker.start()
        try:
            decisions(broker, scratch)
        finally:
            broker.stop(signal.SIGKILL)
        print(
            "\n| Experiments | Longest scrape during ingest, s | Events a second meanwhile "
            "| Scrape at rest, s | Peer: prometheus_client, s | Ratio |"
        )
        print("|---|---:|---:|---:|---:|---:|")
        for arms_per_experiment in (ARMS, 4):
            scrapes(Path(scratch, str(arms_per_experiment)), arms_per_experiment)


if __name__ == "__main__":
    main()
