"""Parquet. A row's number stands for its line."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.errors import UsageError
from streams.sources.files.base import File
from streams.sources.files.spelling import Spelling
from streams.sources.files.table import Rows, Table

_ROWS = 65_536


class Parquet(Table):
    kind = "Parquet"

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

    def _rows(self) -> Iterator[Rows]:
        with self._scan() as table:
            total, done = table.select(pl.len()).collect().item(), 0
            # Users' names for columns could be taken for patterns, so polars gets numbers.
            numbered = table.rename({name: str(place) for place, name in enumerate(self._headers)})
            wanted = [column.alias(name) for name, column in self._wanted.items()]
            for rows in numbered.select(wanted).collect_batches(chunk_size=_ROWS):
                lines = np.arange(done + 1, done + 1 + len(rows))
                done += len(rows)
                yield Rows(rows, lines, [], done / max(total, 1))

    @contextmanager
    def _scan(self) -> Iterator[pl.LazyFrame]:
        try:
            with self._file.path.open("rb") as stream:
                yield pl.scan_parquet(stream)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise UsageError(f"{self._file.name} is not readable as Parquet: {error}") from None
