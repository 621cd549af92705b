import signal
import uuid
from contextlib import closing

import pytest
from kafka import errors

from streams.config.kafka import Kafka
from streams.errors import UsageError
from streams.kafka import topics
from streams.kafka.group import Membership
from streams.kafka.keeper import TopicKeeper
from streams.kafka.store import KafkaStore
from streams.state.base import OwnershipLostError
from tests.support.kafka import Broker
from tests.support.servers import wait_for


@pytest.fixture
def name():
    return f"topic-{uuid.uuid4().hex[:8]}"


class Cluster:
    """An admin client of the test broker that pretends to more brokers, or to a policy."""

    def __init__(self, admin, brokers=1, objection=lambda shape: None):
        self._admin, self._brokers, self._objection = admin, brokers, objection
        self.created = None

    def __getattr__(self, name):
        return getattr(self._admin, name)

    def describe_cluster(self):
        return {"brokers": [{"broker_id": number + 1} for number in range(self._brokers)]}

    def create_topics(self, shapes, validate_only, **options):
        ((name, shape),) = shapes.items()
        if reason := self._objection(shape):
            code = errors.PolicyViolationError.errno
            return {"topics": [{"error_code": code, "error_message": reason}]}
        if not validate_only:
            self.created = shape
        real = {name: shape | {"replication_factor": 1}}
        return self._admin.create_topics(real, validate_only=validate_only, **options)


def test_only_the_settings_that_a_policy_refuses_are_left_out(broker, name):
    def objection(shape):
        floors = {"segment.bytes": 52_428_800, "segment.ms": 14_400_000}
        return any(int(shape["configs"].get(key, low)) < low for key, low in floors.items())

    with broker.admin() as admin:
        cluster = Cluster(admin, objection=objection)
        assert topics.ensure(cluster, name, 2, compacted=True).partitions == 2
        assert topics.cleanup_policy(admin, name) == "compact"
    assert "segment.bytes" in cluster.created["configs"]
    assert "segment.ms" not in cluster.created["configs"]


def test_a_policy_that_refuses_the_topic_is_quoted(broker, name):
    with broker.admin() as admin, pytest.raises(UsageError) as refusal:
        topics.ensure(Cluster(admin, objection=lambda _: "Ask first."), name, 2, compacted=True)
    assert str(refusal.value) == (
        f"Kafka will not create the topic {name}: Ask first. "
        "(create it yourself, with 2 partition(s) and cleanup.policy=compact)"
    )


@pytest.mark.parametrize(("brokers", "replicas"), [(1, 1), (2, 2), (5, 3)])
def test_topics_are_replicated_and_one_that_is_not_is_named(
    broker, name, caplog, brokers, replicas
):
    with broker.admin() as admin:
        cluster = Cluster(admin, brokers)
        topics.warn_if_unreplicated(cluster, name, topics.ensure(cluster, name, 1, compacted=True))
    assert cluster.created["replication_factor"] == replicas
    assert (f"{name} has one replica" in caplog.text) == (brokers > 1)


def test_a_broker_too_small_for_its_transaction_log_is_named(tmp_path):
    class WithKafkasDefaults(Broker):
        def _properties(self):
            return {k: v for k, v in super()._properties().items() if "transaction.state" not in k}

    small = WithKafkasDefaults(tmp_path)
    settings = Kafka(small.address, "rewards", state="kafka")
    cause = "1 broker(s), too few for transaction.state.log.replication.factor=3"
    small.start()
    try:
        with closing(Membership(settings)) as member:
            member.start()
            wait_for(lambda: cause in (member.problem or ""))
        with closing(KafkaStore(settings)) as store, pytest.raises(OwnershipLostError) as failure:
            list(store.load())
        assert cause in str(failure.value)
    finally:
        small.stop(signal.SIGKILL)


def test_a_topic_that_came_back_with_the_brokers_defaults_is_mended(broker, name):
    with broker.admin() as admin:
        original = topics.ensure(admin, name, 3, compacted=True)
        broker.delete(name)
        broker.topic(name=name)
        with closing(TopicKeeper(Kafka(broker.address, "r"), name, compacted=True)) as keeper:
            keeper.start_from(original)
            wait_for(lambda: topics.cleanup_policy(admin, name) == "compact")
        assert (keeper.generation, topics.describe(admin, name).partitions) == (1, 3)
