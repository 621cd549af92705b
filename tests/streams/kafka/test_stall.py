import numpy as np
import pytest

from streams.kafka.merge import Merge
from streams.kafka.readers.base import Partition, ReadError, Run
from streams.kafka.stall import StallTimer

FIRST, SECOND = Partition("a", 0), Partition("b", 0)


def backlog():
    merge = Merge({FIRST: 0, SECOND: 7})
    for queue in merge.queues.values():
        queue.end = 10**6
    return merge


def arrive(queue):
    offsets = queue.read_to + np.arange(5)
    queue.append(Run(np.full((5, 1), b"", object), offsets, offsets))


def test_one_stuck_partition_is_named_with_ever_longer_limits():
    merge, timer, raised_at = backlog(), StallTimer(9.5), []
    for second in range(75):
        arrive(merge.queues[FIRST])
        merge.take(100, 10**9)
        try:
            timer.check(merge)
        except ReadError as error:
            assert "b[0] has records from 7 on" in str(error)
            raised_at.append(second)
        timer.waited += 1
    assert raised_at == [10, 30, 69]


def test_slow_progress_is_no_stall():
    merge, timer = backlog(), StallTimer(10)
    for _ in range(5):
        merge.queues[SECOND].read_to += 1
        timer.waited += 60
        timer.check(merge)
    timer.waited += 60
    with pytest.raises(ReadError, match=r"a\[0\]"):
        timer.check(merge)
