import json
import logging
import time
from contextlib import ExitStack, closing

import numpy as np
import pytest
from kafka import TopicPartition

from deploy.local_kafka import PASSWORD, USER
from streams.config.kafka import Kafka, Sasl, Tls
from streams.config.section import Secret
from streams.errors import UsageError
from streams.kafka import clients, source, topics
from streams.kafka.readers import confluent, reader_class
from streams.kafka.readers.base import Partition, ReadError
from streams.kafka.readers.fetch_size import FetchSize
from streams.kafka.source import KafkaSource
from tests.support.servers import wait_for

START = 1_700_000_000


@pytest.fixture(params=["kafka-python", "confluent-kafka"])
def reader(request):
    return request.param


@pytest.fixture
def opened(broker, reader, monkeypatch):
    monkeypatch.setattr(source, "_SURVEY_SECONDS", 0.3)
    with ExitStack() as sources:

        def open_source(topic, position=None, shard=0, metadata=(), **settings):
            defaults = {"brokers": broker.address, "from_beginning": True, "reader": reader}
            made = KafkaSource(Kafka(topic=topic, **defaults | settings), shard, metadata)
            made.open(position)
            return sources.enter_context(closing(made))

        yield open_source


def poll_until(source, condition):
    """Return the values that came before `condition(values)` held."""
    values = []

    def step():
        while records := source.poll(0.02):
            values.extend(value and json.loads(value) for value in records.values)
            if condition(values):
                return True
        return condition(values)

    wait_for(step)
    return values


def read(source, count):
    return poll_until(source, lambda values: len(values) >= count)


def read_all(source):
    return poll_until(source, lambda _: source.status.lag_events == 0)


@pytest.mark.parametrize("reader", ["kafka-python"])
def test_the_lag_is_kept_current_without_polling(broker, opened):
    topic = broker.topic(1)
    broker.produce(topic, [b"1"])
    reading = opened(topic)
    read(reading, 1)
    broker.produce(topic, [b"2", b"3"])
    wait_for(lambda: reading.update_lag() or reading.status.lag_events == 2)
    assert read(reading, 2) == [2, 3]


def test_a_backlog_comes_in_time_order_through_restarts_and_pauses(broker, opened, monkeypatch):
    monkeypatch.setattr(source, "HELD_BYTES", 100_000)
    monkeypatch.setattr(source, "POLL_RECORDS", 700)
    topic, count = broker.topic(5), 12_000
    partitions = np.random.default_rng(1).choice(4, count, p=[0.7, 0.2, 0.099, 0.001])
    padded = [b"%d" % i + b" " * 150 for i in range(count)]
    broker.produce(topic, padded, partitions=partitions, times=START + np.arange(count))

    first = opened(topic)
    values = read(first, 3000)
    assert first.status.lag_events == count - len(values)
    assert not first.status.caught_up
    second = opened(topic, first.position())
    assert values + read_all(second) == list(range(count))
    assert second.status.caught_up


def test_records_keep_their_time_and_place(broker, opened):
    topic = broker.topic(2)
    times = [START + 0.5, START + 1]
    broker.produce(topic, [b"1", None], keys=[b"a", b"b"], partitions=[1, 0], times=times)
    reading = opened(topic)
    records = wait_for(lambda: reading.poll(0.05))
    assert records.values == [b"1", None]
    assert records.times.tolist() == times
    assert records.locate(0) == f"{topic}[1]@0"
    assert records.metadata == {}


def test_records_carry_the_metadata_that_is_asked_for(broker, opened):
    topic = broker.topic(2)
    headers = [[("a.b", b"old"), ("other", b"x"), ("a.b", b"new")], [], [("a.b", b""), ("é", b"1")]]
    places = {"partitions": [1, 0, 1], "times": START + np.arange(3)}
    broker.produce(topic, range(3), keys=[b"\xff", None, b""], headers=headers, **places)
    reading = opened(topic, metadata=["@header.a.b", "@topic", "@key", "@header.é", "@key"])
    records = wait_for(lambda: reading.poll(0.05))
    assert records.values == [b"0", b"1", b"2"]
    assert records.metadata == {
        "@key": [b"\xff", None, b""],
        "@topic": [topic.encode()] * 3,
        "@header.a.b": [b"new", None, b""],
        "@header.é": [None, None, b"1"],
    }


