"""From a polars series to a typed column."""

import numpy as np
import polars as pl

from detector.compiled import Ints, Table, kernel
from streams.decoding.columns import (
    ABSENT,
    BOOLEAN,
    END,
    FLOAT,
    INSTANT,
    INTEGER,
    KIND,
    TEXT,
    VALUE,
    Column,
)
from streams.decoding.text import PADDING


def column_of(series: pl.Series) -> Column:
    kind, data = series.dtype, PADDING
    if kind in (pl.Date, pl.Datetime):
        code, values = INSTANT, _filled(series.dt.epoch("us"))
    elif kind == pl.Boolean or (kind.is_integer() and _fits(series)):
        code = BOOLEAN if kind == pl.Boolean else INTEGER
        values = _filled(series.cast(pl.Int64))
    elif kind == pl.Float64:
        code, values = FLOAT, _filled(series).view(np.int64)
    elif kind.is_float():
        # By way of its shortest decimal, a single-precision 0.1 stays 0.1.
        return column_of(series.cast(pl.String).cast(pl.Float64))
    elif kind == pl.Duration:
        return column_of(series.dt.total_seconds(fractional=True))
    elif kind == pl.Binary or kind.is_nested():
        return Column.of(series.to_list())
    else:
        code, texts = TEXT, _as_text(series)
        values, data = _filled(texts.str.len_bytes()), texts.str.join("").item().encode() + PADDING
    cells = _cells(code, values.astype(np.int64))
    if series.has_nulls():
        cells[series.is_null().to_numpy(), KIND] = ABSENT
    return Column(cells, data)


def _filled(series: pl.Series) -> Table:
    return (series.fill_null(0) if series.has_nulls() else series).to_numpy()


@kernel
def _cells(kind: int, values: Ints) -> Ints:
    """For text, the values are lengths."""
    cells, end = np.empty((len(values), 3), np.int64), 0
    for row in range(len(values)):
        start, end = end, end + values[row]
        cells[row, KIND], cells[row, END] = kind, end
        cells[row, VALUE] = start if kind >= TEXT else values[row]
    return cells


def _fits(integers: pl.Series) -> bool:
    return integers.cast(pl.Int64, strict=False).null_count() == integers.null_count()


def _as_text(series: pl.Series) -> pl.Series:
    texts = series.cast(pl.String)
    if isinstance(series.dtype, pl.Decimal) and series.dtype.scale:
        return texts.str.strip_chars_end("0").str.strip_suffix(".")
    return texts
