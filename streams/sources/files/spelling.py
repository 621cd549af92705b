"""Numbers and dates as spreadsheets write them, put into the plain form that the rules read.

A *reading* is one convention, such as day-first dates. It gives null for text that does not follow
it. Where readings disagree on a cell, the one that fits most of the file's cells is taken.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache, partial
from typing import Any

import numpy as np
import polars as pl

from detector.compiled import Bools, Ints, kernel
from streams.config.fields import Fields, Role
from streams.decoding.columns import ABSENT, INSTANT, KIND, TEXT, VALUE, Column, Frame
from streams.decoding.text import DOT, ZERO, text_of
from streams.decoding.times import LIST_PARTS, calendar_time, is_calendar_time
from streams.decoding.values import GAPS, cell_at, reward_of
from streams.errors import UsageError
from streams.sources.files.series import column_of

_LONGEST = 128  # bytes; no number or date has so many
_SERIAL_DATE = re.compile(r"[34]\d{4}([.,]\d+)?")  # days since 1900, for the years 1982 to 2036
_SHORT_ISO_DATE = re.compile(r"\d\d-\d\d-\d\d(?!\d)")
_DATE_AND_CLOCK = r"(?i)^(.+?)(?:[ T,@:]+(\d{1,2})(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([AP]M)?(.*))?$"
_ZONE_NAME = r"(\d)(?: [A-Z]{3,5}|\[[\w/+-]+\])$"  # after an offset, as Go and Java add it
_DAY_FIRST, _MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")
_CERTAIN_DATES = (
    *("%Y %m %d", "%Y %m"),
    *("%d %b %Y", "%b %d %Y", "%a %d %b %Y", "%a %b %d %Y", "%b %Y", "%d %b %y"),
    *("%d %B %Y", "%B %d %Y", "%A %d %B %Y", "%A %B %d %Y", "%B %Y"),
)


def _numbers(decimal: str, group: str, role: Role, texts: pl.Series) -> pl.Series:
    whole = rf"[1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{3}})+|[1-9]\d*|0?"
    pattern = rf"^([-+]?)({whole})(?:[{decimal}](\d+))?([eE][-+]?\d+| ?%)?$"
    parts = texts.str.replace("\u2212", "-").str.extract_groups(pattern).struct.unnest()
    sign, digits, fraction, ending = (pl.col(str(n)).fill_null("") for n in range(1, 5))
    exponent = ending.str.replace(" ?%", "e-2")
    plain = sign + digits.str.replace_all(r"\D", "") + "." + fraction + exponent
    number = plain.cast(pl.Float64, strict=False)
    fits = {"trials": number % 1 == 0, "propensity": number <= 1}.get(role, number.is_not_null())
    return parts.select(pl.when(fits).then(plain)).to_series()


def _dates(layouts: tuple[str, ...], role: Role, texts: pl.Series) -> pl.Series:
    parts = texts.str.extract_groups(_DATE_AND_CLOCK).struct.unnest()
    date, hour, minutes, half, zone = (pl.col(str(n)) for n in range(1, 6))
    dates = {text: _iso_date(text, layouts) for text in parts["1"].drop_nulls().unique()}
    hour = hour.cast(pl.Int64, strict=False)
    hour = pl.coalesce(hour % 12 + 12 * (half.str.to_uppercase() == "PM"), hour)
    zone = zone.str.replace(_ZONE_NAME, "$1").str.replace("GMT", "UTC")
    clock = "T" + hour.cast(pl.String).str.zfill(2) + minutes + zone
    date = date.replace_strict(dates, default=None, return_dtype=pl.String)
    return parts.select(date + clock.fill_null("")).to_series()


@lru_cache(maxsize=1 << 16)
def _iso_date(text: str, layouts: tuple[str, ...]) -> str | None:
    if text.count(".") == 2 and layouts == _MONTH_FIRST:
        layouts = _DAY_FIRST  # nobody writes the month first with dots
    words = " ".join(re.split(r"[\s,./-]+", text))
    for layout in (*layouts, *_CERTAIN_DATES) if len(text) < 40 else ():
        with suppress(ValueError):
            return datetime.strptime(words, layout).date().isoformat()
    return None


_READINGS: dict[str, dict[str, Callable[[Role, pl.Series], pl.Series]]] = {
    "--decimal": {"point": partial(_numbers, ".", ","), "comma": partial(_numbers, ",", ".")},
    "--dates": {
        "day-first": partial(_dates, _DAY_FIRST),
        "month-first": partial(_dates, _MONTH_FIRST),
        "year-first": partial(_dates, ("%y %m %d",)),
    },
}
_FLAGS: dict[Role, str] = {
    "reward": "--decimal",
    "trials": "--decimal",
    "propensity": "--decimal",
    "time": "--dates",
    "point": "",
}


class Spelling:
    """`chosen` maps flags to what the user has said, and "%" to "points" if 93% stands for 93.

    `delimiter` is that of a CSV file, in which all is text.
    """

    def __init__(
        self, file: str, fields: Fields, chosen: Mapping[str, str | None], delimiter: str = ""
    ) -> None:
        self._file, self._chosen, self._is_csv = file, chosen, bool(delimiter)
        self._possible = {
            flag: [name for name in readings if chosen.get(flag) in (name, None)]
            for flag, readings in _READINGS.items()
        }
        self._field = {role: fields.roles[role][0] for role in _FLAGS}
        if fields.values("success") or fields.values("failure"):
            del self._field["reward"]
        # 1.200 looks like a plain number, and is over a thousand where commas are decimal.
        self._dots_may_group = delimiter not in ("", ",") or chosen.get("--decimal") == "comma"
        self._has_seen_times = False

    def respell(self, frame: Frame, all_frames: Callable[[], Iterable[Frame]]) -> None:
        """Replace the odd cells of a frame. `all_frames` reads the file from its start."""
        for role, name in self._field.items():
            if name not in frame.columns:
                continue
            column = frame.columns[name]
            if role == "time" and not self._has_seen_times:
                self._see_first_time(column, frame.origins)
            rows = np.flatnonzero(
                _odd(column.data, column.cells, role == "time", self._dots_may_group)
            )
            if len(rows):
                odd = _texts(column, rows)
                if role == "reward":
                    odd = self._without_percent(odd, frame, rows)
                plain = self._read(role, odd, frame.origins[rows], all_frames)
                frame.columns[name] = column.overlaid(rows, column_of(plain))

    def _see_first_time(self, times: Column, lines: Ints) -> None:
        rows = np.flatnonzero(times.cells[:, KIND] == TEXT)[:1000]
        for text, line in zip(_texts(times, rows), lines[rows], strict=True):
            if text and text != "0" and text.lower() not in GAPS:
                if self._is_csv and _SERIAL_DATE.fullmatch(text):
                    advice = "format the column as dates and export it again"
                    problem = f"the time {text} looks like a spreadsheet's day number; {advice}"
                    raise self._error(line, problem)
                # 31/01/24 could be 24 January 2031, but only dates with dashes are written so.
                if not (self._chosen.get("--dates") or _SHORT_ISO_DATE.match(text)):
                    self._possible["--dates"].remove("year-first")
                self._has_seen_times = True
                return

    def _without_percent(self, rewards: pl.Series, frame: Frame, rows: Ints) -> pl.Series:
        has_trials = frame.column(self._field["trials"]).cells[rows, KIND] != ABSENT
        for row in np.flatnonzero(rewards.str.ends_with("%").to_numpy() & has_trials)[:1].tolist():
            problem = f"the reward {rewards[row]!r} is a rate, but with trials it must be their sum"
            raise self._error(frame.origins[rows[row]], problem)
        return rewards.str.strip_chars_end("% ") if self._chosen.get("%") == "points" else rewards

    def _read(
        self,
        role: Role,
        texts: pl.Series,
        lines: Ints,
        all_frames: Callable[[], Iterable[Frame]],
    ) -> pl.Series:
        """Return the plain text of each cell, or null to leave it as it is."""
        flag, distinct = _FLAGS[role], texts.unique(maintain_order=True)
        meanings = self._meanings(role, distinct)
        if _disagree(meanings).any():
            self._survey(flag, all_frames())
            meanings = self._meanings(role, distinct)
        for text in distinct.filter(_disagree(meanings))[:1]:
            choices = " or ".join(f"{flag} {name}" for name in self._possible[flag])
            problem = (
                f"{text!r} can be read in several ways, and no other row tells; give {choices}"
            )
            raise self._error(lines[texts.index_of(text) or 0], problem)
        plain = meanings.select(pl.coalesce(pl.all())).to_series()
        if role != "reward":
            plain = plain.set(distinct.str.to_lowercase().is_in(GAPS), "")
        return texts.replace_strict(distinct, plain)

    def _meanings(self, role: Role, texts: pl.Series) -> pl.DataFrame:
        """What each reading that is still in question makes of the texts."""
        flag = _FLAGS[role]
        if not flag:
            return texts.clear(len(texts)).to_frame()
        return pl.DataFrame({n: _READINGS[flag][n](role, texts) for n in self._possible[flag]})

    def _survey(self, flag: str, frames: Iterable[Frame]) -> None:
        """Read on until one reading fits more of the file's values than any other."""
        for frame in frames:
            fits = dict.fromkeys(self._possible[flag], 0)
            for role, name in self._field.items():
                if _FLAGS[role] == flag:
                    column = frame.column(name)
                    texts = _texts(column, np.flatnonzero(column.cells[:, KIND] == TEXT))
                    for reading in self._meanings(role, texts.unique()):
                        fits[reading.name] += reading.count()
            self._possible[flag] = [name for name in fits if fits[name] == max(fits.values())]
            if len(self._possible[flag]) == 1:
                break

    def _error(self, line: int, problem: str) -> UsageError:
        return UsageError(f"{self._file}, line {line}: {problem}")


