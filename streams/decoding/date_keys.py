"""Dates written as one number, such as 20240131 or 1984, which would pass for epoch times.

One value cannot tell, since a count of seconds runs through such numbers too. A sample can.
"""

import re
import time

import numpy as np

from streams.decoding.cells import TIME, Cells

NO_KEYS = (0.0, 0.0)

_SAMPLE = 100
_NEARLY_ALL = 0.9
_YEAR = 365 * 86_400
_NUMBER = re.compile(rb'[ "]*([1-9]\d{0,18})(?:\.0)?[ "]*')
_KEY = re.compile(
    rb"(1[7-9]|20)\d\d((0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])([0-2]\d([0-5]\d){0,2})?)?)?"
)


def date_key_range(cells: Cells) -> tuple[float, float] | None:
    """Return the bounds of the numbers that are dates here, or None if no row has a time."""
    rows = np.flatnonzero(cells.spans[:, TIME, 0] < cells.spans[:, TIME, 1])
    if not len(rows):
        return None
    sample = cells.texts(rows[:: 1 + len(rows) // _SAMPLE], TIME)
    numbers = [match[1] for match in map(_NUMBER.fullmatch, sample) if match]
    lengths = [len(number) for number in numbers if _is_key(number)]
    if len(lengths) <= _NEARLY_ALL * len(numbers):
        return NO_KEYS
    return 10.0 ** (min(lengths) - 1), 10.0 ** max(lengths)


def _is_key(number: bytes) -> bool:
    """Today's epoch seconds have ten digits too, and come first."""
    is_epoch = len(number) == 10 and int(number) < max(time.time() + _YEAR, 1.9e9)
    return bool(_KEY.fullmatch(number)) and not is_epoch
