"""Which parts of an observation every later release must reproduce."""

from copy import deepcopy

import pytest


def promised(observation, folder=None):
    """Leave out what depends on the incident model, on batches, or on reads of the weights."""
    observation = deepcopy(observation)
    of_format_1 = folder == "state-format-1"
    for moment, seen in observation.items():
        if moment == "later":
            # Whether a verdict comes before a change of the same batch depends on the batch.
            seen["events"].sort(key=lambda event: event["type"] == "change")
        if moment == "later" and of_format_1:
            _leave_out_the_test_of_continuous_rewards(seen)
        for experiment in seen["experiments"].values():
            for arm in experiment["arms"].values():
                del arm["share"]
                # The default policy now leaves traffic with an arm that the watch has doubts of.
                doubts = moment == "later" and experiment["policy"] == "glr-klucb"
                # Its default discount was another then, as the changelog says.
                if doubts or (of_format_1 and experiment["policy"] == "discounted-ts"):
                    del arm["weight"]
            for incident in experiment["open_incidents"]:
                del incident["summary"]
            if moment == "later":
                del experiment["open_incidents"], experiment["incidents"]
            report = experiment["report"]
            if "plans" in report:
                # Reading the weights can make a new plan, but only one. More come from the state.
                report["plans"] = report["plans"] > 1
                del report["plan_value"]
    return observation


def differences(seen, expected, path=""):
    """A later release may add fields, and another processor may round differently."""
    if isinstance(expected, dict) and isinstance(seen, dict):
        for key, value in expected.items():
            yield from differences(seen.get(key, "(missing)"), value, f"{path}/{key}")
    elif isinstance(expected, list) and isinstance(seen, list):
        if len(seen) != len(expected):
            yield f"{path} has {len(seen)} items, not {len(expected)}"
        for index, pair in enumerate(zip(seen, expected, strict=False)):
            yield from differences(*pair, f"{path}/{index}")
    elif seen != (pytest.approx(expected, 1e-9, 1e-6) if isinstance(expected, float) else expected):
        yield f"{path} is {seen!r}, not {expected!r}"


def _leave_out_the_test_of_continuous_rewards(seen):
    """Their changes must be as many and start as before, but are found by another test."""
    experiment = seen["experiments"]["latency"]
    changes = [e for e in seen["events"] if (e["type"], e["experiment"]) == ("change", "latency")]
    for change in (*changes, *experiment["history"]):
        for key in change.keys() - {"type", "experiment", "arm", "started_index"}:
            del change[key]
    for arm in experiment["arms"].values():
        for key in ("lower", "upper", "index", "changed_at"):
            del arm[key]
