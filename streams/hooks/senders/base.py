"""What a worker asks of a sender, and the forms in which senders pass an event on."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import msgspec

from streams.events import Event
from streams.hooks.status import Failure
from streams.state.base import Message


class DeliveryError(Exception):
    """An attempt failed. The text is logged and stored, so it never quotes a URL or a header."""

    def __init__(self, failure: Failure, detail: str, retry_after: float = 0.0) -> None:
        super().__init__(detail)
        self.failure = failure
        self.retry_after = retry_after
        self.answer = ""  # the receiver's own words, redacted; shown by `hooks test` and not logged

    @classmethod
    def from_status(cls, status: int, retry_after: float = 0.0) -> "DeliveryError":
        # 401, 403 and 404 are retried: they concern the receiver, which may be being deployed.
        failure = Failure.REFUSED if status in (400, 410, 413, 415, 422) else Failure.ERROR
        return cls(Failure.THROTTLED if status == 429 else failure, f"HTTP {status}", retry_after)


class Sender(ABC):
    """Used by its worker's thread, except for `on_dead_letter` and `interrupt`."""

    batch = 1  # the most events that one call of `send` takes

    @abstractmethod
    def send(self, events: Sequence[Event]) -> None:
        """Try once to deliver all of the events, or raise `DeliveryError`."""

    def repeat_due(self) -> bool:
        return False

    def repeat(self) -> None:  # noqa: B027
        """Send open alerts again, as Alertmanager needs, or raise `DeliveryError`."""

    def on_dead_letter(self, event: Event) -> None:  # noqa: B027
        """Learn that the event has become a dead letter. Must not block."""

    def interrupt(self) -> None:  # noqa: B027
        """Stop any work that would outlive the process, such as a child process."""

    def close(self) -> None:  # noqa: B027
        """Free connections, after the last `send`."""


def message(topic: str, event: Event) -> Message:
    """Keyed by experiment, so that each experiment's events stay in order."""
    return Message(topic, event.experiment.encode(), msgspec.json.encode(event))
