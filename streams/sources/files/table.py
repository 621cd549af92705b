"""What CSV and Parquet share: finding each field in a polars table, and making columns of it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from detector.compiled import Ints
from streams.batch import Reject
from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.decoding.columns import Frame
from streams.decoding.mismatch import (
    SAMPLE,
    describe_missing,
    fields_seen,
    loose,
    warn_of_unread_time,
)
from streams.errors import UsageError
from streams.sources.files.base import File
from streams.sources.files.series import column_of
from streams.sources.files.spelling import Spelling


class Rows(NamedTuple):
    table: pl.DataFrame  # the wanted fields, under their names in the settings
    lines: Ints
    rejects: list[Reject]
    done: float


class Table:
    """A subclass supplies `kind`, `sample` and `_rows`."""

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
        self._wanted: dict[str, pl.Expr] = {}
        self._places: dict[str, int] = {}  # the top-level column that each field lies in
        for name in [*fields.names, *filter(None, [fields.each])]:
            for place, rest in _first_steps(self._headers, name):
                if found := _reach(pl.col(str(place)), columns[place][1], rest):
                    left, expression = found
                    self._wanted[name.removesuffix(left).removesuffix("." * bool(left))] = (
                        expression
                    )
                    self._places[name] = place
                    break

    def sample(self, count: int) -> list[Any]:
        raise NotImplementedError

    def _rows(self) -> Iterator[Rows]:
        """Evaluate `_wanted` on the file's columns, which are named by their numbers."""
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
        if missing or fields.roles["time"][0] not in known:
            sample = self.sample(SAMPLE)
            seen = fields_seen(fields, sample) or self._headers
            if missing:
                problem = describe_missing(fields, missing, seen, sample, "column")
                raise UsageError(f"{name} has {problem}")
            warn_of_unread_time(name, fields, seen)

    def frames(self) -> Iterator[tuple[Frame, float]]:
        for table, lines, rejects, done in self._rows():
            columns = {series.name: column_of(series) for series in table}
            self._spelling.respell(table, lines, columns, lambda: (r.table for r in self._rows()))
            yield Frame(columns, np.ascontiguousarray(lines), rejects), done


def _first_steps(headers: list[str], name: str) -> Iterator[tuple[int, str]]:
    """Yield each header that the name can start with, the best first, and the rest of the name."""
    keys = name.split(".")
    for same in (str, loose):
        spelled = list(map(same, headers))
        for length in range(len(keys), 0, -1):
            if (key := same(".".join(keys[:length]))) in spelled:
                yield spelled.index(key), ".".join(keys[length:])


def _reach(column: pl.Expr, kind: Any, name: str) -> tuple[str, pl.Expr] | None:
    """Follow a name into a column. Text on the way may be JSON, so the rest is left to `unnest`."""
    if not name or kind in (pl.String, pl.Binary):
        return name, column
    if isinstance(kind, pl.Struct):
        for place, rest in _first_steps([field.name for field in kind.fields], name):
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
