"""Numbers and dates as spreadsheets write them, put into the plain form that the rules read.

A *reading* is one convention, such as day-first dates. It returns None for text that does not
follow it.
"""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import lru_cache, partial
from typing import NamedTuple, TypeAlias

from streams.decoding.cells import PROPENSITY, REWARD, TIME, TRIALS

Reading: TypeAlias = Callable[[int, str], str | None]  # takes a role and a cell's text


class Convention(NamedTuple):
    """A question that a file has to settle, for the columns in `roles`."""

    roles: tuple[int, ...]
    flag: str
    readings: dict[str, Reading]  # by the flag's value


def unquoted(cell: bytes, errors: str = "strict") -> str:
    text = cell.decode(errors=errors).strip()
    if len(text) > 1 and text[0] == text[-1] == '"':
        text = text[1:-1].replace('""', '"').strip()
    return unicodedata.normalize("NFC", text)


def plain_text(cell: bytes) -> str:
    """Also fold no-break spaces and full-width digits, which a name would keep."""
    return unicodedata.normalize("NFKC", unquoted(cell, "replace"))


_LETTERS = {"t": "1", "y": "1", "f": "0", "n": "0"}  # booleans as databases export them


def _number_reading(decimal: str, group: str) -> Reading:
    pattern = re.compile(
        rf"([-+]?)([1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{3}})+|\d*)(?:[{decimal}](\d+))?"
        r"([eE][-+]?\d+| ?%)?",
        re.ASCII,
    )

    def read(role: int, text: str) -> str | None:
        if role == REWARD and text.lower() in _LETTERS:
            return _LETTERS[text.lower()]
        match = pattern.fullmatch(text.replace("\u2212", "-"))
        if not match:
            return None
        sign, whole, fraction, ending = match.groups("")
        if not (whole or fraction) or (role == TRIALS and fraction.strip("0") and not ending):
            return None
        digits = "".join(filter(str.isdigit, whole))
        number = f"{sign}{digits}.{fraction}{'e-2' if ending.endswith('%') else ending}"
        return None if role == PROPENSITY and float(number) > 1 else number

    return read


_DATE_AND_CLOCK = re.compile(
    r"(.+?)(?:[ T,@:]+(\d{1,2})(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([AP]M)?(.*))?", re.IGNORECASE
)
_NAME_AFTER_OFFSET = re.compile(r"(?<=\d)(?: [A-Z]{3,5}|\[[\w/+-]+\])$")  # as Go and Java add it
_DAY_FIRST, _MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")
_CERTAIN_DATES = (
    *("%Y %m %d", "%Y %m"),
    *("%d %b %Y", "%b %d %Y", "%a %d %b %Y", "%a %b %d %Y", "%b %Y", "%d %b %y"),
    *("%d %B %Y", "%B %d %Y", "%A %d %B %Y", "%A %B %d %Y", "%B %Y"),
)


@lru_cache(maxsize=1 << 16)
def _iso_date(text: str, layouts: tuple[str, ...]) -> str | None:
    if text.count(".") == 2 and layouts == _MONTH_FIRST:
        layouts = _DAY_FIRST  # nobody writes the month first with dots
    words = " ".join(re.split(r"[\s,./-]+", text))
    for layout in (*layouts, *_CERTAIN_DATES):
        with suppress(ValueError):
            return datetime.strptime(words, layout).date().isoformat()
    return None


def _read_date(layouts: tuple[str, ...], role: int, text: str) -> str | None:
    match = _DATE_AND_CLOCK.fullmatch(text)
    date = match and _iso_date(match[1], layouts)
    if not match or not date or not match[2]:
        return date or None
    hour = int(match[2])
    if match[4]:
        hour = hour % 12 + 12 * (match[4].upper() == "PM")
    zone = _NAME_AFTER_OFFSET.sub("", match[5]).replace("GMT", "UTC")
    return f"{date}T{hour:02}{match[3]}{zone}"


NUMBERS = Convention(
    (REWARD, TRIALS, PROPENSITY),
    "--decimal",
    {"point": _number_reading(".", ","), "comma": _number_reading(",", ".")},
)
DATES = Convention(
    (TIME,),
    "--dates",
    {
        "day-first": partial(_read_date, _DAY_FIRST),
        "month-first": partial(_read_date, _MONTH_FIRST),
        "year-first": partial(_read_date, ("%y %m %d",)),
    },
)
