"""A made-up incident that `rearm hooks test` sends through a hook, without the outbox."""

import uuid
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from typing import Any

from msgspec import UNSET

from streams.config.settings import Settings
from streams.events import Event, IncidentOpened, IncidentResolved, IncidentUpdated, event_id
from streams.hooks.records import OutboxRecords
from streams.hooks.senders import make_sender
from streams.hooks.senders.base import DeliveryError
from streams.hooks.worker import attempt

EXPERIMENT = "rearm-test"


def send_test_incident(name: str, settings: Settings) -> DeliveryError | None:
    """Send an opening, an update and the resolution, so that nothing is left open. No retries."""
    events = _incident(settings)
    if not settings.hooks[name].takes("incident.resolved"):
        # Such a hook keeps no record of its updates' alerts, and so could not close this one.
        events = [event for event in events if not isinstance(event, IncidentUpdated)]
    with closing(make_sender(name, settings, OutboxRecords())) as sender:
        for start in range(0, len(events), sender.batch):
            if error := attempt(partial(sender.send, events[start : start + sender.batch])):
                return error
    return None


def _incident(settings: Settings) -> list[Event]:
    incident, fields = event_id(uuid.uuid4().hex), settings.fields.roles["experiment"]
    shared: dict[str, Any] = {
        "experiment": EXPERIMENT,
        "labels": dict.fromkeys(fields, EXPERIMENT) if len(fields) > 1 else UNSET,
        "incident": incident,
        "url": settings.incident_url(incident),
        "arms": ["test"],
        "at": datetime.now(UTC),
    }
    opening = f"{EXPERIMENT}: this is a test of the hook, and nothing is wrong."
    update = f"{EXPERIMENT}: this is a test of an update, which should notify you again."
    ending = f"{EXPERIMENT}: the test is over."
    return [
        IncidentOpened(id=event_id(incident, "opened"), summary=opening, **shared),
        IncidentUpdated(id=event_id(incident, "updated"), summary=update, **shared),
        IncidentResolved(id=event_id(incident), summary=ending, reason="recovered", **shared),
    ]
