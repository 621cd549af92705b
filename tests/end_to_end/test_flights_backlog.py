"""The main path with real parts: real rows, a real broker, a crash and a real Prometheus."""

import csv
import gzip
import itertools
import json
from collections import Counter
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

from tests.support.daemon import RunningDaemon, append_events, rearm
from tests.support.prometheus import Prometheus, Scrape

FLIGHTS = Path(__file__).parents[2] / "examples" / "flights-2013-h1.csv.gz"
FIELDS = ["--arm", "carrier", "--reward", "on_time"]


def flights(count):
    """Rows with distinct times, so that there is only one right order."""
    with gzip.open(FLIGHTS, "rt") as file:
        rows, latest = list(itertools.islice(csv.DictReader(file), count)), 0
    for row in rows:
        latest = max(latest + 1, datetime.fromisoformat(row["timestamp"]).timestamp())
        row.update(timestamp=latest, on_time=int(row["on_time"]))
    return rows


@pytest.mark.parametrize("reader", ["kafka-python", "confluent-kafka"])
def test_a_backlog_read_through_a_crash_agrees_with_replay(broker, tmp_path, reader):
    rows, random = flights(40_000), np.random.default_rng(1)
    append_events(tmp_path / "flights.jsonl", rows)
    replayed = rearm("replay", tmp_path / "flights.jsonl", *FIELDS, "--json").stdout.splitlines()
    changes = [event for event in map(json.loads, replayed) if event["type"] == "change"]
    assert len(changes) > 50

    topic, output = broker.topic(partitions=6), broker.topic()

    def produce(part):
        times = [row["timestamp"] for row in part]
        broker.produce(topic, part, times=times, partitions=random.integers(0, 6, len(part)))

    config = f"""
        kafka.reader = "{reader}"
        hooks.output = {{ type = "kafka", topic = "{output}", events = ["change"] }}
    """
    source = ["--kafka", broker.address, "--topic", topic, "--from-beginning"]
    # The rest is written while the daemon is dead, so the kill comes midway however quick it is.
    produce(rows[:25_000])
    with RunningDaemon(tmp_path, *source, *FIELDS, config=config) as daemon:
        daemon.wait_for(lambda: Scrape(daemon.http).value("rearm_hook_delivered_total"), "a change")
        daemon.kill()
        produce(rows[25_000:])
        daemon.start().wait_for_count(len(rows))
        assert "goes on after" in daemon.log

        counts = Counter(row["carrier"] for row in rows)
        assert daemon.counts() == counts

        def sent():
            events = (json.loads(record.value) for record in broker.read(output))
            return list({event["id"]: event for event in events}.values())

        daemon.wait_for(lambda: len(sent()) >= len(changes), "every change")
        assert sent() == changes

        with Prometheus(tmp_path, daemon.address) as prometheus:
            assert prometheus.by("arm", "rearm_arm_rewards_total") == counts
            changed = prometheus.by("arm", "rearm_arm_changes_total > 0")
            assert changed == Counter(change["arm"] for change in changes)
