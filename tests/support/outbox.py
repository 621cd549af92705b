"""An outbox with a dictionary for a store, and events to put in it."""

from datetime import UTC, datetime, timedelta

import msgspec

from streams.config.settings import Settings
from streams.events import Change, IncidentOpened, IncidentResolved, IncidentUpdated, VerdictReached
from streams.hooks.outbox import Outbox
from tests.support.servers import wait_for

AWKWARD = '<!channel> @everyone "; rm <script>$(id)\n\x1b[31m[bold]é'


def opened(name="i1", *, age=0, experiment="checkout", arm="a"):
    return IncidentOpened(**_incident("opened", name, age, experiment, arm))


def updated(name="i1", number=1, *, age=0, experiment="checkout", arm="b"):
    return IncidentUpdated(**_incident(f"updated{number}", name, age, experiment, arm))


def resolved(name="i1", *, age=0, experiment="checkout", arm="a"):
    return IncidentResolved(**_incident("resolved", name, age, experiment, arm), reason="recovered")


def verdict(name="v1", experiment="checkout"):
    return VerdictReached(
        id=name, experiment=experiment, policy="murphy", verdict="below", samples=1200
    )


def change(name="c1"):
    return Change(
        **{"id": name, "experiment": "checkout", "arm": "a", "restart": "local"},
        **{"detected_at": None, "started_at": None, "detected_index": 90, "started_index": 70},
        **{"mean_before": 0.9, "mean_after": 0.4, "statistic": 14.0, "threshold": 13.0},
    )


def _incident(what, name, age, experiment, arm):
    return {
        "id": f"{name}-{what}",
        "experiment": experiment,
        "incident": name,
        "arms": [arm],
        "at": None if age is None else datetime.now(UTC) - timedelta(seconds=age),
        "summary": f"{experiment}: {arm} {what}.",
    }


class Shard:
    """Calls the outbox as the daemon does. Given the `records` of another, it is a restart."""

    def __init__(self, hooks, records=(), publishes=False, **settings):
        self.records = dict(records)
        self.messages = []
        self.publishes = publishes
        settings = msgspec.convert({"hooks": hooks, **settings}, Settings)
        self.outbox = Outbox(settings, lambda topic: self.publishes)
        self.outbox.restore(self.records)
        self.outbox.start()

    def send(self, *events, caught_up=True):
        self.outbox.add(events, caught_up=caught_up)
        self.checkpoint()

    def checkpoint(self):
        checkpoint = self.outbox.pending()
        merged = self.records | checkpoint.records
        self.records = {key: value for key, value in merged.items() if value is not None}
        self.messages += checkpoint.messages
        self.outbox.committed()

    def status(self, hook="main"):
        return self.outbox.status()[hook]

    def drain(self, hook="main"):
        wait_for(lambda: not self.status(hook).waiting, f"hook {hook} to settle its events")
        return self.status(hook)

    def fail_once(self, hook="main"):
        """Wait for a failed attempt, and return the reasons that have been counted."""
        return wait_for(lambda: {why for why, n in self.status(hook).failures.items() if n})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.outbox.close()
        self.checkpoint()
