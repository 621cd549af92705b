"""Tables with typed columns, such as Parquet. A row's number stands for its line."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import polars as pl

from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.decoding.columns import ABSENT, KIND, Frame
from streams.errors import UsageError
from streams.sources.files.base import File
from streams.sources.files.series import column_of
from streams.sources.files.spelling import Spelling
from streams.sources.files.table import Table

_ROWS = 65_536


class Columnar(Table):
    """A subclass supplies `kind` and `_scan`."""

    def __init__(
        self, file: File, fields: Fields, limits: Limits, chosen: Mapping[str, str | None]
    ) -> None:
        self._file = file
        with self._scan() as table:
            columns = list(table.collect_schema().items())
        super().__init__(file, fields, limits, Spelling(file.name, fields, chosen), columns)

    def sample(self, count: int) -> list[Any]:
        with self._scan() as table:
            return table.head(count).collect().to_dicts()

    def frames(self) -> Iterator[tuple[Frame, float]]:
        with self._scan() as table:
            total, done = table.select(pl.len()).collect().item(), 0
            # Users' names for columns could be taken for patterns, so polars gets numbers.
            numbered = table.rename({name: str(place) for place, name in enumerate(self._headers)})
            wanted = [column.alias(name) for name, column in self._wanted.items()]
            for rows in numbered.select(wanted).collect_batches(chunk_size=_ROWS):
                lines = np.arange(done + 1, done + 1 + len(rows))
                done += len(rows)
                lists = rows.drop_in_place(str(self._fields.each)) if self._in_items else None
                frame = Frame({each.name: column_of(each) for each in rows}, lines)
                frame = frame if lists is None else self._with_items(frame, lists)
                yield frame, done / max(total, 1)

    def _with_items(self, frame: Frame, lists: pl.Series) -> Frame:
        """Put a row for each item in place of each row that has a list."""
        counts = lists.list.len().fill_null(1).to_numpy().astype(np.int64)
        frame = frame.take(parents := np.repeat(np.arange(len(frame)), counts))
        frame.items = 1 + np.arange(len(frame)) - (counts.cumsum() - counts)[parents]
        frame.items[counts[parents] == 1] = 0
        rows = np.flatnonzero(lists.is_not_null().to_numpy()[parents])
        items = lists.filter(lists.list.len() > 0).explode(empty_as_null=False).to_frame()
        for series in items.select([own.alias(name) for name, own in self._in_items.items()]):
            column = frame.column(series.name)
            column.cells[rows, KIND] = ABSENT  # an item that has the field takes none from its row
            frame.columns[series.name] = column.overlaid(rows, column_of(series))
        return frame

    def _scan(self) -> AbstractContextManager[pl.LazyFrame]:
        raise NotImplementedError


class Parquet(Columnar):
    kind = "Parquet"

    @contextmanager
    def _scan(self) -> Iterator[pl.LazyFrame]:
        try:
            with self._file.path.open("rb") as stream:
                yield pl.scan_parquet(stream)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise UsageError(f"{self._file.name} is not readable as Parquet: {error}") from None
