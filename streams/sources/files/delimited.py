"""CSV and TSV, with any of the usual delimiters and line ends.

Polars gives up on a whole file over one stray quote, and does not say on which line a row was. So
it gets only regular lines, and the `csv` module reads the others, one at a time.
"""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any, NamedTuple, cast

import numpy as np
import polars as pl

from detector.compiled import Ints
from streams.batch import Reject
from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.decoding.columns import Column, Frame
from streams.decoding.faults import Fault, rejects_of
from streams.decoding.mismatch import loose
from streams.decoding.text import NEWLINE
from streams.errors import UsageError
from streams.sources.files.base import File
from streams.sources.files.series import column_of
from streams.sources.files.spelling import Spelling
from streams.sources.files.table import Rows, Table

MAX_TITLE_LINES = 100
_DELIMITERS = ";,\t|"  # a lone column takes the first, which leaves it its decimal commas
_BLOCK = 1 << 22  # characters
_SPARES = ("spare", "spare too")  # columns after the header's last, which must be empty

csv.field_size_limit(1 << 30)  # `limits.event_bytes` is the limit
# Polars takes only UTF-8, so other bytes pass through it as a character that no text has.
_MARK, _NOT_UTF8 = "rearm-mark", "\uffff"
codecs.register_error(_MARK, lambda error: (_NOT_UTF8, cast(UnicodeDecodeError, error).end))


class _Header(NamedTuple):
    names: list[str]
    delimiter: str
    line: int


