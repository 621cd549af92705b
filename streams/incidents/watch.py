"""The incident layer as the engine sees it: rows and changes in, incident events out."""

import math
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np

from bandit_policy.backend import Scale
from bandit_policy.ledger import Ledger
from detector.bank import DetectorBank
from detector.compiled import Floats, Ints, Record, Table, grown
from detector.glr import CHANGE
from streams.config.incidents import IncidentRules
from streams.events import Event, event_id
from streams.incidents import wording
from streams.incidents.clock import believed
from streams.incidents.incident import Caseload, Incident
from streams.incidents.scan import scan
from streams.incidents.tables import ARM, EXPERIMENT, FALLEN, FINE, NOTICE, POOL, RULES, SILENT

_POOL_NAME = "the overall mean"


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
        if self._caseloads.pop(experiment, None):
            self.touched.add(experiment)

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
        arm, row = self.arms[slot], self.experiments[experiment]
        if arm["level"]["trouble"] != FINE:
            self._leave(experiment, slot, wording.unwatched(names.arms[slot]), recovered=False)
        row["size"] -= arm["rows"] > 0
        self.arms[slot] = 0
        caseload = self._caseloads.get(experiment)
        if caseload is None:
            return []
        last = self._ledger.experiments["size"][experiment] == 1
        if last and row["pool"]["trouble"] != FINE:
            self._leave(experiment, POOL, wording.unwatched(_POOL_NAME), recovered=False)
        for incident in caseload.open:
            if incident.subject == slot:
                incident.subject = len(self.arms)
        return self._resolve(experiment, row["clock"], names, everything=last)

    def observe(
        self, arm: Ints, trials: Floats, total: Floats, time: Floats, changes: Table, names: Names
    ) -> list[tuple[int, Event]]:
        """Take a batch and the changes that the ledger found in it. Return events by row."""
        # A row can bring news of every arm, of its own twice more, and of the pool twice.
        self._notices = grown(self._notices, len(self.arms) + 4)
        ledger, bank = self._ledger, self.bank
        tables = (
            self.arms,
            self.experiments,
            ledger.arms,
            ledger.experiments,
            bank.states,
            bank.hull,
        )
        batch = arm, trials, total, time, changes
        found: list[tuple[int, Event]] = []
        row, change = -1, 0
        while True:
            row, change, count = scan(
                *tables, *batch, self._scratch, self._notices, row + 1, change
            )
            if row == len(arm):
                return found
            experiment = int(ledger.arms["experiment"][arm[row]])
            now = believed(self.experiments[experiment], float(time[row]))
            for slot, kind in self._notices[:count].tolist():
                if kind not in (FALLEN, SILENT):
                    outcome = self._outcome(experiment, slot, kind == FINE, names)
                    self._leave(experiment, slot, outcome, kind == FINE)
                elif opened := self._join(experiment, slot, kind, now, names):
                    found.append((row, opened))
            found += [(row, event) for event in self._resolve(experiment, now, names)]

    def _level(self, experiment: int, slot: int) -> Record:
        return self.experiments[experiment]["pool"] if slot == POOL else self.arms[slot]["level"]

    def _age(self, experiment: int) -> float:
        return float(self.experiments[experiment]["timing"]["age"])

    def _join(
        self, experiment: int, slot: int, kind: int, now: float, names: Names
    ) -> Event | None:
        """Put a new trouble in an incident. Return the event if that takes a new one."""
        caseload = self._caseloads.setdefault(experiment, Caseload())
        level, age = self._level(experiment, slot), self._age(experiment)
        joined = caseload.to_join(level["incident"], age)
        incident = joined or self._new_incident(experiment, slot, kind, now, names)
        if level["incident"] != incident.number:
            level["incident"], incident.joined = incident.number, age
            if slot != POOL:
                incident.list_arms([names.arms[slot]], 1)
        incident.ailing, incident.due = incident.ailing + 1, None
        return None if joined else incident.opening(names.experiments[experiment])

    def _new_incident(
        self, experiment: int, slot: int, kind: int, now: float, names: Names
    ) -> Incident:
        row, caseload = self.experiments[experiment], self._caseloads[experiment]
        name, age = names.experiments[experiment], self._age(experiment)
        row["incidents"] += 1
        trouble = self._trouble(experiment, slot, kind, now, names)
        incident = Incident(
            id=event_id("incident", name, int(row["incidents"]), int(row["rows"]), now),
            number=int(row["incidents"]),
            opened=None if math.isnan(now) else now,
            summary=f"{wording.short(name)}: {trouble}.",
            subject=slot,
            began=caseload.beginning(age),
            joined=age,
        )
        if slot == POOL:
            busiest = self._busiest(experiment)
            incident.list_arms((names.arms[each] for each in busiest), len(busiest))
        caseload.open.append(incident)
        return incident

    def _busiest(self, experiment: int) -> list[int]:
        slots, slot = [], int(self._ledger.experiments["first"][experiment])
        while slot >= 0:
            if self.arms["recent"][slot] > 0.0 and not self.arms["muted"][slot]:
                slots.append(slot)
            slot = int(self._ledger.arms["next"][slot])
        return sorted(slots, key=self.arms["recent"].__getitem__, reverse=True)

    def _trouble(self, experiment: int, slot: int, kind: int, now: float, names: Names) -> str:
        row, scale = self.experiments[experiment], self._scales[experiment]
        if slot == POOL:
            return wording.fall(f"{_POOL_NAME} of {row['size']:,} arms", row["pool"], scale, now)
        arm, name = self.arms[slot], names.arms[slot]
        if kind == SILENT:
            return wording.silence(name, arm, row, now) + wording.share(arm["usual_share"], 0.0)
        share = wording.share(arm["usual_share"], self.shares(np.array([slot]))[0])
        return wording.fall(name, arm["level"], scale, now) + (share if row["size"] > 1 else "")

    def _outcome(self, experiment: int, slot: int, recovered: bool, names: Names) -> str:
        row, scale = self.experiments[experiment], self._scales[experiment]
        arm, name = self.arms[slot], _POOL_NAME if slot == POOL else names.arms[slot]
        if not row["rules"]["enabled"] or (slot != POOL and arm["muted"]):
            return wording.unwatched(name)
        if slot != POOL and not recovered and arm["usual_share"] == 0.0:
            return wording.withdrawn(name)
        outcome = wording.standing(name, self._level(experiment, slot), scale, recovered)
        if slot != POOL and arm["least_share"] < arm["usual_share"] / 2:
            outcome += wording.share(arm["usual_share"], arm["least_share"]) + " meanwhile"
        return outcome

    def _leave(self, experiment: int, slot: int, outcome: str, recovered: bool) -> None:
        incident = self._caseloads[experiment].numbered(self._level(experiment, slot)["incident"])
        assert incident is not None
        if slot == incident.subject:
            incident.outcome, incident.recovered = outcome, recovered
        incident.ailing -= 1
        if incident.ailing == 0:
            incident.calm_down(self._age(experiment))

    def _resolve(
        self, experiment: int, now: float, names: Names, everything: bool = False
    ) -> list[Event]:
        caseload = self._caseloads[experiment]
        due = caseload.take_due(math.inf if everything else self._age(experiment))
        self.experiments["wake"][experiment] = caseload.next_due()
        self.touched.add(experiment)
        if everything:
            del self._caseloads[experiment]
        return [incident.resolution(names.experiments[experiment], now) for incident in due]

    def open_incident(self, experiment: int) -> OpenIncident | None:
        """Return the newest of the experiment's open incidents."""
        incidents = self.open_incidents(experiment)
        return incidents[-1] if incidents else None

    def open_incidents(self, experiment: int) -> list[OpenIncident]:
        return [
            OpenIncident(
                each.id,
                list(each.arms),
                math.nan if each.opened is None else each.opened,
                each.summary,
            )
            for each in self._caseloads.get(experiment, Caseload()).open
        ]

    def open_experiments(self) -> list[int]:
        return [experiment for experiment, caseload in self._caseloads.items() if caseload.open]

    def shares(self, slots: Ints) -> Floats:
        """Return each arm's part of its experiment's latest events: about 64 for each arm."""
        owners, experiments = self._ledger.arms["experiment"][slots], self.experiments
        own = self.arms["recent"][slots] + self.arms["fresh"][slots]
        shares: Floats = own / np.maximum(
            experiments["recent"][owners] + experiments["fresh"][owners], 1.0
        )
        return np.minimum(shares, 1.0)

    def save(self, experiment: int) -> Any:
        return msgspec.to_builtins(self._caseloads.get(experiment))

    def load(self, experiment: int, state: Any) -> None:
        if state is not None:
            self._caseloads[experiment] = msgspec.convert(state, Caseload)
