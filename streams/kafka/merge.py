"""Merges partitions by record time. No I/O, and no clock.

The order is that of always taking the partition whose next record is oldest, the lowest on a tie.
It depends only on the records that are left, so a backlog comes out the same however it was
fetched and wherever it was resumed.
"""

import sys
from typing import NamedTuple

import numpy as np

from detector.compiled import Ints, Table
from streams.kafka.readers.base import Run

_LOOKAHEAD = 2  # records that must follow one before its time can be judged
_EMPTY = Run(np.empty(0, object), np.empty(0, np.int64), np.empty(0, np.int64))


class Lane:
    """The records of one partition that have been read and wait for their turn."""

    def __init__(self, offset: int) -> None:
        self.read_to = offset
        self.end = offset  # as the broker last told it
        self.count = 0
        self.bytes = 0.0  # an estimate
        self._runs = [_EMPTY]

    @property
    def drained(self) -> bool:
        """Nothing more is known to be coming, so other partitions need not wait for this one."""
        return self.read_to >= self.end

    @property
    def starving(self) -> bool:
        return self.count <= _LOOKAHEAD

    @property
    def position(self) -> int:
        return next((int(run.offsets[0]) for run in self._runs if len(run.offsets)), self.read_to)

    def append(self, run: Run) -> float:
        """Return about how many bytes the run takes."""
        count = len(run.values)
        sample = run.values[:: 1 + count // 16]
        size = count * (sum(map(sys.getsizeof, sample)) / len(sample) + 32)
        self.bytes += size
        self.count += count
        self.read_to = int(run.offsets[-1]) + 1
        self._runs.append(run)
        return size

    def ranks(self, horizon: int) -> Ints:
        """When each record is due, as far as is known: never before the one in front of it."""
        times = self._joined().times
        # A record that is later than both of the next two would hold back all that follow it.
        own, second, third = times[:-2], times[1:-1], times[2:]
        judged = np.where(own > np.maximum(second, third), second, own)
        if self.drained:
            judged = np.concatenate((judged, times[len(judged) :]))
        return np.maximum.accumulate(np.where(judged > horizon, -1, judged))

    def take(self, count: int) -> Run:
        held = self._joined()
        self._runs = [Run(*(column[count:] for column in held)) if count < self.count else _EMPTY]
        self.bytes *= 1 - count / self.count
        self.count -= count
        return Run(*(column[:count] for column in held))

    def _joined(self) -> Run:
        if len(self._runs) > 1:
            self._runs = [Run(*map(np.concatenate, zip(*self._runs, strict=True)))]
        return self._runs[0]


class Merged(NamedTuple):
    """Records of any partitions, in order, as columns."""

    values: Table
    times: Ints
    offsets: Ints
    partitions: Ints


_NOTHING = Merged(*_EMPTY, _EMPTY.offsets)


class Merge:
    def __init__(self, offsets: dict[int, int]) -> None:
        self.lanes = {partition: Lane(offset) for partition, offset in offsets.items()}
        # What is due stays as it was in the lanes, and is put in order piece by piece.
        self._due = _NOTHING
        self._order = _EMPTY.offsets

    @property
    def due(self) -> int:
        return len(self._order)

    @property
    def held(self) -> int:
        return self.due + sum(lane.count for lane in self.lanes.values())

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
        taken = Merged(*(column[rows] for column in self._due))
        if not self.due:
            self._due = _NOTHING
        return taken

    def positions(self) -> dict[int, int]:
        """The offset of each partition's first record that has not been taken."""
        positions = {partition: lane.position for partition, lane in self.lanes.items()}
        if self.due:
            first = np.full(max(positions) + 1, np.iinfo(np.int64).max)
            np.minimum.at(first, self._due.partitions[self._order], self._due.offsets[self._order])
            positions = {p: min(offset, int(first[p])) for p, offset in positions.items()}
        return positions

    def too_far_ahead(self, paused: set[int], budget: float) -> set[int]:
        """The partitions that must not be read for now, to keep within about `budget` bytes.

        Pausing wastes what a client has fetched ahead, so it starts late and lasts a while.
        """
        full = sum(lane.bytes for lane in self.lanes.values()) > budget
        share = budget / len(self.lanes)
        return {
            partition
            for partition, lane in self.lanes.items()
            if not lane.starving
            and (lane.bytes > share / 2 if partition in paused else full and lane.bytes > share)
        }

    def _release(self, horizon: int) -> None:
        lanes = self.lanes
        if any(lane.starving and not lane.drained for lane in lanes.values()):
            return
        ranks = {p: lanes[p].ranks(horizon) for p in sorted(lanes) if lanes[p].count}
        if unfinished := [(int(rank[-1]), p) for p, rank in ranks.items() if not lanes[p].drained]:
            frontier, slowest = min(unfinished)
            ranks = {
                p: rank[: rank.searchsorted(frontier, "right" if p <= slowest else "left")]
                for p, rank in ranks.items()
            }
        if ranks:
            runs = [lanes[p].take(len(rank)) for p, rank in ranks.items()]
            partitions = np.repeat(list(ranks), list(map(len, ranks.values())))
            values, times, offsets = map(np.concatenate, zip(*runs, strict=True))
            self._due = Merged(values, times, offsets, partitions)
            self._order = np.argsort(np.concatenate(list(ranks.values())), kind="stable")
