import json

import pytest

from streams.errors import UsageError
from streams.kafka import clients
from tests.support.outbox import Shard, opened, resolved, updated
from tests.support.servers import free_port

BACKLOG = [opened(age=86_400), updated(age=83_000), resolved(age=80_000)]


def shard_for(brokers, topic, publishes=False):
    hooks = {"main": {"type": "kafka", "topic": topic}}
    return Shard(hooks, publishes=publishes, kafka={"brokers": brokers, "topic": "rewards"})


def test_a_topic_gets_even_incidents_that_are_long_over(broker):
    topic = broker.topic(partitions=3)
    with shard_for(broker.address, topic) as shard:
        shard.send(*BACKLOG, caught_up=False)
        assert shard.drain().delivered == 3
    records = [(record.key, json.loads(record.value)["id"]) for record in broker.read(topic)]
    assert records == [(b"checkout", event.id) for event in BACKLOG]


def test_a_store_that_publishes_takes_the_events_into_its_checkpoint():
    with shard_for(f"127.0.0.1:{free_port()}", "events", publishes=True) as shard:
        shard.outbox.add(BACKLOG, caught_up=False)
        assert shard.outbox.urgent
        shard.checkpoint()
    assert [json.loads(sent.value)["id"] for sent in shard.messages] == [e.id for e in BACKLOG]
    assert shard.status().delivered == 3 and shard.records == {}


def test_a_checkpoint_does_not_overtake_events_that_wait(monkeypatch):
    monkeypatch.setattr(clients, "CONNECT_SECONDS", 0.3)
    with shard_for(f"127.0.0.1:{free_port()}", "events") as shard:
        shard.send(opened())
        shard.publishes = True
        shard.send(updated())
        assert shard.status().waiting == 2 and not shard.messages


def test_events_wait_for_a_broker_that_is_down(monkeypatch):
    monkeypatch.setattr(clients, "CONNECT_SECONDS", 0.3)
    with shard_for(f"127.0.0.1:{free_port()}", "events") as shard:
        shard.send(opened())
        assert shard.fail_once() == {"unreachable"} and shard.status().waiting == 1


def test_the_hook_needs_a_cluster():
    with pytest.raises(UsageError, match=r"needs the `\[kafka\]` section"):
        Shard({"main": {"type": "kafka", "topic": "events"}})


def test_events_may_not_go_back_among_the_rewards():
    with pytest.raises(UsageError, match="a topic of their own"):
        shard_for(f"127.0.0.1:{free_port()}", "rewards")
