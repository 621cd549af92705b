import json

import pytest
from msgspec.structs import replace

from streams.events import event_id
from streams.hooks.senders import alertmanager as sender
from streams.names import joined
from tests.support.alertmanager import Alertmanager
from tests.support.outbox import AWKWARD, Shard, change, opened, resolved, updated, verdict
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
        shard.send(resolved("unknown"), opened(), updated(), resolved())
        wait_for(lambda: shard.checkpoint() or not shard.records)
    assert {alert["labels"]["incident"] for body in server.accepted() for alert in body} == {"i1"}
    assert server.requests[0].path == "/api/v2/alerts"


def test_after_an_outage_past_the_retention_only_open_incidents_fire():
    with Receiver(answer=503) as server, Shard(hooks(server, retention_seconds=0.1)) as shard:
        shard.send(opened("over"), updated("over"), opened("open"), updated("open"))
        shard.send(resolved("over"))
        assert shard.drain().dead_letters == 5
        server.answer = 200
        alerts = wait_for(server.accepted)[0]
    assert [alert["labels"]["incident"] for alert in alerts] == ["open", "open"]


def test_each_update_pages_in_a_group_of_its_own_and_all_end_together(alertmanager):
    def groups(status):
        bodies = alertmanager.receiver.accepted()
        return {body["groupKey"] for body in bodies if body["status"] == status}

    with Shard(hooks(alertmanager)) as first:
        first.send(opened())
        wait_for(lambda: groups("firing"))
        first.send(updated())
        wait_for(lambda: len(groups("firing")) == 2)
    with Shard(hooks(alertmanager), first.records) as second:
        second.send(updated(number=2, arm="c"))
        wait_for(lambda: len(groups("firing")) == 3)
        told = [alert["annotations"]["arms"] for alert in alertmanager.notified("firing")]
        assert told == ["a", "b", "c"] and not alertmanager.notified("resolved")
        assert [alert["annotations"]["arms"] for alert in alertmanager.firing()] == ["c"] * 3
        second.send(resolved())
        wait_for(lambda: groups("resolved") == groups("firing"))
    assert not alertmanager.firing()
    assert {request.path for request in alertmanager.receiver.requests} == {"/pager"}


def test_an_alert_saved_by_the_first_release_is_updated_and_resolved():
    labels = {"alertname": "RearmIncident", "experiment": "checkout", "incident": "i1"}
    saved = {"labels": labels, "annotations": {}, "started": 1.0, "over": None, "accepted": 2.0}
    records = {f"outbox/alerts/main/{event_id('checkout', 'i1')}": json.dumps(saved).encode()}
    with Receiver() as server, Shard(hooks(server), records) as shard:
        shard.send(updated(), resolved())
        shard.drain()
    old, new = server.accepted()[-1]
    assert old["labels"] == labels and new["labels"]["event"] == "i1-updated1"
    assert "resolution" in old["annotations"] and "resolution" in new["annotations"]


def test_segments_are_routed_and_grouped_by_their_parts_and_resolve_under_other_settings(tmp_path):
    def of(event, merchant, brand):
        labels = {
            "merchant": merchant,
            "card.brand": brand,
            "severity": "x",
            "team": "y",
            "商": "é",
        }
        return replace(event, experiment=joined(list(labels.values())), labels=labels)

    route = {"matchers": ['card_brand=~"amex|jcb"'], "receiver": "cards", "group_by": ["merchant"]}
    segments = [("7", "amex"), ("7", "jcb"), ("a/b", "amex"), ("7", "visa")]
    with Alertmanager(tmp_path, routes=[route]) as server:
        with Shard(hooks(server, labels={"team": "payments"})) as first:
            first.send(*(of(opened(f"i{n}"), *parts) for n, parts in enumerate(segments)))
            wait_for(lambda: len({a["fingerprint"] for a in server.notified("firing")}) == 4)
        groups = {
            (body["receiver"], body["groupLabels"].get("merchant")): len(body["alerts"])
            for body in server.receiver.accepted()
        }
        assert groups == {("cards", "7"): 2, ("cards", "a/b"): 1, ("pager", None): 1}
        (labels,) = (a["labels"] for a in server.firing() if a["labels"]["incident"] == "i2")
        assert labels == {
            **{"alertname": "RearmIncident", "incident": "i2", "severity": "critical"},
            **{"experiment": "a%2Fb/amex/x/y/é", "merchant": "a/b", "card_brand": "amex"},
            **{"team": "payments", "segment_team": "y", "segment_severity": "x", "segment_5": "é"},
        }
        with Shard(hooks(server, labels={"merchant": "all"}), first.records) as second:
            second.send(of(updated("i0"), "7.0", "amex"))
            second.send(*(resolved(f"i{n}", experiment="respelled") for n in range(4)))
            wait_for(lambda: not server.firing())


def test_a_hook_takes_any_spelling_of_its_experiments():
    with Receiver() as server, Shard(hooks(server, experiments=["7.0/visa"])) as shard:
        shard.send(opened("i1", experiment="7/visa"), opened("i2", experiment="7/amex"))
        assert shard.drain().delivered == 1
    assert server.accepted()[0][0]["labels"]["incident"] == "i1"
