"""What can be wrong with an event, and the words that say so."""

from datetime import datetime
from enum import IntEnum
from itertools import repeat

import numpy as np

from detector.compiled import Ints
from streams.batch import Reason, Reject
from streams.config.limits import Limits
from streams.decoding.columns import TEXT, Column, Frame, Value
from streams.decoding.values import MAX_DIMENSIONS

MAX_DEPTH = 128
SHOWN_BYTES = 60


class Fault(IntEnum):
    NONE = 0
    # Found by a reader, in the event as a whole.
    EMPTY = 1
    TOO_LARGE = 2
    NOT_JSON = 3
    TOO_DEEP = 4
    NOT_AN_OBJECT = 5
    TRAILING_TEXT = 6
    BINARY = 7
    LIST = 8
    LONG_LIST = 9
    OPEN_LIST = 10
    OPEN_QUOTE = 11
    EXTRA_CELLS = 12
    # Found by the rules, in one field.
    FILTERED = 13
    NO_ARM = 14
    NO_REWARD = 15
    BAD_NAME = 16
    BAD_REWARD = 17
    UNLISTED = 18
    BAD_TRIALS = 19
    BAD_TIME = 20
    WILD_TIME = 21
    BAD_PROPENSITY = 22
    BAD_POINT = 23


# `{}` stands for the offending value.
_WORDING = {
    Fault.EMPTY: (Reason.EMPTY, "the message is empty"),
    Fault.TOO_LARGE: (Reason.TOO_LARGE, "over {limits.event_bytes:,} bytes long: {}"),
    Fault.NOT_JSON: (Reason.MALFORMED, "not valid JSON in UTF-8: {}"),
    Fault.TOO_DEEP: (Reason.MALFORMED, f"nested more than {MAX_DEPTH} deep: {{}}"),
    Fault.NOT_AN_OBJECT: (Reason.MALFORMED, "not a JSON object: {}"),
    Fault.TRAILING_TEXT: (Reason.MALFORMED, "more follows the first JSON value: {}"),
    Fault.BINARY: (Reason.MALFORMED, "not JSON; for Avro or Protobuf, give --registry URL: {}"),
    Fault.LIST: (Reason.MALFORMED, "a list within a list is not an event: {}"),
    Fault.LONG_LIST: (
        Reason.TOO_LARGE,
        "a list of over {limits.list_length:,} events; raise limits.list_length: {}",
    ),
    Fault.OPEN_LIST: (Reason.MALFORMED, "the list is cut short here"),
    Fault.OPEN_QUOTE: (Reason.MALFORMED, "a quoted cell is not closed: {}"),
    Fault.EXTRA_CELLS: (Reason.MALFORMED, "more cells than the header has: {}"),
    Fault.NO_ARM: (Reason.MISSING_ARM, "is missing or empty"),
    Fault.NO_REWARD: (Reason.MISSING_REWARD, "is missing or empty"),
    Fault.BAD_NAME: (
        Reason.BAD_NAME,
        "must be a number or UTF-8 text, in a name of up to {limits.name_length} characters, "
        "not {}",
    ),
    Fault.BAD_REWARD: (
        Reason.BAD_REWARD,
        "must be a finite number or a boolean, not {}; for words or codes, give --success",
    ),
    Fault.UNLISTED: (
        Reason.BAD_REWARD,
        "is {}, which none of --success, --failure, --pending and --skip lists",
    ),
    Fault.BAD_TRIALS: (
        Reason.BAD_TRIALS,
        "must be a whole number from 0 to {limits.trials:,}, not {}",
    ),
    Fault.BAD_TIME: (Reason.BAD_TIME, "must be an ISO 8601 or epoch time, not {}"),
    Fault.WILD_TIME: (Reason.BAD_TIME, "is before 1700 or over ten years ahead: {}"),
    Fault.BAD_PROPENSITY: (Reason.BAD_PROPENSITY, "must be in (0, 1], not {}"),
    Fault.BAD_POINT: (
        Reason.BAD_POINT,
        f"must be a number or a list of up to {MAX_DIMENSIONS} numbers, not {{}}",
    ),
}


def rejects_of(
    frame: Frame, rows: Ints, faults: Ints, column: Column, field: str | None, limits: Limits
) -> list[Reject]:
    """Word the faults of these rows. `column` holds the field, or with none the whole events."""
    rejects: list[Reject] = []
    # A stream may be bad in large part, so all that rows share is done once.
    for fault in np.unique(faults[rows]).tolist():
        own = rows[faults[rows] == fault]
        reason, words = _WORDING[fault]
        before, shows, after = words.format("\0", limits=limits).partition("\0")
        before = f"`{field}` {before}" if field else before
        details = [before] * len(own)
        if shows:
            quotes = (column.cells[own, 0] == TEXT) & bool(field)
            values = map(shown, column.values(own, SHOWN_BYTES + 1), quotes.tolist())
            details = [f"{before}{value}{after}" for value in values]
        if frame.items is not None:
            items = frame.items[own].tolist()
            details = [f"item {n}: {d}" if n else d for n, d in zip(items, details, strict=True)]
        columns = frame.origins[own].tolist(), repeat(reason), details
        rejects += map(tuple.__new__, repeat(Reject), zip(*columns, strict=False))
    return rejects


def shown(value: Value, quoted: bool = False) -> str:
    if not isinstance(value, bytes):
        return value.isoformat() if isinstance(value, datetime) else str(value).lower()
    text = value[:SHOWN_BYTES].decode(errors="backslashreplace")
    if not text.isprintable():  # control codes must not reach logs and terminals
        text = repr(value[:SHOWN_BYTES])[2:-1]
    text += "..." * (len(value) > SHOWN_BYTES)
    return f'"{text}"' if quoted else text
