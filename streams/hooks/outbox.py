"""A shard's outgoing events, from the engine through a checkpoint to each hook's courier."""

import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence

from streams.config.hooks import Hook, KafkaHook
from streams.config.settings import Settings
from streams.events import Event, IncidentOpened, IncidentResolved
from streams.hooks.courier import Courier
from streams.hooks.mailbox import Mailbox
from streams.hooks.senders import make_sender
from streams.hooks.senders.base import message
from streams.hooks.shelf import Journal
from streams.hooks.status import DeadLetter, HookStatus
from streams.state.base import Checkpoint, Checkpointed, Message

OLD_SECONDS = 900.0  # an incident that opened longer ago than this comes from a backlog
_CLOSING_SECONDS = 1.0


class Outbox(Checkpointed):
    """One thread calls `restore` and `start`, then `add`, `pending` and `committed`, then `close`.

    The methods about status and dead letters are for any thread.
    """

    def __init__(self, settings: Settings, *, publishes: bool) -> None:
        self._settings = settings
        self._publishes = publishes
        self._journal = Journal()
        self._mailboxes = {name: self._mailbox(name) for name in settings.hooks}
        self._couriers: list[Courier] = []
        self._messages: list[tuple[str, Message]] = []  # each with its hook
        self._publishing: Counter[str] = Counter()  # by hook, in the checkpoint under way
        self._caught_up = False
        self.urgent = False  # events wait for a checkpoint

    def restore(self, records: Mapping[str, bytes]) -> None:
        self._journal.restore(records)
        removed = sorted(self._journal.hooks() - set(self._settings.hooks))
        self._mailboxes = {name: self._mailbox(name) for name in [*self._settings.hooks, *removed]}
        for name in removed:
            self._mailboxes[name].abandon("the hook was removed from the settings")

    def start(self) -> None:
        self._couriers = [
            Courier(hook, self._mailboxes[name], make_sender(name, self._settings, self._journal))
            for name, hook in self._settings.hooks.items()
        ]
        self._journal.delete_unclaimed()  # the notes of senders that are gone
        for courier in self._couriers:
            courier.start()

    def close(self) -> None:
        """Stop sending. A last checkpoint may follow, and saves repeats after the next start."""
        for courier in self._couriers:
            courier.stop()
        deadline = time.monotonic() + _CLOSING_SECONDS
        for courier in self._couriers:
            courier.join(deadline - time.monotonic())

    def add(self, events: Sequence[Event], *, caught_up: bool) -> None:
        # The poll that catches up is itself the end of the backlog.
        live, self._caught_up = caught_up and self._caught_up, caught_up
        for name, hook in self._settings.hooks.items():
            for event in events:
                self._route(name, hook, event, live)
            self.urgent |= self._mailboxes[name].end_holds(
                math.inf if caught_up else time.monotonic()
            )

    def pending(self, whole: bool = False) -> Checkpoint:
        messages, self._messages = self._messages, []
        self._publishing = Counter(name for name, _ in messages)
        for mailbox in self._mailboxes.values():
            mailbox.seal()
        self.urgent = False
        return Checkpoint(self._journal.take(whole), [sent for _, sent in messages])

    def committed(self) -> None:
        for name, mailbox in self._mailboxes.items():
            mailbox.release(self._publishing.pop(name, 0))

    def status(self) -> dict[str, HookStatus]:
        return {name: mailbox.status() for name, mailbox in self._mailboxes.items()}

    def dead_letters(self, hook: str | None = None) -> list[DeadLetter]:
        return [letter for mailbox in self._named(hook) for letter in mailbox.dead_letters()]

    def resend(self, hook: str | None = None) -> int:
        """Queue dead letters again, except those of hooks that are no longer in the settings."""
        return sum(box.resend() for box in self._named(hook) if box.hook in self._settings.hooks)

    def discard(self, hook: str | None = None) -> int:
        return sum(mailbox.discard() for mailbox in self._named(hook))

    def _mailbox(self, name: str) -> Mailbox:
        return Mailbox(name, self._journal, self._settings.limits.outbox_events)

    def _named(self, hook: str | None) -> list[Mailbox]:
        return [mailbox for name, mailbox in self._mailboxes.items() if hook in (None, name)]

    def _route(self, name: str, hook: Hook, event: Event, live: bool) -> None:
        mailbox = self._mailboxes[name]
        if isinstance(event, IncidentResolved) and mailbox.cancel(event):
            return
        if not _wants(hook, event):
            return
        if self._publishes and isinstance(hook, KafkaHook):
            self._messages.append((name, message(hook.topic, event)))
        else:
            mailbox.add(event, hook.catch_up_seconds if _may_be_over(event, live) else 0)
        self.urgent = True


def _wants(hook: Hook, event: Event) -> bool:
    return event.type in hook.events and (
        hook.experiments is None or event.experiment in hook.experiments
    )


def _may_be_over(event: Event, live: bool) -> bool:
    if not isinstance(event, IncidentOpened):
        return False
    return not live if event.at is None else event.at.timestamp() < time.time() - OLD_SECONDS
