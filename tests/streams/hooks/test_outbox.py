import random
import time

import pytest

from streams.errors import FatalError
from tests.support.outbox import Shard, change, opened, resolved, updated, verdict
from tests.support.receiver import HANG, Receiver
from tests.support.servers import free_port, wait_for

DAY = 86_400


def webhook(receiver, name="main", **more):
    return {name: {"type": "webhook", "url": receiver.url, **more}}


def ids(receiver):
    return [event["id"] for event in receiver.accepted()]


def dead_ids(shard):
    return [letter.event.id for letter in shard.outbox.dead_letters()]


def test_only_checkpointed_events_are_sent():
    with Receiver() as receiver, Shard(webhook(receiver)) as shard:
        outbox = shard.outbox
        assert not outbox.urgent
        outbox.add([verdict("first")], caught_up=True)
        assert outbox.urgent
        outbox.pending()
        outbox.add([verdict("second")], caught_up=True)
        time.sleep(0.2)
        assert not receiver.requests
        outbox.committed()
        wait_for(lambda: shard.status().delivered)
        time.sleep(0.2)
        assert ids(receiver) == ["first"] and outbox.urgent


def test_delivered_events_leave_the_state():
    with Receiver() as receiver, Shard(webhook(receiver)) as shard:
        shard.send(opened(), resolved())
        assert shard.drain().delivered == 2
        assert not shard.outbox.urgent
    assert shard.records == {}


def test_events_of_a_refused_checkpoint_count_as_delivered_with_the_next():
    kafka = {"brokers": f"127.0.0.1:{free_port()}", "topic": "rewards"}
    with Shard({"main": {"type": "kafka", "topic": "out"}}, publishes=True, kafka=kafka) as shard:
        shard.outbox.add([opened()], caught_up=True)
        assert shard.outbox.pending().messages  # which the store keeps, if it refuses
        shard.send(resolved())
        assert shard.status().delivered == 2


def test_each_hook_chooses_its_events():
    events = [change(), opened(), verdict(), verdict("v2", experiment="search")]
    with Receiver() as usual, Receiver() as changes, Receiver() as search:
        hooks = webhook(usual) | webhook(changes, "changes", events=["change"])
        with Shard(hooks | webhook(search, "search", experiments=["search"])) as shard:
            shard.send(*events)
            for hook in ("main", "changes", "search"):
                shard.drain(hook)
    assert (ids(usual), ids(changes), ids(search)) == (["i1-opened", "v1", "v2"], ["c1"], ["v2"])


def test_a_receiver_that_fails_hangs_and_returns_gets_everything_in_order():
    with (
        Receiver(500, HANG, 429, 200, 404, 302) as receiver,
        Shard(webhook(receiver, timeout_seconds=1)) as shard,
    ):
        shard.send(opened(), verdict(), resolved())
        failures = shard.drain().failures
    assert list(dict.fromkeys(ids(receiver))) == ["i1-opened", "v1", "i1-resolved"]
    assert (failures["error"], failures["throttled"]) == (3, 1) and failures["timeout"]
    assert {request.headers["webhook-id"] for request in receiver.requests[:4]} == {"i1-opened"}


def test_a_receiver_that_starts_late_gets_what_waited():
    port = free_port()
    with Shard({"main": {"type": "webhook", "url": f"http://127.0.0.1:{port}"}}) as shard:
        shard.send(opened())
        assert shard.fail_once() == {"unreachable"}
        assert shard.status().oldest_waiting <= time.time()
        with Receiver(port=port) as receiver:
            assert shard.drain().oldest_waiting is None
    assert ids(receiver) == ["i1-opened"]


def test_a_hanging_hook_delays_neither_other_hooks_nor_closing():
    with Receiver(answer=HANG) as stuck, Receiver() as fine:
        with Shard(webhook(stuck, "stuck", timeout_seconds=600) | webhook(fine)) as shard:
            shard.send(opened(), resolved())
            assert shard.drain().delivered == 2
            wait_for(lambda: stuck.requests)
        assert shard.status("stuck").waiting == 2


def test_a_restart_sends_what_was_left_and_nothing_else():
    with Receiver(200, answer=503) as receiver:
        with Shard(webhook(receiver, "a/b")) as first:
            first.send(*[verdict(f"v{n}") for n in range(12)])
            first.fail_once("a/b")
        receiver.answer = 200
        with Shard(webhook(receiver, "a/b"), first.records) as second:
            second.send(verdict("v12"))
            second.drain("a/b")
    assert ids(receiver) == [f"v{n}" for n in range(13)]


