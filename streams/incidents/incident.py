"""Troubles grouped into incidents, from the page to the resolution."""

import math
from collections.abc import Iterable

import msgspec

from streams.events import (
    IncidentOpened,
    IncidentResolved,
    IncidentUpdated,
    Resolution,
    event_id,
    moment,
)
from streams.incidents.report import Figures, Timeline
from streams.incidents.tables import HOUR

# Troubles that begin this close to each other are one incident.
TOGETHER = 12 * HOUR
# Updates that follow each other closely wait for a pause that doubles, between these.
_FIRST_PAUSE, _LONGEST_PAUSE = 60.0, HOUR
# An event lists only as many arms as fit in this much JSON.
_ARMS_BYTES = 16_000
_LONGEST_WAIT = 3 * HOUR  # for a relapse
_ENDINGS = 3  # that a resolution spells out
_GRAVITY = {"recovered": 0, "drained": 1, "accepted": 2}


class Incident(msgspec.Struct, kw_only=True):
    """Times are by the experiment's clock, except for `opened`."""

    id: str
    opened: float | None  # event time, if there is any
    joined: float  # when it last gained a member
    relapse_of: float | None = None  # when the one began that had only just resolved
    summary: str = ""  # of its last notice, as are the `arms` in trouble
    arms: list[str] = []
    # By slot: None while in trouble, and then the time until which a relapse is waited for.
    members: dict[int, float | None] = {}
    silent: set[int] = set()  # the members whose last trouble was a silence
    blamed: dict[int, None] = {}  # the arms behind a trouble of the pool or the stream, in order
    affected: dict[str, None] = {}  # every arm that it has named, in order
    affected_bytes: int = 0
    cost: float = 0.0  # of the members that have left
    endings: dict[str, str] = {}  # by member's name, how its trouble ended
    reason: Resolution = "recovered"
    notices: int = 0
    noticed_at: float = 0.0
    pause: float = 0.0
    news: int | None = None  # the member that the next update is about
    opening: Figures | None = None
    timeline: Timeline = msgspec.field(default_factory=Timeline)

    @property
    def opened_at(self) -> float:
        return math.nan if self.opened is None else self.opened

    @property
    def troubled(self) -> list[int]:
        return [slot for slot, until in self.members.items() if until is None]

    @property
    def update_at(self) -> float:
        return math.inf if self.news is None else self.noticed_at + self.pause

    def next_due(self) -> float:
        return min([self.update_at, *(t for t in self.members.values() if t is not None)])

    def add_affected(self, arms: Iterable[str]) -> None:
        for name in arms:
            if name not in self.affected and self.affected_bytes < _ARMS_BYTES:
                self.affected[name] = None
                self.affected_bytes += len(msgspec.json.encode(name)) + 1

    def set_back(self, now: float) -> None:
        """Times far ahead can only have come from a clock that was wrong."""
        self.joined, self.noticed_at = min(self.joined, now), min(self.noticed_at, now)
        if self.opened is not None and self.opened > now + TOGETHER:
            self.opened = now
        for slot, until in self.members.items():
            if until is not None and until > now + 2 * _LONGEST_WAIT:
                self.members[slot] = now

    def end(self, name: str, sentence: str, reason: Resolution) -> None:
        """The incident's reason is the gravest of its members', and that ending is always told."""
        graver = _GRAVITY[reason] > _GRAVITY[self.reason]
        if len(self.endings) < _ENDINGS or name in self.endings or graver:
            self.endings[name] = sentence
        if graver:
            self.reason = reason

    def notice(
        self, experiment: str, arms: list[str], summary: str, now: float, at: float
    ) -> IncidentOpened | IncidentUpdated:
        """Return the opening, or else an update. `at` is the event time, or NaN."""
        self.arms, self.summary, self.news = arms, summary, None
        self.add_affected(arms)
        close = self.notices and now - self.noticed_at < 2 * _LONGEST_PAUSE
        self.pause = min(max(2 * self.pause, _FIRST_PAUSE), _LONGEST_PAUSE) if close else 0.0
        self.notices, self.noticed_at = self.notices + 1, now
        return (IncidentOpened if self.notices == 1 else IncidentUpdated)(
            id=event_id("incident", self.id, self.notices),
            experiment=experiment,
            incident=self.id,
            arms=list(arms),
            at=moment(at),
            summary=summary,
        )

    def resolution(self, experiment: str, summary: str, at: float) -> IncidentResolved:
        return IncidentResolved(
            id=event_id("incident.resolved", self.id),
            experiment=experiment,
            incident=self.id,
            arms=list(self.affected),
            at=moment(at),
            summary=summary,
            reason=self.reason,
        )


def relapse_wait(now: float, lasted: float, least: float = 0.0) -> float:
    """Return until when to wait. Longer troubles wait longer, so that flapping is one incident."""
    wait = min(max(lasted / 2, min(2.5 * lasted, 0.75 * HOUR), least), _LONGEST_WAIT)
    if wait <= 0.0:
        return now
    step = 2.0 ** math.floor(math.log2(wait / 16))  # so that many arms are let go together
    return float(math.ceil((now + wait) / step) * step)


def fitting(names: Iterable[str]) -> list[str]:
    kept, size = list[str](), 0
    for name in names:
        size += len(msgspec.json.encode(name)) + 1
        if size > _ARMS_BYTES and kept:
            break
        kept.append(name)
    return kept
