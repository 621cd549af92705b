"""Numbers the (experiment, arm) pairs, so that Python sees each spelling of a pair only once.

Kernels know a spelling by a 64-bit hash under a random seed. Among 500,000 names, the chance that
any two share one is below one in a hundred million.
"""

import math
import secrets
import sys
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from detector.compiled import Floats, Ints, kernel
from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.decoding.columns import ABSENT, KIND, NESTED, TEXT, Column, Frame, Value
from streams.decoding.faults import Fault
from streams.decoding.hash_table import UNKNOWN, HashTable, look_up
from streams.decoding.text import digest, mix, text_of
from streams.decoding.values import cell_at
from streams.names import DEFAULT_EXPERIMENT, SINGLE_ARM, joined, spelled

_SPARE_NAMES = 100_000  # beyond the limit on arms, before the list of names starts again
_ASCII_SPACE = bytes(range(33))  # what kernels take for no value
_BLANK = " "  # stands for other white space


class Naming:
    """A fault in a name is marked with the number of its part among `fields`: see `blamed`."""

    def __init__(self, fields: Fields, limits: Limits) -> None:
        self._arm_parts = len(fields.roles.get("arm", ()))
        self.fields = (*fields.roles.get("arm", ()), *fields.roles["experiment"])
        self._limits = limits
        self._start()

    def _start(self) -> None:
        self.pairs: list[tuple[str, str]] = []
        self._keys: dict[tuple[str, str], int] = {}
        self._spellings, self._seed = HashTable(), secrets.randbits(63)

    def hashes(self, frame: Frame, faults: Ints, ids: Ints, rewards: Floats) -> Ints:
        """Hash each row's spelling of its names, and mark those that need an arm and lack it."""
        if self._spellings.added > self._limits.arms + _SPARE_NAMES:
            self._start()
        hashes = np.full(len(frame), self._seed)
        for part, name in enumerate(self.fields):
            fault = blamed(Fault.NO_ARM, part) if part < self._arm_parts else 0
            if fault or name in frame.columns:
                cells, data = frame.column(name)
                _hash_part(data, cells, part, hashes, faults, fault, ids, rewards)
        return hashes

    def keys(self, frame: Frame, hashes: Ints, faults: Ints) -> Ints:
        """Return the index into `pairs` of each row that has no fault, or mark its name as bad."""
        keys, any_unknown = _look_up(self._spellings.slots, hashes, faults)
        if any_unknown:
            unknown = np.flatnonzero((keys == UNKNOWN) & (faults == 0))
            new, first, which = np.unique(hashes[unknown], return_index=True, return_inverse=True)
            order = np.argsort(first)  # keys follow the order of arrival, not that of the hashes
            examples = unknown[first[order]]
            parts = [_parts(frame.column(name), examples) for name in self.fields]
            found = np.empty((len(new), 2), np.int64)
            found[order] = list(map(self._key_and_fault, zip(*parts, strict=True)))
            keys[unknown], faults[unknown] = found[which].T
            good = found[:, 0] != UNKNOWN
            self._spellings.add(new[good], found[good, 0])
        return keys

    def _key_and_fault(self, parts: Sequence[str | None]) -> tuple[int, int]:
        arms, most = self._arm_parts, self._limits.name_length
        if None in parts:
            return UNKNOWN, blamed(Fault.BAD_NAME, parts.index(None))
        if _BLANK in parts[:arms]:
            return UNKNOWN, blamed(Fault.NO_ARM, parts.index(_BLANK))
        texts = [DEFAULT_EXPERIMENT if part in ("", _BLANK) else str(part) for part in parts]
        pair = sys.intern(joined(texts[arms:])), joined(texts[:arms]) or SINGLE_ARM
        if len(pair[0]) > most or len(pair[1]) > most:
            return UNKNOWN, blamed(Fault.BAD_NAME, texts.index(max(texts, key=len)))
        if "" in parts[:arms]:  # an outcome, whose decision has the rest
            pair = "" if "" in parts[arms:] else pair[0], ""
        key = self._keys.setdefault(pair, len(self.pairs))
        if key == len(self.pairs):
            self.pairs.append(pair)
        return key, 0


def blamed(fault: Fault, part: int) -> int:
    return fault + len(Fault) * part


def _parts(column: Column, rows: Ints) -> list[str | None]:
    nested = (column.cells[rows, KIND] == NESTED).tolist()
    return [None if n else _part(v) for n, v in zip(nested, column.values(rows), strict=True)]


def _part(value: Value) -> str | None:
    """Return "" for no value, and None for one that cannot be a name."""
    if isinstance(value, bytes):
        try:
            return spelled(value.decode()) or (_BLANK if value.strip(_ASCII_SPACE) else "")
        except UnicodeDecodeError:
            return None
    if isinstance(value, datetime):
        return value.isoformat().removesuffix("+00:00").removesuffix("T00:00:00")
    if value is None or math.isnan(value):
        return ""
    # So large a float has lost digits, and may stand for several ids.
    return None if isinstance(value, float) and abs(value) >= 2**53 else spelled(value)


@kernel
def _hash_part(
    data: bytes,
    cells: Ints,
    part: int,
    hashes: Ints,
    faults: Ints,
    fault: int,
    ids: Ints,
    rewards: Floats,
) -> None:
    text = text_of(data)
    for row in range(len(cells)):
        if faults[row] == Fault.FILTERED.value:
            continue
        kind, value, end = cell_at(text, cells, row)
        state = hashes[row] + (part << 3 | kind)
        if kind >= TEXT:
            hashes[row] = digest(text, value, end, state, False)
        elif kind != ABSENT:
            hashes[row] = mix(mix(0, state), value)
        elif fault and (not ids[row] or math.isnan(rewards[row])):
            faults[row] = fault  # the most basic fault is the one to report


@kernel
def _look_up(slots: Ints, hashes: Ints, faults: Ints) -> tuple[Ints, bool]:
    """A loop this short lets the processor wait for many slots at once."""
    keys, any_unknown = np.empty(len(hashes), np.int64), False
    for row in range(len(hashes)):
        keys[row] = look_up(slots, hashes[row])
        any_unknown |= (keys[row] == UNKNOWN) & (faults[row] == 0)
    return keys, any_unknown
