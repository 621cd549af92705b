"""CSV and TSV, with any of the usual delimiters and line ends."""

import re
from collections.abc import Iterator, Mapping
from typing import IO

import numpy as np

from streams.batch import Reason
from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.decoding.cells import TIME, Cells
from streams.decoding.reader import CellReader
from streams.decoding.rejects import expected_and_seen
from streams.decoding.text import PADDING
from streams.sources.files.base import Chunk, File, renumbered
from streams.sources.files.csv_scan import split
from streams.sources.files.header import find_header, warn_of_unread_time
from streams.sources.files.respelling import Respelling, Rows
from streams.sources.files.spelling import unquoted

_READ_BYTES = 1 << 22
_ROWS = 16_384
_LINE_END = re.compile(rb"\r\n?|\n")
_PERHAPS_SPELLING = {Reason.BAD_REWARD, Reason.BAD_TRIALS, Reason.BAD_POINT, Reason.BAD_TIME}


class Delimited:
    def __init__(
        self, file: File, fields: Fields, limits: Limits, spelling: Mapping[str, str | None]
    ) -> None:
        self._file, self._fields, self._limits = file, fields, limits
        self._header, columns = find_header(file.name, file.head(), fields)
        if TIME not in columns:
            warn_of_unread_time(file.name, self._header.names, fields)
        self._roles = np.zeros(len(self._header.names), np.int64)
        for role, column in columns.items():
            self._roles[column] |= 1 << role
        self._respelling = Respelling(file.name, self._header.delimiter, self._rows, spelling)

    def chunks(self) -> Iterator[Chunk]:
        reader, messy = CellReader(self._fields, self._limits, unquoted), False
        for rows in self._rows():
            cells, no_times = rows.cells, np.full(len(rows.lines), np.nan)
            # Most files are plain throughout, and never pay for a second look at their cells.
            messy = messy or self._respelling.is_needed(cells)
            if not messy:
                batch, rejects = reader.read(cells._replace(faults=cells.faults.copy()), no_times)
                messy = any(reject.reason in _PERHAPS_SPELLING for reject in rejects)
            if messy:
                batch, rejects = reader.read(self._respelling.rewrite(rows), no_times)
            yield renumbered(batch, rejects, rows.lines, rows.done)

    def describe_mismatch(self) -> str:
        return expected_and_seen(self._fields, self._header.names, "columns")

    def _rows(self) -> Iterator[Rows]:
        """A row is split only once it is sure to be in memory whole, or to be over the limit."""
        max_bytes, delimiter = self._limits.event_bytes, ord(self._header.delimiter)
        line, rest = self._header.line + 1, b""
        with self._file.open() as stream:
            stream.seek(self._header.end)
            while (fresh := stream.read(max(_READ_BYTES, len(rest)))) or rest:
                data, size = b"".join((rest, fresh, PADDING)), len(rest) + len(fresh)
                at, stop = 0, size - max_bytes - 2 if fresh else size
                while at < stop:
                    _, spans, faults = Cells.blank(data, min(_ROWS, size))
                    lines = np.empty_like(faults)
                    count, at, line = split(
                        data,
                        at,
                        stop,
                        line,
                        delimiter,
                        self._roles,
                        max_bytes,
                        spans,
                        faults,
                        lines,
                    )
                    cells = Cells(data, spans[:count], faults[:count])
                    yield Rows(cells, lines[:count], self._file.share_read(stream))
                rest = data[at:size] if at <= size else _after_line(stream)


def _after_line(stream: IO[bytes]) -> bytes:
    """Pass the rest of an over-long line, and return what was read beyond it."""
    while data := stream.read(_READ_BYTES):
        if end := _LINE_END.search(data):
            return data[end.end() :]
    return b""
