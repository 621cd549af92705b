"""What is kept and shown of an incident. Times are epoch seconds, and rewards in the user's units.

Where events have no times, the daemon's own clock stands in for them.
"""

from typing import Literal, TypeAlias

import msgspec

from streams.events import Resolution

Step: TypeAlias = Literal["opened", "updated", "recovering", "relapsed", "ended", "resolved"]
Condition: TypeAlias = Literal["fallen", "silent", "recovering"]

SHOWN_TROUBLES = 20
# Of a longer timeline, the first entries and the latest are kept.
_FIRST_ENTRIES, _LATEST_ENTRIES = 20, 20


class Entry(msgspec.Struct, frozen=True):
    at: float
    step: Step
    summary: str


class Trouble(msgspec.Struct, frozen=True):
    """One arm's part in an incident, or with no `arm` that of the experiment as a whole."""

    arm: str | None
    condition: Condition
    since: float | None
    trials: float  # since the fall or, while it is recovering, since it came back
    mean: float | None
    expected: float | None
    share: float | None  # of the latest traffic


class Figures(msgspec.Struct, frozen=True):
    """An incident at one moment."""

    summary: str
    arms: list[str]
    cost: float | None  # by how much the sum of rewards has been worse than expected
    troubles: list[Trouble] = []  # the costliest
    counts_failures: bool = True  # every reward is 0 or 1, so the cost is a number of failures


class Timeline(msgspec.Struct):
    entries: list[Entry] = []
    omitted: int = 0

    def add(self, at: float, step: Step, summary: str) -> None:
        """A clock that was set back must not put the entries out of order."""
        self.entries.append(Entry(max([at, *(e.at for e in self.entries[-1:])]), step, summary))
        if len(self.entries) > _FIRST_ENTRIES + _LATEST_ENTRIES:
            del self.entries[_FIRST_ENTRIES]
            self.omitted += 1


class Report(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    experiment: str
    opened_at: float | None  # None only if it opened under 0.1.0, on events without times
    began_at: float | None  # when the first trouble probably started
    resolved_at: float | None = None
    reason: Resolution | None = None
    opening: Figures
    latest: Figures  # now, or at the resolution
    timeline: Timeline
