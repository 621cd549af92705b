"""Recent allocations, so that a decision seldom waits for the engine."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeAlias

from streams.engine.allocation import Allocation

Key: TypeAlias = tuple[str, frozenset[str] | None]  # an experiment, and the eligible arms

_FRESH_SECONDS = 0.05
_PAUSE = 20.0  # an allocation lasts at least this many times as long as it took to work out
_GRACE_SECONDS = 0.5  # and this much longer, where the alternative is to wait for a batch
_QUICK_SECONDS = 0.0005  # up to this, handing the work to a thread costs more than the work
_ROOM = 500_000  # in arms
_ENTRY_SIZE = 20  # what an entry takes besides its arms
_THREADS = 4


class _Entry(NamedTuple):
    allocation: Allocation
    made_at: float
    cost: float  # CPU seconds
    size: int
    revision: object

    @property
    def life(self) -> float:
        return max(_FRESH_SECONDS, _PAUSE * self.cost)


class Allocations:
    """For the event loop's thread. One that is in use is renewed before it expires."""

    def __init__(
        self,
        compute: Callable[[str, Collection[str] | None], Allocation | None],
        would_wait: Callable[[], bool],
        revision: Callable[[], object],
    ) -> None:
        """An allocation is not used once `revision` has changed."""
        self._compute, self._would_wait, self._revision = compute, would_wait, revision
        self._entries: OrderedDict[Key, _Entry] = OrderedDict()  # the oldest first
        self._size = 0
        self._renewals: dict[Key, asyncio.Future[_Entry | None]] = {}
        self._threads = ThreadPoolExecutor(_THREADS, "allocation")

    async def get(self, experiment: str, eligible: frozenset[str] | None) -> Allocation | None:
        key, revision = (experiment, eligible), self._revision()
        if (entry := self._entries.get(key)) and entry.revision == revision:
            age = time.monotonic() - entry.made_at
            if age < entry.life / 2:
                return entry.allocation
            busy = self._would_wait()
            quick = entry.cost < _QUICK_SECONDS and not entry.allocation.may_block
            if quick and not busy and key not in self._renewals:
                return self._keep(key, self._work_out(key))
            if age < entry.life + (_GRACE_SECONDS if busy else 0.0):
                self._renewal(key)
                return entry.allocation
        entry = await asyncio.shield(self._renewal(key))
        if entry and entry.revision != revision:  # that renewal may have begun before the change
            entry = await asyncio.shield(self._renewal(key))
        return entry.allocation if entry else None

    def _renewal(self, key: Key) -> asyncio.Future[_Entry | None]:
        if key not in self._renewals:
            work = asyncio.get_running_loop().run_in_executor(self._threads, self._work_out, key)
            self._renewals[key] = renewal = asyncio.create_task(self._finish(key, work))
            # A failure that no request waits for is not to be logged as unretrieved.
            renewal.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._renewals[key]

    async def _finish(self, key: Key, work: asyncio.Future[_Entry | None]) -> _Entry | None:
        """Keep the result before any request gets it, or the next could get this renewal again."""
        entry = None
        try:
            entry = await work
        finally:
            del self._renewals[key]
            self._keep(key, entry)
        return entry

    def _work_out(self, key: Key) -> _Entry | None:
        started, revision = time.thread_time(), self._revision()
        if (allocation := self._compute(*key)) is None:
            return None
        size = _ENTRY_SIZE + len(allocation.weights) + len(key[1] or ())
        size += len(allocation.cumulative_weights[0])  # this builds them now, and not in a draw
        return _Entry(allocation, time.monotonic(), time.thread_time() - started, size, revision)

    def _keep(self, key: Key, entry: _Entry | None) -> Allocation | None:
        if old := self._entries.pop(key, None):
            self._size -= old.size
        if entry:
            self._entries[key] = entry
            self._size += entry.size
        while self._size > _ROOM and len(self._entries) > 1:
            self._size -= self._entries.popitem(last=False)[1].size
        return entry.allocation if entry else None
