"""CSV and TSV, with any of the usual delimiters and line ends.

A kernel splits the regular lines, and the `csv` module reads the others, one at a time. So a stray
quote costs only its row, and each row is known by its line.
"""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from detector.compiled import Ints
from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.decoding.columns import END, KIND, TEXT, VALUE, Column, Frame
from streams.decoding.faults import Fault, rejects_of
from streams.decoding.mismatch import loose
from streams.decoding.text import NEWLINE, PADDING
from streams.errors import UsageError
from streams.sources.files.base import File
from streams.sources.files.cells import (
    EXTRA_CELLS,
    IRREGULAR,
    REGULAR,
    UNWANTED,
    split,
    trim_whole_numbers,
)
from streams.sources.files.spelling import Spelling
from streams.sources.files.table import Table

MAX_TITLE_LINES = 100
_DELIMITERS = ";,\t|"  # a lone column takes the first, which leaves it its decimal commas
_BLOCK, _SAMPLED = 1 << 20, 1 << 22  # characters
_BYTEWISE = (
    "latin-1"  # makes a character of each byte, so that UTF-8 or not, it comes back as it was
)

csv.field_size_limit(1 << 30)  # `limits.event_bytes` is the limit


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
        # Each field lies in a whole column, which is named by its number.
        places = {name: int(column.meta.output_name()) for name, column in self._wanted.items()}
        read = sorted(set(places.values()))
        self._slots = np.full(len(columns), UNWANTED)
        self._slots[read] = range(len(read))
        self._slot_of = {name: read.index(place) for name, place in places.items()}

    def sample(self, count: int) -> list[Any]:
        with self._after_header("utf-8") as stream:
            lines = stream.read(_SAMPLED).split("\n")
        rows = filter(any, csv.reader(lines[:-1] or lines, **self._dialect))
        return [dict(zip(self._headers, row, strict=False)) for row in islice(rows, count)]

    def frames(self) -> Iterator[tuple[Frame, float]]:
        line, rest = self._header.line + 1, ""
        with self._after_header(_BYTEWISE) as stream:
            while (fresh := self._whole_lines(stream)) or rest:
                text = rest + fresh
                data = text.encode(_BYTEWISE) + PADDING
                lines = Column(_lines_of(data), data)
                frame, used = self._frame(lines, line, more=bool(fresh))
                yield frame, self._file.share_read(stream)
                rest = text[lines.cells[used, VALUE] :] if used < len(lines.cells) else ""
                line += used

    @contextmanager
    def _after_header(self, encoding: str) -> Iterator[IO[str]]:
        with self._file.open() as raw, io.TextIOWrapper(raw, encoding, "replace") as stream:
            for _ in range(self._header.line):
                stream.readline()
            yield stream

    def _whole_lines(self, stream: IO[str]) -> str:
        """A line over the limit may be cut to just over it."""
        text = stream.read(_BLOCK)
        if text and not text.endswith("\n"):
            text += (tail := stream.readline(self.limits.event_bytes + 1))
            while tail and not tail.endswith("\n"):
                tail = stream.readline(_BLOCK)
            text += "\n" * (not text.endswith("\n"))
        return text

    def _frame(self, lines: Column, first: int, more: bool) -> tuple[Frame, int]:
        """Also say how many lines are used. The others begin a row that goes on in `more`."""
        data, cells, states = split(lines.data, lines.cells, self._header.delimiter, self._slots)
        sizes, used = lines.cells[:, END] - lines.cells[:, VALUE], len(states)
        faults = Fault.TOO_LARGE * (sizes > self.limits.event_bytes)
        if ((states == IRREGULAR) & (faults == 0)).any():
            regular, used = self._mended(lines, states, faults, more)
            data, cells, states = split(
                regular.data, regular.cells, self._header.delimiter, self._slots
            )
        frame = Frame({}, np.arange(first, first + len(states)))
        for name, slot in self._slot_of.items():
            is_shared = list(self._slot_of.values()).count(slot) > 1
            frame.columns[name] = Column(cells[slot].copy() if is_shared else cells[slot], data)
            if name in self._names:
                trim_whole_numbers(data, frame.columns[name].cells)
        faults[(states == EXTRA_CELLS) & (faults == 0)] = Fault.EXTRA_CELLS
        kept = (states == REGULAR) & (faults == 0)
        if not kept.all():
            frame.rejects = rejects_of(frame, faults.nonzero()[0], faults, lines, None, self.limits)
            frame = frame.take(np.flatnonzero(kept))
        return frame, used

    def _mended(self, lines: Column, states: Ints, faults: Ints, more: bool) -> tuple[Column, int]:
        """Write each irregular row as a regular first line, and empty its other lines."""
        texts, used = lines.data[: -len(PADDING) - 1].decode(_BYTEWISE).split("\n"), len(states)
        cells, added, size, after = lines.cells.copy(), [], len(lines.data), 0
        searched = 0  # no quote before this line closes a cell of an earlier line
        for row in np.flatnonzero((states == IRREGULAR) & (faults == 0)).tolist():
            if row < after:
                continue
            record, after = self._record(texts, row, may_go_on=row >= searched)
            if record is None and after > len(texts) and more:
                cells[row:], faults[row:], used = 0, 0, row
            elif record is None:
                faults[row], searched, after = Fault.OPEN_QUOTE, max(searched, after - 1), row + 1
            else:
                quoted = ('"' + cell.replace('"', '""') + '"' for cell in record)
                added.append(self._header.delimiter.join(quoted) + "\n")
                cells[row, VALUE], size = size, size + len(added[-1])
                cells[row, END], cells[row + 1 : after] = size - 1, 0
        return Column(cells, lines.data + "".join(added).encode(_BYTEWISE) + PADDING), used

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
                size += len(lines[number]) + 1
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


def _lines_of(data: bytes) -> Ints:
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == NEWLINE)
    cells = np.empty((len(ends), 3), np.int64)
    cells[:, KIND], cells[:, END] = TEXT, ends
    cells[0, VALUE], cells[1:, VALUE] = 0, ends[:-1] + 1
    return cells


def _find_header(file: File, fields: Fields) -> _Header:
    """Take the first line that names the most fields, or else that has the most cells."""
    head = io.TextIOWrapper(io.BytesIO(file.head()), "utf-8-sig", "replace")
    candidates = [
        _Header([name.strip() for name in names], delimiter, number)
        for number, line in enumerate(islice(head, MAX_TITLE_LINES), 1)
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
