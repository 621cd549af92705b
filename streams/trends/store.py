"""The series as a part of the engine, and which arms have one.

There is room for `limits.history_series`. An experiment's overall series comes before any of its
arms'. A series is given:

- to whatever is new, until three quarters of the room are taken, and to at most a fifth of the room
  in one experiment. Experiments that the settings name can go on until nine tenths are taken.
- to an arm that has had a thousand events without one, until nine tenths are taken. After that it
  takes the series of the arm that has been silent the longest, if that is over a day.
- to the first arms of an incident, always. With no room left, the oldest such loan ends.
"""

import mmap
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from detector.compiled import Floats, Ints, Table, grown
from detector.schema import Schema
from streams.batch import Rows
from streams.events import Event
from streams.experiments.catalog import Catalog
from streams.experiments.part import Part
from streams.incidents.tables import DAY
from streams.state.pages import Dirty, SavedTable, saved_rows
from streams.trends import rings
from streams.trends.rings import CHUNK, CHUNKS, HEAD

_NONE = -1
_FOR_NEW, _FOR_BUSY, _FOR_ONE_EXPERIMENT = 0.75, 0.9, 0.2
_INCIDENT_ARMS = 8

_HEAD_SCHEMA = Schema(
    HEAD,
    {"first": np.nan, "last": np.nan, "experiment": _NONE, "clock": {"left_at": -np.inf}},
)
_CHUNK_SCHEMA = Schema(CHUNK)


