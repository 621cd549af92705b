"""Saves the rows that changed, and only those, in few records.

A page holds whichever rows were written together, under a number that is never used again. A row's
latest page is the one that counts, and a page is deleted once it has no such row left.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from detector.compiled import Ints, grown
from streams.state import codec
from streams.state.base import Changed

PAGE_ROWS = 512


class Pages:
    def __init__(
        self, name: str, dump: Callable[[Ints], Any], load: Callable[[Ints, Any], None]
    ) -> None:
        self._name, self._dump, self._load = name, dump, load
        self._page_of: Ints = np.zeros(0, np.int64)  # by row; 0 before its first write
        self._live: dict[int, int] = {}  # by page: how many rows have it as their latest
        self._last_page = 0

    @property
    def numbers(self) -> list[int]:
        return list(self._live)

    def write(self, rows: Ints) -> Changed:
        """Return the records that save `rows`, which are distinct."""
        changed: Changed = {}
        if len(rows):
            rows = np.union1d(rows, self._stragglers())
        for start in range(0, len(rows), PAGE_ROWS):
            part = rows[start : start + PAGE_ROWS]
            page = self._last_page + 1
            changed[self._key(page)] = codec.encode([part, self._dump(part)])
            changed |= dict.fromkeys(map(self._key, self._move(part, page)))
        return changed

    def read(self, numbers: list[int], records: Mapping[str, bytes]) -> None:
        for page in sorted(numbers):
            if self._key(page) not in records:
                raise ValueError(f"the record {self._key(page)} is missing")
            rows, content = codec.decode(records[self._key(page)])
            self._load(rows, content)
            self._move(rows, page)

    def _stragglers(self) -> Ints:
        """Once there are twice the pages needed, return the rows that keep thin ones alive."""
        if len(self._live) <= 2 * (sum(self._live.values()) // PAGE_ROWS) + 8:
            return np.zeros(0, np.int64)
        thin = [page for page, live in self._live.items() if live < PAGE_ROWS // 2]
        return np.flatnonzero(np.isin(self._page_of, thin))

    def _move(self, rows: Ints, page: int) -> list[int]:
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

    def _key(self, page: int) -> str:
        return f"{self._name}/{page}"
