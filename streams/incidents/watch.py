"""The incident layer as the engine sees it: rows and changes in, incident events out."""

import math
from functools import partial
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np

from bandit_policy.backend import Scale
from bandit_policy.ledger import Ledger
from detector.bank import DetectorBank
from detector.compiled import Floats, Ints, Table, grown
from detector.glr import CHANGE
from streams.config.incidents import IncidentRules
from streams.events import Event
from streams.incidents import wording
from streams.incidents.clock import believed
from streams.incidents.incident import Caseload
from streams.incidents.scan import scan
from streams.incidents.tables import ACCEPTED, ARM, EXPERIMENT, FINE, NOTICE, POOL, RULES
from streams.incidents.wording import Subject


class Names(Protocol):
    """Names by slot."""

    experiments: list[str]
    arms: list[str]


class OpenIncident(NamedTuple):
    id: str
    arms: list[str]
    opened: float  # event time, or NaN
    summary: str


class IncidentWatch:
    """Its state is the rows of `arms`, `experiments` and `bank`, and `save` for the `touched`."""

    def __init__(self, ledger: Ledger) -> None:
        self.arms: Table = np.zeros(1, ARM)
        self.experiments: Table = np.zeros(1, EXPERIMENT)
        self.bank = DetectorBank()
        self.touched: set[int] = set()
        self._ledger = ledger
        self._scales: dict[int, Scale] = {}
        self._caseloads: dict[int, Caseload] = {}
        self._notices: Table = np.zeros(0, NOTICE)
        self._scratch: Table = np.zeros(1, CHANGE)

    def reserve(self, arms: int, experiments: int) -> None:
        self.arms = grown(self.arms, arms)
        self.experiments = grown(self.experiments, experiments)
        self.bank.reserve(experiments)

    def open_experiment(self, experiment: int) -> None:
        self.reserve(0, experiment + 1)
        self.experiments[experiment] = 0
        row = self.experiments[experiment]
        row["clock"] = row["timing"]["latest"] = math.nan
        row["wake"] = math.inf
        self.bank.states[experiment] = 0

    def tune(self, experiment: int, rules: IncidentRules, scale: Scale, delta: float) -> None:
        self.experiments["rules"][experiment] = tuple(getattr(rules, k) for k in RULES.names or ())
        self._scales[experiment] = scale
        self.bank.tune(experiment, delta, proven=False)

    def open_arm(self, slot: int) -> None:
        self.reserve(slot + 1, 0)
        self.arms[slot] = 0

    def mute(self, slot: int, muted: bool) -> None:
        """A muted arm opens nothing, and soon leaves any incident that it is in."""
        self.arms["muted"][slot], self.arms["dirty"][slot] = muted, True

    def close_arm(self, slot: int, names: Names) -> list[Event]:
        """Forget an arm that the ledger still has."""
        experiment = int(self._ledger.arms["experiment"][slot])
        row, events = self.experiments[experiment], []
        if experiment in self._caseloads:
            last = self._ledger.experiments["size"][experiment] == 1
            for each in (slot, POOL) if last else (slot,):
                self._dismiss(experiment, self._subject(experiment, each, names))
            events = self._resolve(experiment, float(row["clock"]), names, everything=last)
        row["size"] -= self.arms["rows"][slot] > 0
        self.arms[slot] = 0
        return events

    def observe(
        self, arm: Ints, trials: Floats, total: Floats, time: Floats, changes: Table, names: Names
    ) -> list[tuple[int, Event]]:
        """Take a batch and the changes that the ledger found in it. Return events by row."""
        # A row can bring news of every arm, of its own twice more, and of the pool twice.
        self._notices = grown(self._notices, len(self.arms) + 4)
        ledger, bank = self._ledger, self.bank
        tables = self.arms, self.experiments, ledger.arms, ledger.experiments
        buffers = bank.states, bank.hull, self._scratch, self._notices
        go_on = partial(scan, *tables, *buffers, arm, trials, total, time, changes)
        found: list[tuple[int, Event]] = []
        row, change, count = go_on(0, 0)
        while row < len(arm):
            experiment = int(ledger.arms["experiment"][arm[row]])
            now = believed(self.experiments[experiment], float(time[row]))
            for slot, kind in self._notices[:count].tolist():
                subject = self._subject(experiment, slot, names)
                if kind in (FINE, ACCEPTED):
                    accepted = wording.acceptance(subject) if kind == ACCEPTED else None
                    self._leave(experiment, subject, accepted)
                elif opened := self._join(experiment, subject, now, names):
                    found.append((row, opened))
            found += [(row, event) for event in self._resolve(experiment, now, names)]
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
        owners, experiments = self._ledger.arms["experiment"][slots], self.experiments
        own = self.arms["recent"][slots] + self.arms["fresh"][slots]
        everyone = experiments["recent"][owners] + experiments["fresh"][owners]
        shares: Floats = np.minimum(own / np.maximum(everyone, 1.0), 1.0)
        return shares

    def save(self, experiment: int) -> Any:
        return msgspec.to_builtins(self._caseloads.get(experiment))

    def load(self, experiment: int, state: Any) -> None:
        if state is not None:
            self._caseloads[experiment] = msgspec.convert(state, Caseload)

    def _subject(self, experiment: int, slot: int, names: Names) -> Subject:
        row, scale = self.experiments[experiment], self._scales[experiment]
        if slot == POOL:
            return Subject(slot, "the overall mean", row["pool"], None, row, scale)
        arm = self.arms[slot]
        return Subject(slot, names.arms[slot], arm["level"], arm, row, scale)

    def _age(self, experiment: int) -> float:
        return float(self.experiments[experiment]["timing"]["age"])

    def _join(self, experiment: int, subject: Subject, now: float, names: Names) -> Event | None:
        """Put a new trouble in an incident. Return the event if that takes a new one."""
        caseload = self._caseloads.setdefault(experiment, Caseload())
        name, age = names.experiments[experiment], self._age(experiment)
        if incident := caseload.to_join(subject, age):
            incident.take_in(subject, age)
            return None
        incident = caseload.start(name, subject, age, now)
        incident.take_in(subject, age)
        if subject.slot == POOL:
            incident.list_arms([names.arms[slot] for slot in self._busiest(experiment)])
        return incident.opening(name)

    def _busiest(self, experiment: int) -> list[int]:
        """Return the slots of the arms in the pool, those with the most traffic first."""
        slots, slot = [], int(self._ledger.experiments["first"][experiment])
        while slot >= 0:
            if self.arms["recent"][slot] > 0.0 and not self.arms["muted"][slot]:
                slots.append(slot)
            slot = int(self._ledger.arms["next"][slot])
        return sorted(slots, key=self.arms["recent"].__getitem__, reverse=True)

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

    def _resolve(
        self, experiment: int, now: float, names: Names, everything: bool = False
    ) -> list[Event]:
        caseload, name = self._caseloads[experiment], names.experiments[experiment]
        due = caseload.take_due(math.inf if everything else self._age(experiment))
        self.experiments["wake"][experiment] = caseload.next_due()
        self.touched.add(experiment)
        if everything:
            del self._caseloads[experiment]
        return [
            each.resolution(name, self._subject(experiment, each.slot, names), now) for each in due
        ]
