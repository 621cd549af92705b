"""Named tables as a store's records, and back."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import msgspec

from streams.errors import FatalError
from streams.state import codec
from streams.state.base import Changed
from streams.state.migrations import FORMAT, migrated
from streams.state.pages import Page, Pages, SavedTable, page_key


class _Version(msgspec.Struct):
    format: int


class _Head(_Version):
    """Plain JSON, so that any release can tell the format."""

    pages: dict[str, list[int]]  # by table


class Snapshot:
    def __init__(self, tables: Mapping[str, SavedTable]) -> None:
        self._pages = {name: Pages(name, table) for name, table in tables.items()}
        self._has_head = False
        self._outdated: list[str] = []  # the keys of pages in an earlier format

    def changed(self, whole: bool) -> Changed:
        """Return the records that differ from those of the last call or of `read`, or all."""
        records: Changed = dict.fromkeys(self._outdated)
        for pages in self._pages.values():
            records |= pages.write(whole)
        if records or whole or not self._has_head:
            numbers = {name: pages.numbers for name, pages in self._pages.items()}
            records["head"] = msgspec.json.encode(_Head(FORMAT, numbers))
        self._has_head, self._outdated = True, []
        return records

    def read(self, records: Mapping[str, bytes]) -> Iterator[str]:
        """Load the tables in order, and yield each one's name once it is loaded."""
        head = _head(records)
        stored = {name: _Stored(name, numbers, records) for name, numbers in head.pages.items()}
        current = head.format == FORMAT
        tables = migrated(stored, head.format)
        if unknown := tables.keys() - self._pages.keys():
            raise ValueError(f"the table {min(unknown)} is unknown")
        for name, pages in self._pages.items():
            numbers = iter(sorted(head.pages[name]) if current else ())
            for page in tables[name]:
                pages.read(next(numbers, None), page)
            yield name
        self._has_head = current
        if not current:
            self._outdated = [key for table in stored.values() for key in table.keys]


class _Stored:
    """A table's pages, oldest first. Each is decoded when it is reached, to spare memory."""

    def __init__(self, name: str, numbers: list[int], records: Mapping[str, bytes]) -> None:
        self.keys = [page_key(name, number) for number in sorted(numbers)]
        self._records = records

    def __iter__(self) -> Iterator[Page]:
        for key in self.keys:
            if key not in self._records:
                raise ValueError(f"the record {key} is missing")
            rows, content = codec.decode(self._records[key])
            yield rows, content


def _head(records: Mapping[str, bytes]) -> _Head:
    if "head" not in records:
        raise ValueError("its head record is missing")
    if (version := msgspec.json.decode(records["head"], type=_Version).format) > FORMAT:
        raise FatalError(
            f"the saved state has format {version}, but this release reads formats up to {FORMAT}; "
            "upgrade rearm"
        )
    return msgspec.json.decode(records["head"], type=_Head)


@contextmanager
def damage_explained() -> Iterator[None]:
    """Report what goes wrong while saved state is read as damage to it."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, msgspec.DecodeError) as error:
        raise FatalError(f"the saved state is damaged: {error}") from error