def test_all_codecs_are_read(broker, opened):
    topic = broker.topic()
    for i, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        broker.produce(topic, [i] * 200, compression_type=codec)
    assert read_all(opened(topic)) == np.repeat(range(4), 200).tolist()


def test_aborted_and_open_transactions_neither_count_nor_stall(broker, opened):
    topic = broker.topic(3)
    with broker.producer(transactional_id=topic) as producer:
        producer.init_transactions()
        for value, partition in [(0, 0), (-1, 0), (1, 0), (-1, 0), (-1, 1), (3, 1)]:
            producer.begin_transaction()
            producer.send(topic, b"%d" % value, partition=partition).get()
            if value != 3:
                (producer.abort_transaction if value < 0 else producer.commit_transaction)()
        broker.produce(topic, [2], partitions=[2])
        reading = opened(topic)
        assert sorted(read(reading, 3)) == [0, 1, 2]
        assert poll_until(reading, lambda _: reading.status.lag_events == 1) == []
        producer.commit_transaction()
    assert read(reading, 1) == [3]


def test_records_behind_an_open_transaction_are_lag(broker, opened, monkeypatch):
    monkeypatch.setattr(source, "_STALL_SECONDS", 1.0)
    topic = broker.topic(2)
    reading = opened(topic)
    status = reading.status
    with broker.producer(transactional_id=topic) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(topic, b"-1", partition=0).get()
        broker.produce(topic, range(5000), partitions=[0] * 5000)
        assert poll_until(reading, lambda _: (status.open_transaction_seconds or 0) > 1.5) == []
        assert status.lag_events == 5001
        # The other partition is read, and its pages are not held back as those of a backlog.
        broker.produce(topic, ["other"], partitions=[1])
        assert read(reading, 1) == ["other"]
        assert status.connected and status.caught_up
        producer.abort_transaction()
    assert read_all(reading) == list(range(5000))
    poll_until(reading, lambda _: status.open_transaction_seconds == 0)


@pytest.mark.parametrize("fault", ["silence", "errors"])
def test_a_reader_that_gets_nowhere_does_not_look_connected(broker, opened, monkeypatch, fault):
    monkeypatch.setattr(source, "_STALL_SECONDS", 0.5)
    topic = broker.topic(2)
    reading = opened(topic)
    status, sound = reading.status, reading._reader_class

    class Stuck(sound):
        """It drops what it fetches, so only a new reader can get those records."""

        def read(self, limit, timeout):
            if super().read(limit, timeout) and fault == "errors":
                raise ReadError("a corrupt batch")
            return []

        def reached(self, partition):
            return 0

    reading._reader_class = Stuck
    poll_until(reading, lambda _: status.connected)
    broker.produce(topic, [0, 1], partitions=[1, 1])
    poll_until(reading, lambda _: status.problem)
    until = time.monotonic() + 1  # Several surveys succeed in this time.
    while time.monotonic() < until:
        assert reading.poll(0.02) is None
        assert not status.connected and not status.caught_up
    cause = "a corrupt batch" if fault == "errors" else f"{topic}[1]"
    poll_until(reading, lambda _: cause in status.problem)
    reading._reader_class = sound
    assert read(reading, 2) == [0, 1]
    poll_until(reading, lambda _: status.connected and status.problem is None)


