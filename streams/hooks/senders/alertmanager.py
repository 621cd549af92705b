"""Events as alerts. Alertmanager keeps none across a restart, so they are posted repeatedly."""

import itertools
import threading
import time
from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from streams.config.hooks import AlertmanagerHook
from streams.events import (
    Change,
    Event,
    IncidentOpened,
    IncidentResolved,
    event_id,
    moment,
    sentence,
)
from streams.hooks.records import OutboxRecords, StoredTable
from streams.hooks.senders.http import HttpSender

_LEASE_SECONDS = 900.0  # an open alert outlives a stopped daemon by this long
_RESOLVED_REPEAT_SECONDS = 300.0  # Alertmanager asks that an ended alert be repeated this long


class _Alert(msgspec.Struct, frozen=True):
    labels: dict[str, str]  # they identify the alert, so a change of settings leaves them alone
    annotations: dict[str, str]
    started: float
    over: float | None  # when it ended; changes and verdicts end as soon as they happen
    accepted: float | None = None  # when Alertmanager first took it


class AlertmanagerSender(HttpSender):
    batch = 100

    def __init__(self, name: str, hook: AlertmanagerHook, records: OutboxRecords) -> None:
        super().__init__(hook)
        base = self._url.path.rstrip("/").removesuffix("/api/v2/alerts")
        self._url = self._url.copy_with(path=f"{base}/api/v2/alerts")
        self._hook = hook
        self._lock = threading.Lock()
        self._alerts = StoredTable(records, "alerts", name, _Alert)
        self._next_repeat = 0.0

    def send(self, events: Sequence[Event]) -> None:
        with self._lock:
            for event in events:
                self._record(event)
        self._post_alerts(map(_key, events))

    def repeat_due(self) -> bool:
        return bool(self._alerts) and time.monotonic() >= self._next_repeat

    def repeat(self) -> None:
        self._next_repeat = time.monotonic() + self._hook.repeat_seconds
        with self._lock:
            keys = iter(list(self._alerts.items))
        while some := list(itertools.islice(keys, self.batch)):
            self._post_alerts(some)

    def on_dead_letter(self, event: Event) -> None:
        """An open incident still fires once Alertmanager is back; a resolved one must not."""
        with self._lock:
            if isinstance(event, IncidentOpened):
                self._record(event)
            else:
                self._alerts.remove(_key(event))

    def _record(self, event: Event) -> None:
        key = _key(event)
        known = self._alerts.items.get(key)
        if isinstance(event, IncidentResolved):
            if known and known.over is None:
                annotations = known.annotations | {"resolution": event.summary}
                self._alerts.put(key, replace(known, annotations=annotations, over=time.time()))
        elif known is None or (isinstance(event, IncidentOpened) and known.over is not None):
            self._alerts.put(key, _alert(event, self._hook.labels))

    def _post_alerts(self, keys: Iterable[str]) -> None:
        now = time.time()
        with self._lock:
            alerts = {key: self._alerts.items[key] for key in keys if key in self._alerts.items}
        if not alerts:
            return
        body = msgspec.json.encode([self._posted(alert, now) for alert in alerts.values()])
        self._post(self._url, body)
        with self._lock:
            for key, alert in alerts.items():
                if self._end(alert, now) + _RESOLVED_REPEAT_SECONDS < now:
                    self._alerts.remove(key)
                elif alert.accepted is None and key in self._alerts.items:
                    self._alerts.put(key, replace(alert, accepted=now))

    def _end(self, alert: _Alert, now: float) -> float:
        if alert.over is None:
            return now + _LEASE_SECONDS
        # An alert that ends before its group is next flushed notifies nobody.
        return max(alert.over, (alert.accepted or now) + self._hook.min_firing_seconds)

    def _posted(self, alert: _Alert, now: float) -> dict[str, object]:
        return {
            "labels": alert.labels,
            "annotations": alert.annotations,
            "startsAt": moment(alert.started),
            "endsAt": moment(self._end(alert, now)),
        }


def _key(event: Event) -> str:
    if isinstance(event, IncidentOpened | IncidentResolved):
        return event_id(event.experiment, event.incident)
    return event.id


def _alert(event: Event, extra: dict[str, str]) -> _Alert:
    now = time.time()
    labels = {"experiment": event.experiment} | extra
    annotations = {"summary": sentence(event)}
    if isinstance(event, IncidentOpened):
        own = {"alertname": "RearmIncident", "incident": event.incident, "severity": "critical"}
        started = min(event.at.timestamp(), now) if event.at else now
        return _Alert(own | labels, annotations | {"arms": ", ".join(event.arms)}, started, None)
    name = "RearmChange" if isinstance(event, Change) else "RearmVerdict"
    own = {"alertname": name, "event": event.id, "severity": "info"}
    return _Alert(own | labels, annotations, now, now)
