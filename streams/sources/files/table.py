"""What CSV, Parquet and data frames share: finding each field among a table's columns."""

import logging
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from typing import Any, NamedTuple

import polars as pl

from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.decoding.columns import Frame
from streams.decoding.mismatch import (
    SAMPLE,
    describe_missing,
    fields_seen,
    leaves,
    loose,
    unseen_successes,
    warn_of_unread_time,
)
from streams.errors import UsageError
from streams.sources.files.base import File
from streams.sources.files.spelling import Spelling

log = logging.getLogger(__name__)


class Table:
    """A subclass supplies `kind`, `sample` and `frames`."""

    def __init__(
        self,
        file: File,
        fields: Fields,
        limits: Limits,
        spelling: Spelling,
        columns: list[tuple[str, pl.DataType]],
    ) -> None:
        self._file, self._fields, self.limits, self._spelling = file, fields, limits, spelling
        self._headers = [header for header, _ in columns]
        self._wanted: dict[str, pl.Expr] = {}  # on columns that are named by their numbers
        self._places: dict[str, int] = {}  # the top-level column that each field lies in
        self._in_items: dict[str, pl.Expr] = {}  # where `each` is a list of structs
        for name in [*fields.names, *filter(None, [fields.each])]:
            for place, rest in first_steps(self._headers, name):
                if found := _reach(pl.col(str(place)), columns[place][1], rest):
                    self._wanted[found.name_for(name)], self._places[name] = found.column, place
                    if name == fields.each:
                        self._look_into_items(found.kind)
                    break

    def _look_into_items(self, kind: Any) -> None:
        if isinstance(kind, pl.List) and isinstance(kind.inner, pl.Struct):
            for name in self._fields.names:
                within = name.removeprefix(f"{self._fields.each}.")
                if found := _reach(pl.first(), kind.inner, within):
                    self._in_items[found.name_for(name)] = found.column

    def sample(self, count: int) -> list[Any]:
        raise NotImplementedError

    def check(self) -> None:
        name, fields = self._file.name, self._fields
        for header in (self._headers[place] for place in self._places.values()):
            if self._headers.count(header) > 1:
                raise UsageError(f"{name} has two columns named {header!r}")
        if fields.each in self._places:
            return  # any field may be in the items
        known = self._places.keys() | self._file.partitions.keys()
        expected = fields.expected | ({fields.each: "--each"} if fields.each else {})
        missing = {field: flag for field, flag in expected.items() if field not in known}
        has_time = fields.roles["time"][0] in known
        sample = self.sample(SAMPLE) if missing or not has_time or fields.success else []
        seen = fields_seen(fields, sample) or self._headers
        doubts = list(unseen_successes(fields, sample))
        if missing:
            doubts.append(describe_missing(fields, missing, seen, sample, "column"))
        # A filter for no value is met by the older files of a folder, which lack the column.
        if missing.keys() - {field for field, _, values in fields.conditions if "" in values}:
            raise UsageError(f"{name} has {doubts[-1]}")
        for doubt in doubts:
            log.warning("the first rows of %s have %s", name, doubt)
        if not has_time:
            pairs = (pair for row in sample for pair in leaves(row))
            warn_of_unread_time(name, fields, seen, [n for n, v in pairs if isinstance(v, date)])

    def respell(self, frame: Frame, all_frames: Callable[[], Iterable[Frame]]) -> None:
        self._spelling.respell(frame, all_frames)


class _Reached(NamedTuple):
    column: pl.Expr
    kind: Any
    rest: str  # of the name, which lies within the column's text

    def name_for(self, name: str) -> str:
        return name.removesuffix(f".{self.rest}") if self.rest else name


def first_steps(headers: list[str], name: str) -> Iterator[tuple[int, str]]:
    """Yield each header that the name can start with, the best first, and the rest of the name."""
    keys = name.split(".")
    for same in (str, loose):
        spelled = list(map(same, headers))
        for length in range(len(keys), 0, -1):
            if (key := same(".".join(keys[:length]))) in spelled:
                yield spelled.index(key), ".".join(keys[length:])


def _reach(column: pl.Expr, kind: Any, name: str) -> _Reached | None:
    """Follow a name into a column. Text on the way may be JSON, so the rest is left to `unnest`."""
    if not name or kind in (pl.String, pl.Binary):
        return _Reached(column, kind, name)
    if isinstance(kind, pl.Struct):
        for place, rest in first_steps([field.name for field in kind.fields], name):
            if found := _reach(column.struct[place], kind.fields[place].dtype, rest):
                return found
    elif isinstance(kind, pl.Map):
        return _reach(column.map.get(name), kind.value, "") if kind.key == pl.String else None
    elif isinstance(kind, pl.List | pl.Array):
        index, _, rest = name.partition(".")
        if index.isdecimal() and len(index) < 10:
            item = column.cast(pl.List(kind.inner)).list.get(int(index), null_on_oob=True)
            return _reach(item, kind.inner, rest)
    return None