def test_pauses_and_new_fetch_sizes_lose_and_repeat_nothing(broker, reader, monkeypatch):
    topic, random = broker.topic(3), np.random.default_rng(0)
    broker.produce(topic, range(9000), partitions=np.arange(9000) % 3, batch_size=2000)
    broker.allow_only("READ", "TOPIC", topic)
    settings = Kafka(topic=topic, reader=reader, **broker.login())
    offsets, paused = {Partition(topic, p): [] for p in range(3)}, set()
    monkeypatch.setattr(FetchSize, "observe", lambda *_, **__: None)
    fetch_size = FetchSize()
    monkeypatch.setattr(confluent, "FetchSize", lambda: fetch_size)
    with closing(reader_class(settings)(settings, dict.fromkeys(offsets, 0), ())) as reading:

        def step():
            for partition, run in reading.read(300, 0.05):
                assert partition not in paused
                offsets[partition] += run.offsets.tolist()
                if random.random() < 0.1:
                    fetch_size.bytes = int(random.choice([2**12, 2**16, 2**20]))
            other = Partition(topic, int(random.integers(3)))
            (reading.resume if other in paused else reading.pause)(other)
            paused.symmetric_difference_update({other})
            return min(map(len, offsets.values())) >= 3000

        wait_for(step)
    assert list(offsets.values()) == [list(range(3000))] * 3


def test_a_first_start_at_the_end_is_remembered(broker, opened):
    topic = broker.topic(2)
    broker.produce(topic, [0, 1], partitions=[0, 1])
    first = opened(topic, from_beginning=False)
    assert read_all(first) == []
    broker.produce(topic, [2, 3], partitions=[0, 1])
    assert read_all(opened(topic, first.position(), from_beginning=False)) == [2, 3]


def test_a_shard_reads_its_own_partitions(broker, opened):
    topic = broker.topic(5)
    broker.produce(topic, range(5), partitions=range(5))
    assert read_all(opened(topic, shard=1, shards=2, state="kafka")) == [1, 3]


def test_expired_offsets_are_counted(broker, opened):
    topic = broker.topic()
    broker.produce(topic, range(3))
    first = opened(topic)
    read_all(first)
    broker.produce(topic, range(3, 10))
    with broker.admin() as admin:
        admin.delete_records({TopicPartition(topic, 0): 8})
    second = opened(topic, first.position())
    assert read_all(second) == [8, 9]
    assert second.status.lost_events == 5


def test_a_log_that_was_cut_back_is_followed(broker, opened, caplog):
    topic = broker.topic()
    broker.produce(topic, range(3))
    first = opened(topic)
    read_all(first)
    second = opened(topic, first.position().replace(b'"0":3', b'"0":50'))
    poll_until(second, lambda _: "was cut back" in caplog.text)
    broker.produce(topic, [3])
    assert read(second, 1) == [3]


def test_topics_that_appear_grow_and_are_recreated(broker, opened, reader, caplog):
    topic = f"later-{reader}"
    reading = opened(topic, from_beginning=False)
    poll_until(reading, lambda _: "does not exist" in (reading.status.problem or ""))
    broker.produce(broker.topic(name=topic), [0, 1])
    assert read(reading, 2) == [0, 1]

    with broker.admin() as admin:
        admin.create_partitions({topic: 2})
        wait_for(lambda: len(admin.describe_topics([topic])[0]["partitions"]) == 2)
        broker.produce(topic, [2], partitions=[1])
        assert read(reading, 1) == [2]
        before = reading.position()
    broker.delete(topic)
    broker.produce(broker.topic(name=topic), range(3, 9))
    assert read(reading, 6) == list(range(3, 9))
    assert read_all(opened(topic, before)) == list(range(3, 9))
    assert "was deleted" in caplog.text