def test_kills_at_random_moments_lose_nothing():
    chance, records = random.Random(1), {}
    with Receiver(*chance.choices([200, 200, 500], k=60)) as receiver:
        for run in range(8):
            with Shard(webhook(receiver), records) as shard:
                for n in range(5 * run, 5 * run + 5):
                    shard.send(verdict(f"v{n}"))
                    time.sleep(chance.random() / 100)
                records = shard.records  # what a kill would leave
        with Shard(webhook(receiver), records) as shard:
            shard.drain()
    assert list(dict.fromkeys(ids(receiver))) == [f"v{n}" for n in range(40)]


def test_a_refused_event_steps_aside_and_can_be_sent_after_a_restart():
    with Receiver(400) as receiver:
        with Shard(webhook(receiver)) as first:
            first.send(verdict("bad"), verdict("good"))
            assert first.drain().dead_letters == 1
        with Shard(webhook(receiver), first.records) as second:
            (letter,) = second.outbox.dead_letters()
            assert (letter.hook, letter.reason) == ("main", "refused: HTTP 400")
            assert (second.outbox.resend("other"), second.outbox.resend(None)) == (0, 1)
            assert second.drain().dead_letters == 0
    assert ids(receiver) == ["good", "bad"] and second.records == {}


def test_an_opening_that_is_sent_again_is_followed_by_its_resolution():
    with Receiver(410) as receiver, Shard(webhook(receiver)) as shard:
        shard.send(opened(), resolved())
        shard.drain()
        shard.outbox.resend("main")
        assert shard.drain().dead_letters == 0
    assert ids(receiver) == ["i1-resolved", "i1-opened", "i1-resolved"]


def test_dead_letters_go_ahead_of_those_that_wait():
    with Receiver(400, answer=503) as receiver, Shard(webhook(receiver)) as shard:
        shard.send(opened(), resolved())
        wait_for(lambda: len(receiver.requests) > 1)
        shard.outbox.resend(None)
        receiver.answer = 200
        shard.drain()
    assert ids(receiver)[-2:] == ["i1-opened", "i1-resolved"]


def test_events_that_outlast_the_retention_become_dead_letters():
    with Receiver(answer=503) as down, Shard(webhook(down, retention_seconds=0.1)) as shard:
        shard.send(verdict("v1"), verdict("v2"))
        shard.drain()
        assert dead_ids(shard) == ["v1", "v2"]
        assert shard.outbox.dead_letters()[0].reason == "expired: HTTP 503"
        assert shard.outbox.discard(None) == 2
    assert shard.records == {}


def test_a_full_outbox_keeps_the_newest_and_counts_the_rest(caplog):
    with Receiver(answer=503) as down, Shard(webhook(down), limits={"outbox_events": 3}) as shard:
        shard.send(*[verdict(f"v{n}") for n in range(10)])
        status = shard.status()
    assert (status.waiting, status.dead_letters, status.dropped) == (3, 3, 4)
    assert dead_ids(shard) == ["v4", "v5", "v6"] and len(shard.records) == 6
    assert "4 dead letters dropped" in caplog.text


def test_a_removed_hook_leaves_dead_letters_and_a_new_one_starts_empty():
    with Receiver(answer=503) as old, Receiver() as new:
        with Shard(webhook(old)) as first:
            first.send(verdict("v1"))
        with Shard(webhook(new, "new"), first.records) as second:
            second.send(verdict("v2"))
            second.drain("new")
            assert dead_ids(second) == ["v1"] and second.outbox.resend(None) == 0
        old.answer = 200
        with Shard(webhook(old), second.records) as third:
            assert third.outbox.resend(None) == 1
            third.drain()
    assert (ids(old), ids(new)) == (["v1"], ["v2"])


def test_a_damaged_record_is_fatal():
    with pytest.raises(FatalError, match="hook 'main' is damaged"):
        Shard({}, {"outbox/waiting/main/1": b'{"number": "\xff'})


@pytest.mark.parametrize("age", [DAY, None])
def test_a_backlog_pages_only_for_what_is_still_open(age):
    with Receiver() as pager, Receiver() as log:
        hooks = webhook(pager) | webhook(log, "log", catch_up_seconds=0)
        with Shard(hooks) as first:
            first.send(opened("over", age=age), opened("open", age=age), verdict(), caught_up=False)
            first.drain("log")
        with Shard(hooks, first.records) as second:
            second.send(resolved("over", age=age), caught_up=False)
            second.drain("log")
            assert not pager.requests
            second.send()
            assert second.drain().skipped == 1
    assert ids(pager) == ["open-opened", "v1"]
    assert ids(log) == ["over-opened", "open-opened", "v1", "over-resolved"]


