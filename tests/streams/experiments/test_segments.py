"""Experiments that several fields name."""

import json

import msgspec
import numpy as np
import pytest

from streams.experiments.segments import for_prometheus
from streams.names import joined
from tests.support.engine import batch_of, engine_for

FIELDS = "fields.experiment = ['merchant', 'card.brand']\n"
PARTS = {"merchant": "a/b%2F", "card.brand": "visa"}
NAME = joined(list(PARTS.values()))
OUTAGE = ([1] * 19 + [0]) * 150 + [0, 0, 1] * 100
TIMES = 1.7e9 + np.arange(len(OUTAGE))


def whole_life(config):
    engine = engine_for(config + "defaults = {policy = 'track-and-stop', expire_after_seconds = 9}")
    events = engine.process(batch_of("b", [0, 1] * 200, experiments=NAME, times=TIMES[0])).events
    events += engine.process(batch_of("a", OUTAGE, experiments=NAME, times=TIMES)).events
    events += engine.pass_time(5_000, listening_since=0).events + engine.expire(now=5_000)
    return [json.loads(msgspec.json.encode(event)) for event in events]


def test_every_event_gains_the_labels_and_nothing_else():
    plain = whole_life("")
    assert {event["type"] for event in plain} >= {
        *("change", "verdict", "verdict.withdrawn"),
        *("incident.opened", "incident.updated", "incident.resolved"),
    }
    assert not any("labels" in event for event in plain)
    assert whole_life(FIELDS) == [event | {"labels": PARTS} for event in plain]


@pytest.mark.parametrize("name", ["acme", "a/b/c"])
def test_a_saved_name_with_other_parts_ends_its_incident_and_does_not_page_for_silence(name):
    old = engine_for()
    old.process(batch_of("a", OUTAGE, experiments=name, times=TIMES))
    engine = engine_for(FIELDS + "experiments.listed.arms = ['a']")
    engine.restore(old.pending().records)
    (resolved,) = engine.configure()
    assert (resolved.type, resolved.labels) == ("incident.resolved", msgspec.UNSET)
    assert engine.pass_time(100_000, listening_since=0).events == []


@pytest.mark.parametrize(
    "names",
    [
        {"card.brand": "card_brand", "@header.x-tenant": "header_x_tenant", "@key": "key"},
        {"attempts.0.route": "attempts_0_route", "0.id": "segment_0_id", "__name__": "name__"},
        {"région": "region", "商户": "segment_2", "品牌": "segment_3"},
        {"experiment": "segment_experiment", "severity": "segment_severity", "job": "segment_job"},
        {"a.b": "segment_a_b", "a_b": "a_b", "a-b": "segment_segment_a_b"},
        {"team": "segment_team", "Team": "Team"},
    ],
)
def test_label_names_are_valid_and_distinct(names):
    labels = for_prometheus({field: field for field in names}, taken={"team"})
    assert labels == {name: field for field, name in names.items()}
