"""From rewards to people, through the real daemon and real receivers."""

import base64
import json
import os
import random
import time
from pathlib import Path

from standardwebhooks import Webhook

from tests.support.alertmanager import Alertmanager
from tests.support.daemon import RunningDaemon, append_events, rearm
from tests.support.receiver import HANG, Receiver

SECRET = f"whsec_{base64.b64encode(bytes(range(32))).decode()}"
SHIPPED = Path(__file__).parents[2] / "deploy" / "rearm.toml"


def payments(rate, start, count=600):
    """Two routes in turn, ten payments a second. gateway-a succeeds at `rate`."""
    chance = random.Random(rate)
    routes = [("gateway-a", rate), ("gateway-b", 0.88)] * (count // 2)
    return [
        {
            "experiment": "checkout",
            "arm": arm,
            "reward": chance.random() < p,
            "timestamp": start + n / 10,
        }
        for n, (arm, p) in enumerate(routes)
    ]


def outage(start):
    return payments(0.95, start, 2_000) + payments(0.4, start + 200)


def recovery(start, count=2_000):
    return payments(0.95, start + 260, count)


def test_an_outage_in_kafka_notifies_alertmanager_and_a_webhook_and_resolves(broker, tmp_path):
    topic, start = broker.topic(), time.time() - 460
    with (
        Alertmanager(tmp_path) as alertmanager,
        Receiver() as webhook,
        Receiver(answer=HANG) as dead,
    ):
        shipped = SHIPPED.read_text().replace("http://alertmanager:9093", alertmanager.url)
        config = (
            shipped.replace("min_firing_seconds = 65", "min_firing_seconds = 0")
            + f"""
            [hooks.dead]
            type = "webhook"
            url = "{dead.url}"
            [hooks.signed]
            type = "webhook"
            url = "{webhook.url}"
            secret = {{ env = "SECRET" }}
        """
        )
        source = "--kafka", broker.address, "--topic", topic
        env = os.environ | {"SECRET": SECRET}
        with RunningDaemon(tmp_path, *source, config=config, env=env) as daemon:
            broker.produce(topic, outage(start))
            (alert,) = daemon.wait_for(lambda: alertmanager.notified("firing"), "the page")
            daemon.wait_for(webhook.accepted, "the webhook")
            daemon.kill()
            broker.produce(topic, recovery(start))
            daemon.start()
            (ended,) = daemon.wait_for(lambda: alertmanager.notified("resolved"), "the all-clear")
            daemon.wait_for(lambda: "reason" in webhook.accepted()[-1], "the resolution")
            assert daemon.stop() == 0 and SECRET not in daemon.log

    verified = [Webhook(SECRET).verify(sent.body, sent.headers) for sent in webhook.requests]
    opened, resolved = {event["id"]: event for event in verified}.values()
    assert (opened["type"], opened["arms"]) == ("incident.opened", ["gateway-a"])
    assert (resolved["type"], resolved["reason"]) == ("incident.resolved", "recovered")
    assert opened["incident"] == resolved["incident"] == alert["labels"]["incident"]
    assert alert["annotations"]["summary"] == opened["summary"]
    assert ended["labels"] == alert["labels"] and len(alertmanager.notified("firing")) == 1


def test_a_backlog_pages_only_for_the_open_incident_and_dead_letters_can_be_resent(tmp_path):
    rewards, long_ago = tmp_path / "rewards.jsonl", time.time() - 30 * 86_400
    # An old log's clock stops with its last event, so the wait for a relapse must end within it.
    append_events(rewards, outage(long_ago) + recovery(long_ago, 6_000))
    append_events(rewards, [event | {"experiment": "search"} for event in outage(long_ago)])
    (tmp_path / "token").write_text("letmein")
    with Receiver(410, 410) as webhook:
        config = f"""
            token = {{ file = "{tmp_path / "token"}" }}
            hooks.main = {{ type = "webhook", url = "{webhook.url}" }}
            hooks.other = {{ type = "webhook", url = "{webhook.url}" }}
        """
        with RunningDaemon(tmp_path, "--follow", rewards, config=config) as daemon:

            def hooks(*words):
                where = "--config", tmp_path / "rearm.toml", "--listen", daemon.address
                return rearm("hooks", *words, *where)

            daemon.wait_for(lambda: hooks("dead").stdout.count("\n") == 2, "two dead letters")
            letter = json.loads(hooks("dead", "main").stdout)
            assert (letter["hook"], letter["event"]["experiment"]) == ("main", "search")
            assert hooks("resend", "mane").returncode == 2
            assert hooks("resend", "main").stdout == "Dead letters queued again: 1\n"
            assert daemon.wait_for(webhook.accepted) == [letter["event"]]
            assert hooks("discard").stdout == "Dead letters deleted: 1\n"
            assert daemon.http.post("/v1/dead-letters/resend").status_code == 401
    assert len(webhook.requests) == 3
