"""Turns cells into a batch and its rejects."""

import time
from collections.abc import Callable

import numpy as np

from detector.compiled import Floats, Ints
from streams.batch import Batch, Reject
from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.decoding.cells import ARM, EXPERIMENT, Cells, Fault
from streams.decoding.date_keys import NO_KEYS, date_key_range
from streams.decoding.names import UNKNOWN, Names
from streams.decoding.rejects import Wording
from streams.decoding.rules import MAX_DIMENSIONS, complete, judge, read_points

DEFAULT_EXPERIMENT = "default"
SINGLE_ARM = "all"
_NEAR_ZERO = 1e8  # seconds; among such times, 0 is no placeholder
_SPARE_NAMES = 100_000  # beyond the limit on arms, before the list of names starts again


class CellReader:
    """`unquote` is the format's way from a cell to a name, and may raise `ValueError`."""

    def __init__(self, fields: Fields, limits: Limits, unquote: Callable[[bytes], str]) -> None:
        self._needs_arm = not fields.single_arm
        usual = Fields()  # under its usual name, a field may be the user's own and unrelated
        self._strict = fields.propensity != usual.propensity, fields.point != usual.point
        self._limits = limits
        self._unquote = unquote
        self._wording = Wording(fields, limits)
        self._names = Names()
        self._was_ahead = False
        # The first rows with times settle these two.
        self._date_keys: tuple[float, float] | None = None
        self._zero_is_a_time = False

    def read(self, cells: Cells, record_times: Floats) -> tuple[Batch, list[Reject]]:
        """Origins are rows of `cells`."""
        if self._names.spellings > self._limits.arms + _SPARE_NAMES:
            self._names = Names()
        names, now, rows = self._names, time.time(), len(record_times)
        data, spans, faults = cells
        if rows != len(spans):
            raise ValueError(f"{len(spans)} events came with {rows} times")
        numbers, indices = np.empty((4, rows)), np.empty((3, rows), np.int64)
        max_trials = float(self._limits.trials)
        unsettled = self._date_keys is None
        if unsettled:
            self._date_keys = date_key_range(cells)
        rules = self._needs_arm, self._strict, self._date_keys or NO_KEYS, max_trials
        kept, any_propensity, any_point = judge(
            data, spans, faults, names.seed, *rules, now, numbers, indices
        )
        if unsettled and self._date_keys:
            sizes = np.abs(numbers[2, :kept])
            self._zero_is_a_time = bool(((sizes > 0) & (sizes < _NEAR_ZERO)).any())
        any_unknown, self._was_ahead = complete(
            numbers,
            indices,
            kept,
            names.slots,
            record_times,
            now,
            self._was_ahead,
            self._zero_is_a_time,
        )
        if kept < rows:
            numbers, indices = numbers[:, :kept], indices[:, :kept]
        if any_unknown and not self._meet_names(cells, *indices):
            named = indices[0] != UNKNOWN
            numbers, indices = numbers.compress(named, axis=1), indices.compress(named, axis=1)
        batch = Batch(
            names.pairs,
            indices[0],
            numbers[0],
            numbers[1],
            numbers[2],
            indices[1],
            numbers[3] if any_propensity else None,
            _points(cells, indices[1]) if any_point else None,
        )
        return batch, self._wording.rejects(cells) if len(batch.key) < rows else []

    def _meet_names(self, cells: Cells, keys: Ints, rows: Ints, hashes: Ints) -> bool:
        """Fill in the unknown keys, or their rows' faults. Return whether all names were good."""
        unknown = np.flatnonzero(keys == UNKNOWN)
        new, first, which = np.unique(hashes[unknown], return_index=True, return_inverse=True)
        order = np.argsort(first)  # keys follow the order of arrival, not that of the random hashes
        examples = rows[unknown[first[order]]]
        found = np.empty((len(new), 2), np.int64)
        found[order] = list(
            map(self._key_and_fault, cells.texts(examples, EXPERIMENT), cells.texts(examples, ARM))
        )
        keys[unknown], cells.faults[rows[unknown]] = found[which].T
        good = found[:, 0] != UNKNOWN
        self._names.learn(new[good], found[good, 0])
        return bool(good.all())

    def _key_and_fault(self, experiment_cell: bytes, arm_cell: bytes) -> tuple[int, int]:
        experiment = self._name(experiment_cell, DEFAULT_EXPERIMENT)
        arm = self._name(arm_cell, SINGLE_ARM)
        if experiment is None or arm is None:
            return UNKNOWN, Fault.BAD_ARM if arm is None else Fault.BAD_EXPERIMENT
        return self._names.key_of(experiment, arm), 0

    def _name(self, cell: bytes, default: str) -> str | None:
        try:
            name = self._unquote(cell) if cell else ""
        except ValueError:
            return None
        if not name.strip(" "):
            return default
        return name if len(name) <= self._limits.name_length else None


def _points(cells: Cells, rows: Ints) -> Floats | None:
    points = np.full((len(rows), MAX_DIMENSIONS), np.nan)
    widest = read_points(cells.data, cells.spans, rows, points)
    return points[:, :widest].copy() if widest else None