class Delimited(Table):
    kind = "CSV"

    def __init__(
        self, file: File, fields: Fields, limits: Limits, chosen: Mapping[str, str | None]
    ) -> None:
        self._header = header = _find_header(file, fields)
        spelling = Spelling(file.name, fields, chosen, header.delimiter)
        columns = [(name, pl.String()) for name in header.names]
        super().__init__(file, fields, limits, spelling, list(columns))
        self._names = [*fields.roles["experiment"], *fields.roles.get("arm", ())]
        self._dialect: Any = {"delimiter": header.delimiter, "skipinitialspace": True}
        delimiter = re.escape(header.delimiter)
        cell = f'(?:"(?:[^"\n]|"")*"|[^"\n{delimiter}]*)'
        self._regular = f"{cell}(?:{delimiter}{cell})*"  # a line that polars reads rightly
        self._filled = f'[^\\s"{delimiter}]'

    def sample(self, count: int) -> list[Any]:
        with self._after_header() as stream:
            lines = stream.read(_BLOCK).split("\n")
        rows = filter(any, csv.reader(lines[:-1] or lines, **self._dialect))
        return [dict(zip(self._headers, row, strict=False)) for row in islice(rows, count)]

    def _column(self, series: pl.Series) -> Column:
        cells, data = column_of(series)
        if series.name in self._names and b"." in data:  # CSV has no types, so 7.0 is the number
            cells, data = column_of(series.str.replace(r"^ *(0|-?[1-9]\d*)\.0 *$", "$1"))
        return Column(
            cells, data if data.isascii() else data.replace(_NOT_UTF8.encode(), b"\xff" * 3)
        )

    @contextmanager
    def _after_header(self) -> Iterator[IO[str]]:
        with self._file.open() as raw, _as_text(raw) as stream:
            for _ in range(self._header.line):
                stream.readline()
            yield stream

    def _rows(self) -> Iterator[Rows]:
        line, rest = self._header.line + 1, ""
        with self._after_header() as stream:
            while (fresh := self._whole_lines(stream)) or rest:
                text = rest + fresh
                data = text.encode()
                ends = np.flatnonzero(np.frombuffer(data, np.uint8) == NEWLINE)
                if self._is_regular(text, ends) and (table := self._plain(data)) is not None:
                    lines, rejects, rest = line + np.arange(len(ends)), list[Reject](), ""
                else:
                    table, lines, rejects, rest = self._with_care(text, line, more=bool(fresh))
                yield Rows(
                    table.select(**self._wanted), lines, rejects, self._file.share_read(stream)
                )
                line += len(ends) - rest.count("\n")

    def _whole_lines(self, stream: IO[str]) -> str:
        """A line over the limit may be cut to just over it."""
        text = stream.read(_BLOCK)
        if text and not text.endswith("\n"):
            text += (tail := stream.readline(self.limits.event_bytes + 1))
            while tail and not tail.endswith("\n"):
                tail = stream.readline(_BLOCK)
            text += "\n" * (not text.endswith("\n"))
        return text

    def _is_regular(self, text: str, ends: Ints) -> bool:
        if np.diff(ends, prepend=-1).max() > self.limits.event_bytes + 1:
            return False
        return '"' not in text or pl.Series([text]).str.contains(f"^(?:{self._regular}\n)*$").item()

    def _plain(self, data: bytes) -> pl.DataFrame | None:
        """Read regular lines, unless some may be empty or have too many cells."""
        table = self._parse(data)
        least = table.to_series().min()
        if (
            any(table[spare].count() for spare in _SPARES)
            or table.to_series().has_nulls()
            or str(least) < "!"
        ):
            return None
        return table

    def _parse(self, data: bytes) -> pl.DataFrame:
        names = [*map(str, range(len(self._headers))), *_SPARES]
        return pl.read_csv(
            self._header.delimiter.join(names).encode() + b"\n" + data,
            columns=[*sorted(set(self._places.values())), len(names) - 2, len(names) - 1],
            separator=self._header.delimiter,
            infer_schema=False,
            truncate_ragged_lines=True,
        )

    def _with_care(
        self, text: str, line: int, more: bool
    ) -> tuple[pl.DataFrame, Ints, list[Reject], str]:
        """Return the rows, their lines, the rejects, and the start of a row that goes on."""
        lines = pl.Series([text[:-1]]).str.split("\n").item()
        kept = lines.str.contains(self._filled).to_numpy(writable=True)
        faults = Fault.TOO_LARGE * (lines.str.len_bytes().to_numpy() > self.limits.event_bytes)
        odd = np.flatnonzero(~lines.str.contains(f"^{self._regular}$").to_numpy() & (faults == 0))
        texts, mended, after, rest = lines.to_list() if len(odd) else [], {}, 0, ""
        searched = 0  # no quote before this line closes a cell of an earlier line
        for row in odd.tolist():
            if row < after:
                continue
            cells, after = self._record(texts, row, may_go_on=row >= searched)
            if cells is None and after > len(texts) and more:
                kept[row:], faults[row:], rest = False, 0, "\n".join(texts[row:]) + "\n"
            elif cells is None:
                faults[row], searched, after = Fault.OPEN_QUOTE, max(searched, after - 1), row + 1
            else:
                quoted = ('"' + cell.replace('"', '""') + '"' for cell in cells)
                mended[row], kept[row + 1 : after] = self._header.delimiter.join(quoted), False
        rows = np.flatnonzero(kept & (faults == 0))
        regular = lines.clone().scatter(list(mended), list(mended.values())) if mended else lines
        table = self._parse((regular[rows] + "\n").str.join("").item().encode())
        extra = table.select(
            pl.any_horizontal(pl.col(_SPARES).str.strip_chars().fill_null("") != "")
        ).to_series()
        faults[rows[extra.to_numpy()]] = Fault.EXTRA_CELLS
        bad = faults.nonzero()[0]
        frame, shown = Frame({}, line + bad), Column.of(lines[bad].to_list())
        rejects = rejects_of(frame, np.arange(len(bad)), faults[bad], shown, None, self.limits)
        return table.filter(~extra), line + rows[faults[rows] == 0], rejects, rest

    def _record(
        self, lines: list[str], first: int, may_go_on: bool
    ) -> tuple[list[str] | None, int]:
        """Read the row that starts on this line, and say before which line reading stopped."""
        reader = csv.reader([lines[first], ""], **self._dialect)
        cells = next(reader)
        if reader.line_num == 1 or not may_go_on:
            return cells if reader.line_num == 1 else None, first + 1

        def within_limit() -> Iterator[str]:
            size = 0
            for number in range(first, len(lines)):
                size += len(lines[number].encode()) + 1
                if size > self.limits.event_bytes + 1:
                    return
                yield lines[number] + "\n"
            yield ""  # counted as a line, to tell the end of the text from a fault on its last line

        # Strictly, a quote on a later line closes a cell only if the cell ends there. Otherwise it
        # opens another row's cell, and this row's quote was a stray.
        reader = csv.reader(within_limit(), strict=True, **self._dialect)
        try:
            return next(reader), first + reader.line_num
        except csv.Error:
            return None, first + reader.line_num


def _as_text(raw: IO[bytes]) -> IO[str]:
    return io.TextIOWrapper(raw, "utf-8-sig", errors=_MARK)


def _find_header(file: File, fields: Fields) -> _Header:
    """Take the first line that names the most fields, or else that has the most cells."""
    candidates = [
        _Header([name.strip() for name in names], delimiter, number)
        for number, line in enumerate(islice(_as_text(io.BytesIO(file.head())), MAX_TITLE_LINES), 1)
        if line.strip()
        for delimiter in _DELIMITERS
        for names in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    ]
    if not candidates:
        raise UsageError(f"{file.name} is empty")
    wanted = set(map(loose, fields.names))
    required = {loose(n) for n, flag in fields.expected.items() if flag in ("--arm", "--reward")}

    def likelihood(header: _Header) -> tuple[int, ...]:
        names = set(map(loose, header.names))
        if found := len(names & required):
            return found, len(names & wanted), -header.line
        return 0, sum(bool(name) and not re.search(r"^\W*\d|[\"{]", name) for name in header.names)

    return max(candidates, key=likelihood)
