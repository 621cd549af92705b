"""How far a shard is behind its partitions, and why. No I/O, and no clock."""

import math

from streams.kafka.merge import Merge, RecordQueue
from streams.kafka.readers.base import Partition
from streams.kafka.survey import Survey
from streams.sources.base import SourceStatus

_RECENT_SECONDS = 10.0  # further behind than this is a backlog


class Lag:
    """Records behind an open transaction count as lag, but not as a backlog.

    Pages are held back during a backlog, and one partition's transaction must not hold back those
    of the others. So the wait for a transaction has a figure of its own.
    """

    def __init__(self) -> None:
        self._high_watermarks: dict[Partition, int] = {}
        self._blocked_since: dict[tuple[Partition, int], float] = {}  # by partition and offset
        self._goal = (0, -math.inf)  # the sum of the partitions' ends, and when it was that

    def note(self, survey: Survey, now: float) -> None:
        self._high_watermarks = survey.high_watermarks
        self._blocked_since = {
            (partition, end): self._blocked_since.get((partition, end), now)
            for partition, end in survey.ends.items()
            if end < survey.high_watermarks[partition]
        }

    def forget_goal(self) -> None:
        """Call this when offsets have gone back."""
        self._goal = (0, -math.inf)

    def of(self, partition: Partition, queue: RecordQueue) -> int:
        """The records that are written and have not been merged."""
        written = max(queue.end, queue.read_to, self._high_watermarks.get(partition, 0))
        return written - queue.read_to + queue.count

    def update(self, status: SourceStatus, merge: Merge, now: float) -> None:
        status.lag_events = merge.due + sum(self.of(p, queue) for p, queue in merge.queues.items())
        status.open_transaction_seconds = now - min(self._blocked_since.values(), default=now)

        done = sum(queue.read_to for queue in merge.queues.values()) - merge.held
        readable = sum(max(queue.end, queue.read_to) for queue in merge.queues.values())
        goal, since = self._goal
        if done >= goal:
            self._goal = (readable, now)
        recent = now - since < _RECENT_SECONDS
        keeping_up = recent and (done >= goal or status.caught_up)
        status.caught_up = status.connected and (done == readable or keeping_up)
