"""Events as alerts. Alertmanager keeps none across a restart, so they are posted repeatedly.

Alertmanager notifies of a new set of labels, and not of changed annotations. So each update of an
incident is a further alert. The earlier ones stay, since their end would read as a recovery.
"""

import itertools
import threading
import time
from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from streams.config.hooks import AlertmanagerHook
from streams.events import (
    Event,
    IncidentEvent,
    IncidentResolved,
    IncidentUpdated,
    PagingEvent,
    event_id,
    moment,
    sentence,
)
from streams.experiments.segments import for_prometheus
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
        # The keys of each incident's alerts, by its id alone: the settings can respell a name.
        self._groups: dict[str, set[str]] = {}
        for key in self._alerts.items:
            self._groups.setdefault(self._group(key), set()).add(key)
        self._next_repeat = 0.0

    def send(self, events: Sequence[Event]) -> None:
        with self._lock:
            for event in events:
                self._record(event)
            keys = [key for event in events for key in self._related(event)]
        self._post_alerts(keys)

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
            if isinstance(event, PagingEvent):
                self._record(event)
            else:
                for key in self._related(event):
                    self._remove(key)

    def _record(self, event: Event) -> None:
        key = _key(event)
        known = self._alerts.items.get(key)
        if isinstance(event, IncidentResolved):
            self._amend(event, {"resolution": event.summary}, over=time.time())
        elif known is None or (isinstance(event, PagingEvent) and known.over is not None):
            alert = _alert(event, self._hook.labels)
            if isinstance(event, IncidentUpdated):
                # Reminders then say what is true now, and templates find a common summary.
                self._amend(event, alert.annotations, over=None)
            self._alerts.put(key, alert)
            self._groups.setdefault(self._group(key), set()).add(key)

    def _amend(self, event: Event, annotations: dict[str, str], over: float | None) -> None:
        """Change the open alerts of the event's incident."""
        for key in self._related(event):
            if (alert := self._alerts.items[key]).over is None:
                amended = alert.annotations | annotations
                self._alerts.put(key, replace(alert, annotations=amended, over=over))

    def _related(self, event: Event) -> list[str]:
        """List the keys of all alerts of the event's incident, or else of its own alert."""
        group = event.incident if isinstance(event, IncidentEvent) else event.id
        return sorted(self._groups.get(group, ()))

    def _group(self, key: str) -> str:
        return self._alerts.items[key].labels.get("incident", key)

    def _remove(self, key: str) -> None:
        if key in self._alerts.items:
            group = self._group(key)
            self._alerts.remove(key)
            if others := self._groups.pop(group) - {key}:
                self._groups[group] = others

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
                    self._remove(key)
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
        } | ({"generatorURL": url} if (url := alert.annotations.get("url")) else {})


def _key(event: Event) -> str:
    """Name the event's alert in the state: INCIDENT, INCIDENT.UPDATE or else the event's id."""
    if not isinstance(event, IncidentEvent):
        return event.id
    incident = event_id(event.experiment, event.incident)
    return f"{incident}.{event.id}" if isinstance(event, IncidentUpdated) else incident


def _alert(event: Event, extra: dict[str, str]) -> _Alert:
    now = time.time()
    labels = {"experiment": event.experiment} | for_prometheus(event.labels or {}, extra) | extra
    annotations = {"summary": sentence(event)}
    if isinstance(event, PagingEvent):
        own = {"alertname": "RearmIncident", "incident": event.incident, "severity": "critical"}
        if isinstance(event, IncidentUpdated):
            own["event"] = event.id
        annotations |= {"url": event.url} if event.url else {}
        started = min(event.at.timestamp(), now) if event.at else now
        return _Alert(own | labels, annotations | {"arms": ", ".join(event.arms)}, started, None)
    name = "Rearm" + event.type.partition(".")[0].capitalize()
    own = {"alertname": name, "event": event.id, "severity": "info"}
    return _Alert(own | labels, annotations, now, now)
