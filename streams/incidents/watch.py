"""The incident layer as the engine sees it: rows and changes in, incident events out."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from detector.bank import DetectorBank
from detector.compiled import Floats, Ints, Table, grown
from detector.glr import CHANGE
from detector.schema import Schema
from streams.batch import Rows
from streams.events import Event
from streams.experiments.catalog import Catalog
from streams.experiments.part import Part
from streams.incidents import wording
from streams.incidents.clock import believed
from streams.incidents.incident import Caseload
from streams.incidents.scan import scan
from streams.incidents.tables import ACCEPTED, ARM, EXPERIMENT, FINE, NOTICE, POOL, RULES
from streams.incidents.wording import Subject
from streams.state.pages import Dirty, SavedTable, saved_objects, saved_rows


class OpenIncident(NamedTuple):
    id: str
    arms: list[str]
    opened: float  # event time, or NaN
    summary: str


_ARM_SCHEMA = Schema(ARM, unsaved=["muted"])
_EXPERIMENT_SCHEMA = Schema(
    EXPERIMENT,
    {"clock": math.nan, "timing": {"latest": math.nan}, "wake": math.inf},
    unsaved=["rules"],
)


class IncidentWatch(Part):
    def __init__(self, catalog: Catalog) -> None:
        self.arms: Table = np.zeros(1, ARM)
        self.experiments: Table = np.zeros(1, EXPERIMENT)
        self.bank = DetectorBank()
        self._catalog = catalog
        self._dirty_arms, self._dirty_experiments, self._dirty_incidents = Dirty(), Dirty(), Dirty()
        self._caseloads: dict[int, Caseload] = {}
        self._notices: Table = np.zeros(0, NOTICE)
        self._scratch: Table = np.zeros(1, CHANGE)

    def tables(self) -> Mapping[str, SavedTable]:
        return {
            "watch.experiments": SavedTable(
                self._dirty_experiments, self._dump_experiments, self._load_experiments
            ),
            "watch.arms": saved_rows(self._dirty_arms, _ARM_SCHEMA, lambda: self.arms),
            "incidents": saved_objects(self._dirty_incidents, self._caseloads.get, self._load),
        }

    def _dump_experiments(self, rows: Ints) -> Any:
        table = _EXPERIMENT_SCHEMA.dump(self.experiments, rows)
        return {"rows": table, "detectors": self.bank.dump(rows)}

    def _load_experiments(self, rows: Ints, saved: Any) -> None:
        _EXPERIMENT_SCHEMA.load(self.experiments, rows, saved["rows"])
        self.bank.load(rows, saved["detectors"])

    def _load(self, experiment: int, saved: Any) -> None:
        self._caseloads.pop(experiment, None)
        if saved is not None:
            self._caseloads[experiment] = msgspec.convert(saved, Caseload)

    def reserve(self, arms: int, experiments: int) -> None:
        self.arms = grown(self.arms, arms)
        self.experiments = grown(self.experiments, experiments)
        self.bank.reserve(experiments)
        self._dirty_arms.reserve(arms)

    def open_experiment(self, experiment: int) -> None:
        self.experiments[experiment] = _EXPERIMENT_SCHEMA.blank
        self.bank.states[experiment] = 0
        self._dirty_experiments.add(experiment)

    def configure(self, experiment: int) -> Sequence[Event]:
        catalog = self._catalog
        profile, slots = catalog.profile(experiment), catalog.slots(experiment)
        rules = profile.settings.incidents
        self.experiments["rules"][experiment] = tuple(getattr(rules, k) for k in RULES.names or ())
        self.bank.tune(experiment, profile.settings.delta, proven=False)
        self.arms["muted"][slots] = catalog.arms["retired"][slots]
        for name in profile.prototype.probe_arms:
            self.arms["muted"][catalog.members[experiment][name]] = True
        return ()

    def open_arm(self, arm: int, experiment: int) -> None:
        self.arms[arm] = 0
        self.arms["muted"][arm] = self._catalog.arms["retired"][arm]
        self._dirty_arms.add(arm)

    def close_arms(self, experiment: int, arms: Sequence[int]) -> Sequence[Event]:
        row, events = self.experiments[experiment], []
        if experiment in self._caseloads:
            last = len(arms) == len(self._catalog.members[experiment])
            for each in [*arms, POOL] if last else arms:
                self._dismiss(experiment, self._subject(experiment, each))
            events = self._resolve(experiment, float(row["clock"]), everything=last)
        row["size"] -= np.count_nonzero(self.arms["rows"][arms])
        self._dirty_experiments.add(experiment)
        return events

    def opened(self, experiment: int) -> int:
        return int(self.experiments["incidents"][experiment])

    def observe(self, rows: Rows, changes: Table) -> list[tuple[int, Event]]:
        """Take a batch and the changes that the ledger found in it. Return events by row."""
        # A row can bring news of every arm, of its own twice more, and of the pool twice.
        self._notices = grown(self._notices, len(self.arms) + 4)
        self._dirty_arms.add(rows.arm)
        self._dirty_experiments.add(rows.experiment)
        catalog, bank, arm, time = self._catalog, self.bank, rows.arm, rows.time
        tables = self.arms, self.experiments, catalog.arms, catalog.experiments
        buffers = self._dirty_arms.flags, bank.states, bank.hull, self._scratch, self._notices
        go_on = partial(scan, *tables, *buffers, arm, rows.trials, rows.total, time, changes)
        found: list[tuple[int, Event]] = []
        row, change, count = go_on(0, 0)
        while row < len(arm):
            experiment = int(rows.experiment[row])
            now = believed(self.experiments[experiment], float(time[row]))
            for slot, kind in self._notices[:count].tolist():
                subject = self._subject(experiment, slot)
                if kind in (FINE, ACCEPTED):
                    accepted = wording.acceptance(subject) if kind == ACCEPTED else None
                    self._leave(experiment, subject, accepted)
                elif opened := self._join(experiment, subject, now):
                    found.append((row, opened))
            found += [(row, event) for event in self._resolve(experiment, now)]
            row, change, count = go_on(row + 1, change)
        return found

    def open_incidents(self, experiment: int) -> list[OpenIncident]:
        """Return the experiment's open incidents, oldest first."""
        return [
            OpenIncident(each.id, list(each.arms), each.opened_at, each.summary)
            for each in self._caseloads.get(experiment, Caseload()).open
        ]

    def open_experiments(self) -> list[int]:
        return [experiment for experiment, caseload in self._caseloads.items() if caseload.open]

    def shares(self, slots: Ints) -> Floats:
        """Return each arm's part of its experiment's latest events: about 64 for each arm."""
        owners, experiments = self._catalog.arms["experiment"][slots], self.experiments
        own = self.arms["recent"][slots] + self.arms["fresh"][slots]
        everyone = experiments["recent"][owners] + experiments["fresh"][owners]
        shares: Floats = np.minimum(own / np.maximum(everyone, 1.0), 1.0)
        return shares

    def _subject(self, experiment: int, slot: int) -> Subject:
        row, scale = self.experiments[experiment], self._catalog.profile(experiment).scale
        if slot == POOL:
            return Subject(slot, "the overall mean", row["pool"], None, row, scale)
        arm = self.arms[slot]
        return Subject(slot, self._catalog.arm_names[slot], arm["level"], arm, row, scale)

    def _age(self, experiment: int) -> float:
        return float(self.experiments[experiment]["timing"]["age"])

    def _join(self, experiment: int, subject: Subject, now: float) -> Event | None:
        """Put a new trouble in an incident. Return the event if that takes a new one."""
        caseload = self._caseloads.setdefault(experiment, Caseload())
        name, age = self._catalog.experiment_names[experiment], self._age(experiment)
        if incident := caseload.to_join(subject, age):
            incident.take_in(subject, age)
            return None
        incident = caseload.start(name, subject, age, now)
        incident.take_in(subject, age)
        if subject.slot == POOL:
            incident.list_arms(
                [self._catalog.arm_names[slot] for slot in self._busiest(experiment)]
            )
        return incident.opening(name)

    def _busiest(self, experiment: int) -> list[int]:
        """Return the slots of the arms in the pool, those with the most traffic first."""
        slots = self._catalog.slots(experiment)[::-1]
        slots = slots[(self.arms["recent"][slots] > 0.0) & ~self.arms["muted"][slots]]
        return sorted(slots.tolist(), key=self.arms["recent"].__getitem__, reverse=True)

    def _leave(self, experiment: int, subject: Subject, accepted: str | None) -> None:
        if incident := self._caseloads[experiment].of(subject):
            incident.let_go(subject, self._age(experiment), accepted)

    def _dismiss(self, experiment: int, subject: Subject) -> None:
        """Take a subject out of its incident, which must never look at that slot again."""
        incident = self._caseloads[experiment].of(subject)
        if subject.level["trouble"] != FINE:
            self._leave(experiment, subject, wording.departure(subject))
        elif incident and incident.slot == subject.slot:
            incident.accepted = wording.departure(subject)

    def _resolve(self, experiment: int, now: float, everything: bool = False) -> list[Event]:
        caseload, name = self._caseloads[experiment], self._catalog.experiment_names[experiment]
        due = caseload.take_due(math.inf if everything else self._age(experiment))
        self.experiments["wake"][experiment] = caseload.next_due()
        self._dirty_incidents.add(experiment)
        if everything:
            del self._caseloads[experiment]
        return [each.resolution(name, self._subject(experiment, each.slot), now) for each in due]
