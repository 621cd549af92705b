import numpy as np
import pytest

from streams.kafka.merge import Merge
from streams.kafka.readers.base import Run

HORIZON = 10**9


def one_at_a_time(partitions):
    """The slow twin: always take the partition whose next record is due first."""

    def due(times, i):
        own, *following = times[i : i + 3]
        judged = following[0] if len(following) == 2 and own > max(following) else own
        return -1 if judged > HORIZON else judged

    heads, order = [0] * len(partitions), []
    while ready := [(due(t, heads[p]), p) for p, t in enumerate(partitions) if heads[p] < len(t)]:
        _, p = min(ready)
        order.append((p, heads[p]))
        heads[p] += 1
    return order


def started(partitions, positions):
    merge = Merge(positions)
    for p, times in enumerate(partitions):
        merge.queues[p].end = len(times)
    return merge


def fetch(merge, partitions, p, count):
    start = merge.queues[p].read_to
    times = np.array(partitions[p][start : start + count], np.int64)
    if len(times):
        offsets = start + np.arange(len(times))
        merge.queues[p].append(Run(np.array([[b"x" * 100]] * len(times), object), times, offsets))


def merged(partitions, rng, restarts=0.0, budget=np.inf):
    merge = started(partitions, dict.fromkeys(range(len(partitions)), 0))
    order, paused, most = [], set(), 0
    while len(order) < sum(map(len, partitions)):
        paused = merge.too_far_ahead(paused, budget)
        if (p := int(rng.integers(len(partitions)))) not in paused:
            fetch(merge, partitions, p, rng.integers(1, 30))
        most = max(most, sum(queue.bytes for queue in merge.queues.values()))
        if taken := merge.take(int(rng.integers(1, 60)), HORIZON):
            order += zip(taken.partitions.tolist(), taken.offsets.tolist(), strict=True)
        if rng.random() < restarts:
            merge = started(partitions, merge.positions())
    return order, most


@pytest.mark.parametrize("seed", range(30))
def test_the_order_is_the_same_for_any_fetches_and_restarts(seed):
    rng = np.random.default_rng(seed)
    partitions = []
    for _ in range(rng.integers(1, 6)):
        size = rng.choice([0, 1, 2, 40, 200])
        times = np.sort(rng.integers(0, rng.choice([1, 20, 5000]), size)) + rng.integers(0, 3, size)
        wild = rng.random(size) < 0.05
        times[wild] = rng.choice([-1, 0, 10**6, 10**12], wild.sum())
        partitions.append(times.tolist())
    assert merged(partitions, rng, restarts=0.03)[0] == one_at_a_time(partitions)


@pytest.mark.parametrize("wild", [[0], [10**6], [10**12] * 20])
def test_wild_times_do_not_move_other_records(wild):
    partitions = [list(range(100 + p, 400, 3)) for p in range(3)]
    partitions[1][30:30] = wild
    order, _ = merged(partitions, np.random.default_rng(0))
    times = [partitions[p][offset] for p, offset in order]
    assert [time for time in times if time not in wild] == list(range(100, 400))


def test_partitions_that_are_far_ahead_are_held_within_the_budget():
    partitions = [list(range(p * 5000, p * 5000 + 5000)) for p in range(4)]
    order, most = merged(partitions, np.random.default_rng(0), budget=50_000)
    assert order == sorted(order)
    assert most < 100_000 < merged(partitions, np.random.default_rng(0))[1]


def test_few_records_are_read_before_every_partition_has_been_seen():
    """The reader, like librdkafka, stays with the first partition that is not paused."""
    partitions = [range(200_000)] * 16
    merge, paused = started(partitions, dict.fromkeys(range(16), 0)), set()
    while merge.records_in(2.5e6) < 512:
        paused = merge.too_far_ahead(paused, 24e6)
        fetch(merge, partitions, min(set(range(16)) - paused), 500)
    assert merge.held < 20_000
    assert merge.too_far_ahead(paused, 24e6) <= {0}


def test_keys_and_headers_count_as_held_bytes():
    queue, offsets = Merge({0: 0}).queues[0], np.arange(10)
    queue.append(Run(np.array([[b"1", b"k" * 1000, b"h" * 4000]] * 10, object), offsets, offsets))
    assert 50_000 < queue.bytes < 52_000