def _texts(column: Column, rows: Ints) -> pl.Series:
    """Return these cells of text, without no-break spaces and full-width digits."""
    cells: list[Any] = column.values(rows, _LONGEST)
    texts = pl.Series([cell.decode(errors="replace") for cell in cells], dtype=pl.String)
    return texts.str.normalize("NFKC").str.strip_chars()


def _disagree(meanings: pl.DataFrame) -> pl.Series:
    first = pl.coalesce(pl.all())
    return meanings.select(
        pl.any_horizontal(pl.col(n) != first for n in meanings.columns)
    ).to_series()


@kernel
def _odd(data: bytes, cells: Ints, are_times: bool, dots_may_group: bool) -> Bools:
    """Mark the text that the rules cannot read, or might misread. Times are read only once."""
    text, odd, parts = text_of(data), np.zeros(len(cells), np.bool_), np.empty(LIST_PARTS)
    for row in range(len(cells)):
        kind, at, end = cell_at(text, cells, row)
        if kind != TEXT:
            continue
        if are_times and is_calendar_time(text, kind, at, end):
            seconds = calendar_time(text, kind, at, end, parts)
            odd[row] = np.isnan(seconds)
            if not odd[row]:
                cells[row, KIND], cells[row, VALUE] = INSTANT, round(seconds * 1e6)
        else:
            grouped = 5 <= end - at <= 7 and text[end - 4] == DOT and text[at] != ZERO
            number = reward_of(text, kind, at, end, False)
            odd[row] = np.isnan(number) or (grouped and dots_may_group)
    return odd
