"""Notices a reader that gets nothing although the broker has records. No I/O, and no clock."""

from streams.kafka.merge import Merge
from streams.kafka.readers.base import Partition, ReadError


class StallTimer:
    """Times how long none of the awaited partitions has moved.

    While one partition is stuck the merge releases nothing, so the others soon are not awaited.
    """

    def __init__(self, seconds: float) -> None:
        self._first_limit = self._limit = seconds
        self._awaited: dict[Partition, int] = {}  # each partition's offset
        self.waited = 0.0  # the caller adds only the time that it spent trying to read

    def check(self, merge: Merge) -> None:
        awaited = {p: queue.read_to for p, queue in merge.queues.items() if queue.awaited}
        if not awaited or awaited != self._awaited:
            self._awaited, self._limit, self.waited = awaited, self._first_limit, 0.0
        elif self.waited > self._limit:
            # A long run of aborted records looks the same, and a new reader starts it again.
            self._limit, self.waited = 2 * self._limit, 0.0
            partition, offset = min(awaited.items())
            raise ReadError(f"{partition} has records from {offset} on, but none arrive")
