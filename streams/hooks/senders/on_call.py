"""apprise's on-call services, which keep an alert open until it is closed under the same key.

Left alone, apprise takes that key from the URL or from the message's title. All incidents would
then share one alert, or a resolution would name an alert that was never opened.

A message under the key of an open alert is only added to its log, and notifies nobody. So each
update of an incident opens a further alert, and the resolution closes them all.
"""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from apprise import NotifyType
from apprise.plugins import jira, opsgenie

from streams.config.hooks import AppriseHook, HttpHook
from streams.errors import UsageError
from streams.events import (
    Event,
    IncidentOpened,
    IncidentResolved,
    IncidentUpdated,
    OverrideEvent,
    sentence,
)
from streams.hooks.records import OutboxRecords, StoredTable
from streams.hooks.senders.base import DeliveryError
from streams.hooks.senders.http import HttpSender

# The attribute that holds an alert's key, by apprise plugin.
_KEY_ATTRIBUTES = {
    "amonit": "alias",
    "firehydrant": "dedup",
    "goalert": "dedup",
    "ilert": "dedup",
    "incidentio": "dedup",
    "jira": "alias",
    "opsgenie": "alias",
    "opsimate": "dedup",
    "pagerduty": "dedup",
    "pagertree": "thirdparty",
    "signl4": "external_id",
    "splunk": "entity_id",
    "squadcast": "dedup",
    "teampager": "dedup",
}
_WITH_DETAILS = ("jira", "opsgenie", "pagerduty")  # their alerts have pairs of key and value
_OPSGENIE_APIS = {"opsgenie": opsgenie.OPSGENIE_API_LOOKUP, "jira": jira.JIRA_API_LOOKUP}


class OnCall:
    """Sets up a plugin so that each incident opens and closes alerts of its own."""

    def __init__(self, service: Any, name: str, hook: AppriseHook, records: OutboxRecords) -> None:
        self._service, plugin = service, _plugin(service)
        self._key_attribute = _KEY_ATTRIBUTES[plugin]
        self._details = dict(service.details) if plugin in _WITH_DETAILS else None  # the URL's
        self._clickable = plugin == "pagerduty" and not service.click  # a link in the URL wins
        self._resolver: OpsgenieResolver | None = None  # sends resolutions in the plugin's place
        self._resolves = hook.takes("incident.resolved")
        # The keys of the alerts that updates have opened, by incident.
        self._updates = StoredTable(records, "updates", name, list[str])
        # These override options of the URL that would keep an alert from opening or closing.
        service.action = "map"
        if plugin == "splunk":
            service.mapping[NotifyType.SUCCESS] = "RECOVERY"
        elif plugin == "signl4":
            service.status = None
        elif plugin in _OPSGENIE_APIS:
            service.action = "new"  # "map" makes a verdict a note on no alert, and sends nothing
            url = _OPSGENIE_APIS[plugin][service.region_name]
            self._resolver = OpsgenieResolver(url, service.apikey, hook.timeout_seconds)

    @classmethod
    def of(
        cls, service: Any, name: str, hook: AppriseHook, records: OutboxRecords
    ) -> "OnCall | None":
        """Return None for a service that only shows messages. Refuse one that cannot resolve."""
        if _cannot_resolve(service) and hook.takes("incident.resolved"):
            raise UsageError(
                f"apprise cannot close an alert in {service.service_name}, so a resolution would "
                "page again. Use a hook of type alertmanager, or close alerts by hand and set "
                'events = ["incident.opened"]'
            )
        return cls(service, name, hook, records) if _plugin(service) in _KEY_ATTRIBUTES else None

    def send(self, event: Event, notify: Callable[[], None]) -> None:
        """Open the event's alert, or close those of its incident. `notify` calls the plugin."""
        if isinstance(event, OverrideEvent):  # any message here would page
            return
        if isinstance(event, IncidentResolved):
            self._resolve(event, notify)
            return
        key = _alert_key(event)
        if isinstance(event, IncidentUpdated) and self._resolves:
            # Stored first, since an attempt that times out may still have opened the alert.
            keys = self._updates.items.get(event.incident, [])
            if key not in keys:
                self._updates.put(event.incident, [*keys, key])
        self._send_to(key, event, notify)

    def close(self) -> None:
        if self._resolver:
            self._resolver.close()

    def _resolve(self, event: IncidentResolved, notify: Callable[[], None]) -> None:
        errors = []
        for key in [_alert_key(event), *self._updates.items.get(event.incident, [])]:
            try:
                self._send_to(key, event, notify)
            except DeliveryError as error:  # one alert that cannot be closed leaves no other open
                errors.append(error)
        if errors:
            raise errors[0]
        self._updates.remove(event.incident)

    def _send_to(self, key: str, event: Event, notify: Callable[[], None]) -> None:
        if self._resolver and isinstance(event, IncidentResolved):
            self._resolver.alias = key
            self._resolver.send([event])
        else:
            setattr(self._service, self._key_attribute, key)
            if self._details is not None:
                self._service.details = (event.labels or {}) | self._details
            if self._clickable:
                self._service.click = getattr(event, "url", None) or None
            notify()


class OpsgenieResolver(HttpSender):
    """Closes an alert by its alias, in Opsgenie or in Jira Service Management, which has its API.

    apprise closes only by ids that it keeps in memory. Without one it sends nothing, and succeeds.
    """

    alias = ""  # of the alert that `send` closes

    def __init__(self, url: str, api_key: str, timeout: float) -> None:
        login = f"GenieKey {api_key}"
        super().__init__(
            HttpHook(url=url, headers={"authorization": login}, timeout_seconds=timeout)
        )

    def send(self, events: Sequence[Event]) -> None:
        (event,) = events
        path = f"{self._url.path.rstrip('/')}/{self.alias}/close"
        url = self._url.copy_with(path=path, params={"identifierType": "alias"})
        self._post(url, msgspec.json.encode({"source": "rearm", "note": sentence(event)}))


def _plugin(service: Any) -> str:
    return type(service).__module__.rpartition(".")[2]


def _cannot_resolve(service: Any) -> bool:
    plugin = _plugin(service)
    return plugin in ("spike", "xmatters") or (plugin == "betterstack" and service.mode != "logs")


def _alert_key(event: Event) -> str:
    incident = isinstance(event, IncidentOpened | IncidentResolved) and event.incident
    return f"rearm-{incident or event.id}"
