"""The events that rearm sends: lines of `--json`, hook payloads and output records alike."""

import hashlib
import math
from datetime import UTC, datetime, timedelta
from typing import Literal, TypeAlias

import msgspec

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Resolution: TypeAlias = Literal["recovered", "drained", "accepted"]


class _Event(msgspec.Struct, frozen=True, kw_only=True, tag_field="type"):
    id: str
    experiment: str
    labels: dict[str, str] | msgspec.UnsetType = msgspec.UNSET  # a segment's parts, by field

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class Change(_Event, frozen=True, kw_only=True, tag="change"):
    arm: str
    detected_at: datetime | None
    started_at: datetime | None
    detected_index: int
    started_index: int
    mean_before: float
    mean_after: float
    statistic: float
    threshold: float
    restart: Literal["local", "global"]


class IncidentOpened(_Event, frozen=True, kw_only=True, tag="incident.opened"):
    incident: str
    arms: list[str]
    at: datetime | None
    summary: str
    url: str | msgspec.UnsetType = msgspec.UNSET  # of its page; only the daemon has one


class IncidentUpdated(_Event, frozen=True, kw_only=True, tag="incident.updated"):
    """An open incident gained an arm or got much worse. `arms` and `summary` are as of now."""

    incident: str
    arms: list[str]
    at: datetime | None
    summary: str
    url: str | msgspec.UnsetType = msgspec.UNSET


class IncidentResolved(_Event, frozen=True, kw_only=True, tag="incident.resolved"):
    incident: str
    arms: list[str]
    at: datetime | None
    summary: str
    reason: Resolution
    url: str | msgspec.UnsetType = msgspec.UNSET


class VerdictReached(_Event, frozen=True, kw_only=True, tag="verdict"):
    policy: str
    verdict: str
    samples: int
    summary: str = ""  # empty only in an event that 0.1.0 left waiting


class VerdictWithdrawn(_Event, frozen=True, kw_only=True, tag="verdict.withdrawn"):
    policy: str
    verdict: str
    samples: int
    summary: str = ""  # empty only in an event that 0.1.0 left waiting


OverrideKind: TypeAlias = Literal["drain", "pin", "bound", "mute"]
Ending: TypeAlias = Literal["restored", "expired", "replaced"]


class _OverrideEvent(_Event, frozen=True, kw_only=True):
    override: str
    arm: str | None  # None for a mute, as are `min` and `max`
    kind: OverrideKind
    min: float | None
    max: float | None
    reason: str  # that was given at its start
    at: datetime | None


class OverrideStarted(_OverrideEvent, frozen=True, kw_only=True, tag="override.started"):
    until: datetime | None


class OverrideEnded(_OverrideEvent, frozen=True, kw_only=True, tag="override.ended"):
    ending: Ending
    note: str  # the reason that was given for ending it


OverrideEvent: TypeAlias = OverrideStarted | OverrideEnded
PagingEvent: TypeAlias = IncidentOpened | IncidentUpdated  # these must reach a person
IncidentEvent: TypeAlias = PagingEvent | IncidentResolved
Event: TypeAlias = Change | IncidentEvent | VerdictReached | VerdictWithdrawn | OverrideEvent


def event_id(*identity: str | int | float | None) -> str:
    """Derive an id from what makes the event itself, so that a replayed event keeps its id."""
    return hashlib.blake2b(msgspec.json.encode(identity), digest_size=12).hexdigest()


def moment(seconds: float) -> datetime | None:
    """Turn a time of the engine (epoch seconds, or NaN) into a time of an event."""
    return None if math.isnan(seconds) else _EPOCH + timedelta(seconds=float(seconds))


def plain_verdict(policy: str, verdict: str, samples: int, withdrawn: bool) -> str:
    """Word a verdict whose backend gave no sentence."""
    if withdrawn:
        return f"{policy} withdrew its verdict of {verdict}."
    return f"the verdict of {policy} is {verdict} after {samples:,} samples."


def sentence(event: Event) -> str:
    """Say in plain words what happened."""
    match event:
        case Change():
            means = f"from {event.mean_before:.4g} to {event.mean_after:.4g}"
            return f"{event.experiment}: {event.arm} changed {means}."
        case VerdictReached() | VerdictWithdrawn() if not event.summary:
            facts = event.policy, event.verdict, event.samples, isinstance(event, VerdictWithdrawn)
            return f"{event.experiment}: {plain_verdict(*facts)}"
        case OverrideStarted():
            until = (
                f"until {event.until:%Y-%m-%d %H:%M:%S} UTC" if event.until else "until restored"
            )
            return f"{event.experiment}: {_overridden(event, 'is')} {until}{_aside(event.reason)}."
        case OverrideEnded():
            ending = f"{event.ending}{_aside(event.note or event.reason)}"
            return f"{event.experiment}: {_overridden(event, 'is no longer')}; {ending}."
        case _:
            return event.summary


def _overridden(event: OverrideEvent, verb: str) -> str:
    if event.kind == "bound":
        return f"{event.arm} {verb} bound to a share of {event.min:g} to {event.max:g}"
    state = {"drain": "drained", "pin": "pinned", "mute": "muted"}[event.kind]
    return f"{event.arm or 'the experiment'} {verb} {state}"


def _aside(text: str) -> str:
    return f" ({text})" if text else ""
