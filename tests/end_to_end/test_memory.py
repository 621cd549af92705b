import signal

import pytest
from confluent_kafka import Producer

from tests.support.daemon import RunningDaemon

EVENTS, PARTITIONS = 12_000, 12  # 1.2 GB once decompressed


@pytest.mark.parametrize("reader", ["kafka-python", "confluent-kafka"])
def test_a_backlog_that_compresses_well_is_read_in_little_memory(broker, tmp_path, reader):
    topic = broker.topic(PARTITIONS)
    config = f'[kafka]\nbrokers = "{broker.address}"\ntopic = "{topic}"\nreader = "{reader}"'
    with RunningDaemon(tmp_path, config=config) as daemon:
        broker.produce(topic, [{"arm": "a", "reward": 1}])
        daemon.wait_for_count(1)
        usual = daemon.megabytes("VmHWM")
        daemon.process.send_signal(signal.SIGSTOP)

        event = b'{"arm": "a", "reward": 1, "page": "%b"}' % (b"x" * 100_000)
        producer = Producer({"bootstrap.servers": broker.address, "compression.type": "zstd"})
        for number in range(EVENTS):
            producer.produce(topic, event, partition=number % PARTITIONS)
            if number % 600 == 0:
                producer.flush()
        producer.flush()

        daemon.process.send_signal(signal.SIGCONT)
        daemon.wait_for_count(EVENTS + 1)
        assert daemon.counts() == {"a": EVENTS + 1}
        assert daemon.megabytes("VmHWM") < usual + 500
