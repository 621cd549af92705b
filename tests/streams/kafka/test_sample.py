import json

import numpy as np
import pytest

from streams.config.kafka import Kafka
from streams.errors import UsageError
from streams.kafka import clients, sample

START = 1_700_000_000


def values(settings, count):
    return [json.loads(value) for value in sample.sample(settings, count).values]


def test_a_sample_is_spread_over_all_partitions_and_needs_only_read(broker):
    busy, quiet = broker.topic(3), broker.topic()
    numbers = np.arange(200)
    broker.produce(busy, range(200), partitions=numbers % 2, times=START + numbers)
    headers = [[("kind", b"old"), ("kind", b"new")], [("id", b"7")]]
    broker.produce(
        quiet, [-2, -1], keys=[b"k", None], headers=headers, times=[START - 2, START - 1]
    )
    for topic in (busy, quiet):
        broker.allow_only("READ", "TOPIC", topic)
    login = {"topic": (busy, quiet), **broker.login()}

    records = sample.sample(Kafka(**login), 12)
    assert list(map(int, records.values)) == [-2, -1, *range(190, 200)]
    assert (records.times - START).tolist() == [-2, -1, *range(190, 200)]
    assert records.locate(11) == f"{busy}[1]@99"
    assert {name: column[:3] for name, column in records.metadata.items()} == {
        "@key": [b"k", None, None],
        "@topic": [quiet.encode(), quiet.encode(), busy.encode()],
        "@header.kind": [b"new", None, None],
        "@header.id": [None, b"7", None],
    }
    assert values(Kafka(**login, from_beginning=True), 12) == list(range(-2, 10))
    assert values(Kafka(**login), 1) == [199]
    assert values(Kafka(**login), 1000) == list(range(-2, 200))


def test_a_sample_looks_past_aborted_and_open_transactions(broker):
    topic = broker.topic()
    settings = Kafka(broker.address, topic)
    assert values(settings, 3) == []
    broker.produce(topic, range(10))
    with broker.producer(transactional_id=topic) as producer:
        producer.init_transactions()
        for is_last in (False, True):
            producer.begin_transaction()
            for _ in range(40):
                producer.send(topic, b"-1")
            producer.flush()
            if is_last:
                assert values(settings, 3) == [7, 8, 9]
            producer.abort_transaction()


def test_a_sample_is_bounded(broker, monkeypatch):
    topic = broker.topic(2)
    broker.produce(
        topic, [b"%d" % (i % 2) + b" " * 10_000 for i in range(40)], partitions=[0, 1] * 20
    )
    monkeypatch.setattr(sample, "MAX_BYTES", 100_000)
    assert sorted(values(Kafka(broker.address, topic), 40)) == [0] * 5 + [1] * 5
    monkeypatch.setattr(sample, "MAX_SECONDS", 0)
    with pytest.raises(UsageError, match="no record arrived"):
        values(Kafka(broker.address, topic), 40)


def test_a_sample_that_cannot_be_taken_says_why(broker, monkeypatch):
    topic = broker.topic()
    broker.produce(topic, [1])
    with pytest.raises(UsageError, match=f"the topic {topic}-typo does not exist"):
        values(Kafka(broker.address, (topic, f"{topic}-typo")), 1)
    with broker.admin() as admin:
        assert f"{topic}-typo" not in admin.list_topics()
    for _ in ("with no right", "with Describe"):
        with pytest.raises(UsageError, match=f"Read on topic {topic}$"):
            values(Kafka(topic=topic, **broker.login()), 1)
        broker.allow_only("DESCRIBE", "TOPIC", topic)
    monkeypatch.setattr(clients, "CONNECT_SECONDS", 0.2)
    with pytest.raises(UsageError, match=f"cannot read from Kafka at {broker.tls_address}"):
        values(Kafka(broker.tls_address, topic), 1)
