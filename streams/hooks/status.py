"""What the hooks tell the metrics and the API."""

from dataclasses import dataclass, field
from enum import StrEnum

import msgspec

from streams.events import Event


class Failure(StrEnum):
    """Why an attempt failed. A closed list, so that every counter can start at zero."""

    TIMEOUT = "timeout"
    UNREACHABLE = "unreachable"
    THROTTLED = "throttled"
    REFUSED = "refused"  # for good: the same event would be refused again
    ERROR = "error"


@dataclass(slots=True)
class HookStatus:
    """The counters start at zero with the process. The rest describes the stored outbox."""

    delivered: int = 0
    failures: dict[Failure, int] = field(default_factory=lambda: dict.fromkeys(Failure, 0))
    problem: str | None = None  # why the last attempt failed, if it did
    skipped: int = 0  # incidents of a backlog that were over before anyone could be told
    dropped: int = 0  # dead letters pushed out by newer ones
    waiting: int = 0
    oldest_waiting: float | None = None  # when it was queued, in epoch seconds
    dead_letters: int = 0


class DeadLetter(msgspec.Struct, frozen=True):
    hook: str
    event: Event
    reason: str
