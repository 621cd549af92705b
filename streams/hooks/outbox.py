"""A shard's outgoing events, from the engine through a checkpoint to each hook's worker."""

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import asdict

from streams.config.hooks import Hook, KafkaHook
from streams.config.section import Secret, Section
from streams.config.settings import Settings
from streams.events import Event, IncidentResolved, PagingEvent
from streams.hooks.queue import HookQueue
from streams.hooks.records import OutboxRecords
from streams.hooks.senders import make_sender
from streams.hooks.senders.base import message
from streams.hooks.status import DeadLetter, HookStatus
from streams.hooks.worker import DeliveryWorker
from streams.names import folded
from streams.state.base import Checkpoint, Checkpointed, Message

OLD_SECONDS = 900.0  # an opening or update that is older than this comes from a backlog
_CLOSING_SECONDS = 1.0


class Outbox(Checkpointed):
    """One thread calls `restore` and `start`, then `add`, `pending` and `committed`, then `close`.

    The methods about status and dead letters are for any thread.

    `can_publish` says whether the next checkpoint can write to a topic in its own transaction. If
    not, a `kafka` hook's events wait in its queue like any other's, so that no checkpoint fails.
    """

    def __init__(self, settings: Settings, can_publish: Callable[[str], bool]) -> None:
        self._settings = settings
        self._can_publish = can_publish
        self._records = OutboxRecords()
        self._queues = {name: self._new_queue(name) for name in settings.hooks}
        self._experiments = _experiments(settings)
        self._secrets: list[str] = []  # with which the senders were made
        self._workers: list[DeliveryWorker] = []
        self._messages: list[tuple[str, Message]] = []  # each with its hook
        self._publishing: Counter[str] = Counter()  # by hook, until a checkpoint is committed
        self._caught_up = False
        self.urgent = False  # events wait for a checkpoint

    def restore(self, records: Mapping[str, bytes]) -> None:
        self._records.restore(records)
        self._open_queues()

    def reload(self, settings: Settings) -> None:
        """If the hooks or their secrets have changed, start them again as a restart would."""
        if (settings.hooks, _secrets(settings.hooks)) == (self._settings.hooks, self._secrets):
            return
        self.close()
        queues, self._records = self._queues, self._records.successor()
        self._settings, self._experiments = settings, _experiments(settings)
        self._open_queues()
        for name in self._queues.keys() & queues.keys():
            self._queues[name].follow(queues[name])
        self.start()
        self.urgent = True

    def _open_queues(self) -> None:
        removed = sorted(self._records.hooks() - set(self._settings.hooks))
        self._queues = {name: self._new_queue(name) for name in [*self._settings.hooks, *removed]}
        for name in removed:
            self._queues[name].dead_letter_all("the hook was removed from the settings")

    def start(self) -> None:
        self._workers = [
            DeliveryWorker(
                hook, self._queues[name], make_sender(name, self._settings, self._records)
            )
            for name, hook in self._settings.hooks.items()
        ]
        self._secrets = _secrets(self._settings.hooks)
        self._records.delete_unclaimed()  # those of senders that are no longer in the settings
        for worker in self._workers:
            worker.start()

    def close(self) -> None:
        """Stop sending. A checkpoint after this keeps delivered events from being sent again."""
        for worker in self._workers:
            worker.stop()
        deadline = time.monotonic() + _CLOSING_SECONDS
        for worker in self._workers:
            worker.join(deadline - time.monotonic())

    def add(self, events: Sequence[Event], *, caught_up: bool) -> None:
        # The batch with which the source catches up still belongs to the backlog.
        live, self._caught_up = caught_up and self._caught_up, caught_up
        for name, hook in self._settings.hooks.items():
            for event in events:
                self._route(name, hook, event, live)
            self.urgent |= self._queues[name].end_holds(math.inf if caught_up else time.monotonic())

    def pending(self, whole: bool = False) -> Checkpoint:
        messages, self._messages = self._messages, []
        self._publishing.update(name for name, _ in messages)
        for queue in self._queues.values():
            queue.begin_checkpoint()
        self.urgent = False
        return Checkpoint(self._records.take(whole), [sent for _, sent in messages])

    def committed(self) -> None:
        for name, queue in self._queues.items():
            queue.end_checkpoint(self._publishing.pop(name, 0))

    def status(self) -> dict[str, HookStatus]:
        return {name: queue.status() for name, queue in self._queues.items()}

    def dead_letters(self, hook: str | None = None) -> list[DeadLetter]:
        return [letter for queue in self._named(hook) for letter in queue.dead_letters()]

    def resend(self, hook: str | None = None) -> int:
        """Queue dead letters again, except those of hooks that are no longer in the settings."""
        return sum(
            queue.resend() for queue in self._named(hook) if queue.hook in self._settings.hooks
        )

    def discard(self, hook: str | None = None) -> int:
        return sum(queue.discard() for queue in self._named(hook))

    def _new_queue(self, name: str) -> HookQueue:
        return HookQueue(name, self._records, self._settings.limits.outbox_events)

    def _named(self, hook: str | None) -> list[HookQueue]:
        return [queue for name, queue in self._queues.items() if hook in (None, name)]

    def _route(self, name: str, hook: Hook, event: Event, live: bool) -> None:
        queue = self._queues[name]
        if isinstance(event, IncidentResolved) and queue.cancel(event):
            return
        if not self._wants(name, hook, event):
            return
        # An event in the checkpoint would overtake those that wait in the queue.
        if isinstance(hook, KafkaHook) and self._can_publish(hook.topic) and queue.is_empty():
            self._messages.append((name, message(hook.topic, event)))
        else:
            queue.add(event, hook.catch_up_seconds if _may_be_over(event, live) else 0)
        self.urgent = True

    def _wants(self, name: str, hook: Hook, event: Event) -> bool:
        only = self._experiments.get(name)
        return hook.takes(event.type) and (only is None or folded(event.experiment) in only)


def _experiments(settings: Settings) -> dict[str, set[str]]:
    """Return the folded names of the experiments of each hook that does not take all."""
    return {
        name: set(map(folded, hook.experiments))
        for name, hook in settings.hooks.items()
        if hook.experiments is not None
    }


def _secrets(value: object) -> list[str]:
    """Reveal every secret within some settings."""
    if isinstance(value, Secret):
        return [value.reveal()]
    if isinstance(value, Section):
        value = asdict(value)
    inner = value.values() if isinstance(value, dict) else ()
    return [secret for each in inner for secret in _secrets(each)]


def _may_be_over(event: Event, live: bool) -> bool:
    """Whether this is a page from a backlog, which may also hold the incident's resolution."""
    if not isinstance(event, PagingEvent):
        return False
    return not live if event.at is None else event.at.timestamp() < time.time() - OLD_SECONDS
