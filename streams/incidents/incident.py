"""Troubles grouped into incidents, from the page to the resolution."""

import math
from collections.abc import Sequence

import msgspec

from streams.events import IncidentOpened, IncidentResolved, event_id, moment
from streams.incidents import wording
from streams.incidents.tables import HOUR, POOL
from streams.incidents.wording import Subject

# Troubles that begin this close to each other are one incident.
_TOGETHER = 12 * HOUR
# An event lists only as many arms as fit in this much JSON.
_ARMS_BYTES = 16_000


class Incident(msgspec.Struct, kw_only=True):
    id: str
    number: int  # counts the experiment's incidents from 1
    opened: float | None  # event time; JSON has no NaN
    summary: str
    slot: int  # of the arm that opened it, or `POOL`
    began: float  # the age at which it opened, or the incident that it is a relapse of
    joined: float  # the age at which an arm last joined
    arms: list[str] = []
    arms_bytes: int = 0
    members: int = 0  # arms, listed or not
    ailing: int = 0  # those still in trouble, and the pool if it is
    due: float | None = None  # the age at which it resolves, once nothing is ailing
    accepted: str | None = None  # how the trouble that opened it ended, unless in a recovery
    hindsight: str = ""

    @property
    def opened_at(self) -> float:
        return math.nan if self.opened is None else self.opened

    def take_in(self, subject: Subject, age: float) -> None:
        if subject.level["incident"] != self.number:
            subject.level["incident"], self.joined = self.number, age
            if subject.slot != POOL:
                self.list_arms([subject.name])
        self.ailing, self.due = self.ailing + 1, None

    def list_arms(self, names: Sequence[str]) -> None:
        self.members += len(names)
        for name in names:
            self.arms_bytes += len(msgspec.json.encode(name)) + 1
            if self.arms_bytes > _ARMS_BYTES and self.arms:
                return
            if name not in self.arms:
                self.arms.append(name)

    def let_go(self, subject: Subject, age: float, accepted: str | None) -> None:
        if subject.slot == self.slot:
            self.accepted, self.hindsight = accepted or self.accepted, wording.hindsight(subject)
        self.ailing -= 1
        if self.ailing == 0:
            # The wait for a relapse grows with the trouble, so that a flapping arm pages little.
            self.due = age if accepted else age + min((age - self.began) / 2, _TOGETHER)

    def opening(self, experiment: str) -> IncidentOpened:
        return IncidentOpened(
            id=event_id("incident.opened", self.id),
            experiment=experiment,
            incident=self.id,
            arms=list(self.arms),
            at=moment(self.opened_at),
            summary=self.summary,
        )

    def resolution(self, experiment: str, subject: Subject, now: float) -> IncidentResolved:
        text = self.accepted or wording.recovery(subject) + self.hindsight
        if self.slot != POOL:
            text += wording.others(self.arms[1:], self.members - 1)
        if self.opened is not None and not math.isnan(now):
            now = max(now, self.opened)
            text += f"; the incident was open for {wording.duration(now - self.opened)}"
        return IncidentResolved(
            id=event_id("incident.resolved", self.id),
            experiment=experiment,
            incident=self.id,
            arms=list(self.arms),
            at=moment(now),
            summary=f"{wording.short(experiment)}: {text}.",
            reason="accepted" if self.accepted else "recovered",
        )


class Caseload(msgspec.Struct):
    """An experiment's incidents. An old one that stays open must not swallow a new outage."""

    open: list[Incident] = []  # oldest first
    last_began: float = 0.0  # ages of the one that resolved last
    last_ended: float | None = None

    def of(self, subject: Subject) -> Incident | None:
        """Return the open incident that the subject is in, or has recovered in."""
        return next((each for each in self.open if each.number == subject.level["incident"]), None)

    def to_join(self, subject: Subject, age: float) -> Incident | None:
        recent = [each for each in self.open[-1:] if each.due or age - each.joined <= _TOGETHER]
        return self.of(subject) or next(iter(recent), None)

    def start(self, experiment: str, subject: Subject, age: float, now: float) -> Incident:
        row = subject.experiment
        row["incidents"] += 1
        relapse = self.last_ended is not None and age - self.last_ended <= _TOGETHER
        incident = Incident(
            id=event_id("incident", experiment, int(row["incidents"]), int(row["rows"]), now),
            number=int(row["incidents"]),
            opened=None if math.isnan(now) else now,
            summary=f"{wording.short(experiment)}: {wording.trouble(subject, now)}.",
            slot=subject.slot,
            began=self.last_began if relapse else age,
            joined=age,
        )
        self.open.append(incident)
        return incident

    def take_due(self, age: float) -> list[Incident]:
        due = [each for each in self.open if each.due is not None and each.due <= age]
        for incident in due:
            self.open.remove(incident)
            self.last_began, self.last_ended = incident.began, age
        return due

    def next_due(self) -> float:
        return min((each.due for each in self.open if each.due is not None), default=math.inf)
