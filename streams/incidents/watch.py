"""The incident watch as a part of the engine: rows in, incident events out."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from detector.compiled import Floats, Ints, Record, Table, grown
from streams.batch import Rows
from streams.events import Event
from streams.experiments.catalog import Catalog
from streams.experiments.part import Part
from streams.incidents import early, frame, outlook, scan, silence
from streams.incidents.archive import Archive
from streams.incidents.clock import believed
from streams.incidents.dispatcher import Dispatcher
from streams.incidents.excuses import Excuses
from streams.incidents.incident import Incident
from streams.incidents.reframing import reframe
from streams.incidents.report import Figures, Report
from streams.incidents.rules import rules_row
from streams.incidents.tables import (
    ACCEPTED,
    ARM_SCHEMA,
    ARM_WATCH,
    DAY,
    EXPERIMENT_SCHEMA,
    EXPERIMENT_WATCH,
    FELL,
    FLOOR,
    NOTICE,
    OUTLOOK,
    PAST_DAYS,
    PAST_SCHEMA,
    POOL,
    SILENT,
    STREAM,
    WENT_SILENT,
)
from streams.state.pages import Dirty, SavedTable, saved_objects, saved_rows


class OpenIncident(NamedTuple):
    id: str
    arms: list[str]
    opened: float  # event time, or NaN
    summary: str


class Findings(NamedTuple):
    events: list[tuple[int, Event]]  # each with its row
    expected: Floats  # of each row
    outlooks: Table  # `OUTLOOK` of the arm of each change, when that was found


class IncidentWatch(Part):
    def __init__(self, catalog: Catalog, archive: Archive, excuses: Excuses) -> None:
        self.wall_time = 0.0  # the caller's clock, for the records of events without times
        self._catalog, self._archive, self._excuses = catalog, archive, excuses
        self._arms: Table = np.zeros(0, ARM_WATCH)
        self._experiments: Table = np.zeros(0, EXPERIMENT_WATCH)
        self._past: Table = np.zeros(0, PAST_DAYS)
        self._notices: Table = np.zeros(0, NOTICE)
        self._incidents: dict[int, list[Incident]] = {}  # those that are open, by experiment
        self._dirty: dict[str, Dirty] = defaultdict(Dirty)

    # For readers.

    def opened(self, experiment: int) -> int:
        return int(self._experiments["incidents"][experiment])

    def open_incidents(self, experiment: int) -> list[OpenIncident]:
        """Return the experiment's open incidents, oldest first."""
        return [
            OpenIncident(each.id, list(each.arms), each.opened_at, each.summary)
            for each in self._incidents.get(experiment, ())
        ]

    def report(self, experiment: int, incident: str) -> Report | None:
        """Describe an incident as it stands, if it is open."""
        for each in self._incidents.get(experiment, ()):
            if each.id == incident:
                return self._dispatcher(experiment).report(each)
        return None

    def trouble(self, experiment: int, incident: str) -> Figures | None:
        """Return an incident's figures, unless it is over or merely waits for a relapse."""
        for each in self._incidents.get(experiment, ()):
            if each.id == incident and each.troubled:
                return self._dispatcher(experiment).report(each).latest
        return None

    def open_experiments(self) -> list[int]:
        return list(self._incidents)

    def outlooks(self, experiment: int, slots: Ints) -> Table:
        return outlook.outlooks(self._arms, slots, self._experiments, experiment)

    def suspects(self, experiment: int, slots: Ints) -> Floats:
        return outlook.suspects(self._arms, slots, self._experiments, experiment)

    def material(self, experiment: int, reward: float) -> float:
        """Return the mean reward that is materially worse than this one."""
        return outlook.material(self._experiments, experiment, reward)

    # For the engine.

    def observe(self, rows: Rows, measures: Table, changes: Sequence[int]) -> Findings:
        """Take a batch, the ledger's measures of it, and the rows at which it found a change."""
        self._dirty["arms"].add(rows.arm)
        self._dirty["experiments"].add(rows.experiment)
        tables, expected = self._tables(), np.empty(len(rows.arm))
        columns = rows.arm, rows.experiment, rows.trials, rows.total, rows.time, measures, expected
        events: list[tuple[int, Event]] = []
        outlooks, row = np.empty(len(changes), OUTLOOK), 0
        for number, stop in enumerate([*(change + 1 for change in changes), len(rows.arm)]):
            while row < stop:
                row, count = scan.scan(tables, *columns, row, stop)
                if count == scan.OUTGROWN:
                    self._reframe(int(rows.experiment[row]), measures[row])
                elif count != scan.NOTHING_TO_TELL:
                    experiment = int(rows.experiment[row - 1])
                    now = believed(self._experiments[experiment]["clock"], rows.time[row - 1])
                    self._note_doubt(rows, slice(row - 1, row))
                    raised = self._dispatch(experiment, self._notices[:count].tolist(), now)
                    events += [(row - 1, event) for event in raised]
            if number < len(changes):
                own = self.outlooks(int(rows.experiment[row - 1]), rows.arm[row - 1 : row])
                outlooks[number] = own[0]
        self._note_doubt(rows, slice(None))
        return Findings(events, expected, outlooks)

    def _reframe(self, experiment: int, measure: Record) -> None:
        slots = self._catalog.slots(experiment)
        levels, kept = self._arms["series"]["level"], self._excuses.unwatched(experiment)
        for each in kept:  # the levels that are kept for later must move too
            levels[each.arm] = each.level
        reframe(self._arms, slots, self._experiments, self._past, experiment, measure)
        moved = [each._replace(level=levels[each.arm].tolist()) for each in kept]
        self._excuses.keep(experiment, moved)
        self._dirty["arms"].add(slots)
        if self._experiments["days"][experiment]:
            self._dirty["past"].add(experiment)

    def judge(self, alarm: Record) -> list[Event]:
        """Take an `early.ALARM`, about outcomes that have yet to settle."""
        slot, experiment = int(alarm["slot"]), int(alarm["experiment"])
        if not early.judge(self._arms, self._experiments, alarm):
            return []
        self._dirty["arms"].add(slot)
        return self._dispatch(experiment, [(slot, FELL)], float(alarm["now"]))

    def _note_doubt(self, rows: Rows, some: slice) -> None:
        if rows.doubt_until is not None:
            self._experiments["doubt_until"][rows.experiment[some]] = rows.doubt_until[some]

    def finish(self) -> list[Event]:
        """At the end of a log, tell of the falls that are still in doubt."""
        events: list[Event] = []
        for experiment, incidents in list(self._incidents.items()):
            if not all(each.notices for each in incidents):
                row = self._experiments[experiment]
                row["doubt_until"], row["wake"] = 0.0, row["clock"]["now"]
                events += self._dispatch(experiment, [], float(row["clock"]["now"]))
        return events

    def note_move(self, experiment: int) -> None:
        """Learn that bounds or settings have just moved the experiment's traffic."""
        self._excuses.note_move(experiment, self.wall_time)

    def drain(self, experiment: int, slots: Collection[int]) -> Sequence[Event]:
        """Stop watching these arms, and go back to watching any others that were drained."""
        self._resume(experiment, self._drained(experiment) - set(slots))
        self._excuses.drain(experiment, slots, self._arms)
        return self.configure(experiment)

    def _drained(self, experiment: int) -> set[int]:
        return {each.arm for each in self._excuses.unwatched(experiment) if each.until == math.inf}

    def resume_due(self, now: float) -> None:
        self.wall_time = now
        for experiment, each in self._excuses.due(now):
            self._resume(experiment, [each.arm])

    def _resume(self, experiment: int, slots: Collection[int]) -> None:
        unwatched = self._excuses.unwatched(experiment)
        for each in unwatched:
            if each.arm in slots:
                each.resume(self._arms[each.arm], self._experiments[experiment])
                self._arms["muted"][each.arm] = self._catalog.arms["retired"][each.arm]
                self._dirty["arms"].add(each.arm)
        self._excuses.keep(experiment, [each for each in unwatched if each.arm not in slots])

    def pass_time(self, idle: Floats, now: float) -> list[Event]:
        """Take the seconds for which each experiment is known to have had no event."""
        rows, events = self._experiments[: len(idle)], []
        until = rows["clock"]["now"] + idle
        # A log of long ago has simply come to its end.
        live = np.flatnonzero(rows["clock"]["timed"] & (rows["traffic"]["heard_at"] > now - DAY))
        for experiment in scan.find_stops(self._tables(), live, until).tolist():
            events += self._dispatch(experiment, [(STREAM, WENT_SILENT)], float(until[experiment]))
        for experiment in list(self._incidents):
            row, then = rows[experiment], float(until[experiment])
            stopped = then - row["traffic"]["heard_at"] if row["traffic"]["stopped"] else 0.0
            ended = stopped >= row["rules"]["accept_after_seconds"]
            if row["clock"]["timed"] and (ended or then >= row["wake"]):
                events += self._dispatch(experiment, [(STREAM, ACCEPTED)] if ended else [], then)
        return events

    def _dispatch(self, experiment: int, notices: list[tuple[int, int]], now: float) -> list[Event]:
        dispatcher, events = self._dispatcher(experiment), list[Event]()
        row = self._experiments[experiment]
        for slot, kind in notices:
            if slot >= 0 and self._is_excused(experiment, slot, kind, now):
                continue
            if slot >= 0 and kind == WENT_SILENT:
                silence.confirm(self._arms[slot], row)
            # A stop is seen when it is over, but counts from when it could have been told.
            stop = (slot, kind) == (STREAM, WENT_SILENT)
            then = float(row["traffic"]["overdue_at"]) if stop else now
            dispatcher.take(slot, kind, then)
            events += dispatcher.events(then) if stop else ()
        return events + self._conclude(experiment, dispatcher, now)

    def _is_excused(self, experiment: int, slot: int, kind: int, now: float) -> bool:
        arm, row = self._arms[slot], self._experiments[experiment]
        if kind == FELL and not any(slot in each.members for each in self._incidents[experiment]):
            return self._excuses.covers_fall(experiment, slot, arm, row, now, self.wall_time)
        return kind == WENT_SILENT and self._excuses.covers_silence(experiment, slot, arm, row)

    def _dispatcher(self, experiment: int) -> Dispatcher:
        incidents = self._incidents.setdefault(experiment, [])
        return Dispatcher(
            self._catalog, self._arms, self._experiments, experiment, incidents, self.wall_time
        )

    def _conclude(self, experiment: int, dispatcher: Dispatcher, now: float) -> list[Event]:
        events = list(dispatcher.events(now))
        for report in dispatcher.resolved:
            self._archive.add(report, self.wall_time)
        if not self._incidents[experiment]:
            del self._incidents[experiment]
        self._dirty["arms"].add(np.array(dispatcher.changed, np.int64))
        self._dirty["experiments"].add(experiment)
        self._dirty["incidents"].add(experiment)
        return events

    def _dismiss(self, experiment: int, slots: Iterable[int]) -> list[Event]:
        if experiment not in self._incidents:
            return []
        dispatcher = self._dispatcher(experiment)
        dispatcher.dismiss(set(slots), self._drained(experiment))
        return self._conclude(
            experiment, dispatcher, float(self._experiments[experiment]["clock"]["now"])
        )

    def _tables(self) -> scan.Tables:
        catalog, flags = self._catalog, (self._dirty["arms"].flags, self._dirty["past"].flags)
        own = self._arms, self._experiments, self._past
        return scan.Tables(*own, catalog.arms, catalog.experiments, *flags, self._notices)

    def reserve(self, arms: int, experiments: int) -> None:
        self._arms = grown(self._arms, arms)
        # A row can bring news of every arm, of its own twice more, and of the pool and the stream.
        self._notices = grown(self._notices, arms + 6)
        if experiments > len(self._past):
            # The memory of an experiment that has had no whole day is left untouched.
            used, past = np.flatnonzero(self._experiments["days"]), self._past
            self._past = np.zeros(experiments, PAST_DAYS)
            self._past[used] = past[used]
        self._experiments = grown(self._experiments, experiments)
        self._dirty["arms"].reserve(arms)
        self._dirty["past"].reserve(experiments)

    def open_experiment(self, experiment: int) -> None:
        if self._experiments["days"][experiment]:
            self._past[experiment] = 0
            self._dirty["past"].add(experiment)
        self._experiments[experiment] = EXPERIMENT_SCHEMA.blank
        self._dirty["experiments"].add(experiment)

    def open_arm(self, arm: int, experiment: int) -> None:
        self._arms[arm] = ARM_SCHEMA.blank
        self._arms["muted"][arm] = self._catalog.arms["retired"][arm]
        self._dirty["arms"].add(arm)

    def configure(self, experiment: int) -> Sequence[Event]:
        catalog = self._catalog
        profile, slots = catalog.profile(experiment), catalog.slots(experiment)
        rules, members = profile.settings.incidents, catalog.members[experiment]
        self._experiments["rules"][experiment] = rules_row(rules, profile.scale)
        frame.place_floor(self._experiments[experiment])
        self._arms["muted"][slots] = catalog.arms["retired"][slots]
        self._arms["muted"][[each.arm for each in self._excuses.unwatched(experiment)]] = True
        self._arms["listed"][slots] = False
        if rules.floor is None:
            self._arms["series"]["evidence"][slots, FLOOR] = 0.0
        for flag, names in (
            ("muted", profile.prototype.probe_arms),
            ("listed", profile.settings.arms),
        ):
            for name in names:
                self._arms[flag][members[name]] = True
        if experiment not in self._incidents:
            return ()
        ignored = self._arms["muted"][slots] | (not rules.enabled)
        ignored |= (self._arms["series"]["state"][slots] == SILENT) & (not rules.silence)
        nothing_watched = not rules.enabled or self._arms["muted"][slots].all()
        whole = [POOL, STREAM] if nothing_watched else [] if rules.silence else [STREAM]
        return self._dismiss(experiment, [*slots[ignored].tolist(), *whole])

    def forget(self, experiment: int) -> Sequence[Event]:
        untold = [each for each in self._incidents.get(experiment, ()) if not each.notices]
        if self.opened(experiment) == len(untold):
            self._incidents.pop(experiment, None)
            self._dirty["incidents"].add(experiment)
            self.open_experiment(experiment)
            for arm in self._catalog.slots(experiment).tolist():
                self.open_arm(arm, experiment)
        return self.configure(experiment)

    def close_arms(self, experiment: int, arms: Sequence[int]) -> Sequence[Event]:
        self._resume(experiment, arms)
        last = len(arms) == len(self._catalog.members[experiment])
        heard = np.count_nonzero(self._arms["traffic"]["rows"][list(arms)])
        self._experiments["traffic"]["arms"][experiment] -= heard
        self._dirty["experiments"].add(experiment)
        events = self._dismiss(experiment, [*arms, POOL, STREAM] if last else arms)
        if last:  # a free slot never stops
            self.open_experiment(experiment)
        return events

    def tables(self) -> Mapping[str, SavedTable]:
        dirty = self._dirty
        return {
            "watch.experiments": saved_rows(
                dirty["experiments"], EXPERIMENT_SCHEMA, lambda: self._experiments
            ),
            "watch.past": saved_rows(dirty["past"], PAST_SCHEMA, lambda: self._past),
            "watch.arms": saved_rows(dirty["arms"], ARM_SCHEMA, lambda: self._arms),
            "watch.unwatched": self._excuses.table(),
            "incidents": saved_objects(dirty["incidents"], self._incidents.get, self._load),
            "incidents.past": self._archive.table(),
        }

    def _load(self, experiment: int, saved: Any) -> None:
        self._incidents.pop(experiment, None)
        if saved:
            self._incidents[experiment] = msgspec.convert(saved, list[Incident])
