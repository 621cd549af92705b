"""What every format is reduced to: for each event, where in the bytes each field's value lies."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from detector.compiled import Ints
from streams.config.fields import Fields

EXPERIMENT, ARM, REWARD, TRIALS, TIME, PROPENSITY, POINT, WHOLE = range(8)
ROLES = ("experiment", "arm", "reward", "trials", "time", "propensity", "point")


class Fault(IntEnum):
    """What a kernel found wrong with an event. `rejects.py` puts each into words."""

    NONE = 0
    EMPTY = 1
    TOO_LARGE = 2
    NOT_JSON = 3
    TOO_DEEP = 4
    NOT_AN_OBJECT = 5
    TRAILING_TEXT = 6
    BINARY = 7
    OPEN_QUOTE = 8
    EXTRA_CELLS = 9
    NO_ARM = 10
    NO_REWARD = 11
    BAD_EXPERIMENT = 12
    BAD_ARM = 13
    BAD_REWARD = 14
    BAD_TRIALS = 15
    BAD_TIME = 16
    WILD_TIME = 17
    BAD_PROPENSITY = 18
    BAD_POINT = 19


class Cells(NamedTuple):
    data: bytes  # ends in PADDING
    spans: Ints  # [row, role or WHOLE] is (start, end), quotes included; empty where absent
    faults: Ints  # a Fault for each row

    @classmethod
    def blank(cls, data: bytes, rows: int) -> "Cells":
        return cls(data, np.zeros((rows, WHOLE + 1, 2), np.int64), np.zeros(rows, np.int64))

    def texts(self, rows: Ints, roles: Ints | int) -> list[bytes]:
        starts, ends = self.spans[rows, roles].T.tolist()
        return [self.data[start:end] for start, end in zip(starts, ends, strict=True)]


def field_names(fields: Fields) -> dict[int, str]:
    """The user's name for each role that is read."""
    return {ROLES.index(role): names[0] for role, names in fields.roles.items()}
