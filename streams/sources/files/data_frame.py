"""A polars or pandas frame in memory. pandas is neither imported nor asked for pyarrow."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.decoding.mismatch import SAMPLE
from streams.errors import UsageError
from streams.sources.files.base import File
from streams.sources.files.columnar import Columnar
from streams.sources.files.table import first_steps

IN_MEMORY = File("the data frame", Path(os.devnull))
_PIECE_ROWS = 65_536  # few enough for their objects to stay in the processor's cache


class DataFrame(Columnar):
    kind = "a data frame"

    def __init__(
        self, data: Any, fields: Fields, limits: Limits, chosen: Mapping[str, str | None]
    ) -> None:
        if isinstance(data, pl.DataFrame | pl.LazyFrame):
            self._table = self._head = data.lazy()
        else:
            self._table, self._head = _from_pandas(data, fields)
        super().__init__(IN_MEMORY, fields, limits, chosen)

    def sample(self, count: int) -> list[Any]:
        return self._head.head(count).collect().to_dicts()

    @contextmanager
    def _scan(self) -> Iterator[pl.LazyFrame]:
        yield self._table


def _from_pandas(data: Any, fields: Fields) -> tuple[pl.LazyFrame, pl.LazyFrame]:
    """Return the columns that the fields name, with the others empty, and the first rows of all."""
    time = fields.roles["time"][0]
    of_times = data.index.dtype.kind == "M" or str(data.index.dtype).startswith("period")
    if of_times and data.index.name is None:
        data = data.rename_axis(time)
    taken = set(getattr(data, "columns", ()))
    levels = [name for name in data.index.names if name is not None and name not in taken]
    data = data.reset_index(levels) if levels else data
    if data.ndim == 1:
        data = data.to_frame()
    headers = [str(header) for header in data.columns]
    if twice := next((header for header in headers if headers.count(header) > 1), None):
        raise UsageError(f"{IN_MEMORY.name} has two columns named {twice!r}")
    names = [*fields.names, *filter(None, [fields.each])]
    wanted = {place for name in names for place, _ in first_steps(headers, name)}
    whole = {headers[place]: _series(data.iloc[:, place]) for place in wanted}
    columns = (pl.lit(whole.get(header)).alias(header) for header in headers)
    head = {header: _series(data.iloc[:SAMPLE, place]) for place, header in enumerate(headers)}
    return pl.select(columns).lazy(), pl.LazyFrame(head)


def _series(column: Any) -> pl.Series:
    if column.dtype.kind in "Mm":  # a zone becomes UTC
        return pl.Series(column.to_numpy(f"{column.dtype.kind}8[us]"))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    if _holds_python_strings(column):
        with suppress(TypeError, ValueError):  # a later value is NaN, or of another kind
            return _of_strings(np.asarray(column))
    try:
        codes, values = column.factorize()
    except TypeError:  # it holds lists or dicts
        return _of_objects(column.where(column.notna(), None).tolist())
    return _of_objects([*values.tolist(), None]).gather(codes)  # a missing value's code is -1


def _holds_python_strings(column: Any) -> bool:
    of_objects = column.dtype == object or getattr(column.dtype, "storage", None) == "python"
    return bool(of_objects and len(column) and isinstance(column.iloc[0], str))


def _of_strings(values: Any) -> pl.Series:
    """This takes less than half as long as to factorize them."""
    pieces = np.split(values, range(_PIECE_ROWS, len(values), _PIECE_ROWS))
    first, *others = (pl.Series(piece.tolist(), dtype=pl.String) for piece in pieces)
    for piece in others:
        first.append(piece)
    return first


def _of_objects(values: list[Any]) -> pl.Series:
    try:
        series = pl.Series(values)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        series = pl.Series(values, dtype=pl.Object)
    if series.dtype == pl.Object:  # of mixed kinds, or of one that polars lacks, such as UUID
        return pl.Series([None if value is None else _as_text(value) for value in values])
    return series


def _as_text(value: Any) -> str:
    """Fields can be read inside JSON text, whatever mix of types it has."""
    if isinstance(value, dict | list):
        return msgspec.json.encode(value, enc_hook=str).decode()
    return str(value)
