"""The one path that every event takes, in `run`, `replay` and `demo` alike."""

import threading
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from detector.compiled import Floats, Ints, Record, Table, kernel
from streams.batch import Batch, Reject
from streams.config.settings import Settings
from streams.engine.admission import Admission, Rows
from streams.engine.history import History
from streams.engine.profiles import Profiles
from streams.engine.roster import Roster
from streams.engine.steering import Steering
from streams.events import Change, Event, event_id, moment


class Outcome(NamedTuple):
    events: list[Event]  # in the order of the rows that raised them
    rejects: list[Reject]
    rows: Rows  # the accepted events; `arm` is a slot of `Engine.roster`
    clipped: int


class Engine:
    """One thread writes. Others read through `EngineView`, which takes `lock`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.lock = threading.Lock()
        self.roster = Roster(Profiles(settings), settings.limits)
        self.steering = Steering(self.roster)
        self.history = History()
        self._admission = Admission(self.roster)

    def open_listed_experiments(self) -> None:
        """Let experiments whose arms are listed in the settings serve before their first reward."""
        with self.lock:
            for name in self.settings.experiments:
                if name not in self.roster.slot_of and self.roster.profiles.of(name).listed:
                    self.roster.open_experiment(name)

    def process(self, batch: Batch, now: float = 0.0) -> Outcome:
        """Take a batch. `now` is the caller's clock, and matters only to `expire`."""
        roster = self.roster
        with self.lock:
            rows, rejects, clipped = self._admission.admit(batch)
            columns = rows.arm, rows.trials, rows.total, rows.time
            changes = roster.ledger.observe(*columns)
            found: list[tuple[int, Event]] = [
                (int(change["row"]), self._announce(change, rows.time)) for change in changes
            ]
            found += roster.watch.observe(*columns, changes, roster)
            found += self.steering.feed(rows, changes)
            _mark_heard(roster.arm_rows, roster.experiment_rows, rows.arm, rows.time, now)
        found.sort(key=itemgetter(0))
        return Outcome([event for _, event in found], rejects, rows, clipped)

    def _announce(self, change: Record, times: Floats) -> Change:
        roster = self.roster
        experiment = int(roster.arm_rows["experiment"][change["arm"]])
        profile = roster.profile(experiment)
        name, arm = roster.experiments[experiment], roster.arms[change["arm"]]
        time, index = float(times[change["row"]]), int(change["detected_index"])
        self.history.add(experiment, change, time)
        return Change(
            id=event_id("change", name, arm, index, int(change["started_index"]), time),
            experiment=name,
            arm=arm,
            detected_at=moment(time),
            started_at=moment(change["started_at"]),
            detected_index=index,
            started_index=int(change["started_index"]),
            mean_before=profile.scale.to_units(float(change["mean_before"])),
            mean_after=profile.scale.to_units(float(change["mean_after"])),
            statistic=float(change["statistic"]),
            threshold=float(change["threshold"]),
            restart=profile.settings.restart,
        )

    def expire(self, now: float) -> list[Event]:
        """Forget unlisted arms that have been silent for their experiment's expiry."""
        events = []
        with self.lock:
            for experiment, arms in list(self.roster.idle_arms(now)):
                self.steering.remove_arms(experiment, arms)
                self.history.remove_arms(experiment, arms)
                events += self.roster.close_arms(experiment, arms)
                self._admission.forget_names()
        return events

    def close(self) -> None:
        self.steering.close()


@kernel
def _mark_heard(arms: Table, experiments: Table, slots: Ints, times: Floats, now: float) -> None:
    for row in range(len(slots)):
        arm = arms[slots[row]]
        experiment = experiments[arm["experiment"]]
        if np.isnan(arm["first_time"]):
            arm["first_time"] = times[row]
        if not np.isnan(times[row]):
            arm["last_time"] = experiment["last_time"] = times[row]
        arm["heard_at"] = experiment["heard_at"] = now
        arm["dirty"] = experiment["dirty"] = True
        experiment["events"] += 1
