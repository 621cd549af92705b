"""Plain sentences to any service that apprise knows: Slack, PagerDuty, mail and the rest."""

import logging
import re
import time
from collections.abc import Sequence

import apprise

from streams.config.hooks import AppriseHook, revealed
from streams.errors import UsageError
from streams.events import Event, IncidentEvent, PagingEvent, sentence
from streams.hooks.records import OutboxRecords
from streams.hooks.senders.base import DeliveryError, Sender
from streams.hooks.senders.on_call import OnCall
from streams.hooks.status import Failure

# Its messages quote parts of the URL, which are the secrets.
logging.getLogger("apprise").propagate = False

_TYPES = {
    "incident.opened": apprise.NotifyType.FAILURE,
    "incident.updated": apprise.NotifyType.FAILURE,
    "incident.resolved": apprise.NotifyType.SUCCESS,
}
_LONG_SENTENCE = 2_000
_MENTION = re.compile(r"@(?=everyone|here|channel|all|room)|(?<=<)@")
_STATUS = re.compile(r"error=(\d{3})\b")


class AppriseSender(Sender):
    def __init__(self, name: str, hook: AppriseHook, records: OutboxRecords) -> None:
        # Send in this hook's thread: apprise's pool is shared by all hooks, and delays the exit.
        inline = apprise.AppriseAsset(async_mode=False, service_timeout=0)
        self._service = apprise.Apprise.instantiate(revealed(hook.url), inline)
        if self._service is None:
            raise UsageError("`url` is not one that apprise understands")
        self._apprise = apprise.Apprise(self._service, inline)
        self._timeout = hook.timeout_seconds
        self._service.socket_connect_timeout = self._service.socket_read_timeout = self._timeout
        self._on_call = OnCall.of(self._service, name, hook, records)
        if not self._on_call:
            # Services limit the rate of messages, so events that queue up share one if it has room.
            self.batch = max(1, min(20, self._service.body_maxlen // _LONG_SENTENCE))

    def send(self, events: Sequence[Event]) -> None:
        if self._on_call:
            (event,) = events
            self._on_call.send(event, lambda: self._notify(events))
        else:
            self._notify(events)

    def _notify(self, events: Sequence[Event]) -> None:
        first = events[0]
        title = f"{first.type.replace('.', ' ')} in {first.experiment}"
        worst = next((event for event in events if isinstance(event, PagingEvent)), first)
        started = time.monotonic()
        with self._apprise.notify(
            title=f"rearm: {_inert(title) if len(events) == 1 else f'{len(events)} events'}",
            body="\n".join(_inert(_line(event)) for event in events),
            body_format=apprise.NotifyFormat.TEXT,  # has apprise escape it for each service
            notify_type=_TYPES.get(worst.type, apprise.NotifyType.INFO),
        ) as result:
            if not result:
                raise self._error(result, time.monotonic() - started)

    def close(self) -> None:
        if self._on_call:
            self._on_call.close()

    def _error(self, result: apprise.AppriseResult, seconds: float) -> DeliveryError:
        # The status of an HTTP service appears only in the call's log.
        for entry in result.logs():
            if status := _STATUS.search(entry.message):
                return DeliveryError.from_status(int(status[1]))
        failure = Failure.TIMEOUT if seconds >= self._timeout else Failure.ERROR
        return DeliveryError(failure, f"could not notify {self._service.service_name}")


def _line(event: Event) -> str:
    url = isinstance(event, IncidentEvent) and event.url
    return f"{sentence(event)} {url}" if url else sentence(event)


def _inert(text: str) -> str:
    """Remove line breaks from names, and break up their mentions with a zero-width space."""
    return _MENTION.sub("@\u200b", "".join(c if c.isprintable() else " " for c in text))
