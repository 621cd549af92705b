"""Parquet. Polars writes the wanted columns out as JSON Lines, so that the same rules apply."""

import io
from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.decoding.cells import TIME, field_names
from streams.decoding.messages import Decoder
from streams.decoding.rejects import expected_and_seen
from streams.errors import UsageError
from streams.sources.files.base import Chunk, File, renumbered
from streams.sources.files.header import match_columns, require_columns, warn_of_unread_time
from streams.sources.files.json_lines import decode_lines

_ROWS = 16_384


class Parquet:
    """A row's number stands for its line."""

    def __init__(self, file: File, fields: Fields, limits: Limits) -> None:
        self._file, self._fields, self._limits = file, fields, limits
        self._names: list[str] = []

    def chunks(self) -> Iterator[Chunk]:
        try:
            with self._file.path.open("rb") as stream:
                yield from self._read(pl.scan_parquet(stream))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise UsageError(f"{self._file.name} is not readable as Parquet: {error}") from None

    def describe_mismatch(self) -> str:
        return expected_and_seen(self._fields, self._names, "columns")

    def _read(self, table: pl.LazyFrame) -> Iterator[Chunk]:
        leaves = dict(_leaves(table.collect_schema()))
        first_reading, self._names = not self._names, list(leaves)
        columns = match_columns(self._names, self._fields)
        require_columns(self._file.name, self._names, columns, self._fields)
        if first_reading and TIME not in columns:
            warn_of_unread_time(self._file.name, self._names, self._fields)
        names = field_names(self._fields)
        wanted = {names[role]: leaves[self._names[column]] for role, column in columns.items()}
        total, done = table.select(pl.len()).collect().item(), 0
        decoder = Decoder(self._fields, self._limits)
        for frame in table.select(**wanted).collect_batches(chunk_size=_ROWS):
            text = io.BytesIO()
            pl.DataFrame([_plain(column, names[TIME]) for column in frame]).write_ndjson(text)
            batch, rejects, rows, count = decode_lines(decoder, text.getvalue())
            yield renumbered(batch, rejects, done + 1 + rows, (done + count) / max(total, 1))
            done += count


def _leaves(
    schema: Mapping[str, pl.DataType], parent: pl.Expr | None = None, prefix: str = ""
) -> Iterator[tuple[str, pl.Expr]]:
    for index, (name, kind) in enumerate(schema.items()):
        column = pl.nth(index) if parent is None else parent.struct[index]
        if isinstance(kind, pl.Struct):
            yield from _leaves(pl.Schema(kind.to_schema()), column, f"{prefix}{name}.")
        else:
            yield prefix + name, column


def _plain(column: pl.Series, time: str) -> pl.Series:
    if column.name == time and column.dtype in (pl.Date, pl.Datetime):
        seconds = np.divide(column.dt.epoch("us").to_numpy(), 1e6)
        return pl.Series(column.name, seconds, nan_to_null=True)
    return column.cast(pl.String) if column.dtype == pl.Binary else column
