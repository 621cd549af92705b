"""The one path that every event takes, in `run`, `replay` and `demo` alike."""

import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter

import numpy as np
from msgspec.structs import replace

from detector.compiled import Floats
from streams.batch import Batch, Reason, Rows
from streams.config.settings import Settings
from streams.engine.activity import Activity
from streams.engine.admission import Admission, refusals
from streams.engine.backends import Backends
from streams.engine.bounded_silence import excuses_silence
from streams.engine.history import History
from streams.engine.overrides import End, Override, Overrides, RefusedError, Start
from streams.engine.result import Result
from streams.engine.statistics import Statistics
from streams.engine.throttle import Throttle
from streams.errors import UsageError
from streams.events import Event, PagingEvent
from streams.experiments.catalog import Catalog
from streams.experiments.part import Part
from streams.experiments.profiles import Profiles
from streams.incidents.archive import Archive
from streams.incidents.excuses import Excuses, LeftOut
from streams.incidents.watch import IncidentWatch
from streams.outcomes.arrivals import Arrivals
from streams.outcomes.settling import Settling, Step
from streams.state.base import Checkpoint, Checkpointed
from streams.state.snapshot import Snapshot, damage_explained
from streams.trends.store import Trends


class Engine(Checkpointed):
    """One thread writes. Others read through `EngineView`, which takes `lock`.

    With `isolate`, a backend that fails costs only its own experiment. Otherwise its error is
    raised, which suits a run that can simply be repeated. Without `charted`, it keeps no trends.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        isolate: bool = False,
        charted: bool = True,
        left_out: LeftOut | None = None,
    ) -> None:
        self.settings = settings
        self.lock = threading.Lock()
        self.catalog = catalog = Catalog(Profiles(settings), settings.limits)
        self.settling = Settling(catalog, settings.limits)
        self.arrivals = Arrivals(catalog)
        self.throttle = Throttle(catalog, self.arrivals, left_out)
        self.statistics = Statistics(catalog)
        self.history = History()
        self.trends = Trends(catalog, settings.limits.history_series if charted else 0)
        self.archive = Archive(
            settings.limits.past_incident_bytes, settings.limits.past_incident_days
        )
        self.overrides = Overrides(catalog)
        excuses = Excuses(catalog, left_out, self._is_excused, self.settling.delay)
        self.watch = IncidentWatch(catalog, self.archive, excuses)
        self.activity = Activity(catalog)
        self.backends = Backends(catalog, self.lock, isolate)
        # The catalog is the first to be loaded and configured, and the last to close a slot.
        self._parts: list[Part] = [
            catalog,
            self.settling,
            self.arrivals,
            self.statistics,
            self.history,
            self.trends,
            self.overrides,
            self.watch,
            self.activity,
            self.backends,
        ]
        self._admission = Admission(catalog, self._admit)
        self._snapshot = Snapshot({k: v for p in self._parts for k, v in p.tables().items()})
        self._room = 0, 0  # the arms and experiments that the parts have reserved
        self.revision = 0  # rises whenever a command or a reload may have moved some weights
        self.revised: dict[str, int] = {}  # by experiment, the revision of its latest such move

    def configure(self) -> list[Event]:
        """Apply the settings to restored experiments, and open those whose arms are listed."""
        with self.lock:
            events = [event for each in self.catalog.members for event in self._configure(each)]
            self._open_listed()
            self.settling.resume()
            self.backends.catch_up()
        return self._labelled(events)

    def check(self, profiles: Profiles) -> None:
        """Raise `UsageError` if `reload` could not apply these to some experiment."""
        for name, experiment in self.catalog.slot_of.items():
            profile = profiles.of(name)
            if profile.settings != self.catalog.profile(experiment).settings:
                for part in self._parts:
                    if problem := part.check(experiment, profile):
                        raise UsageError(problem)

    def reload(self, settings: Settings) -> list[Event]:
        """Take new settings of experiments as a restart would, or else change nothing."""
        catalog, profiles, events = self.catalog, Profiles(settings), list[Event]()
        self.check(profiles)
        with self.lock:
            self.settings, trials = settings, self._trials()
            catalog.take_profiles(profiles, trials)
            self._admission = Admission(catalog, self._admit)
            for part in self._parts:
                part.reload()
        for experiment in list(catalog.members):
            time.sleep(0)  # lets a waiting reader have the lock
            with self.lock:
                if catalog.is_outdated(experiment):
                    self.backends.suspend(experiment)
                if catalog.renew(experiment, trials):
                    events += self._configure(experiment)
                    self.backends.catch_up()
                    self._note_move(experiment)
        with self.lock:
            self._open_listed()
            self.backends.catch_up()
        return self._labelled(events)

    def control(self, command: Start | End, now: float) -> tuple[list[Override], list[Event]]:
        """Return the experiment's overrides after the command, or raise `RefusedError`."""
        with self.lock:
            if (experiment := self.catalog.find(command.experiment)) is None:
                raise RefusedError(f"there is no experiment {command.experiment!r}", missing=True)
            self.watch.wall_time, events = now, list[Event]()
            if isinstance(command, Start):
                events = self.overrides.start(experiment, command, now)
            else:
                events = self.overrides.end(experiment, command, now)
            if command.arm is not None:
                events += self._apply_bounds(experiment)
            return self.overrides.of(experiment), self._labelled(events)

    def end_overrides(self, now: float) -> list[Event]:
        """End those that are due."""
        events: list[Event] = []
        with self.lock:
            self.watch.resume_due(now)
            for experiment, ended in self.overrides.expire(now):
                events += [ended, *(self._apply_bounds(experiment) if ended.arm else ())]
        return self._labelled(events)

    def unmuted(self, events: Sequence[Event]) -> list[Event]:
        """Return those of the events that no mute holds back, and the pages that one has let go."""
        with self.lock:
            return self.overrides.hold(events) + self.overrides.release(self.watch.trouble)

    def process(self, batch: Batch, now: float = 0.0) -> Result:
        """Take a batch. `now` is the caller's clock, which stands in for times that events lack."""
        with self.lock:
            rows, places, rejects, clipped = self._admission.admit(batch)
            result = Result(rejects=rejects, clipped=clipped, filtered=batch.filtered)
            self._take(self.settling.observe(rows, now), result, now)
        if len(refused := rows.codes.nonzero()[0]):
            result.rejects += refusals(batch, places[refused], rows.codes[refused])
        return result

    def pass_time(self, now: float, listening_since: float) -> Result:
        """Say that no event has been waiting since then, by the caller's clock."""
        with self.lock:
            result = Result()
            self.arrivals.pass_time(now)
            self._take(self.settling.pass_time(now, listening_since), result, now)
            heard_at = self.activity.experiments["heard_at"][: len(self.catalog.experiment_names)]
            events = self.watch.pass_time(now - np.fmax(heard_at, listening_since), now)
            result.events += self._labelled(events)
        return result

    def finish(self) -> Result:
        """Settle all that waits, at the end of a log."""
        with self.lock:
            result = Result()
            self._take(self.settling.finish(), result, 0.0)
            result.events += self._labelled(self.watch.finish())
        return result

    def _take(self, steps: Iterable[Step], result: Result, now: float) -> None:
        self.watch.wall_time = now
        for step in steps:
            self.activity.observe(step.arrivals, step.is_new, now)
            result.count(step)
            done = 0
            for alarm in self.arrivals.observe(step, now):
                if alarm["after"] > done:
                    self._learn(step.settled.between(done, alarm["after"]), result)
                done = alarm["after"]
                result.events += self._labelled(self._charted(self.watch.judge(alarm)))
            self._learn(step.settled.between(done, None) if done else step.settled, result)
            if step.afresh is not None:
                events = [event for part in self._parts for event in part.forget(step.afresh)]
                result.events += self._labelled(events)

    def _learn(self, rows: Rows, result: Result) -> None:
        changes, measures = self.statistics.observe(rows)
        found: list[tuple[int, Event]] = [
            (int(change["row"]), self.statistics.describe(change, rows)) for change in changes
        ]
        self.history.observe(rows, changes)
        incidents, expected, outlooks = self.watch.observe(rows, measures, changes["row"].tolist())
        self._charted([event for _, event in incidents])
        self.trends.observe(rows, expected, changes, self.watch.wall_time)
        found += incidents + self.backends.observe(rows, changes, measures)
        found.sort(key=itemgetter(0))
        result.events += self._labelled(event for _, event in found)
        result.settled.append((rows, expected))
        result.outlooks += list(outlooks)

    def _charted(self, events: list[Event]) -> list[Event]:
        """Give the arms of these incidents a series, if they have none."""
        for event in events:
            if isinstance(event, PagingEvent):
                self.trends.lend(self.catalog.slot_of[event.experiment], event.arms)
        return events

    def expire(self, now: float) -> list[Event]:
        """Forget unlisted arms that have been silent for their experiment's expiry."""
        events: list[Event] = []
        with self.lock:
            self.archive.expire(now)
            idle = dict(self.activity.idle_arms(now))
            busy = self.settling.busy_arms([arm for arms in idle.values() for arm in arms])
            for experiment, arms in idle.items():
                # An arm that an override has kept from traffic is not idle.
                expiry = self.catalog.profile(experiment).settings.expire_after_seconds or 0.0
                spared = self.overrides.spares(experiment, arms, now - expiry)
                if arms := [arm for arm in arms if arm not in busy and arm not in spared]:
                    for part in reversed(self._parts):
                        events += part.close_arms(experiment, arms)
                    self._admission.forget_names()
            self.backends.catch_up()
        return self._labelled(events)

    def restore(self, records: Mapping[str, bytes]) -> None:
        """Fill a new engine from a store's records. `configure` must follow."""
        *_, last_of_catalog = self.catalog.tables()  # the other parts load into its slots
        with damage_explained():
            for table in self._snapshot.read(records):
                if table == last_of_catalog:
                    self.catalog.index()
                    self._reserve()
        self.catalog.adopt_names(self._trials())

    def pending(self, whole: bool = False) -> Checkpoint:
        return Checkpoint(self._snapshot.changed(whole))

    def close(self) -> None:
        for part in self._parts:
            part.close()

    def _labelled(self, events: Iterable[Event]) -> list[Event]:
        """Every event leaves the engine through here."""
        return [
            replace(event, labels=labels)
            if (labels := self.catalog.labels(event.experiment))
            else event
            for event in events
        ]

    def _trials(self) -> Floats:
        return self.statistics.counts(np.arange(len(self.catalog.arm_names)))

    def _apply_bounds(self, experiment: int) -> Sequence[Event]:
        self._note_move(experiment)
        return self.watch.drain(experiment, self.overrides.drained(experiment))

    def _note_move(self, experiment: int) -> None:
        self.throttle.start_afresh(experiment)
        self.watch.note_move(experiment)
        self.revised[self.catalog.experiment_names[experiment]] = self.revision + 1
        self.revision += 1

    def _is_excused(self, arm: int, share: float) -> bool | None:
        return self.arrivals.is_live and excuses_silence(
            self.catalog, self.overrides, self.throttle, self.arrivals.now, arm, share
        )

    def _open_listed(self) -> None:
        for name in self.settings.experiments:
            if name not in self.catalog.slot_of and self.catalog.profiles.of(name).listed:
                self._open_experiment(name)

    def _admit(self, experiment_name: str, arm_name: str) -> int | Reason:
        """Return the arm's slot, opening it if need be, or the limit that stands in the way."""
        catalog = self.catalog
        name = catalog.spelling(experiment_name)
        experiment = catalog.slot_of.get(name)
        if experiment is not None and (arm := catalog.find_arm(experiment, arm_name)) is not None:
            return arm
        if reason := catalog.limit_reached(name):
            return reason
        if experiment is None:
            experiment = self._open_experiment(name)
        return self._open_arm(experiment, catalog.arm_spelling(experiment, arm_name))

    def _open_experiment(self, name: str) -> int:
        experiment = self.catalog.add_experiment(name)
        self._reserve()
        for part in self._parts:
            part.open_experiment(experiment)
        self._configure(experiment)
        return experiment

    def _configure(self, experiment: int) -> list[Event]:
        for name in self.catalog.profile(experiment).listed:
            self._open_arm(experiment, name)
        return [event for part in self._parts for event in part.configure(experiment)]

    def _open_arm(self, experiment: int, name: str) -> int:
        if (arm := self.catalog.members[experiment].get(name)) is None:
            arm = self.catalog.add_arm(experiment, name)
            self._reserve()
            for part in self._parts:
                part.open_arm(arm, experiment)
        return arm

    def _reserve(self) -> None:
        room = len(self.catalog.arms), len(self.catalog.experiments)
        if room != self._room:
            self._room = room
            for part in self._parts:
                part.reserve(*room)
