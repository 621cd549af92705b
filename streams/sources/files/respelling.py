"""Rewrites the cells that are not in plain form, by the conventions that the file itself shows."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np

from detector.compiled import Bools, Ints, kernel
from streams.decoding.cells import POINT, PROPENSITY, REWARD, TIME, TRIALS, Cells
from streams.decoding.text import DOT, PADDING, ZERO, text_of
from streams.decoding.values import read_reward, read_time, trimmed
from streams.errors import UsageError
from streams.sources.files.spelling import DATES, NUMBERS, Convention, plain_text

_LONGEST = 64  # no number or date has more bytes
_SERIAL_DATE = re.compile(r"[34]\d{4}([.,]\d+)?")  # days since 1900, for the years 1982 to 2036
_SHORT_ISO_DATE = re.compile(r"\d\d-\d\d-\d\d(?!\d)")
_ABSENT = {"na", "n/a", "#n/a", "null", "none", "nan", "nat", "\\n"}  # in lower case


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
        # 1.200 looks like a plain number, so that no reject would point to it.
        self._dots_may_group = delimiter != "," or self._possible[NUMBERS.flag] == ["comma"]
        first, line = self._first_time()
        if _SERIAL_DATE.fullmatch(first):
            raise self._error(
                line,
                f"the time {first} looks like a spreadsheet's day number; format the column "
                "as dates and export it again",
            )
        if not (chosen.get(DATES.flag) or _SHORT_ISO_DATE.match(first)):
            self._possible[DATES.flag].remove("year-first")  # or no 31/01/24 would be certain

    def _first_time(self) -> tuple[str, int]:
        for cells, lines, _ in islice(self._all_rows(), 1):
            for row in np.flatnonzero(cells.spans[:, TIME, 1]):
                text = plain_text(cells.texts(np.array([row]), TIME)[0])
                if text and text != "0" and text.lower() not in _ABSENT:
                    return text, lines[row]
        return "", 0

    def is_needed(self, cells: Cells) -> bool:
        """Whether there are cells that the rules would misread, or pass over, without a reject."""
        if cells.spans[:, PROPENSITY, 1].any() and self._odd(cells, PROPENSITY).any():
            return True
        return self._dots_may_group and any(
            _may_be_grouped(cells.data, cells.spans, role).any() for role in NUMBERS.roles
        )

    def rewrite(self, rows: Rows) -> Cells:
        """Return new cells, in which the odd ones point to their plain form."""
        data, spans = rows.cells.data, rows.cells.spans.copy()
        for role in (*NUMBERS.roles, *DATES.roles, POINT):
            odd = np.flatnonzero(self._odd(rows.cells, role))
            texts = rows.cells.texts(odd, role)
            plain: dict[bytes, tuple[int, int]] = {}
            extra = bytearray()
            for row, cell in zip(odd.tolist(), texts, strict=True):
                if cell not in plain:
                    start = len(data) + len(extra)
                    text = self._read(role, cell, rows, row)
                    extra += (cell if text is None else text.encode()) + b"\n"
                    plain[cell] = start, len(data) + len(extra) - 1
            if texts:
                spans[odd, role] = list(map(plain.__getitem__, texts))
                data = b"".join((data, extra, PADDING))
        return Cells(data, spans, rows.cells.faults.copy())

    def _odd(self, cells: Cells, role: int) -> Bools:
        odd = _unreadable(cells.data, cells.spans, role)
        if self._dots_may_group and role in NUMBERS.roles:
            odd |= _may_be_grouped(cells.data, cells.spans, role)
        lengths = cells.spans[:, role, 1] - cells.spans[:, role, 0]
        odd &= (cells.faults == 0) & (lengths > 0) & (lengths <= _LONGEST)
        return odd

    def _read(self, role: int, cell: bytes, rows: Rows, row: int) -> str | None:
        text, line = plain_text(cell), rows.lines[row]
        if role != REWARD and text.lower() in _ABSENT:
            return ""
        if role == POINT:
            return None
        convention = DATES if role == TIME else NUMBERS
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
            names = self._possible[convention.flag]
            choices = " or ".join(f"{convention.flag} {name}" for name in names)
            raise self._error(
                line,
                f"{text!r} can be read in several ways, and no other row tells; give {choices}",
            )
        return meanings.pop()

    def _meanings(self, convention: Convention, role: int, text: str) -> set[str | None]:
        """What the readings still in question make of a text. Those that fail do not count."""
        names = self._possible[convention.flag]
        return {convention.readings[name](role, text) for name in names} - {None} or {None}

    def _survey(self, convention: Convention) -> None:
        """Read on until one reading fits more of the file's values than any other."""
        fits = dict.fromkeys(self._possible[convention.flag], 0)
        for cells, _, _ in self._all_rows():
            for role in convention.roles:
                for cell in set(cells.texts(np.flatnonzero(cells.faults == 0), role)):
                    text = plain_text(cell[:_LONGEST])
                    for name in fits:
                        fits[name] += convention.readings[name](role, text) is not None
            fits = {name: count for name, count in fits.items() if count == max(fits.values())}
            if len(fits) == 1:
                break
        self._possible[convention.flag] = list(fits)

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
