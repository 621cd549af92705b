"""Incident events from reward logs."""

import numpy as np

from tests.support.engine import engine_for
from tests.support.reward_logs import START, draw, during, hours, pick, replay

HOUR = hours(2)


def incidents(events):
    return [event for event in events if event.type.startswith("incident.")]


def told(log, **settings):
    return incidents(replay(log, **settings))


def feed(engine, log, size=100_000, now=0.0):
    return incidents(e for batch in log.batches(size) for e in engine.process(batch, now).events)


def restarted(engine, config=""):
    fresh = engine_for(config)
    fresh.restore(engine.pending(whole=True).records)
    return fresh, fresh.configure()


def outage(usual=0.93, low=0.41, start=14, length=2, shares=(1,), failing=(0,), hour=HOUR):
    arm = pick(1, hour, shares)
    down = during(hour, start, length) & np.isin(arm, failing)
    return draw(1, hour, np.where(down, low, usual), arm)


def kinds(events):
    return [event.type.removeprefix("incident.") for event in events]


def hour_of(event):
    return (event.at.timestamp() - START) / 3_600


def pages(events, after=0.0):
    """Return the hours of the openings and updates."""
    paged = [hour_of(event) for event in events if event.type != "incident.resolved"]
    return [hour for hour in paged if hour >= after]
