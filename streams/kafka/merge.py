"""Merges partitions by record time. No I/O, and no clock.

The order is that of always taking the partition whose next record is oldest. On a tie it is the
first by topic name, then by number. That depends only on the records that are left, so a backlog
comes out the same however it was fetched and wherever it was resumed.
"""

import sys
from collections import deque
from typing import NamedTuple

import numpy as np

from detector.compiled import Ints, Table
from streams.kafka.readers.base import Partition, Run

_LOOKAHEAD = 2  # records that must follow one before its time can be judged
_UNSEEN_RECORD_BYTES = 1e5  # assumed until a partition's first records arrive
_STARTING_SHARE = 0.05  # of the budget for held records, until then
_EMPTY = Run(np.empty((0, 1), object), np.empty(0, np.int64), np.empty(0, np.int64))


class RecordQueue:
    """The records of one partition that have been read and are not merged yet."""

    def __init__(self, offset: int) -> None:
        self.read_to = offset
        self.end = offset  # the last stable offset, as the broker last told it
        self.count = 0
        self.bytes = 0.0  # an estimate
        self.record_bytes: float | None = None  # the mean of the latest run
        self._runs: deque[Run] = deque()

    @property
    def drained(self) -> bool:
        """Nothing more is known to be coming, so other partitions need not wait for this one."""
        return self.read_to >= self.end

    @property
    def lacks_lookahead(self) -> bool:
        return self.count <= _LOOKAHEAD

    @property
    def awaited(self) -> bool:
        """No partition's records can be put in order until more of this one is read."""
        return self.lacks_lookahead and not self.drained

    @property
    def position(self) -> int:
        return next((int(run.offsets[0]) for run in self._runs), self.read_to)

    def append(self, run: Run) -> float:
        """Return about how many bytes the run takes."""
        count = len(run.offsets)
        sample = run.contents[:: 1 + count // 16]
        sample_bytes: int = sample.nbytes + sum(map(sys.getsizeof, sample.flat))
        self.record_bytes = sample_bytes / len(sample) + 24
        size = count * self.record_bytes
        self.bytes += size
        self.count += count
        self.read_to = int(run.offsets[-1]) + 1
        self._runs.append(run)
        return size

    def ranks(self, horizon: int) -> Ints:
        """The times by which the records are merged, each raised to the latest before it."""
        times = np.concatenate([run.times for run in self._runs])
        # A record that is later than both of the next two would hold back all that follow it.
        own, second, third = times[:-2], times[1:-1], times[2:]
        judged = np.where(own > np.maximum(second, third), second, own)
        if self.drained:
            judged = np.concatenate((judged, times[len(judged) :]))
        return np.maximum.accumulate(np.where(judged > horizon, -1, judged))

    def take(self, count: int) -> list[Run]:
        """Runs are cut but never joined, since each copy of their contents misses the cache."""
        self.bytes *= 1 - count / self.count
        self.count -= count
        taken = []
        while count:
            run = self._runs.popleft()
            if count < len(run.offsets):
                self._runs.appendleft(Run(*(column[count:] for column in run)))
                run = Run(*(column[:count] for column in run))
            taken.append(run)
            count -= len(run.offsets)
        return taken


class Merged(NamedTuple):
    """Records of any partitions, in order, as columns."""

    contents: Table
    times: Ints
    offsets: Ints
    partitions: Ints  # indices into `Merge.partitions`


_NOTHING = Merged(*_EMPTY, _EMPTY.offsets)


class Merge:
    def __init__(self, offsets: dict[Partition, int]) -> None:
        self.queues = {partition: RecordQueue(offset) for partition, offset in offsets.items()}
        self.partitions: list[Partition] = []  # sorted; replaced at each release, never changed
        # What is due stays as it was in the queues, and is put in order piece by piece.
        self._due = _NOTHING
        self._order = _EMPTY.offsets

    @property
    def due(self) -> int:
        return len(self._order)

    @property
    def held(self) -> int:
        return self.due + sum(queue.count for queue in self.queues.values())

    @property
    def waiting(self) -> bool:
        return any(queue.awaited for queue in self.queues.values())

    def take(self, limit: int, horizon: int) -> Merged | None:
        """Return the next records that no unread one could come before.

        Times after `horizon` are taken for wrong: such a record follows the one in front of it.
        """
        if not self.due:
            self._release(horizon)
        if not self.due:
            return None
        pieces = -(-self.due // limit)  # of equal size: a small last one would cost as much
        rows, self._order = np.split(self._order, [self.due // pieces])
        taken = Merged(*(column.take(rows, axis=0) for column in self._due))
        if not self.due:
            self._due = _NOTHING
        return taken

    def positions(self) -> dict[Partition, int]:
        """The offset of each partition's first record that has not been taken."""
        positions = {partition: queue.position for partition, queue in self.queues.items()}
        if self.due:
            first = np.full(len(self.partitions), np.iinfo(np.int64).max)
            np.minimum.at(first, self._due.partitions[self._order], self._due.offsets[self._order])
            for partition, offset in zip(self.partitions, first.tolist(), strict=True):
                positions[partition] = min(positions[partition], offset)
        return positions

    def too_far_ahead(self, paused: set[Partition], budget: float) -> set[Partition]:
        """The partitions that must not be read for now, to keep within about `budget` bytes.

        A pause wastes what the client has prefetched. So none starts until the whole budget is
        used, and it lasts until the partition holds half of its share.
        """
        if any(queue.awaited and not queue.record_bytes for queue in self.queues.values()):
            # Reads are small and slow until this partition's records have been seen, and librdkafka
            # turns to it only when the partitions before it are paused.
            budget *= _STARTING_SHARE
        full = sum(queue.bytes for queue in self.queues.values()) > budget
        share = budget / len(self.queues)
        return {
            partition
            for partition, queue in self.queues.items()
            if not queue.lacks_lookahead
            and (queue.bytes > share / 2 if partition in paused else full and queue.bytes > share)
        }

    def records_in(self, budget: float) -> int:
        """How many records can be read within about `budget` bytes, from whichever partition."""
        coming = (queue for queue in self.queues.values() if queue.count or not queue.drained)
        sizes = (queue.record_bytes or _UNSEEN_RECORD_BYTES for queue in coming)
        return 1 + int(budget / max(sizes, default=1))

    def _release(self, horizon: int) -> None:
        if self.waiting:
            return
        self.partitions = sorted(self.queues)
        queues = [self.queues[partition] for partition in self.partitions]
        ranks = {p: queue.ranks(horizon) for p, queue in enumerate(queues) if queue.count}
        if unfinished := [(int(rank[-1]), p) for p, rank in ranks.items() if not queues[p].drained]:
            frontier, slowest = min(unfinished)
            ranks = {
                p: rank[: rank.searchsorted(frontier, "right" if p <= slowest else "left")]
                for p, rank in ranks.items()
            }
        if ranks:
            runs = [run for p, rank in ranks.items() for run in queues[p].take(len(rank))]
            partitions = np.repeat(list(ranks), list(map(len, ranks.values())))
            contents, times, offsets = map(np.concatenate, zip(*runs, strict=True))
            self._due = Merged(contents, times, offsets, partitions)
            self._order = np.argsort(np.concatenate(list(ranks.values())), kind="stable")
