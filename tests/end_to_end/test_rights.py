"""The table of rights in the manual is enough on a broker that denies all else."""

import json
import re
from pathlib import Path

import pytest

from tests.support.daemon import RunningDaemon

MANUAL = Path(__file__).parents[2] / "docs" / "kafka.md"


def documented_rights(state):
    """Map each resource in the table to its rights in the column of that `state`."""
    table = re.search(r"^\| Resource \|.*?\n\n", MANUAL.read_text(), re.MULTILINE | re.DOTALL)[0]
    header, _, *rows = (line.strip("|").split("|") for line in table.strip().splitlines())
    (column,) = (i for i, title in enumerate(header) if f'"{state}"' in title)
    return {row[0].strip(): re.findall(r"\w+", row[column]) for row in rows}


@pytest.mark.parametrize("state", ["local", "kafka"])
def test_the_documented_rights_are_enough(broker, tmp_path, state):
    topic, login = broker.topic(2), broker.login()
    group, events, weights = f"rearm-{topic}", f"{topic}-events", f"{topic}-weights"
    resources = {
        "The rewards topic": ("TOPIC", topic),
        "Topic `GROUP-state`": ("TOPIC", f"{group}-state"),
        "The weights topic": ("TOPIC", weights),
        "The topics of `kafka` hooks": ("TOPIC", events),
        "Group `GROUP`": ("GROUP", group),
        "Transactional ids `GROUP-0`, `GROUP-1`, ...": ("TRANSACTIONAL_ID", f"{group}-0"),
    }
    for resource, rights in documented_rights(state).items():
        for right in rights:
            broker.allow_only(right.upper(), *resources[resource])
    if state == "local":
        broker.topic(name=events)
    config = f"""
        [kafka]
        brokers = "{login["brokers"]}"
        topic = "{topic}"
        from_beginning = true
        state = "{state}"
        weights_topic = "{weights}"
        tls.ca = "{login["tls"].ca}"
        sasl.username = "{login["sasl"].username}"
        sasl.password.file = "{login["sasl"].password.file}"

        [hooks.changes]
        type = "kafka"
        topic = "{events}"
        events = ["change"]
    """

    def published(topic, field):
        return [json.loads(record.value)[field] for record in broker.read(topic)]

    rewards = [{"arm": "a", "reward": reward} for reward in [1] * 200 + [0] * 200]
    broker.produce(topic, rewards, partitions=[0] * 400)
    with RunningDaemon(tmp_path, config=config) as daemon:
        daemon.wait_for(
            lambda: re.search(r"hook_delivered_total{.*} 1", daemon.http.get("/metrics").text)
        )
        daemon.wait_for(lambda: published(events, "type") == ["change"])
        assert daemon.stop() == 0
        # The second start finds its topics there, and restores the state.
        broker.produce(topic, rewards[-1:], partitions=[1])
        daemon.start().wait_for_count(401)
        daemon.wait_for(lambda: 401 in published(weights, "events"))
        assert daemon.status("/readyz") == 200
        assert daemon.stop() == 0
    assert "goes on after 400 events" in daemon.log
    assert "WARNING" not in daemon.log
