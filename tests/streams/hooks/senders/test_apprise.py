import logging

import pytest
from apprise.plugins import pagerduty, slack

from streams.errors import UsageError
from tests.support.outbox import AWKWARD, Shard, opened, resolved, updated, verdict
from tests.support.receiver import HANG, Receiver
from tests.support.servers import free_port

SLACK = "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ"


def hooks(url, **more):
    return {"main": {"type": "apprise", "url": url, **more}}


def as_json(receiver):
    return receiver.url.replace("http", "json")


def test_pagerduty_resolves_the_alert_that_it_opened(monkeypatch):
    monkeypatch.setattr(pagerduty.NotifyPagerDuty, "request_rate_per_sec", 0)
    with Receiver() as receiver:
        monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", receiver.url)
        with Shard(hooks("pagerduty://routing@key")) as shard:
            shard.send(opened("i1"), opened("i2"), resolved("i1"), verdict())
            shard.drain()
    assert [(body["event_action"], body["dedup_key"]) for body in receiver.accepted()] == [
        ("trigger", "rearm-i1"),
        ("trigger", "rearm-i2"),
        ("resolve", "rearm-i1"),
        ("trigger", "rearm-v1"),
    ]
    assert receiver.accepted()[0]["payload"]["severity"] == "critical"


@pytest.mark.parametrize("options", ["", "?blocks=yes"])
def test_names_stay_text_in_slack(options, monkeypatch):
    with Receiver(answer=(200, {}, b"ok")) as receiver:
        monkeypatch.setattr(slack.NotifySlack, "webhook_url", receiver.url)
        with Shard(hooks(SLACK + options)) as shard:
            shard.send(opened(arm=AWKWARD, experiment=AWKWARD))
            assert shard.drain().delivered == 1
    sent = receiver.requests[0].body.decode()
    assert "&lt;!channel&gt;" in sent
    assert not any(live in sent for live in ("<!channel", "<script", "@everyone", "\\u001b"))


def test_a_storm_shares_messages():
    with Receiver() as receiver, Shard(hooks(as_json(receiver))) as shard:
        shard.send(*[opened(f"i{n}", arm=f"arm-{n}") for n in range(30)])
        assert shard.drain().delivered == 30
    lines = [line for body in receiver.accepted() for line in body["message"].splitlines()]
    assert lines == [f"checkout: arm-{n} opened." for n in range(30)]
    assert len(receiver.requests) == 2


def test_failures_are_told_apart():
    with (
        Receiver(429, HANG, 400) as receiver,
        Shard(hooks(as_json(receiver), timeout_seconds=1)) as shard,
    ):
        shard.send(opened())
        status = shard.drain()
    assert status.failures["throttled"] == status.failures["refused"] == status.dead_letters == 1
    assert status.failures["timeout"]


def test_the_url_stays_out_of_logs_and_errors(capsys, monkeypatch):
    # Not caplog, which also listens to loggers that keep their records from the root.
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler()])
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", f"http://127.0.0.1:{free_port()}")
    with Shard(hooks("pagerduty://hunter2@hunter2")) as shard:
        shard.send(opened())
        shard.fail_once()
    with pytest.raises(UsageError, match="not one that apprise understands") as caught:
        Shard(hooks("nothing://hunter2"))
    logged = capsys.readouterr().err
    assert "could not notify Pager Duty" in logged and "hunter2" not in logged + str(caught.value)


def test_an_update_is_a_message_as_loud_as_an_opening():
    with Receiver() as receiver, Shard(hooks(as_json(receiver))) as shard:
        shard.send(updated())
        shard.drain()
    (body,) = receiver.accepted()
    assert (body["title"], body["type"]) == ("rearm: incident updated in checkout", "failure")
    assert body["message"] == "checkout: b updated1."
