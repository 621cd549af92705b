"""Selects events and makes sure that they are well-formed, whatever format they came in.

Each step reads one column, and skips the rows that an earlier step has marked with a fault.
"""

import math
from dataclasses import replace

import numpy as np

from detector.compiled import Floats, Ints, kernel
from streams.batch import Batch, Reject
from streams.config.fields import MEANINGS, USUAL, Fields, Role
from streams.config.limits import Limits
from streams.decoding.columns import ABSENT, END, FLOAT, KIND, VALUE, Column, Frame
from streams.decoding.faults import Fault, rejects_of
from streams.decoding.hash_table import UNKNOWN
from streams.decoding.ids import hash_ids
from streams.decoding.matching import code_of, listing, narrow
from streams.decoding.naming import Naming
from streams.decoding.text import text_of
from streams.decoding.timing import Timing
from streams.decoding.values import MAX_DIMENSIONS, cell_at, coordinates_of, number_of, reward_of

# What a value of the reward field means. The first four are as in `MEANINGS`.
_SUCCESS, _FAILURE, _PENDING, _SKIP, _NUMBER, _UNLISTED = range(6)
_LONGEST_VALUE = 4096  # bytes; no name, number, time or listed value is longer
_ROLE_OF: dict[int, Role] = {
    Fault.NO_REWARD: "reward",
    Fault.BAD_REWARD: "reward",
    Fault.UNLISTED: "reward",
    Fault.BAD_TRIALS: "trials",
    Fault.BAD_TIME: "time",
    Fault.WILD_TIME: "time",
    Fault.BAD_PROPENSITY: "propensity",
    Fault.BAD_POINT: "point",
}


class Rules:
    """For the frames of one stream or file, in order. Used by one thread."""

    def __init__(self, fields: Fields, limits: Limits, measured: bool) -> None:
        self._limits = limits
        self.measured = measured  # if so, a reward such as 05 is a number and not a code
        self._field = {role: names[0] for role, names in fields.roles.items()}
        self._conditions = [
            (name, listing(dict.fromkeys(values, 0)), negated)
            for name, negated, values in fields.conditions
        ]
        codes = {v: code for code, meaning in enumerate(MEANINGS) for v in fields.values(meaning)}
        self._meanings, given = listing(codes), set(codes.values())
        self._otherwise = _UNLISTED if given & {_SUCCESS, _FAILURE} else _NUMBER
        if given == {_SUCCESS}:
            self._otherwise = _FAILURE
        self._mapped = bool(codes)
        self._naming = Naming(fields, limits)
        self.timing = Timing()

    def select(self, frame: Frame) -> Frame:
        """Apply the filters. It comes first, so that other kinds of event have no effect at all."""
        if frame.items is not None:
            # What a message hands down to a list would otherwise be read in full for each item.
            longest = max(_LONGEST_VALUE, 4 * self._limits.name_length + 1)
            for cells, _ in frame.columns.values():
                np.minimum(cells[:, END], cells[:, VALUE] + longest, out=cells[:, END])
        if not self._conditions:
            return frame
        kept = np.ones(len(frame), np.bool_)
        for name, listed, negated in self._conditions:
            cells, data = frame.column(name)
            narrow(data, cells, listed, negated, kept)
        rows = kept.nonzero()[0]
        if len(rows) == len(frame):
            return frame
        return replace(frame.take(rows), filtered=len(frame) - len(rows))

    def apply(self, frame: Frame, record_times: Floats | None = None) -> tuple[Batch, list[Reject]]:
        """Take what `select` returned. `record_times` has the source's time for each origin."""
        rows, field, columns = len(frame), self._field, frame.columns
        faults, trials = np.zeros(rows, np.int64), np.ones(rows)
        if column := columns.get(field["trials"]):
            _read_trials(column.data, column.cells, trials)
        column = columns.get(field.get("id", ""))
        ids = hash_ids(column.data, column.cells) if column else np.zeros(rows, np.int64)
        cells, data = frame.column(field["reward"])
        meanings = self._meanings, self._mapped, self._otherwise, self.measured
        rewards = _rewards(data, cells, *meanings, ids, trials, float(self._limits.trials), faults)
        hashes = self._naming.hashes(frame, faults, ids, rewards)
        recorded = np.full(rows, np.nan) if record_times is None else record_times[frame.origins]
        times = self.timing.times(frame.column(field["time"]), recorded, faults)
        propensities = self._propensities(columns.get(field["propensity"]), faults)
        points = self._points(columns.get(field["point"]), faults)
        keys = self._naming.keys(frame, hashes, faults)

        kept, rejected, filtered = _sorted_out(faults)
        take = kept if len(kept) < rows else slice(None)
        batch = Batch(
            self._naming.pairs,
            keys[take],
            trials[take],
            rewards[take],
            times[take],
            frame.origins[take],
            None if propensities is None else propensities[take],
            None if points is None else points[take],
            ids[take] if field.get("id") in columns else None,
            frame.filtered + filtered,
        )
        rejects = frame.rejects + (self._rejects(frame, rejected, faults) if len(rejected) else [])
        return batch, sorted(rejects)

    def _fault(self, role: Role, fault: Fault) -> int:
        """Under its usual name, an unusable field may be the user's own and unrelated."""
        return fault.value if self._field[role] != USUAL[role] else 0

    def _propensities(self, column: Column | None, faults: Ints) -> Floats | None:
        if column is None:
            return None
        fault = self._fault("propensity", Fault.BAD_PROPENSITY)
        found = _read_propensities(column.data, column.cells, faults, fault)
        return None if np.isnan(found).all() else found

    def _points(self, column: Column | None, faults: Ints) -> Floats | None:
        if column is None:
            return None
        fault = self._fault("point", Fault.BAD_POINT)
        found = _read_points(column.data, column.cells, faults, fault)
        return found if found.shape[1] else None

    def _rejects(self, frame: Frame, rows: Ints, marks: Ints) -> list[Reject]:
        rejects, faults = [], marks % len(Fault)
        for mark in np.unique(marks[rows]).tolist():
            part, fault = divmod(mark, len(Fault))
            name = self._field[_ROLE_OF[fault]] if fault in _ROLE_OF else self._naming.fields[part]
            own = rows[marks[rows] == mark]
            rejects += rejects_of(frame, own, faults, frame.column(name), name, self._limits)
        return rejects


