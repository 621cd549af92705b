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
_TIMES = ("datetime64", "datetime", "date", "period")  # as pandas infers them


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
    columns = _columns(data.to_frame() if data.ndim == 1 else data, fields)
    headers = list(columns)
    names = [*fields.names, *filter(None, [fields.each])]
    wanted = {headers[place] for name in names for place, _ in first_steps(headers, name)}
    whole = {header: _series(columns[header]) for header in wanted}
    table = pl.select(pl.lit(whole.get(header)).alias(header) for header in headers)
    head = {header: _series(column.iloc[:SAMPLE]) for header, column in columns.items()}
    return table.lazy(), pl.LazyFrame(head)


def _columns(data: Any, fields: Fields) -> dict[str, Any]:
    """Return the columns and the named levels of the index. A level of times can be the time."""
    columns = {}
    for label, column in data.items():
        if (header := _header(label)) in columns:
            raise UsageError(f"{IN_MEMORY.name} has two columns named {header!r}")
        columns[header] = column
    time, times = fields.roles["time"][0], []
    # A level with a name of its own is the time only if nothing else could be meant.
    in_doubt = fields.time is not None or any(kind.kind == "M" for kind in data.dtypes)
    for place, name in enumerate(data.index.names):
        level = data.index.get_level_values(place)
        if name is not None and _header(name) not in columns:
            columns[_header(name)] = level.to_series()
        if level[:SAMPLE].inferred_type in _TIMES and (name is None or not in_doubt):
            times.append(level)
    if len(times) == 1 and not any(first_steps(list(columns), time)):
        columns[time] = times[0].to_series()
    return columns


def _header(label: Any) -> str:
    """A label of several levels, as `agg` makes them, is joined with dots."""
    parts = label if isinstance(label, tuple) else [label]
    return ".".join(filter(None, map(str, parts)))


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
