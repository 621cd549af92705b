"""Saves the rows of a table that changed, and only those, in few records.

A page holds whichever rows were written together, under a number that is never used again. A row's
latest page is the one that counts, and a page is deleted once it has no such row left.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from detector.compiled import Bools, Ints, Table, grown, kernel
from detector.schema import Schema
from streams.state import codec
from streams.state.base import Changed

PAGE_ROWS = 512

Page: TypeAlias = tuple[Ints, Any]  # the rows' slots, and what `dump` returned for them


class Dirty:
    """The slots whose rows have changed since the last checkpoint."""

    def __init__(self) -> None:
        self.flags: Bools = np.zeros(0, np.bool_)  # kernels may set these, after `reserve`

    def reserve(self, slots: int) -> None:
        self.flags = grown(self.flags, slots)

    def add(self, slots: int | Ints) -> None:
        if isinstance(slots, int):
            if slots >= len(self.flags):
                self.reserve(slots + 1)
            self.flags[slots] = True
        elif (needed := _set(self.flags, slots)) > len(self.flags):
            self.reserve(needed)
            _set(self.flags, slots)

    def take(self) -> Ints:
        slots = np.flatnonzero(self.flags)
        self.flags[slots] = False
        return slots


@kernel
def _set(flags: Bools, slots: Ints) -> int:
    """Set the flags that exist, and return how many are needed."""
    needed = 0
    for slot in slots:
        if slot < len(flags):
            flags[slot] = True
        else:
            needed = max(needed, slot + 1)
    return needed


class SavedTable(NamedTuple):
    """State by slot. `load` takes what `dump` gave. It may get a slot again, in a later state."""

    dirty: Dirty
    dump: Callable[[Ints], Any]
    load: Callable[[Ints, Any], None]
    page_rows: int = PAGE_ROWS


def saved_rows(dirty: Dirty, schema: Schema, table: Callable[[], Table]) -> SavedTable:
    """For a structured array, which is asked for each time because growing replaces it."""
    return SavedTable(
        dirty,
        lambda rows: {"rows": schema.dump(table(), rows)},
        lambda rows, saved: schema.load(table(), rows, saved["rows"]),
    )


def saved_objects(
    dirty: Dirty, dump: Callable[[int], Any], load: Callable[[int, Any], None]
) -> SavedTable:
    """For state that is saved a slot at a time."""

    def load_each(rows: Ints, saved: Any) -> None:
        for row, entry in zip(rows.tolist(), saved, strict=True):
            load(row, entry)

    return SavedTable(dirty, lambda rows: [dump(row) for row in rows.tolist()], load_each)


def page_key(table: str, number: int) -> str:
    return f"{table}/{number}"


class Pages:
    """The pages of one table."""

    def __init__(self, name: str, table: SavedTable) -> None:
        self._name, self._table = name, table
        self._page_of: Ints = np.zeros(0, np.int64)  # by row; 0 before its first write
        self._live: dict[int, int] = {}  # by page: how many rows have it as their latest
        self._last_page = 0

    @property
    def numbers(self) -> list[int]:
        return list(self._live)

    def write(self, whole: bool) -> Changed:
        """Return the records that save the dirty rows, or all rows."""
        changed: Changed = {}
        rows = self._table.dirty.take()
        if whole or len(rows):
            others = np.flatnonzero(self._page_of) if whole else self._thin_page_rows()
            rows = np.union1d(rows, others) if len(others) else rows
        for start in range(0, len(rows), self._table.page_rows):
            part = rows[start : start + self._table.page_rows]
            page = self._last_page + 1
            changed[page_key(self._name, page)] = codec.encode([part, self._table.dump(part)])
            changed |= {page_key(self._name, empty): None for empty in self._move(part, page)}
        return changed

    def read(self, number: int | None, page: Page) -> None:
        """Take pages in the order of their writing. One without a number has yet to be stored."""
        self._table.load(*page)
        if number is None:
            self._table.dirty.add(page[0])
        else:
            self._move(page[0], number)

    def _thin_page_rows(self) -> Ints:
        """Once there are twice the pages needed, return the rows that keep thin ones alive."""
        full = self._table.page_rows
        if len(self._live) <= 2 * (sum(self._live.values()) // full) + 8:
            return np.zeros(0, np.int64)
        thin = [page for page, live in self._live.items() if live < full // 2]
        return np.flatnonzero(np.isin(self._page_of, thin))

    def _move(self, rows: Ints, page: int) -> Sequence[int]:
        """Make `page` the rows' latest, and return the pages that this empties."""
        self._page_of = grown(self._page_of, int(rows.max()) + 1)
        sources, counts = np.unique(self._page_of[rows], return_counts=True)
        emptied = []
        for source, count in zip(sources.tolist(), counts.tolist(), strict=True):
            if source:
                self._live[source] -= count
                if not self._live[source]:
                    del self._live[source]
                    emptied.append(source)
        self._page_of[rows] = self._last_page = page
        self._live[page] = len(rows)
        return emptied
