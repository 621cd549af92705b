"""The outbox's stored records, and ordered tables whose changes go into the next checkpoint."""

import threading
from collections import OrderedDict
from collections.abc import Mapping
from typing import Generic, TypeVar

import msgspec

from streams.errors import FatalError
from streams.state.base import Changed

PREFIX = "outbox/"

_Item = TypeVar("_Item")


class OutboxRecords:
    """The outbox's records, keyed `outbox/TABLE/HOOK/KEY`: those restored and those unsaved."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._unsaved: Changed = {}
        self._current: dict[str, bytes] = {}
        self._restored: dict[tuple[str, str], dict[str, bytes]] = {}

    def restore(self, records: Mapping[str, bytes]) -> None:
        self._current = {key: value for key, value in records.items() if key.startswith(PREFIX)}
        for path in sorted(self._current):
            table, _, rest = path.removeprefix(PREFIX).partition("/")
            hook, _, key = rest.rpartition("/")
            self._restored.setdefault((table, hook), {})[key] = records[path]

    def successor(self) -> "OutboxRecords":
        """Return a copy that is as if restored. What is written here from now on is dropped."""
        successor = OutboxRecords()
        with self._lock:
            successor.restore(self._current)
            successor._unsaved = dict(self._unsaved)
        return successor

    def hooks(self) -> set[str]:
        """Name the hooks that have restored records which no table has claimed."""
        return {hook for _, hook in self._restored}

    def claim(self, table: str, hook: str) -> dict[str, bytes]:
        return self._restored.pop((table, hook), {})

    def delete_unclaimed(self) -> None:
        for table, hook in list(self._restored):
            for key in self.claim(table, hook):
                self.write(table, hook, key, None)

    def write(self, table: str, hook: str, key: str, value: bytes | None) -> None:
        path = f"{PREFIX}{table}/{hook}/{key}"
        with self._lock:
            self._unsaved[path] = value
            if value is None:
                self._current.pop(path, None)
            else:
                self._current[path] = value

    def take(self, whole: bool) -> Changed:
        with self._lock:
            unsaved, self._unsaved = self._unsaved, {}
            return {**self._current, **unsaved} if whole else unsaved


class StoredTable(Generic[_Item]):
    """Read `items` freely, and change it through the methods. The owner does the locking.

    A checkpoint can fall between any two calls, so to move an item, put it before removing it.
    """

    def __init__(self, records: OutboxRecords, name: str, hook: str, kind: type[_Item]) -> None:
        self._records = records
        self._place = (name, hook)
        try:
            self.items: OrderedDict[str, _Item] = OrderedDict(
                (key, msgspec.json.decode(value, type=kind))
                for key, value in records.claim(name, hook).items()
            )
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise FatalError(f"the stored outbox of hook {hook!r} is damaged: {error}") from None

    def __len__(self) -> int:
        return len(self.items)

    def first(self) -> _Item | None:
        return next(iter(self.items.values()), None)

    def put(self, key: str, item: _Item) -> None:
        self.items[key] = item
        self._records.write(*self._place, key, msgspec.json.encode(item))

    def remove(self, key: str) -> None:
        if self.items.pop(key, None) is not None:
            self._records.write(*self._place, key, None)
