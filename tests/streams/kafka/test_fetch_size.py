import pytest

from streams.config.kafka import Kafka
from streams.kafka.readers.base import FETCH_BYTES
from streams.kafka.readers.confluent import consumer_options
from streams.kafka.readers.fetch_size import EXPANDED_BYTES, SMALLEST, FetchSize

PLAIN = (100, 90)  # a record's bytes on the wire, and after decompression
PADDED = (200, 100_000)


def sizes(fetch_size, record, samples, fetches=100):
    """The size after each sample, in which that many full fetches of such records arrive."""
    seen = []
    for _ in range(samples):
        records = fetches * fetch_size.bytes // record[0]
        fetch_size.observe(records * record[0], records, records * record[1])
        seen.append(fetch_size.bytes)
    return seen


def test_a_plain_backlog_soon_gets_full_fetches():
    assert sizes(FetchSize(), PLAIN, 5)[1:] == [FETCH_BYTES] * 4


@pytest.mark.parametrize("record", [(10, 90), (100, 1000), PADDED, (40, 100_000)])
def test_the_size_settles_where_a_fetch_expands_to_about_the_target(record):
    seen = sizes(FetchSize(), record, 50)
    assert len(set(seen)) == 1
    assert EXPANDED_BYTES / 10 < seen[0] / record[0] * record[1] < 2 * EXPANDED_BYTES


def test_it_shrinks_at_once_and_grows_back_only_after_a_while():
    fetch_size = FetchSize()
    sizes(fetch_size, PLAIN, 3)
    (small,) = sizes(fetch_size, PADDED, 1)
    assert small / PADDED[0] * PADDED[1] <= EXPANDED_BYTES
    afterwards = sizes(fetch_size, PLAIN, 55)
    assert afterwards[:45] == [small] * 45 and afterwards[-1] == FETCH_BYTES


def test_a_trickle_and_silence_leave_it_small():
    fetch_size = FetchSize()
    first = fetch_size.bytes
    fetch_size.observe(received=10**6, records=0, decompressed=0)
    assert sizes(fetch_size, PLAIN, 50, fetches=1) == [first] * 50


@pytest.mark.parametrize("partitions", [1, 16, 200])
@pytest.mark.parametrize("size", [SMALLEST, 2**13, 62_000, 2**17, FETCH_BYTES])
def test_a_partition_gets_part_of_a_fetch_and_can_reach_the_minimum_alone(partitions, size):
    options = consumer_options(Kafka(brokers="127.0.0.1:9092", topic="t"), partitions, size)
    assert options["fetch.min.bytes"] <= options["max.partition.fetch.bytes"] <= size // 2
