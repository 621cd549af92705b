"""All that a user can see of a saved state, through the HTTP API and the hooks alone."""

import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from operator import itemgetter

from prometheus_client.parser import text_string_to_metric_families

from tests.support.receiver import Receiver

HOOKS = ("pager", "refuser", "alertmanager")
WAITING = "rearm_experiment_waiting_decisions clicks"
_READ = ("rearm_events_total", "rearm_rejected_events_total", "rearm_repeated_events_total")
_TOTALS = (*_READ, "rearm_clipped_events_total", WAITING.split()[0])
_CHARTED = ("fallen", "latency", "revenue")


def observe(fixture, deployment, env=None):
    """Open the fixture's state, look at it, send the later rewards, and look again."""
    deployment.send(fixture.rewards("earlier"))
    deployment.import_state(fixture.read(f"{deployment.name}.state"))
    with ExitStack() as stack:
        hooks = {name: stack.enter_context(Receiver()) for name in HOOKS}
        daemon = stack.enter_context(deployment.daemon(fixture.settings(hooks), env))

        restored = {"experiments": experiments(daemon), "totals": totals(daemon), **past(daemon)}
        restored["dead_letters"] = dead_letters(daemon)
        daemon.http.post("/v1/dead-letters/resend", params={"hook": "refuser"}).raise_for_status()
        wait_for_deliveries(daemon, *HOOKS)
        restored["waiting"] = _by_experiment(hooks["pager"].accepted())
        restored["resent"] = _by_experiment(hooks["refuser"].accepted())
        incidents = open_incidents(restored["experiments"])
        alerts = partial(_alerts, hooks["alertmanager"], incidents)
        daemon.wait_for(lambda: alerts().keys() == incidents, "the open alerts to be repeated")
        restored["alerts"] = alerts()

        deployment.send(fixture.rewards("later"))
        wait_for_rewards(daemon, deployment.counted)
        later = {"totals": totals(daemon), "experiments": experiments(daemon)}

        deployment.send(fixture.rewards("recovery"))
        wait_for_rewards(daemon, deployment.counted)
        _wait_for_checkpoints(daemon)  # a batch is counted a moment before its events are queued
        wait_for_deliveries(daemon, *HOOKS)
        events = hooks["pager"].accepted()[len(restored["waiting"]) :]
        later["events"] = _by_experiment(event for event in events if "incident" not in event)
        resolved = {event["incident"] for event in events if event["type"] == "incident.resolved"}
        later["resolved"] = sorted(resolved & incidents)
        later["ended_alerts"] = sorted(
            id for id, alert in alerts().items() if "resolution" in alert["annotations"]
        )
        assert "afresh" not in daemon.log
        assert daemon.stop() == 0
    return {"restored": restored, "later": later}


def experiments(daemon):
    names = daemon.http.get("/v1/experiments").json()["experiments"]
    return {name: daemon.experiment(name) for name in sorted(names)}


def past(daemon):
    """Return the resolved incidents and some charts."""
    found = daemon.http.get("/v1/incidents", params={"state": "resolved"}).json()["incidents"]
    return {
        "past_incidents": {each["id"]: each | {"url": None} for each in found},
        "charts": {
            name: daemon.http.get(f"/v1/experiments/{name}/history").json() for name in _CHARTED
        },
    }


def open_incidents(experiments):
    return {incident["id"] for each in experiments.values() for incident in each["open_incidents"]}


def dead_letters(daemon):
    letters = daemon.http.get("/v1/dead-letters").json()["dead_letters"]
    return sorted(letters, key=lambda letter: (letter["hook"], letter["event"]["experiment"]))


def totals(daemon):
    """Return the shards' counts of events, and of waiting decisions, that are not zero."""
    return {
        " ".join([sample.name, *sorted(sample.labels.values())]): sample.value
        for sample in _samples(daemon)
        if sample.name in _TOTALS and sample.value
    }


def wait_for_rewards(daemon, count):
    def read():
        return sum(value for name, value in totals(daemon).items() if name.startswith(_READ))

    daemon.wait_for(lambda: read() >= count, f"{count} events")


def wait_for_deliveries(daemon, *hooks):
    def delivered():
        waiting = Counter()
        for sample in _samples(daemon):
            if sample.name == "rearm_hook_waiting_events":
                waiting[sample.labels["hook"]] += sample.value
        return all(waiting.get(hook) == 0 for hook in hooks)

    daemon.wait_for(delivered, "the hooks' deliveries")


def _wait_for_checkpoints(daemon):
    now, name = time.time(), "rearm_checkpoint_timestamp_seconds"
    daemon.wait_for(
        lambda: min(sample.value for sample in _samples(daemon) if sample.name == name) > now,
        "a checkpoint of each shard",
    )


def _samples(daemon):
    families = text_string_to_metric_families(daemon.http.get("/metrics").text)
    return [sample for family in families for sample in family.samples]


def _by_experiment(events):
    """Only the order within an experiment is promised."""
    return sorted(events, key=itemgetter("experiment"))


def _alerts(alertmanager, incidents):
    """Return the latest alert of each of these incidents, without its end, which keeps moving."""
    return {
        id: {key: value for key, value in alert.items() if key != "endsAt"}
        for alerts in alertmanager.accepted()
        for alert in alerts
        if (id := alert["labels"].get("incident")) in incidents
    }
