import random
import signal
import uuid
from contextlib import ExitStack, closing

import pytest
from click.testing import CliRunner

from streams.cli.main import main
from streams.config.kafka import Kafka
from streams.errors import FatalError, UsageError
from streams.kafka import clients
from streams.kafka.background import in_background
from streams.kafka.group import Membership
from streams.kafka.store import PART_BYTES, KafkaStore
from streams.state.base import Checkpoint, Message, OwnershipLostError, StateLostError
from streams.state.sqlite import SqliteStore
from tests.support.servers import wait_for


@pytest.fixture
def group():
    return f"group-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def load(broker, group):
    """Returns a new owner's store and what it loaded."""
    with ExitStack() as stores:

        def take_over(shard=0, has_run=False, **settings):
            defaults = {"brokers": broker.address, "group": group, "state": "kafka"}
            store = KafkaStore(
                Kafka(topic="rewards", **defaults | settings), shard, lambda: has_run
            )
            return stores.enter_context(closing(store)), dict(store.load())

        yield take_over


def test_records_of_any_size_come_back(broker, group, load):
    large = random.Random(0).randbytes(5_000_000)
    store, loaded = load()
    assert loaded == {}
    store.commit(Checkpoint({"a#1": large, "a": large, "gone": large, "empty": b"", "é": b"1"}))
    store.commit(Checkpoint({"gone": None, "never": None}))
    store, loaded = load()
    assert loaded == {"a#1": large, "a": large, "empty": b"", "é": b"1"}
    store.commit(Checkpoint({"a": b"short", "a#1": None}))
    assert load()[1] == {"a": b"short", "empty": b"", "é": b"1"}
    assert max(len(r.value or b"") for r in broker.read(f"{group}-state")) == PART_BYTES


def test_an_old_owner_can_write_neither_state_nor_messages(broker, load):
    output = broker.topic()
    old, _ = load(shards=2)
    neighbour, _ = load(1, shards=2)
    old.commit(Checkpoint({"count": b"1"}, [Message(output, b"k", b"first")]))
    new, loaded = load(shards=2)
    assert loaded == {"count": b"1"}
    with pytest.raises(OwnershipLostError):
        old.commit(Checkpoint({"count": b"stale"}, [Message(output, b"k", b"stale")]))
    new.commit(Checkpoint({"count": b"2"}, [Message(output, b"k", b"second")]))
    neighbour.commit(Checkpoint({"count": b"7"}))
    assert [load(shard, shards=2)[1] for shard in (0, 1)] == [{"count": b"2"}, {"count": b"7"}]
    assert [record.value for record in broker.read(output)] == [b"first", b"second"]


def test_a_checkpoint_that_was_cut_short_leaves_nothing(broker, group, load):
    load()[0].commit(Checkpoint({"count": b"1"}))
    with broker.producer(transactional_id=f"{group}-0") as dying:
        dying.init_transactions()
        dying.begin_transaction()
        dying.send(f"{group}-state", b"half", b"count#0").get()
        assert load()[1] == {"count": b"1"}


def test_a_checkpoint_outlasts_a_restart_of_the_broker(broker, load, monkeypatch):
    monkeypatch.setattr("streams.kafka.store._TIMEOUT_SECONDS", 90.0)  # for a busy machine
    store, _ = load()
    store.commit(Checkpoint({"count": b"1"}))
    broker.stop(signal.SIGKILL)
    committing = in_background(lambda: store.commit(Checkpoint({"count": b"2"})))
    broker.start()
    committing.result()
    assert load()[1] == {"count": b"2"}


@pytest.mark.parametrize("created_by", ["the owner", "someone else, unnoticed"])
def test_a_new_topic_takes_only_the_whole_state(broker, group, load, created_by):
    topic, output = f"{group}-state", broker.topic()
    store, _ = load()
    store.commit(Checkpoint({"a": b"1", "b": b"1"}))
    if created_by != "the owner":
        store.keeper.close()
    broker.delete(topic)
    if created_by != "the owner":
        broker.topic(1, topic, {"cleanup.policy": "compact"})
    with pytest.raises(StateLostError, match="was deleted"):
        store.commit(Checkpoint({"a": b"2"}, [Message(output, b"k", b"kept")]))
    with pytest.raises(StateLostError):
        store.commit(Checkpoint({}))
    store.commit(Checkpoint({"a": b"2", "b": b"1"}, whole=True))
    store.commit(Checkpoint({"c": b"1"}))
    assert load()[1] == {"a": b"2", "b": b"1", "c": b"1"}
    assert [record.value for record in broker.read(output)] == [b"kept"]


