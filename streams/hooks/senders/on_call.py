"""apprise's on-call services, which keep an alert open until it is closed under the same key.

Left alone, apprise takes that key from the URL or from the message's title. All incidents would
then share one alert, or a resolution would name an alert that was never opened.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
from apprise import NotifyType
from apprise.plugins import jira, opsgenie

from streams.config.hooks import AppriseHook, HttpHook
from streams.errors import UsageError
from streams.events import Event, IncidentOpened, IncidentResolved, sentence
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
_OPSGENIE_APIS = {"opsgenie": opsgenie.OPSGENIE_API_LOOKUP, "jira": jira.JIRA_API_LOOKUP}


class OnCall:
    """Sets up a plugin so that each incident opens and closes an alert of its own."""

    def __init__(self, service: Any, hook: AppriseHook) -> None:
        self._service, plugin = service, _plugin(service)
        self._key_attribute = _KEY_ATTRIBUTES[plugin]
        self.resolver: OpsgenieResolver | None = None  # sends resolutions in the plugin's place
        # These override options of the URL that would keep an alert from opening or closing.
        service.action = "map"
        if plugin == "splunk":
            service.mapping[NotifyType.SUCCESS] = "RECOVERY"
        elif plugin == "signl4":
            service.status = None
        elif plugin in _OPSGENIE_APIS:
            service.action = "new"  # "map" makes a verdict a note on no alert, and sends nothing
            url = _OPSGENIE_APIS[plugin][service.region_name]
            self.resolver = OpsgenieResolver(url, service.apikey, hook.timeout_seconds)

    @classmethod
    def of(cls, service: Any, hook: AppriseHook) -> "OnCall | None":
        """Return None for a service that only shows messages. Refuse one that cannot resolve."""
        if _cannot_resolve(service) and "incident.resolved" in hook.events:
            raise UsageError(
                f"apprise cannot close an alert in {service.service_name}, so a resolution would "
                "page again. Use a hook of type alertmanager, or close alerts by hand and set "
                'events = ["incident.opened"]'
            )
        return cls(service, hook) if _plugin(service) in _KEY_ATTRIBUTES else None

    def address(self, event: Event) -> None:
        """Have the plugin's next message go to this event's alert."""
        setattr(self._service, self._key_attribute, _alert_key(event))


class OpsgenieResolver(HttpSender):
    """Closes an alert by its alias, in Opsgenie or in Jira Service Management, which has its API.

    apprise closes only by ids that it keeps in memory. Without one it sends nothing, and succeeds.
    """

    def __init__(self, url: str, api_key: str, timeout: float) -> None:
        login = f"GenieKey {api_key}"
        super().__init__(
            HttpHook(url=url, headers={"authorization": login}, timeout_seconds=timeout)
        )

    def send(self, events: Sequence[Event]) -> None:
        (event,) = events
        path = f"{self._url.path.rstrip('/')}/{_alert_key(event)}/close"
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
