"""Resolved incidents. They outlive their arms and experiments."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from streams.incidents.report import Report
from streams.incidents.tables import DAY
from streams.state.pages import Dirty, SavedTable, saved_objects

_PAGE_ROWS = 64


class Archived(NamedTuple):
    """A report stays encoded until someone reads it, so that its size is known and small."""

    id: str
    experiment: str
    opened_at: float
    number: int  # in the order of resolution
    archived_at: float  # by the caller's clock; 0 until that is known
    encoded: bytes

    @property
    def report(self) -> Report:
        return msgspec.msgpack.decode(self.encoded, type=Report)


class Archive:
    """Keeps each report for so many `days`. Past `room` bytes, the oldest go sooner."""

    def __init__(self, room: int, days: int) -> None:
        self._seconds = days * DAY
        self._room, self._bytes, self._number = room, 0, 0
        self._kept: dict[int, Archived] = {}  # by slot, the oldest first
        self._free: list[int] = []
        self._dirty, self._indexed = Dirty(), True

    def __iter__(self) -> Iterator[Archived]:
        return iter(self._kept.values())

    def add(self, report: Report, now: float) -> None:
        self._index()
        slot = self._free.pop() if self._free else len(self._kept)
        opened = report.opened_at or report.resolved_at or 0.0
        self._number += 1
        encoded = msgspec.msgpack.encode(report)
        self._kept[slot] = Archived(
            report.id, report.experiment, opened, self._number, now, encoded
        )
        self._bytes += len(encoded)
        self._dirty.add(slot)
        self.expire(now)

    def expire(self, now: float) -> None:
        self._index()
        while self._kept:
            slot, oldest = next(iter(self._kept.items()))
            if now and not oldest.archived_at:
                oldest = self._kept[slot] = oldest._replace(archived_at=now)
                self._dirty.add(slot)
            if self._bytes <= self._room and now - oldest.archived_at <= self._seconds:
                return
            self._bytes -= len(self._kept.pop(slot).encoded)
            self._free.append(slot)
            self._dirty.add(slot)

    def table(self) -> SavedTable:
        return saved_objects(self._dirty, self._kept.get, self._load)._replace(page_rows=_PAGE_ROWS)

    def _load(self, slot: int, saved: Any) -> None:
        self._indexed = False
        self._kept.pop(slot, None)
        if saved:
            self._kept[slot] = Archived(*saved)

    def _index(self) -> None:
        """Work out what is not saved, once the table is loaded."""
        if not self._indexed:
            self._indexed = True
            for slot in sorted(self._kept, key=lambda slot: self._kept[slot].number):
                self._kept[slot] = self._kept.pop(slot)
            self._free = [s for s in range(max(self._kept, default=0)) if s not in self._kept]
            self._bytes = sum(len(each.encoded) for each in self)
            self._number = max((each.number for each in self), default=0)