@kernel
def _read_trials(data: bytes, cells: Ints, trials: Floats) -> None:
    text = text_of(data)
    for row in range(len(cells)):
        kind, value, end = cell_at(text, cells, row)
        if kind != ABSENT:
            trials[row] = number_of(text, kind, value, end)


@kernel
def _rewards(
    data: bytes,
    cells: Ints,
    meanings: Ints,
    mapped: bool,
    otherwise: int,
    measured: bool,
    ids: Ints,
    trials: Floats,
    max_trials: float,
    faults: Ints,
) -> Floats:
    """Return each row's sum over its trials, or NaN for a decision, and check both."""
    text, rewards = text_of(data), np.zeros(len(cells))
    for row in range(len(cells)):
        if faults[row]:
            continue
        kind, value, end = cell_at(text, cells, row)
        count, fault = trials[row], Fault.NONE
        meaning = code_of(meanings, text, kind, value, end) if mapped else UNKNOWN
        if meaning == UNKNOWN and kind != ABSENT:
            meaning = otherwise
        if ids[row] and count != 0 and meaning in (UNKNOWN, _PENDING):
            rewards[row] = math.nan
        elif meaning == UNKNOWN:
            if count != 0:  # in SQL, the sum over no trials is null
                fault = Fault.BAD_REWARD if cells[row, KIND] == FLOAT else Fault.NO_REWARD
        elif meaning == _NUMBER:
            rewards[row] = reward_of(text, kind, value, end, measured)
            if math.isnan(rewards[row]):
                fault = Fault.BAD_REWARD
        elif meaning <= _FAILURE:
            rewards[row] = count * (meaning == _SUCCESS)
        else:
            fault = Fault.UNLISTED if meaning == _UNLISTED else Fault.FILTERED
        if fault == Fault.NONE and not (0 <= count <= max_trials and count == np.floor(count)):
            fault = Fault.BAD_TRIALS
        faults[row] = fault.value
    return rewards


@kernel
def _read_propensities(data: bytes, cells: Ints, faults: Ints, fault: int) -> Floats:
    text, found = text_of(data), np.full(len(cells), np.nan)
    for row in range(len(cells)):
        kind, value, end = cell_at(text, cells, row)
        if kind != ABSENT and not faults[row]:
            number = number_of(text, kind, value, end)
            if 0 < number <= 1:
                found[row] = number
            else:
                faults[row] = fault
    return found


@kernel
def _read_points(data: bytes, cells: Ints, faults: Ints, fault: int) -> Floats:
    """The result is as wide as the point with the most dimensions."""
    text, point = text_of(data), np.empty(MAX_DIMENSIONS)
    found = np.empty((len(cells), 0))
    for row in range(len(cells)):
        kind, value, end = cell_at(text, cells, row)
        if kind == ABSENT or faults[row]:
            continue
        count = coordinates_of(text, kind, value, end, point)
        if count > found.shape[1]:
            found = np.hstack((found, np.full((len(cells), count - found.shape[1]), np.nan)))
        for dimension in range(count):
            found[row, dimension] = point[dimension]
        if not count:
            faults[row] = fault
    return found


@kernel
def _sorted_out(faults: Ints) -> tuple[Ints, Ints, int]:
    """Return the rows that count, those that are rejected, and how many are filtered."""
    kept, rejected = np.empty(len(faults), np.int64), np.empty(len(faults), np.int64)
    good = bad = 0
    for row in range(len(faults)):
        kept[good], rejected[bad] = row, row
        good += faults[row] == 0
        bad += (faults[row] != 0) & (faults[row] != Fault.FILTERED.value)
    return kept[:good], rejected[:bad], len(faults) - good - bad
