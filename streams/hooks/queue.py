"""One hook's events: those that wait, in order, and those that could not be delivered."""

import dataclasses
import itertools
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence

import msgspec

from streams.events import Event, IncidentOpened, IncidentResolved, PagingEvent
from streams.hooks.records import OutboxRecords, StoredTable
from streams.hooks.status import DeadLetter, Failure, HookStatus

log = logging.getLogger(__name__)


class QueuedEvent(msgspec.Struct, frozen=True, omit_defaults=True):
    """Stored as JSON, so the field names are part of the state format."""

    number: int
    event: Event
    queued: float
    hold: float = 0.0  # seconds that a page from a backlog waits for the resolution
    reason: str = ""  # why it became a dead letter

    @property
    def key(self) -> str:
        return f"{self.number:016d}"


@dataclasses.dataclass
class _Hold:
    """The held pages of one incident, oldest first. They are sent or cancelled together."""

    until: float  # monotonic time
    entries: list[QueuedEvent]


class HookQueue:
    """Filled by the shard's thread, emptied by the worker's and read by any.

    An event leaves the queue, delivered or as a dead letter, only from its head. So every dead
    letter is older than every waiting event, and resending them keeps the order.
    """

    def __init__(self, hook: str, records: OutboxRecords, limit: int) -> None:
        self.hook = hook
        self.on_dead_letter: Callable[[Event], None] = lambda event: None
        self._limit = limit
        self._changed = threading.Condition()
        self._counts = HookStatus()
        self._closed = False
        self._waiting = StoredTable(records, "waiting", hook, QueuedEvent)
        self._dead = StoredTable(records, "dead", hook, QueuedEvent)
        self._newest = int(max([*self._waiting.items, *self._dead.items], default=0))
        self._saving = self._newest  # the last number in the checkpoint under way
        self._durable = self._newest  # the last number that is checkpointed, and so may be sent
        self._held: dict[str, _Hold] = {}  # by incident, in the order in which they end
        for entry in self._waiting.items.values():
            self._hold(entry)
        self._dead_pages = Counter(_paged_incident(e.event) for e in self._dead.items.values())

    # For the shard's thread.

    def follow(self, old: "HookQueue") -> None:
        """Take the place of a queue that had the same events."""
        self._counts = old.status()
        self._durable = min(self._durable, old._durable)

    def add(self, event: Event, hold: float = 0.0) -> None:
        with self._changed:
            if held := self._held.get(_paged_incident(event)):
                hold = held.entries[0].hold  # even a recent update must not outlive its opening
            self._newest += 1
            entry = QueuedEvent(self._newest, event, time.time(), hold)
            self._waiting.put(entry.key, entry)
            self._hold(entry)
            self._dead_letter_while(
                lambda _: len(self._waiting) > self._limit, "the outbox was full"
            )

    def cancel(self, resolution: IncidentResolved) -> bool:
        """Take back the incident's held pages, and say whether its opening was among them."""
        with self._changed:
            if resolution.incident not in self._held:
                return False
            entries = self._held.pop(resolution.incident).entries
            for entry in entries:
                self._waiting.remove(entry.key)
            self._counts.skipped += 1
            self._changed.notify()
        log.info("hook %s: not paged, since it is already over: %r", self.hook, resolution.summary)
        return isinstance(entries[0].event, IncidentOpened)

    def end_holds(self, until: float) -> bool:
        """End the holds that are due by this monotonic time, and say whether there were any."""
        with self._changed:
            due = itertools.takewhile(lambda held: held.until <= until, self._held.values())
            entries = [entry for held in due for entry in held.entries]
            for entry in entries:
                self._unhold(entry)
                self._waiting.put(entry.key, QueuedEvent(entry.number, entry.event, entry.queued))
                # The end of the hold must be checkpointed before the page is sent. Otherwise a
                # crash would restore the hold, and the resolution would be dropped as unneeded.
                self._saving = min(self._saving, entry.number - 1)
                self._durable = min(self._durable, self._saving)
            return bool(entries)

    def begin_checkpoint(self) -> None:
        """A checkpoint is about to save the events as they are now."""
        self._saving = self._newest

    def end_checkpoint(self, published: int) -> None:
        """That checkpoint is durable. It wrote `published` events to a topic in its transaction."""
        with self._changed:
            self._durable = self._saving
            self._counts.delivered += published
            self._changed.notify()

    def dead_letter_all(self, reason: str) -> None:
        with self._changed:
            self._dead_letter_while(lambda _: True, reason)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    # For the worker's thread.

    def peek(self, most: int, timeout: float) -> list[QueuedEvent]:
        """Wait for events that may be sent. They stay queued until acknowledged or rejected."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._ready(1), timeout)
            return [] if self._closed else self._ready(most)

    def acknowledge(self, entries: Sequence[QueuedEvent]) -> None:
        with self._changed:
            self._counts.delivered += len(entries)
            for entry in entries:
                if entry is not self._waiting.first():
                    # Meanwhile it became a dead letter, or dead letters were queued ahead of it.
                    # In the second case it is sent again after them, to keep the order.
                    continue
                event = entry.event
                if isinstance(event, IncidentResolved) and self._dead_pages[event.incident]:
                    # Without this, resending the page would leave the incident open for good.
                    self._store_dead_letter(entry, "delivered, and kept to follow its incident")
                self._waiting.remove(entry.key)

    def count_failure(self, failure: Failure, problem: str) -> None:
        with self._changed:
            self._counts.failures[failure] += 1
            self._counts.problem = problem

    def clear_problem(self) -> None:
        self._counts.problem = None

    def reject(self, entries: Sequence[QueuedEvent], reason: str) -> None:
        with self._changed:
            self._dead_letter_while(lambda entry: entry in entries, reason)

    def expire(self, before: float, reason: str) -> None:
        with self._changed:
            self._dead_letter_while(lambda entry: entry.queued < before, reason)

    # For any thread.

    def is_empty(self) -> bool:
        with self._changed:
            return not self._waiting

    def status(self) -> HookStatus:
        with self._changed:
            oldest = self._waiting.first()
            return dataclasses.replace(
                self._counts,
                failures=dict(self._counts.failures),
                waiting=len(self._waiting),
                oldest_waiting=oldest.queued if oldest else None,
                dead_letters=len(self._dead),
            )

    def dead_letters(self) -> list[DeadLetter]:
        with self._changed:
            entries = list(self._dead.items.values())
        return [DeadLetter(self.hook, entry.event, entry.reason) for entry in entries]

    def resend(self) -> int:
        with self._changed:
            for key, entry in reversed(self._dead.items.items()):
                self._waiting.put(key, QueuedEvent(entry.number, entry.event, time.time()))
                self._waiting.items.move_to_end(key, last=False)
            self._changed.notify()
            return self.discard()

    def discard(self) -> int:
        with self._changed:
            keys = list(self._dead.items)
            for key in keys:
                self._dead.remove(key)
            self._dead_pages.clear()
            return len(keys)

    # With the lock held.

    def _ready(self, most: int) -> list[QueuedEvent]:
        queue = itertools.islice(self._waiting.items.values(), most)
        return list(itertools.takewhile(self._may_send, queue))

    def _may_send(self, entry: QueuedEvent) -> bool:
        return not entry.hold and entry.number <= self._durable

    def _hold(self, entry: QueuedEvent) -> None:
        if entry.hold:
            new = _Hold(time.monotonic() + entry.hold, [])
            self._held.setdefault(_paged_incident(entry.event), new).entries.append(entry)

    def _unhold(self, entry: QueuedEvent) -> None:
        if entry.hold:
            incident = _paged_incident(entry.event)
            self._held[incident].entries.remove(entry)
            if not self._held[incident].entries:
                del self._held[incident]

    def _dead_letter_while(self, condition: Callable[[QueuedEvent], bool], reason: str) -> None:
        while (entry := self._waiting.first()) and condition(entry):
            if not self._dead:
                log.error("hook %s: events are becoming dead letters: %s", self.hook, reason)
            self._store_dead_letter(entry, reason)
            self._waiting.remove(entry.key)
            self._unhold(entry)
            self.on_dead_letter(entry.event)

    def _store_dead_letter(self, entry: QueuedEvent, reason: str) -> None:
        self._dead.put(entry.key, QueuedEvent(entry.number, entry.event, entry.queued, 0, reason))
        self._dead_pages[_paged_incident(entry.event)] += 1
        while len(self._dead) > self._limit and (oldest := self._dead.first()):
            self._dead.remove(oldest.key)
            incident = _paged_incident(oldest.event)
            self._dead_pages[incident] -= 1
            if not self._dead_pages[incident]:
                del self._dead_pages[incident]
            self._counts.dropped += 1
            if self._counts.dropped.bit_count() == 1:  # at 1, 2, 4, 8...
                log.error(
                    "hook %s: %d dead letters dropped so far, to stay within limits.outbox_events",
                    self.hook,
                    self._counts.dropped,
                )


def _paged_incident(event: Event) -> str:
    """Name the incident that the event opens or updates, if it does either."""
    return event.incident if isinstance(event, PagingEvent) else ""
