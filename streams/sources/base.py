"""What the daemon asks of a live source of events."""

from dataclasses import dataclass
from typing import Protocol

from streams.batch import Records


@dataclass(slots=True)
class SourceStatus:
    """Written by the source, read by any thread."""

    connected: bool = False
    caught_up: bool = False  # what is left to read is recent traffic, not a backlog
    lag_events: int | None = None
    lag_bytes: int | None = None
    open_transaction_seconds: float | None = None  # for how long one has kept records unreadable
    lost_events: int = 0  # gone from the source before they were read
    problem: str | None = None  # why it is not connected


class Source(Protocol):
    """Used by one thread. Building a source does no I/O."""

    status: SourceStatus

    def open(self, position: bytes | None) -> None:
        """Go on from what `position` returned before, or start afresh. Does not wait."""

    def poll(self, timeout: float) -> Records | None:
        """Return the next messages, or None after `timeout` seconds.

        A source that is down sets `status`, logs it and keeps returning None. One that cannot go
        on without losing or repeating events raises `FatalError`.
        """

    def position(self) -> bytes:
        """Describe the place just after the last message that `poll` returned."""

    def close(self) -> None: ...
