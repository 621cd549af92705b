"""The `[hooks.NAME]` sections. The key `type` says which kind of hook a section describes."""

from typing import Annotated, Literal, TypeAlias
from urllib.parse import urlsplit

from msgspec import Meta

from streams.config.section import Seconds, Secret, Section, Text

EventType: TypeAlias = Literal[
    "change",
    "incident.opened",
    "incident.updated",
    "incident.resolved",
    "verdict",
    "verdict.withdrawn",
    "override.started",
    "override.ended",
]
Wait = Annotated[float, Meta(ge=0, le=86_400)]
Period = Annotated[float, Meta(gt=0, le=600)]
HeaderName = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]+\Z")]
Identifier = Annotated[str, Meta(pattern=r"\A[A-Za-z_][A-Za-z0-9_]*\Z")]

_INCIDENTS: tuple[EventType, ...] = ("incident.opened", "incident.updated", "incident.resolved")
_ALERTS: tuple[EventType, ...] = (*_INCIDENTS, "verdict", "verdict.withdrawn")
Events = Annotated[tuple[EventType, ...], Meta(min_length=1)]


class _Hook(Section, frozen=True, kw_only=True, tag_field="type"):
    events: Events = (*_ALERTS, "override.started", "override.ended")
    experiments: tuple[Text, ...] | None = None  # None is all of them
    timeout_seconds: Period = 15.0
    retention_seconds: Seconds = 86_400.0
    # How long an old incident from a backlog waits for its resolution before it is sent anyway.
    catch_up_seconds: Wait = 300.0

    def takes(self, event_type: str) -> bool:
        """Updates come with openings, since a second outage can arrive as an update."""
        return event_type in self.events or (
            event_type == "incident.updated" and "incident.opened" in self.events
        )


class HttpHook(_Hook, frozen=True, kw_only=True):
    url: Text | Secret
    headers: dict[HeaderName, Text | Secret] = {}  # noqa: RUF012

    def __post_init__(self) -> None:
        if isinstance(self.url, str) and not is_http_url(self.url):
            raise ValueError("`url` must look like https://HOST[:PORT][/PATH]")


class WebhookHook(HttpHook, frozen=True, kw_only=True, tag="webhook"):
    secret: Secret | None = None


class AlertmanagerHook(HttpHook, frozen=True, kw_only=True, tag="alertmanager"):
    events: Events = _ALERTS  # a route that catches all would page for a mute
    labels: dict[Identifier, Text] = {}  # noqa: RUF012
    repeat_seconds: Period = 15.0
    # Just over Alertmanager's default `group_interval`, the longest that a new alert waits there.
    min_firing_seconds: Wait = 305.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if len({self.takes(event_type) for event_type in _INCIDENTS}) > 1:
            raise ValueError(
                "Alertmanager needs both incident.opened and incident.resolved in `events`, "
                "or its alerts never end"
            )
        if taken := {"alertname", "experiment", "incident", "event"} & set(self.labels):
            raise ValueError(f"`labels` cannot set {min(taken)!r}, which identifies the alert")


class AppriseHook(_Hook, frozen=True, kw_only=True, tag="apprise"):
    url: Text | Secret


class CommandHook(_Hook, frozen=True, kw_only=True, tag="command"):
    command: Annotated[tuple[str, ...], Meta(min_length=1)]  # the program, then its arguments
    env: dict[Identifier, str | Secret] = {}  # noqa: RUF012


class KafkaHook(_Hook, frozen=True, kw_only=True, tag="kafka"):
    topic: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9._-]{1,249}\Z")]
    catch_up_seconds: Wait = 0.0

    def __post_init__(self) -> None:
        if self.catch_up_seconds:
            raise ValueError("a topic gets every event, so `catch_up_seconds` does not apply")


Hook: TypeAlias = WebhookHook | AlertmanagerHook | AppriseHook | CommandHook | KafkaHook


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        reachable = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return reachable and parts.scheme in ("http", "https") and url.isprintable()


def revealed(value: str | Secret) -> str:
    return value if isinstance(value, str) else value.reveal()
