"""One incident: the arms that failed together, from its page to its resolution."""

import math
from collections.abc import Iterable

import msgspec

from streams.events import IncidentOpened, IncidentResolved, event_id, moment
from streams.incidents import wording
from streams.incidents.tables import HOUR

# Troubles that begin this close to each other are one incident.
TOGETHER = 12 * HOUR
# An event lists only as many arms as fit in this much JSON.
_ARMS_BYTES = 12_000


class Incident(msgspec.Struct, kw_only=True):
    id: str
    number: int  # counts the experiment's incidents from 1
    opened: float | None  # event time
    summary: str
    subject: int  # the slot of the arm that opened it, or `POOL`
    began: float  # the age at which it opened, or the incident that it is a relapse of
    joined: float  # the age at which an arm last joined
    arms: list[str] = []
    arms_bytes: int = 0
    members: int = 0  # arms, listed or not
    ailing: int = 0  # those still in trouble, and the pool if it is
    due: float | None = None  # the age at which it resolves, once nothing is ailing
    outcome: str = ""  # how the trouble of its subject ended
    recovered: bool = True  # whether all troubles ended in a recovery

    def list_arms(self, names: Iterable[str], count: int) -> None:
        self.members += count
        for name in names:
            if self.arms_bytes > _ARMS_BYTES:
                return
            if name not in self.arms:
                self.arms.append(name)
                self.arms_bytes += len(msgspec.json.encode(name)) + 1

    def calm_down(self, age: float) -> None:
        """Wait for a relapse half as long as the trouble lasted, so that flapping pages little."""
        self.due = age + (min((age - self.began) / 2, TOGETHER) if self.recovered else 0.0)

    def opening(self, experiment: str) -> IncidentOpened:
        return IncidentOpened(
            id=event_id("incident.opened", self.id),
            experiment=experiment,
            incident=self.id,
            arms=list(self.arms),
            at=moment(math.nan if self.opened is None else self.opened),
            summary=self.summary,
        )

    def resolution(self, experiment: str, now: float) -> IncidentResolved:
        lasted = ""
        if self.opened is not None and not math.isnan(now):
            now = max(now, self.opened)
            lasted = f"; the incident was open for {wording.duration(now - self.opened)}"
        others = wording.others(self.arms[1:], self.members - 1) if self.subject >= 0 else ""
        return IncidentResolved(
            id=event_id("incident.resolved", self.id),
            experiment=experiment,
            incident=self.id,
            arms=list(self.arms),
            at=moment(now),
            summary=f"{wording.short(experiment)}: {self.outcome}{others}{lasted}.",
            reason="recovered" if self.recovered else "accepted",
        )


class Caseload(msgspec.Struct):
    """An experiment's incidents. An old one that stays open must not swallow a new outage."""

    open: list[Incident] = []  # oldest first
    last_began: float = 0.0  # ages of the one that resolved last
    last_ended: float | None = None

    def numbered(self, number: int) -> Incident | None:
        return next((incident for incident in self.open if incident.number == number), None)

    def to_join(self, number: int, age: float) -> Incident | None:
        """Find the incident for a new trouble of an arm that was last in incident `number`."""
        if incident := self.numbered(number):
            return incident
        newest = self.open[-1] if self.open else None
        return newest if newest and (newest.due or age - newest.joined <= TOGETHER) else None

    def beginning(self, age: float) -> float:
        """Return the age from which a new incident counts: earlier, if it is a relapse."""
        relapse = self.last_ended is not None and age - self.last_ended <= TOGETHER
        return self.last_began if relapse else age

    def take_due(self, age: float) -> list[Incident]:
        due = [each for each in self.open if each.due is not None and each.due <= age]
        for incident in due:
            self.open.remove(incident)
            self.last_began, self.last_ended = incident.began, age
        return due

    def next_due(self) -> float:
        return min((each.due for each in self.open if each.due is not None), default=math.inf)
