import pytest

from streams.hooks.senders import alertmanager as sender
from tests.support.alertmanager import Alertmanager
from tests.support.outbox import AWKWARD, Shard, change, opened, resolved, verdict
from tests.support.receiver import Receiver
from tests.support.servers import wait_for


@pytest.fixture
def alertmanager(tmp_path):
    with Alertmanager(tmp_path, group_wait="1s") as running:
        yield running


def hooks(server, **more):
    quick = {"repeat_seconds": 0.2, "min_firing_seconds": 0}
    return {"main": {"type": "alertmanager", "url": server.url} | quick | more}


def test_an_incident_fires_through_restarts_of_both_sides_and_resolves(alertmanager):
    with Shard(hooks(alertmanager, labels={"team": "payments"})) as first:
        first.send(opened(arm=AWKWARD, experiment=AWKWARD))
        (alert,) = wait_for(lambda: alertmanager.notified("firing"))
    assert alert["annotations"]["arms"] == AWKWARD
    assert alertmanager.receiver.requests[0].path == "/pager"
    assert alert["labels"] == {
        "alertname": "RearmIncident",
        "experiment": AWKWARD,
        "incident": "i1",
        "severity": "critical",
        "team": "payments",
    }
    alertmanager.stop()
    alertmanager.start()
    assert not alertmanager.firing()
    with Shard(hooks(alertmanager, labels={"team": "renamed"}), first.records) as second:
        wait_for(lambda: len(alertmanager.notified("firing")) == 2)
        second.send(resolved(experiment=AWKWARD))
        (ended,) = wait_for(lambda: alertmanager.notified("resolved"))
    assert ended["labels"] == alert["labels"] and "resolved" in ended["annotations"]["resolution"]


def test_what_is_over_before_the_group_wait_still_notifies(alertmanager):
    events = ["incident.opened", "incident.resolved", "verdict", "change"]
    with Shard(hooks(alertmanager, min_firing_seconds=5, events=events)) as shard:
        shard.send(opened(), resolved(), verdict(), change())
        wait_for(lambda: len(alertmanager.notified("resolved")) == 3)
    names = {alert["labels"]["alertname"] for alert in alertmanager.notified("firing")}
    assert names == {"RearmIncident", "RearmVerdict", "RearmChange"}


def test_ended_alerts_leave_the_state(monkeypatch):
    monkeypatch.setattr(sender, "_RESOLVED_REPEAT_SECONDS", 0.1)
    with Receiver() as server, Shard(hooks(server)) as shard:
        shard.send(resolved("unknown"), opened(), resolved())
        wait_for(lambda: shard.checkpoint() or not shard.records)
    assert {alert["labels"]["incident"] for body in server.accepted() for alert in body} == {"i1"}
    assert server.requests[0].path == "/api/v2/alerts"


def test_after_an_outage_past_the_retention_only_open_incidents_fire():
    with Receiver(answer=503) as server, Shard(hooks(server, retention_seconds=0.1)) as shard:
        shard.send(opened("over"), opened("open"), resolved("over"))
        assert shard.drain().dead_letters == 3
        server.answer = 200
        (alert,) = wait_for(server.accepted)[0]
    assert alert["labels"]["incident"] == "open"
