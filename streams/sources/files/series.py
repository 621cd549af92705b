"""From a polars series to a typed column."""

import numpy as np
import polars as pl

from streams.decoding.columns import (
    BOOLEAN,
    END,
    FLOAT,
    INSTANT,
    INTEGER,
    KIND,
    NESTED,
    TEXT,
    VALUE,
    Column,
)
from streams.decoding.text import PADDING


def column_of(series: pl.Series) -> Column:
    cells, kind, data = np.empty((len(series), 3), np.int64), series.dtype, PADDING
    if kind in (pl.Date, pl.Datetime):
        code, values = INSTANT, series.dt.epoch("us").fill_null(0).to_numpy()
    elif kind == pl.Boolean or (kind.is_integer() and _fits(series)):
        code = BOOLEAN if kind == pl.Boolean else INTEGER
        values = series.cast(pl.Int64).fill_null(0).to_numpy()
    elif kind == pl.Float64:
        code, values = FLOAT, series.fill_null(0).to_numpy().view(np.int64)
    elif kind.is_float():
        # By way of its shortest decimal, a single-precision 0.1 stays 0.1.
        return column_of(series.cast(pl.String).cast(pl.Float64))
    elif kind == pl.Binary or kind == pl.Duration:
        return Column.of(series.to_list())
    else:
        code = NESTED if kind.is_nested() else TEXT
        texts = _as_json(series) if kind.is_nested() else _as_text(series)
        lengths = texts.str.len_bytes().fill_null(0).to_numpy()
        cells[:, END] = ends = lengths.cumsum(dtype=np.int64)
        values, data = ends - lengths, texts.str.join("").cast(pl.Binary).item() + PADDING
    cells[:, KIND] = code * series.is_not_null().to_numpy() if series.has_nulls() else code
    cells[:, VALUE] = values
    return Column(cells, data)


def _fits(integers: pl.Series) -> bool:
    return integers.cast(pl.Int64, strict=False).null_count() == integers.null_count()


def _as_text(series: pl.Series) -> pl.Series:
    texts = series.cast(pl.String)
    if isinstance(series.dtype, pl.Decimal) and series.dtype.scale:
        return texts.str.strip_chars_end("0").str.strip_suffix(".")
    return texts


def _as_json(series: pl.Series) -> pl.Series:
    wrapped = series.to_frame("x").to_struct().struct.json_encode()
    return wrapped.str.strip_prefix('{"x":').str.strip_suffix("}")