def test_an_old_owner_cannot_fill_a_new_topic(broker, group, load):
    (old, _), (new, _) = load(), load()
    broker.delete(f"{group}-state")
    wait_for(lambda: old.keeper.generation and new.keeper.generation)
    with pytest.raises(OwnershipLostError):
        old.commit(Checkpoint({"a": b"stale"}, whole=True))
    new.commit(Checkpoint({"a": b"new"}, whole=True))
    assert load()[1] == {"a": b"new"}


def test_lost_state_is_told_from_a_first_start(broker, group, load):
    load()[0].close()  # a first start that ended before its first checkpoint
    store, _ = load()
    store.commit(Checkpoint({"a": b"1"}))
    store.close()
    broker.delete(f"{group}-state")
    with pytest.raises(StateLostError, match="has run before"):
        load()
    with pytest.raises(StateLostError, match="has run before"):
        load(group=f"{group}-long-ago", has_run=True)


def test_a_member_keeps_its_shards_while_the_topic_is_gone(broker, group):
    settings = Kafka(broker.address, "rewards", group=group, state="kafka", shards=2)
    with closing(Membership(settings)) as first, closing(Membership(settings)) as second:
        first.start()
        wait_for(lambda: first.shards == {0, 1})
        broker.delete(settings.state_topic)
        second.joined = True  # so that it does not create the topic
        second.start()
        wait_for(lambda: len(first.shards) == len(second.shards) == 1, seconds=30)


def test_a_client_that_may_not_create_topics_does_not(broker, group):
    with closing(clients.consumer(Kafka(broker.address, "rewards"))) as consumer:
        consumer.subscribe([group])
        consumer.poll(1000)
    with broker.admin() as admin:
        assert group not in admin.list_topics()


@pytest.mark.parametrize("key", [b"page#1", b"stranger"])
def test_damage_is_reported(broker, group, load, key):
    load()
    broker.produce(f"{group}-state", [b"x"], keys=[key])
    with pytest.raises(FatalError, match="damaged"):
        load()


def test_a_topic_that_would_lose_state_is_refused(broker, group, load):
    broker.topic(name=f"{group}-state")
    with pytest.raises(UsageError, match=r"cleanup\.policy=delete"):
        load()


def test_another_number_of_shards_is_refused(load):
    load(shards=2)
    with pytest.raises(UsageError, match="holds 2 shard"):
        load(shards=3)


def test_missing_rights_are_named(broker, group, load):
    topic = f"{group}-state"
    broker.allow_only("DESCRIBE", "TOPIC", topic)
    broker.allow_only("DESCRIBE", "CLUSTER", "kafka-cluster")
    broker.allow_only("DESCRIBE", "TRANSACTIONAL_ID", f"{group}-0")
    for operation, kind, name in [
        ("Create", "topic", topic),
        ("Write", "topic", topic),
        ("Write", "transactional id", f"{group}-0"),
        ("Read", "topic", topic),
    ]:
        with pytest.raises(UsageError, match=f"{operation} on {kind} {name}"):
            store, _ = load(**broker.login())
            store.commit(Checkpoint({"a": b"1"}))
            load(**broker.login())
        broker.allow_only(operation.upper(), kind.upper().replace(" ", "_"), name)
    load(**broker.login())[0].commit(Checkpoint({"a": b"1"}))


def test_state_moves_to_kafka_and_back(broker, group, load, tmp_path):
    def rearm(*arguments):
        place = ["--kafka", broker.address, "--topic", group, "--state", str(tmp_path)]
        return CliRunner().invoke(main, ["state", *arguments, *place])

    assert "no state to copy" in rearm("to-kafka").output
    with closing(SqliteStore(tmp_path)) as local:
        local.commit(Checkpoint({"a": b"1", "b": b"2"}))
    assert rearm("to-kafka").exit_code == 0
    remote, loaded = load(group=f"rearm-{group}")
    assert loaded == {"a": b"1", "b": b"2"}

    remote.commit(Checkpoint({"a": None, "c": b"3"}))
    assert "--replace" in rearm("to-local").output
    with closing(Membership(Kafka(broker.address, group, state="kafka"))) as member:
        member.start()
        wait_for(lambda: member.shards)
        assert "are running" in rearm("to-local", "--replace").output
    assert rearm("to-local", "--replace").exit_code == 0
    with closing(SqliteStore(tmp_path)) as local:
        assert dict(local.load()) == {"b": b"2", "c": b"3"}