class Trends(Part):
    def __init__(self, catalog: Catalog, room: int) -> None:
        self._catalog, self._room = catalog, room
        self.heads: Table = np.zeros(0, HEAD)
        self._chunks: Table = np.zeros(0, CHUNK)
        self.of_arm: Ints = np.zeros(0, np.int64)  # the series of each slot, or -1
        self.of_experiment: Ints = np.zeros(0, np.int64)
        self._missed: Ints = np.zeros(0, np.int64)
        self._sizes: Counter[int] = Counter()  # how many series each experiment has
        self._taken, self._indexed = 0, False
        self._dirty_heads, self._dirty_chunks = Dirty(), Dirty()
        self._grow(room)

    def read(self, series: Ints, ring: int, start: float, step: float, steps: int) -> Floats:
        return rings.read(self.heads, self._chunks, series, ring, start, step, steps)

    def observe(self, rows: Rows, expected: Floats, changes: Table, now: float) -> None:
        if not self._room:
            return
        flags = self._dirty_heads.flags, self._dirty_chunks.flags
        tables = self.heads, self._chunks, *flags, self.of_arm, self.of_experiment, self._missed
        columns = rows.arm, rows.experiment, rows.trials, rows.total, rows.time, expected
        busy = rings.record(*tables, *columns, float(now))
        for row, started_at in changes[["row", "started_at"]].tolist():
            whole, own = self.of_experiment[rows.experiment[row]], self.of_arm[rows.arm[row]]
            for series in (whole, own):
                if series != _NONE:
                    clock = self.heads["last"][whole]
                    time = clock if np.isnan(started_at) else started_at
                    rings.count_change(self._chunks, flags[1], series, time, clock)
        for arm in busy.tolist():
            experiment = int(self._catalog.arms["experiment"][arm])
            if self._taken >= _FOR_BUSY * self._room:
                self._drop_silent(int(self.of_experiment[experiment]))
            self._give(experiment, arm, _FOR_BUSY)

    def lend(self, experiment: int, arms: Sequence[str]) -> None:
        """Make sure that an incident is recorded from now on."""
        members = self._catalog.members[experiment]
        slots = [members[name] for name in arms[:_INCIDENT_ARMS] if name in members]
        for arm in [_NONE, *slots]:
            if self._series(experiment, arm) != _NONE:
                continue
            lent = self.heads["lent"]
            if self._taken >= self._room:
                others = np.flatnonzero((lent > 0) & (self.heads["experiment"] != experiment))
                if len(others):
                    self._drop(int(others[lent[others].argmin()]))
            if (series := self._give_one(experiment, arm, 1.0)) != _NONE:
                lent[series] = lent.max() + 1

    def _series(self, experiment: int, arm: int) -> int:
        return int(self.of_experiment[experiment] if arm == _NONE else self.of_arm[arm])

    def _give(self, experiment: int, arm: int, part: float) -> None:
        self._give_one(experiment, _NONE, part)
        self._give_one(experiment, arm, part)

    def _give_one(self, experiment: int, arm: int, part: float) -> int:
        """Return a new series, unless it has one or that `part` of the room is taken."""
        if self._taken >= part * self._room or self._series(experiment, arm) != _NONE:
            return _NONE
        if arm != _NONE and self.of_experiment[experiment] == _NONE:
            return _NONE
        series = int(self.heads["experiment"].argmin())
        self.heads["experiment"][series], self.heads["arm"][series] = experiment, arm
        if arm != _NONE:  # its silence counts from now
            self.heads["last"][series] = self.heads["last"][self.of_experiment[experiment]]
        self._dirty_heads.add(series)
        self._link(series, experiment, arm)
        return series

    def _link(self, series: int, experiment: int, arm: int) -> None:
        if arm == _NONE:
            self.of_experiment[experiment] = series
        else:
            self.of_arm[arm] = series
        self._sizes[experiment] += 1
        self._taken += 1

    def _drop_silent(self, whole: int) -> None:
        """Free the series that has been silent the longest, by this one's clock or the latest."""
        last = self.heads["last"]
        clock = np.fmax.reduce(last) if whole == _NONE else last[whole]
        if len(silent := np.flatnonzero(last < clock - DAY)):
            self._drop(int(silent[last[silent].argmin()]))

    def _drop(self, series: int) -> None:
        """An experiment's series takes those of its arms with it."""
        experiment, arm = self.heads[series][["experiment", "arm"]].tolist()
        if arm != _NONE:
            self.of_arm[arm], gone = _NONE, np.array([series])
        else:
            gone = np.flatnonzero(self.heads["experiment"] == experiment)
            arms = self.heads["arm"][gone]
            self.of_experiment[experiment] = self.of_arm[arms[arms != _NONE]] = _NONE
        rows = (gone[:, None] * CHUNKS + np.arange(CHUNKS)).ravel()
        rows = rows[self._chunks["used"][rows] > 0]
        self._chunks[rows], self.heads[gone] = 0, _HEAD_SCHEMA.blank
        self._dirty_chunks.add(rows)
        self._dirty_heads.add(gone)
        self._sizes[experiment] -= len(gone)
        self._taken -= len(gone)

    def reserve(self, arms: int, experiments: int) -> None:
        known = len(self.of_arm), len(self.of_experiment)
        self.of_arm, self._missed = grown(self.of_arm, arms), grown(self._missed, arms)
        self.of_experiment = grown(self.of_experiment, experiments)
        self.of_arm[known[0] :] = self.of_experiment[known[1] :] = _NONE

    def open_arm(self, arm: int, experiment: int) -> None:
        self._index()
        self._missed[arm] = 0
        if self._sizes[experiment] <= _FOR_ONE_EXPERIMENT * self._room:
            named = self._catalog.profile(experiment).number > 0
            self._give(experiment, arm, _FOR_BUSY if named else _FOR_NEW)

    def configure(self, experiment: int) -> Sequence[Event]:
        """Arms of older state, or from before the limit was raised, get their series here."""
        self._index()
        if self._taken < _FOR_BUSY * self._room:
            for arm in self._catalog.slots(experiment)[: self._room].tolist():
                self.open_arm(arm, experiment)
        return ()

    def close_arms(self, experiment: int, arms: Sequence[int]) -> Sequence[Event]:
        last = len(arms) == len(self._catalog.members[experiment])
        for series in self.of_experiment[[experiment]] if last else self.of_arm[list(arms)]:
            if series != _NONE:
                self._drop(int(series))
        return ()

    def tables(self) -> Mapping[str, SavedTable]:
        heads = saved_rows(self._dirty_heads, _HEAD_SCHEMA, lambda: self.heads)

        def load_heads(rows: Ints, saved: Any) -> None:
            self._grow(int(rows.max()) + 1)
            heads.load(rows, saved)

        return {
            "trends.heads": heads._replace(load=load_heads),
            "trends.chunks": saved_rows(self._dirty_chunks, _CHUNK_SCHEMA, lambda: self._chunks),
        }

    def _grow(self, series: int) -> None:
        """Only before any chunk is written. Saved series may be more than the limit now allows."""
        if series > len(self.heads):
            self.heads = np.append(
                self.heads, np.full(series - len(self.heads), _HEAD_SCHEMA.blank)
            )
            # numpy would ask for huge pages, and so take all the memory at the first write.
            memory = mmap.mmap(-1, series * CHUNKS * CHUNK.itemsize, flags=mmap.MAP_PRIVATE)
            self._chunks = np.frombuffer(memory, CHUNK)
            self._dirty_heads.reserve(series)
            self._dirty_chunks.reserve(series * CHUNKS)

    def _index(self) -> None:
        """Build the look-ups, once the tables are loaded."""
        if not self._indexed:
            self._indexed = True
            for series in np.flatnonzero(self.heads["experiment"] != _NONE).tolist():
                self._link(series, *self.heads[series][["experiment", "arm"]].tolist())
