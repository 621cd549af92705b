"""Settling as a part of the engine: events in as they come, and rows out in a fair order."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from detector.compiled import Bools, Floats, Ints, Table, grown
from streams.batch import Rows
from streams.config.limits import Limits
from streams.events import Event
from streams.experiments.catalog import Catalog
from streams.experiments.part import Part
from streams.names import folded
from streams.outcomes import entries, release
from streams.outcomes.intake import Input
from streams.outcomes.join import join
from streams.outcomes.tables import (
    ARM_OUTCOMES,
    ARM_SCHEMA,
    CLIPS,
    DELAY_SECONDS,
    EARLY,
    ENTRY,
    ENTRY_SCHEMA,
    EXPERIMENT_OUTCOMES,
    EXPERIMENT_SCHEMA,
    FREE,
    SHARD,
    Output,
    Tables,
)
from streams.state.pages import Dirty, SavedTable, saved_rows

_STEP_ROWS = 65_536  # that may settle in one step, beyond those that came
# Past this many entries the table is made for the limit at once, since growing it by a copy would
# take twice its memory. Pages that are never written take none.
_LARGE = 1 << 20
_PAGE_ROWS = 4096
_SPARSE_ROWS = 30  # fewer unsettled rows than this cannot raise a false change


class Step(NamedTuple):
    """What some events led to."""

    arrivals: Rows  # without repeats, each with its decision's time; a decision's total is NaN
    is_new: Ints  # for each of them, whether it is the first event of its decision
    settled: Rows
    after: Ints  # for each settled row, how many of the arrivals had come by then
    afresh: int | None  # an experiment whose statistics must then start again
    counts: Ints  # by the indices of `tables.COUNTS`, and the rewards that were clipped
    delays: Floats


class Backlog(NamedTuple):
    waiting: int  # decisions without an outcome yet
    held: int  # outcomes that have not settled yet
    hold_seconds: float


def scope_of(experiment: str) -> int:
    """What an outcome without an arm keeps of its experiment, which may not exist yet."""
    return zlib.crc32(folded(experiment).encode()) >> 1 | 1


class Settling(Part):
    def __init__(self, catalog: Catalog, limits: Limits) -> None:
        self._catalog = catalog
        self._shard: Table = np.zeros(1, SHARD)
        self._shard["limit"] = limits.waiting_events
        self.reload()
        self._experiments: Table = np.zeros(0, EXPERIMENT_OUTCOMES)
        self._arms: Table = np.zeros(0, ARM_OUTCOMES)
        self._entries: Table = np.zeros(1, ENTRY)
        self._extras: Floats = np.empty((1, 0))
        self._buckets: Table = np.zeros(1, np.int32)
        self._dirty: dict[str, Dirty] = defaultdict(Dirty)
        self._linked = False

    # For readers.

    @property
    def entries(self) -> int:
        return int(self._shard["entries"][0])

    def backlog(self, experiment: int) -> Backlog:
        own = self._experiments[experiment]
        return Backlog(int(own["waiting"]), int(own["held"]), float(own["lateness"]["hold"]))

    def delay(self, experiment: int) -> float:
        """Return about how many seconds its outcomes take to settle."""
        own = self._experiments[experiment]
        return float(max(own["lateness"]["hold"], own["wait"] * own["has_timeouts"]))

    def set_aside(self, slots: Ints) -> tuple[Floats, Floats]:
        """Return the trials and totals that these arms have had beyond the ledger's."""
        return self._arms["trials"][slots], self._arms["total"][slots]

    # For the engine.

    def observe(self, rows: Input, now: float) -> Iterator[Step]:
        """Each step must be taken in before the next is asked for. Refusals go to `rows.codes`."""
        self._reserve_entries(self.entries + len(rows.arm), rows.extras.shape[1])
        if len(rows.id):
            self._dirty["shard"].add(0)
        row, owner = 0, -1
        while True:
            output = self._output(len(rows.arm) - row)
            row, owner = join(self._tables(), rows, output, row, owner, now)
            yield _step(output)
            if row == len(rows.arm) and owner < 0:
                return

    def pass_time(self, now: float, listening_since: float) -> Iterator[Step]:
        """Settle the experiments for which no event has been waiting since then."""
        own, shared = self._experiments, self._shard["shared"][0]
        idle = now - np.maximum(own["heard_at"], listening_since)
        due = (own["held"] > 0) & (idle >= own["lateness"]["hold"])
        due |= (own["waiting"] > 0) & (idle >= own["wait"])
        orphaned = now - max(shared["heard_at"], listening_since) >= shared["wait"]
        tested_to = np.full(len(own), math.inf)
        if len(quiet := np.flatnonzero(due)):
            stalled = quiet[_has_stalled(own[quiet])]
            tested_to[stalled] = _complete_to(own[stalled])
        return self._drain(quiet, idle, tested_to, orphaned)

    def finish(self) -> Iterator[Step]:
        """Settle all at the end of a log. The last outcomes may be missing, and raise nothing."""
        own = self._experiments
        due = np.flatnonzero(own["held"] + own["waiting"])
        return self._drain(due, np.full(len(own), math.inf), _complete_to(own), True)

    def _drain(self, due: Ints, idle: Floats, tested_to: Floats, orphaned: bool) -> Iterator[Step]:
        self._reserve_entries(0, 0)
        done = 0
        while self.entries and (done < len(due) or orphaned):
            output, tables = self._output(0), self._tables()
            done += release.drain_each(tables, output, due[done:], idle, tested_to)
            if orphaned:
                release.expire_early(tables, output, math.inf, self.entries)
            orphaned = False
            yield _step(output)

    def _output(self, coming: int) -> Output:
        settling = coming + min(self.entries, _STEP_ROWS) + 1
        arriving = coming + 2 * entries.MAX_SHARING
        return Output(
            np.empty((3, settling), np.int64),
            np.empty((4, settling)),
            np.empty((settling, self._extras.shape[1])),
            np.empty((3, arriving), np.int64),
            np.empty((3, arriving)),
            np.array([0, 0, -1]),
            np.zeros(CLIPS + 1, np.int64),
            np.zeros((2, len(DELAY_SECONDS) + 2)),
        )

    def _tables(self) -> Tables:
        flags = (self._dirty[name].flags for name in ("experiments", "arms", "entries"))
        own = self._shard, self._experiments, self._arms, self._entries
        return Tables(*own, self._extras, self._buckets, *flags)

    def _reserve_entries(self, count: int, width: int) -> None:
        self._grow(min(count, int(self._shard["limit"][0])), width)
        if not self._linked:
            self._buckets = np.zeros(1 << (len(self._entries) - 1).bit_length(), np.int32)
            entries.relink(self._tables())
            self._linked = True

    def _grow(self, last_slot: int, width: int) -> None:
        used, size = int(self._shard["used"][0]) + 1, len(self._entries)
        if last_slot >= size:
            size = 2 * last_slot if last_slot < _LARGE else int(self._shard["limit"][0])
            size = max(size, last_slot if last_slot <= size else last_slot * 5 // 4) + 1
            old, self._entries, self._linked = self._entries, np.zeros(size, ENTRY), False
            self._entries[:used].view(np.uint8)[:] = old[:used].view(np.uint8)  # quicker as bytes
        if size > len(self._extras) or width > self._extras.shape[1]:
            old = self._extras
            self._extras = np.empty((size, max(width, old.shape[1])))
            self._extras[:used] = np.nan
            self._extras[:used, : old.shape[1]] = old[:used]
        self._dirty["entries"].reserve(size)

    def reserve(self, arms: int, experiments: int) -> None:
        known = len(self._arms)
        self._arms = grown(self._arms, arms)
        self._arms[known:] = ARM_SCHEMA.blank
        self._experiments = grown(self._experiments, experiments)
        self._dirty["arms"].reserve(arms)
        self._dirty["experiments"].reserve(experiments)

    def open_experiment(self, experiment: int) -> None:
        self._experiments[experiment] = EXPERIMENT_SCHEMA.blank
        self._experiments["began"][experiment] = math.nan
        self._dirty["experiments"].add(experiment)

    def open_arm(self, arm: int, experiment: int) -> None:
        self._arms[arm] = ARM_SCHEMA.blank
        self._arms["experiment"][arm] = experiment
        self._dirty["arms"].add(arm)

    def reload(self) -> None:
        profiles = self._catalog.profiles.all
        self._shard["shared"]["wait"] = max(each.settings.wait_seconds for each in profiles)

    def configure(self, experiment: int) -> Sequence[Event]:
        own, profile = self._experiments[experiment], self._catalog.profile(experiment)
        own["scope"] = scope_of(self._catalog.experiment_names[experiment])
        own["wait"], own["units"] = profile.settings.wait_seconds, profile.units
        own["lateness"]["hold"] = min(
            own["lateness"]["hold"], max(own["wait"], own["lateness"]["reach"])
        )
        self._arms["experiment"][self._catalog.slots(experiment)] = experiment
        return ()

    def resume(self) -> None:
        """Build what is not saved, once the restored experiments are configured."""
        self._reserve_entries(0, 0)

    def busy_arms(self, idle: Sequence[int]) -> set[int]:
        """Return those of the arms that still have events waiting, and drop the others' ids.

        It takes all the arms that are to be closed at once, since it looks at every entry.
        """
        busy = {arm for arm in idle if self._arms["unsettled"][arm]}
        if closing := [arm for arm in idle if arm not in busy]:
            used = self._entries[: self._shard["used"][0] + 1]
            own = np.isin(used["arm"], closing) & ~np.isin(used["state"], (FREE, EARLY))
            if len(gone := np.flatnonzero(own)):
                self._entries["state"][gone] = FREE
                self._dirty["entries"].add(gone)
                entries.relink(self._tables())
        return busy

    def tables(self) -> Mapping[str, SavedTable]:
        dirty = self._dirty
        return {
            "outcomes.shard": saved_rows(
                dirty["shard"], EXPERIMENT_SCHEMA, lambda: self._shard["shared"]
            )._replace(load=self._load_shared),
            "outcomes.experiments": saved_rows(
                dirty["experiments"], EXPERIMENT_SCHEMA, lambda: self._experiments
            ),
            "outcomes.arms": saved_rows(dirty["arms"], ARM_SCHEMA, lambda: self._arms),
            "outcomes.entries": SavedTable(dirty["entries"], self._dump, self._load, _PAGE_ROWS),
        }

    def _load_shared(self, rows: Ints, saved: Any) -> None:
        wait = self._shard["shared"]["wait"][0]
        EXPERIMENT_SCHEMA.load(self._shard["shared"], rows, saved["rows"])
        self._shard["shared"]["wait"] = wait

    def _dump(self, rows: Ints) -> Any:
        return {
            "rows": ENTRY_SCHEMA.dump(self._entries, rows),
            "extras": self._extras[rows] if self._extras.shape[1] else None,
            "number": int(self._shard["number"][0]),
        }

    def _load(self, rows: Ints, saved: Any) -> None:
        extras = np.empty((len(rows), 0)) if saved["extras"] is None else saved["extras"]
        self._grow(int(rows.max()), extras.shape[1])
        self._shard["used"] = max(self._shard["used"][0], rows.max())
        self._shard["number"] = saved["number"]
        ENTRY_SCHEMA.load(self._entries, rows, saved["rows"])
        self._extras[rows] = np.nan
        self._extras[rows, : extras.shape[1]] = extras


def _complete_to(experiments: Table) -> Floats:
    """Return the times up to which every outcome that will come has come."""
    slowest = np.maximum(experiments["slowest_answer"], experiments["lateness"]["hold"])
    clock = experiments["clock"]
    return np.where(clock["timed"], clock["now"] - slowest, np.inf)


def _has_stalled(quiet: Table) -> Bools:
    """Which quiet streams were cut off with outcomes on their way.

    When decisions stop, the late outcomes still trail in. A stream that is sparse or comes in
    bursts falls quiet all the time, and so must be tested.
    """
    resumed, complete_to = np.fmax(quiet["began"], quiet["jumped_to"]), _complete_to(quiet)
    stalled: Bools = complete_to - resumed > quiet["clock"]["now"] - complete_to
    stalled &= quiet["held"] + quiet["waiting"] >= _SPARSE_ROWS
    stalled &= quiet["trailing"] < 6.0 * (quiet["usual_trailing"] + 1.0)
    return stalled


def _step(output: Output) -> Step:
    settled, arrived, afresh = output.sizes.tolist()
    arm, experiment, is_new = output.arrived_slots[:, :arrived]
    trials, total, time = output.arrived_values[:, :arrived]
    arrivals = Rows(arm, experiment, trials, total, time, None, None)
    arm, experiment, after = output.settled_slots[:, :settled]
    trials, total, time, doubt_until = output.settled_values[:, :settled]
    extras, width = output.settled_extras[:settled], output.settled_extras.shape[1]
    propensity = extras[:, 0].copy() if width else None
    point = extras[:, 1:] if width > 1 else None
    rows = Rows(arm, experiment, trials, total, time, propensity, point, doubt_until)
    afresh = afresh if afresh >= 0 else None
    return Step(arrivals, is_new, rows, after, afresh, output.counts, output.delays)
