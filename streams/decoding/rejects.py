"""Says in words why events were turned away."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np

from streams.batch import Reason, Reject
from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.decoding.cells import ROLES, WHOLE, Cells, Fault
from streams.decoding.json_scan import MAX_DEPTH
from streams.decoding.rules import MAX_DIMENSIONS

# The reasons that fields with other names, or another format, would explain.
MISMATCHES = {Reason.MISSING_ARM, Reason.MISSING_REWARD, Reason.MALFORMED}

_SHOWN_BYTES = 60
_SHOWN_NAMES = 30
_NAME = "must be UTF-8 text of up to {limits.name_length} characters or an integer, not"

# Each fault's reason, the field that it is about, and the words before the offending text.
_WORDING: dict[Fault, tuple[Reason, str | None, str]] = {
    Fault.EMPTY: (Reason.EMPTY, None, "the message is empty"),
    Fault.TOO_LARGE: (Reason.TOO_LARGE, None, "over {limits.event_bytes:,} bytes long:"),
    Fault.NOT_JSON: (Reason.MALFORMED, None, "not valid JSON in UTF-8:"),
    Fault.TOO_DEEP: (Reason.MALFORMED, None, f"nested more than {MAX_DEPTH} deep:"),
    Fault.NOT_AN_OBJECT: (Reason.MALFORMED, None, "not a JSON object:"),
    Fault.TRAILING_TEXT: (Reason.MALFORMED, None, "more follows the first JSON object:"),
    Fault.BINARY: (Reason.MALFORMED, None, "not JSON, perhaps Avro or Protobuf:"),
    Fault.OPEN_QUOTE: (Reason.MALFORMED, None, "a quoted cell is not closed:"),
    Fault.EXTRA_CELLS: (Reason.MALFORMED, None, "more cells than the header has:"),
    Fault.NO_ARM: (Reason.MISSING_ARM, "arm", "is missing or empty"),
    Fault.NO_REWARD: (Reason.MISSING_REWARD, "reward", "is missing or empty"),
    Fault.BAD_EXPERIMENT: (Reason.BAD_NAME, "experiment", _NAME),
    Fault.BAD_ARM: (Reason.BAD_NAME, "arm", _NAME),
    Fault.BAD_REWARD: (Reason.BAD_REWARD, "reward", "must be a finite number or a boolean, not"),
    Fault.BAD_TRIALS: (
        Reason.BAD_TRIALS,
        "trials",
        "must be a whole number from 0 to {limits.trials:,}, not",
    ),
    Fault.BAD_TIME: (Reason.BAD_TIME, "time", "must be an ISO 8601 or epoch time, not"),
    Fault.WILD_TIME: (Reason.BAD_TIME, "time", "is before 1700 or over ten years ahead:"),
    Fault.BAD_PROPENSITY: (Reason.BAD_PROPENSITY, "propensity", "must be in (0, 1], not"),
    Fault.BAD_POINT: (
        Reason.BAD_POINT,
        "point",
        f"must be a number or a list of up to {MAX_DIMENSIONS} numbers, not",
    ),
}


class Wording:
    def __init__(self, fields: Fields, limits: Limits) -> None:
        self._roles = np.full(len(Fault), WHOLE)
        self._reasons = np.empty(len(Fault), object)
        self._openings = np.empty(len(Fault), object)
        for fault, (reason, role, words) in _WORDING.items():
            subject = f"`{getattr(fields, role)}` " if role else ""
            self._reasons[fault] = reason
            self._openings[fault] = subject + words.format(limits=limits)
            if role:
                self._roles[fault] = ROLES.index(role)

    def rejects(self, cells: Cells) -> list[Reject]:
        """Works column by column, since a stream may be bad in large part."""
        data, rows = cells.data, cells.faults.nonzero()[0]
        faults = cells.faults[rows]
        starts, ends = cells.spans[rows, self._roles[faults]].T.tolist()
        # As a bytes literal, the text cannot carry control codes into logs and terminals.
        details = [
            f"{opening} {repr(data[start : start + _SHOWN_BYTES])[2:-1]}..."
            if end - start > _SHOWN_BYTES
            else f"{opening} {repr(data[start:end])[2:-1]}".rstrip()
            for opening, start, end in zip(
                self._openings[faults].tolist(), starts, ends, strict=True
            )
        ]
        columns = rows.tolist(), self._reasons[faults].tolist(), details
        return list(map(tuple.__new__, repeat(Reject), zip(*columns, strict=True)))


def expected_and_seen(fields: Fields, seen: Iterable[str], kind: str = "fields") -> str:
    required, names = [fields.arm, fields.reward][fields.single_arm :], list(seen)
    text = f"expected the {kind} {' and '.join(map(repr, required))}; saw {listed(names)}"
    if names and not set(required) <= set(names):
        text += ". Name yours with --arm (or --single-arm) and --reward"
    return text


def listed(names: Iterable[str]) -> str:
    shown = [repr(name[:_SHOWN_BYTES]) for name in dict.fromkeys(names)]
    if len(shown) > _SHOWN_NAMES:
        shown[_SHOWN_NAMES:] = [f"and {len(shown) - _SHOWN_NAMES} more"]
    return ", ".join(shown) or "none"