def test_topics_are_merged_by_time_and_then_by_name(broker, opened, monkeypatch):
    monkeypatch.setattr(source, "HELD_BYTES", 50_000)
    monkeypatch.setattr(source, "POLL_RECORDS", 300)
    names, random, written = (
        sorted([broker.topic(2), broker.topic(2)]),
        np.random.default_rng(0),
        [],
    )
    for name in names:
        times, partitions = np.sort(random.integers(500, size=1500)), random.integers(2, size=1500)
        rows = zip(times.tolist(), partitions.tolist(), range(1500), strict=True)
        values = [[second, name, partition, i] for second, partition, i in rows]
        broker.produce(name, values, partitions=partitions, times=START + times, batch_size=2000)
        written += values

    first = opened(tuple(names), metadata=["@topic"])
    records = wait_for(lambda: first.poll(0.05))
    values = list(map(json.loads, records.values))
    assert first.status.lag_events == 3000 - len(values)
    assert records.metadata["@topic"] == [name.encode() for _, name, _, _ in values]
    for row, (_, name, partition, _) in enumerate(values):
        assert records.locate(row).startswith(f"{name}[{partition}]@")
    assert values + read_all(opened(tuple(names[::-1]), first.position())) == sorted(written)
    odd = read_all(opened(tuple(names), shard=1, shards=2, state="kafka", group="any"))
    assert odd == sorted(value for value in written if value[2] == 1)


@pytest.mark.parametrize("reader", ["confluent-kafka"])
def test_topics_are_added_and_removed(broker, opened):
    old, new = broker.topic(), broker.topic()
    broker.produce(old, ["counted", "waiting"])
    broker.produce(new, ["history"])
    released = json.dumps({"topic": old, "shards": 1, "topic_id": None, "offsets": {0: 1}}).encode()
    assert read_all(opened((old, new), released)) == ["waiting", "history"]
    both = opened((old, new), released, from_beginning=False)
    assert read_all(both) == ["waiting"]

    broker.produce(old, ["while removed"])
    broker.produce(new, ["live"])
    only_new = opened(new, both.position())
    assert read_all(only_new) == ["live"]
    assert read_all(opened((old, new), only_new.position())) == ["while removed"]


@pytest.mark.parametrize("reader", ["confluent-kafka"])
def test_one_topic_in_trouble_is_named_and_holds_the_others_back(broker, opened):
    fine = broker.topic()
    other = f"{fine}-other"
    for topic in (fine, other):
        broker.allow_only("READ", "TOPIC", topic)
    broker.produce(fine, [1], times=[START + 1])
    reading = opened((fine, other), **broker.login())

    def until_problem(problem):
        return poll_until(reading, lambda _: problem in (reading.status.problem or ""))

    assert until_problem(f"the topic {other} does not exist") == []
    broker.produce(broker.topic(name=other), [0], times=[START])
    assert sorted(read(reading, 2)) == [0, 1]

    broker.delete(other)
    assert until_problem(f"the topic {other} does not exist") == []
    broker.produce(broker.topic(name=other), [2, 3])
    assert read(reading, 2) == [2, 3]

    poll_until(reading, lambda _: reading._has_worked)
    broker.revoke("TOPIC", other)
    assert until_problem(f"Read on topic {other}") == []
    broker.produce(fine, [4])
    assert reading.poll(0.1) is None
    broker.allow_only("READ", "TOPIC", other)
    assert read(reading, 1) == [4]
    assert reading.status.lost_events == 0


def test_a_topic_that_is_denied_for_a_while_is_not_read_again(broker, opened, monkeypatch):
    topic = broker.topic()
    broker.produce(topic, [0])
    reading = opened(topic)
    assert read_all(reading) == [0]
    with monkeypatch.context() as lagging_broker:
        lagging_broker.setattr(topics, "describe_inputs", lambda admin, names: {})
        poll_until(reading, lambda _: reading.status.problem)
    broker.produce(topic, [1])
    assert read(reading, 1) == [1]