@pytest.mark.parametrize("age", [DAY, None])
def test_a_backlog_that_fits_in_one_poll_does_not_page(age):
    with Receiver() as pager, Shard(webhook(pager, events=["incident.opened"])) as shard:
        shard.send(opened(age=age), resolved(age=age))
        assert shard.drain().skipped == 1 and not pager.requests


def test_a_recent_incident_pages_at_once_in_spite_of_lag():
    with Receiver() as pager, Shard(webhook(pager)) as shard:
        shard.send(opened(age=60), resolved(), caught_up=False)
        shard.drain()
    assert ids(pager) == ["i1-opened", "i1-resolved"]


def test_a_daemon_that_never_catches_up_still_pages_and_resolves():
    with Receiver() as pager, Shard(webhook(pager, catch_up_seconds=0.2)) as shard:
        shard.send(opened(age=DAY), caught_up=False)
        wait_for(lambda: shard.send(caught_up=False) or pager.requests)
        shard.send(resolved(age=DAY), caught_up=False)
        shard.drain()
    assert ids(pager) == ["i1-opened", "i1-resolved"]


def test_an_opening_that_was_sent_is_not_held_again_after_a_kill():
    with Receiver() as pager:
        with Shard(webhook(pager)) as first:
            first.send(opened(age=DAY), caught_up=False)
            first.outbox.add([], caught_up=True)
            time.sleep(0.2)
            assert first.outbox.urgent and not pager.requests
            first.checkpoint()
            left_by_a_kill = first.records
            first.drain()
        with Shard(webhook(pager), left_by_a_kill) as second:
            second.send(resolved(age=DAY), caught_up=False)
            second.drain()
    assert ids(pager) == ["i1-opened", "i1-opened", "i1-resolved"]


@pytest.mark.parametrize(
    ("choice", "sent"),
    [
        ({}, ["i1-opened", "i1-updated1", "i1-resolved"]),
        ({"events": ["incident.opened"]}, ["i1-opened", "i1-updated1"]),
        ({"events": ["incident.updated"]}, ["i1-updated1"]),
        ({"events": ["incident.resolved"]}, ["i1-resolved"]),
    ],
)
def test_whoever_gets_openings_gets_updates(choice, sent):
    with Receiver() as pager, Shard(webhook(pager, **choice)) as shard:
        shard.send(opened(), updated(), resolved())
        shard.drain()
    assert ids(pager) == sent


def test_a_cancelled_opening_takes_its_updates_with_it_after_a_restart():
    over = opened("over", age=DAY), updated("over", age=DAY), updated("over", 2, age=60)
    with Receiver() as pager:
        with Shard(webhook(pager)) as first:
            first.send(*over, opened(age=DAY), updated(age=DAY), caught_up=False)
        with Shard(webhook(pager), first.records) as second:
            second.send(resolved("over"), caught_up=False)
            second.send()
            assert second.drain().skipped == 1
    assert ids(pager) == ["i1-opened", "i1-updated1"] and second.records == {}


def test_an_update_that_is_long_over_does_not_page_and_its_incident_still_resolves():
    with Receiver() as pager, Shard(webhook(pager)) as shard:
        shard.send(opened())
        shard.send(updated(age=DAY), caught_up=False)
        shard.send(resolved(age=DAY), caught_up=False)
        assert shard.drain().skipped == 1
    assert ids(pager) == ["i1-opened", "i1-resolved"]


def test_a_held_update_is_sent_when_its_opening_is_pushed_out_of_the_queue():
    with Receiver() as pager, Shard(webhook(pager), limits={"outbox_events": 2}) as shard:
        shard.send(opened(age=DAY), updated(age=DAY), verdict(), caught_up=False)
        shard.send()
        shard.drain()
    assert (dead_ids(shard), ids(pager)) == (["i1-opened"], ["i1-updated1", "v1"])


def test_an_update_that_is_sent_again_is_followed_by_the_resolution():
    with Receiver(200, 410) as pager:
        with Shard(webhook(pager)) as first:
            first.send(opened(), updated())
            first.drain()
        with Shard(webhook(pager), first.records) as second:
            second.send(resolved())
            second.drain()
            second.outbox.resend()
            assert second.drain().dead_letters == 0
    assert ids(pager) == ["i1-opened", "i1-resolved", "i1-updated1", "i1-resolved"]
