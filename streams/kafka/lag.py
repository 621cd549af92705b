"""How far a shard is behind its partitions, and why. No I/O, and no clock."""

import math

from streams.kafka.merge import Merge
from streams.kafka.survey import Survey
from streams.sources.base import SourceStatus

_RECENT_SECONDS = 10.0  # further behind than this is a backlog


class Lag:
    """Records behind an open transaction count as lag, but not as a backlog.

    Pages are held back during a backlog, and one partition's transaction must not hold back those
    of the others. So the wait for a transaction has a figure of its own.
    """

    def __init__(self) -> None:
        self._high_watermarks: dict[int, int] = {}
        self._blocked_since: dict[tuple[int, int], float] = {}  # by partition and offset
        self._goal = (0, -math.inf)  # the sum of the partitions' ends, and when it was that

    def note(self, survey: Survey, now: float) -> None:
        self._high_watermarks = survey.high_watermarks
        self._blocked_since = {
            (partition, end): self._blocked_since.get((partition, end), now)
            for partition, end in survey.ends.items()
            if end < survey.high_watermarks[partition]
        }

    def update(self, status: SourceStatus, merge: Merge, now: float) -> None:
        ends = {
            partition: max(queue.end, queue.read_to) for partition, queue in merge.queues.items()
        }
        done = sum(queue.read_to for queue in merge.queues.values()) - merge.held
        written = sum(max(end, self._high_watermarks.get(p, 0)) for p, end in ends.items())
        status.lag_events = written - done
        status.open_transaction_seconds = now - min(self._blocked_since.values(), default=now)

        readable, (goal, since) = sum(ends.values()), self._goal
        if done >= goal:
            self._goal = (readable, now)
        recent = now - since < _RECENT_SECONDS
        keeping_up = recent and (done >= goal or status.caught_up)
        status.caught_up = status.connected and (done == readable or keeping_up)
