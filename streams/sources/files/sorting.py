"""Sorts rows by time in memory, for logs that are not in order."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.compiled import Floats, Ints
from streams.batch import Batch

_ROWS = 65_536
_STANDARD_ERRORS = 6.0
_STRAYS = 0.001  # the share of rows that may have a wild time


class Sorter:
    """Batches from many decoders, under one list of names."""

    def __init__(self) -> None:
        self._names: list[tuple[str, str]] = []
        self._keys: dict[tuple[str, str], int] = {}
        self._their_names: list[tuple[str, str]] = []
        self._our_keys: Ints = np.empty(0, np.int64)  # for each of their names
        self._parts: dict[str, list[Any]] = {
            name: []
            for name in ("key", "trials", "reward", "time", "origin", "propensity", "point", "id")
        }
        self._lengths: list[int] = []
        self._file_starts: list[int] = []

    def empty_batch(self) -> Batch:
        ints, floats = np.empty(0, np.int64), np.empty(0)
        return Batch(self._names, ints, floats, floats, floats, ints)

    def start_file(self) -> None:
        self._file_starts.append(sum(self._lengths))

    def add(self, batch: Batch) -> None:
        if batch.names is not self._their_names:
            self._their_names, self._our_keys = batch.names, np.empty(0, np.int64)
        if fresh := batch.names[len(self._our_keys) :]:
            keys = [self._keys.setdefault(pair, len(self._keys)) for pair in fresh]
            self._our_keys = np.concatenate((self._our_keys, keys))
        self._lengths.append(len(batch))
        for name, parts in self._parts.items():
            column = self._our_keys[batch.key] if name == "key" else getattr(batch, name)
            # A copy lets go of the larger array that the decoder cut this column from.
            parts.append(None if column is None else column.copy())

    def in_time_order(self) -> Iterator[tuple[Batch, float]]:
        """Yield the rows, and the share of them that is out."""
        self._names.extend(self._keys)
        columns = {name: self._joined(parts) for name, parts in self._parts.items()}
        if columns["time"] is None:
            return
        order = _order(columns, self._file_starts)
        for start in range(0, len(order), _ROWS):
            rows = order[start : start + _ROWS]
            taken: dict[str, Any] = {n: c[rows] for n, c in columns.items() if c is not None}
            yield Batch(self._names, **taken), (start + len(rows)) / len(order)

    def _joined(self, parts: list[Any]) -> NDArray[Any] | None:
        """Join one column and free its parts. Where parts lack it, or a dimension, it is NaN."""
        present = [part for part in parts if part is not None]
        if not present:
            return None
        width, kind = max(part.shape[1:] for part in present), present[0].dtype
        whole = np.full((sum(self._lengths), *width), np.nan if kind.kind == "f" else 0, kind)
        start = 0
        for part, length in zip(parts, self._lengths, strict=True):
            if part is not None:
                whole[start : start + length][*map(slice, part.shape)] = part
            start += length
        parts.clear()
        return whole


def _order(columns: dict[str, Any], file_starts: list[int]) -> Ints:
    """A file that is newest-first is turned round, so that its ties come out oldest-first too."""
    times = columns["time"].copy()
    rows = np.arange(len(times))
    for own_rows, own_times, *events in zip(
        *(
            np.split(column, file_starts[1:])
            for column in (rows, times, columns["key"], columns["trials"], columns["reward"])
        ),
        strict=True,
    ):
        known = own_times[~np.isnan(own_times)]
        if len(known) and known[0] > known[-1] and (known[1:] <= known[:-1]).all():
            own_rows[:] = own_rows[::-1]
        elif len(known) and _shows_late_outcomes(own_times, *events):
            own_times[:] = np.fmax.accumulate(own_times)
    keys = times[rows]
    if (unknown := np.isnan(keys)).any():
        before = np.maximum.accumulate(np.where(unknown, 0, np.arange(len(keys))))
        keys = np.nan_to_num(keys[before], nan=-np.inf)
    return rows[np.argsort(keys, kind="stable")]


def _shows_late_outcomes(times: Floats, key: Ints, trials: Floats, reward: Floats) -> bool:
    """Whether a file is in order of arrival, and how late a row is says something of its reward.

    Such a file lacks late outcomes at its end, and has only those at its start. It keeps its order,
    so that the engine sees the lateness and allows for it.
    """
    late = np.nan_to_num(np.fmax.accumulate(times) - times)
    late, decisions = np.minimum(late, np.quantile(late, 1.0 - _STRAYS)), np.isnan(reward)
    if not late.any():
        return False
    # Outcomes that have decisions may be very late, since the wait cuts them off.
    joined = decisions.any() and not decisions.all()
    most = max(late[decisions].max(), np.median(late[~decisions])) if joined else late.max()
    if not 4.0 * most < np.nanmax(times) - np.nanquantile(times, _STRAYS) or decisions.all():
        return False
    if joined:
        return True
    mean = reward / np.maximum(trials, 1.0)
    residual = mean - (np.bincount(key, mean) / np.maximum(np.bincount(key), 1))[key]
    covariance = abs(np.mean(residual * late))
    return bool(
        covariance * np.sqrt(len(late)) > _STANDARD_ERRORS * residual.std() * late.std() > 0
    )