def test_a_broker_that_is_down_is_waited_out(broker, caplog):
    caplog.set_level(logging.INFO, "streams")
    topic = broker.topic(2)
    broker.produce(topic, [0])

    def both():
        for reader in ("kafka-python", "confluent-kafka"):
            settings = Kafka(broker.address, topic, from_beginning=True, reader=reader)
            yield stack.enter_context(closing(KafkaSource(settings)))

    def polled(sources):
        assert [source.poll(0.01) for source in sources] == [None] * len(sources)
        return [source.status for source in sources]

    with ExitStack() as stack:
        running, late = list(both()), list(both())
        assert [read_all(source) for source in running] == [[0], [0]]
        broker.stop()
        try:
            wait_for(lambda: all(status.problem for status in polled(running + late)))
            assert not any(status.connected for status in polled(running + late))
            assert f"Kafka at {broker.address}" in caplog.text
        finally:
            broker.start()
        broker.produce(topic, [1])
        assert [read(source, 1) for source in running] == [[1], [1]]
        assert [read(source, 2) for source in late] == [[0, 1], [0, 1]]
        wait_for(lambda: all(status.connected for status in polled(running + late)))


def test_tls_and_sasl(broker, opened, monkeypatch, strict_python):
    monkeypatch.setenv("PASSWORD", PASSWORD)
    topic, ca = broker.topic(), str(broker.pem.ca)
    broker.produce(topic, [7])
    mutual = Tls(ca=ca, certificate=str(broker.pem.certificate), key=str(broker.pem.key))
    assert read_all(opened(topic, brokers=broker.tls_address, tls=mutual)) == [7]
    for mechanism in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"):
        sasl = Sasl(USER, Secret(env="PASSWORD"), mechanism)
        assert read_all(opened(topic, brokers=broker.sasl_address, tls=Tls(ca), sasl=sasl)) == [7]


def test_wrong_credentials_name_the_cause(broker, opened, monkeypatch):
    monkeypatch.setattr(clients, "CONNECT_SECONDS", 1.0)  # a refusal takes all of it
    monkeypatch.setenv("PASSWORD", "not-this-one")
    sasl, trusting = Sasl(USER, Secret(env="PASSWORD")), Tls(str(broker.pem.ca))
    with pytest.raises(UsageError, match="Invalid username or password") as refusal:
        read(opened("any", brokers=broker.sasl_address, tls=trusting, sasl=sasl), 1)
    assert "not-this-one" not in str(refusal.value)
    with pytest.raises(UsageError, match="certificate verify failed"):
        read(opened("any", brokers=broker.tls_address, tls=Tls()), 1)
    by_name = broker.sasl_address.replace("127.0.0.1", "localhost")
    with pytest.raises(UsageError, match="mismatch"):
        read(opened("any", brokers=by_name, tls=trusting, sasl=sasl), 1)
    with pytest.raises(UsageError, match=r"missing\.pem"):
        read(opened("any", tls=Tls("missing.pem")), 1)


def test_read_on_the_topic_is_needed_and_is_enough(broker, opened):
    topic, allowed = broker.topic(), broker.topic()
    broker.produce(topic, [1])
    broker.allow_only("READ", "TOPIC", allowed)
    for _ in ("with no right", "with Describe"):
        with pytest.raises(UsageError, match=f"Read on topic {topic}$"):
            read(opened((allowed, topic), **broker.login()), 1)
        broker.allow_only("DESCRIBE", "TOPIC", topic)

    topic = broker.topic(2)
    broker.allow_only("READ", "TOPIC", topic)
    reading = opened(topic, **broker.login())
    for value in range(4):
        broker.produce(topic, [value], partitions=[value % 2])
        assert read(reading, 1) == [value]
        assert reading.status.connected


@pytest.mark.parametrize(
    ("position", "cause"),
    [
        (b'{"topic": "old", "shards": 1, "offsets": {}}', "topic old"),
        (b'{"topic": "new", "shards": 4, "offsets": {}}', "shards = 4"),
        (b'{"shards": 1, "topics": {"old": {"id": null, "offsets": {}}}}', "topic old"),
        (b'{"inode": 5}', "other than Kafka"),
    ],
)
def test_a_position_from_elsewhere_is_refused(position, cause):
    with pytest.raises(UsageError, match=cause):
        KafkaSource(Kafka("127.0.0.1:1", "new")).open(position)
