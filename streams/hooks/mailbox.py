"""One hook's events: those that wait, in order, and those that could not be delivered."""

import dataclasses
import itertools
import logging
import threading
import time
from collections.abc import Callable, Sequence

import msgspec

from streams.events import Event, IncidentOpened, IncidentResolved
from streams.hooks.shelf import Journal, Shelf
from streams.hooks.status import DeadLetter, Failure, HookStatus

log = logging.getLogger(__name__)


class Letter(msgspec.Struct, frozen=True, omit_defaults=True):
    number: int
    event: Event
    queued: float
    hold: float = 0.0  # seconds that an opening from a backlog waits for its resolution
    reason: str = ""  # why it is dead

    @property
    def key(self) -> str:
        return f"{self.number:016d}"


class Mailbox:
    """Filled by the shard's thread, emptied by the courier's and read by any.

    Letters are delivered or die only at the head of the queue. So every dead letter is older than
    every waiting one, and sending them again keeps the order.
    """

    def __init__(self, hook: str, journal: Journal, limit: int) -> None:
        self.hook = hook
        self.on_death: Callable[[Event], None] = lambda event: None
        self._limit = limit
        self._changed = threading.Condition()
        self._counts = HookStatus()
        self._closed = False
        self._waiting = Shelf(journal, "waiting", hook, Letter)
        self._dead = Shelf(journal, "dead", hook, Letter)
        self._newest = int(max([*self._waiting.items, *self._dead.items], default=0))
        self._sealed = self._durable = self._newest
        self._held: dict[str, tuple[Letter, float]] = {}  # by incident, with the end of the hold
        for letter in self._waiting.items.values():
            self._hold(letter)
        self._dead_openings = {_opens(letter) for letter in self._dead.items.values()}

    # The shard's side.

    def add(self, event: Event, hold: float = 0.0) -> None:
        with self._changed:
            self._newest += 1
            letter = Letter(self._newest, event, time.time(), hold)
            self._waiting.put(letter.key, letter)
            self._hold(letter)
            self._bury(lambda _: len(self._waiting) > self._limit, "the outbox was full")

    def cancel(self, resolution: IncidentResolved) -> bool:
        """Take back the incident's opening, if that is still held."""
        with self._changed:
            if resolution.incident not in self._held:
                return False
            letter, _ = self._held.pop(resolution.incident)
            self._waiting.remove(letter.key)
            self._counts.skipped += 1
            self._changed.notify()
        log.info("hook %s: not sent, since it is already over: %r", self.hook, resolution.summary)
        return True

    def end_holds(self, until: float) -> bool:
        """End the holds that are due by this monotonic time, and say whether there were any."""
        with self._changed:
            due = list(itertools.takewhile(lambda held: held[1] <= until, self._held.values()))
            for letter, _ in due:
                del self._held[_opens(letter)]
                self._waiting.put(letter.key, Letter(letter.number, letter.event, letter.queued))
                # Not before a checkpoint: held again after a crash, a sent opening could be
                # cancelled, and its resolution would never follow it.
                self._sealed = min(self._sealed, letter.number - 1)
                self._durable = min(self._durable, self._sealed)
            return bool(due)

    def seal(self) -> None:
        """A checkpoint is about to save the letters as they are now."""
        self._sealed = self._newest

    def release(self, published: int) -> None:
        """That checkpoint is durable, along with so many events that it published itself."""
        with self._changed:
            self._durable = self._sealed
            self._counts.delivered += published
            self._changed.notify()

    def abandon(self, reason: str) -> None:
        with self._changed:
            self._bury(lambda _: True, reason)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    # The courier's side.

    def next(self, most: int, timeout: float) -> list[Letter]:
        """Wait for letters that may be sent. They stay in the queue until they are settled."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._ready(1), timeout)
            return [] if self._closed else self._ready(most)

    def delivered(self, letters: Sequence[Letter]) -> None:
        with self._changed:
            self._counts.delivered += len(letters)
            for letter in letters:
                if letter is not self._waiting.first():
                    continue  # it has died meanwhile, or must now follow older letters once more
                event = letter.event
                if isinstance(event, IncidentResolved) and event.incident in self._dead_openings:
                    # Sent again alone, the opening would never be resolved.
                    self._keep_dead(letter, "delivered, and kept to follow its opening")
                self._waiting.remove(letter.key)

    def failed(self, failure: Failure) -> None:
        with self._changed:
            self._counts.failures[failure] += 1

    def refused(self, letters: Sequence[Letter], reason: str) -> None:
        with self._changed:
            self._bury(lambda letter: letter in letters, reason)

    def expire(self, before: float, reason: str) -> None:
        with self._changed:
            self._bury(lambda letter: letter.queued < before, reason)

    # Any thread.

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
            letters = list(self._dead.items.values())
        return [DeadLetter(self.hook, letter.event, letter.reason) for letter in letters]

    def resend(self) -> int:
        with self._changed:
            for key, letter in reversed(self._dead.items.items()):
                self._waiting.put(key, Letter(letter.number, letter.event, time.time()))
                self._waiting.items.move_to_end(key, last=False)
            self._changed.notify()
            return self.discard()

    def discard(self) -> int:
        with self._changed:
            keys = list(self._dead.items)
            for key in keys:
                self._dead.remove(key)
            self._dead_openings.clear()
            return len(keys)

    # With the lock held.

    def _ready(self, most: int) -> list[Letter]:
        queue = itertools.islice(self._waiting.items.values(), most)
        return list(itertools.takewhile(self._may_go, queue))

    def _may_go(self, letter: Letter) -> bool:
        return not letter.hold and letter.number <= self._durable

    def _hold(self, letter: Letter) -> None:
        if letter.hold:
            self._held[_opens(letter)] = (letter, time.monotonic() + letter.hold)

    def _bury(self, doomed: Callable[[Letter], bool], reason: str) -> None:
        while (letter := self._waiting.first()) and doomed(letter):
            if not self._dead:
                log.error("hook %s: events are becoming dead letters: %s", self.hook, reason)
            self._keep_dead(letter, reason)
            self._waiting.remove(letter.key)
            self._held.pop(_opens(letter), None)
            self.on_death(letter.event)

    def _keep_dead(self, letter: Letter, reason: str) -> None:
        self._dead.put(letter.key, Letter(letter.number, letter.event, letter.queued, 0, reason))
        self._dead_openings.add(_opens(letter))
        while len(self._dead) > self._limit and (oldest := self._dead.first()):
            self._dead.remove(oldest.key)
            self._dead_openings.discard(_opens(oldest))
            self._counts.dropped += 1
            if self._counts.dropped.bit_count() == 1:  # at 1, 2, 4, 8...
                log.error(
                    "hook %s: %d dead letters dropped so far, to stay within limits.outbox_events",
                    self.hook,
                    self._counts.dropped,
                )


def _opens(letter: Letter) -> str:
    """Name the incident that the letter opens, if it opens one."""
    return letter.event.incident if isinstance(letter.event, IncidentOpened) else ""
