"""Rewrites the cells that are not in plain form, by the conventions that the file itself shows."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from detector.compiled import Bools, Ints, kernel
from streams.decoding.cells import REWARD, TIME, TRIALS, Cells
from streams.decoding.text import DOT, PADDING, ZERO, text_of
from streams.decoding.values import read_reward, read_time, trimmed
from streams.errors import UsageError
from streams.sources.files.spelling import COMPACT_TIME, DATES, NUMBERS, Convention, plain_text

_LONGEST = 64  # no number or date has more bytes
_SERIAL_DATE = re.compile(r"[34]\d{4}([.,]\d+)?")  # days since 1900, for the years 1982 to 2036


class Rows(NamedTuple):
    cells: Cells
    lines: Ints
    done: float


class Respelling:
    """`all_rows` reads the file from its start.

    `chosen` maps flags to what the user has said, and "%" to "points" if 93% stands for 93.
    """

    def __init__(
        self,
        file_name: str,
        delimiter: str,
        all_rows: Callable[[], Iterator[Rows]],
        chosen: Mapping[str, str | None],
    ) -> None:
        self._file_name, self._all_rows = file_name, all_rows
        self._possible = {
            c.flag: [name for name in c.readings if chosen.get(c.flag) in (name, None)]
            for c in (NUMBERS, DATES)
        }
        self._percent_points = chosen.get("%") == "points"
        # These two look like plain numbers, so that no reject would point to them.
        self._dots_may_group = delimiter != "," or self._possible[NUMBERS.flag] == ["comma"]
        self._compact_times = self._starts_with_compact_time()

    def _starts_with_compact_time(self) -> bool:
        for cells, lines, _ in self._all_rows():
            for row in np.flatnonzero(cells.spans[:, TIME, 1])[:1]:
                text = plain_text(cells.texts(np.array([row]), TIME)[0])
                if _SERIAL_DATE.fullmatch(text):
                    raise self._error(
                        lines[row],
                        f"the time {text} looks like a spreadsheet's day number; format the column "
                        "as dates and export it again",
                    )
                return bool(COMPACT_TIME.fullmatch(text))
            break
        return False

    def is_needed(self, cells: Cells) -> bool:
        """Whether there are cells that the rules would accept, but might misread."""
        return self._compact_times or (
            self._dots_may_group
            and any(_may_be_grouped(cells.data, cells.spans, role).any() for role in NUMBERS.roles)
        )

    def rewrite(self, rows: Rows) -> Cells:
        """Return new cells, in which the odd ones point to their plain form."""
        data, spans = rows.cells.data, rows.cells.spans.copy()
        for convention in (NUMBERS, DATES):
            for role in convention.roles:
                odd = np.flatnonzero(self._odd(rows.cells, role))
                texts = rows.cells.texts(odd, role)
                plain: dict[bytes, tuple[int, int]] = {}
                extra = bytearray()
                for row, cell in zip(odd.tolist(), texts, strict=True):
                    if cell not in plain:
                        start = len(data) + len(extra)
                        text = self._read(convention, role, cell, rows, row)
                        extra += (text.encode() if text else cell) + b"\n"
                        plain[cell] = start, len(data) + len(extra) - 1
                if texts:
                    spans[odd, role] = list(map(plain.__getitem__, texts))
                    data = b"".join((data, extra, PADDING))
        return Cells(data, spans, rows.cells.faults.copy())

    def _odd(self, cells: Cells, role: int) -> Bools:
        odd = _unreadable(cells.data, cells.spans, role)
        if role == TIME:
            odd |= self._compact_times
        elif self._dots_may_group:
            odd |= _may_be_grouped(cells.data, cells.spans, role)
        lengths = cells.spans[:, role, 1] - cells.spans[:, role, 0]
        odd &= (cells.faults == 0) & (lengths > 0) & (lengths <= _LONGEST)
        return odd

    def _read(
        self, convention: Convention, role: int, cell: bytes, rows: Rows, row: int
    ) -> str | None:
        text, line = plain_text(cell), rows.lines[row]
        if role == REWARD and text.endswith("%") and rows.cells.spans[row, TRIALS, 1]:
            raise self._error(
                line, f"the reward {text!r} is a rate, but with trials it must be their sum"
            )
        if role == REWARD and self._percent_points:
            text = text.removesuffix("%").rstrip()
        if len(self._meanings(convention, role, text)) > 1:
            self._survey(convention)
        meanings = self._meanings(convention, role, text)
        if len(meanings) > 1:
            choices = " or ".join(f"{convention.flag} {name}" for name in convention.readings)
            raise self._error(
                line, f"{text!r} can be read in two ways, and no other row tells; give {choices}"
            )
        return meanings.pop()

    def _meanings(self, convention: Convention, role: int, text: str) -> set[str | None]:
        """What the readings still in question make of a text. Those that fail do not count."""
        names = self._possible[convention.flag]
        return {convention.readings[name](role, text) for name in names} - {None} or {None}

    def _survey(self, convention: Convention) -> None:
        """Read on until one reading fits more of the file's values than the other."""
        fits = dict.fromkeys(convention.readings, 0)
        for cells, _, _ in self._all_rows():
            for role in convention.roles:
                for cell in set(cells.texts(np.flatnonzero(cells.faults == 0), role)):
                    text = plain_text(cell[:_LONGEST])
                    for name, reading in convention.readings.items():
                        fits[name] += reading(role, text) is not None
            if len(set(fits.values())) > 1:
                self._possible[convention.flag] = [max(fits, key=fits.__getitem__)]
                return

    def _error(self, line: int, problem: str) -> UsageError:
        return UsageError(f"{self._file_name}, line {line}: {problem}")


@kernel
def _unreadable(data: bytes, spans: Ints, role: int) -> Bools:
    text, odd = text_of(data), np.empty(len(spans), np.bool_)
    for row in range(len(spans)):
        start, end = trimmed(text, spans[row, role, 0], spans[row, role, 1])
        value = read_time(text, start, end) if role == TIME else read_reward(text, start, end)
        odd[row] = value != value
    return odd


@kernel
def _may_be_grouped(data: bytes, spans: Ints, role: int) -> Bools:
    """Mark numbers such as 1.200, which is over a thousand where commas are decimal."""
    text, odd = text_of(data), np.empty(len(spans), np.bool_)
    for row in range(len(spans)):
        start, end = trimmed(text, spans[row, role, 0], spans[row, role, 1])
        odd[row] = 5 <= end - start <= 7 and text[end - 4] == DOT and text[start] != ZERO
    return odd
