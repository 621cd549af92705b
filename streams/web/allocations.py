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
_ROOM = 1_000_000  # in arms
_ENTRY_SIZE = 50  # what an entry takes besides its arms
_THREADS = 4


class _Entry(NamedTuple):
    allocation: Allocation
    renew_at: float
    expires_at: float
    size: int


class Allocations:
    """For the event loop's thread. One that is in use is renewed before it expires."""

    def __init__(self, compute: Callable[[str, Collection[str] | None], Allocation | None]) -> None:
        self._compute = compute
        self._entries: OrderedDict[Key, _Entry] = OrderedDict()  # the oldest first
        self._size = 0
        self._renewals: dict[Key, asyncio.Future[_Entry | None]] = {}
        self._threads = ThreadPoolExecutor(_THREADS, "allocation")

    async def get(self, experiment: str, eligible: frozenset[str] | None) -> Allocation | None:
        key, now = (experiment, eligible), time.monotonic()
        entry = self._entries.get(key)
        if entry is None or now >= entry.renew_at:
            renewal = self._renewals.get(key) or self._renew(key)
            if entry is None or now >= entry.expires_at:
                entry = await asyncio.shield(renewal)
        return entry.allocation if entry else None

    def _renew(self, key: Key) -> "asyncio.Future[_Entry | None]":
        renewal = asyncio.get_running_loop().run_in_executor(self._threads, self._work_out, key)
        renewal.add_done_callback(lambda _: self._keep(key))
        self._renewals[key] = renewal
        return renewal

    def _work_out(self, key: Key) -> _Entry | None:
        started = time.thread_time()
        if (allocation := self._compute(*key)) is None:
            return None
        size = _ENTRY_SIZE + len(allocation.weights) + len(key[1] or ())
        size += len(allocation.ladder[0])  # which also builds it here, off the event loop
        now, life = time.monotonic(), max(_FRESH_SECONDS, _PAUSE * (time.thread_time() - started))
        return _Entry(allocation, now + life / 2, now + life, size)

    def _keep(self, key: Key) -> None:
        renewal = self._renewals.pop(key)
        if old := self._entries.pop(key, None):
            self._size -= old.size
        if not renewal.exception() and (entry := renewal.result()):
            self._entries[key] = entry
            self._size += entry.size
        now = time.monotonic()
        while self._entries and (
            self._size > _ROOM or next(iter(self._entries.values())).expires_at < now
        ):
            self._size -= self._entries.popitem(last=False)[1].size
