"""State that a release wrote must open, whole, in every later one. Never rewrite a fixture.

`tests/support/released/write.py` has a release write the fixture of its format. The tests look only
through the HTTP API and the hooks, so they hold however the engine is arranged.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support.daemon import RunningDaemon, append_events
from tests.support.receiver import Receiver
from tests.support.released.fixture import DEPLOYMENTS, Fixture, FollowedFile
from tests.support.released.observe import observe, open_incidents
from tests.support.released.promises import differences, promised

FIXTURES = Path(__file__).parents[2] / "data"
FORMATS = sorted(folder.name for folder in FIXTURES.glob("state-format-*"))


@pytest.mark.parametrize("kind", DEPLOYMENTS, ids=lambda kind: kind.name)
@pytest.mark.parametrize("folder", FORMATS)
def test_released_state_opens_whole_and_goes_on_as_the_release_did(folder, kind, tmp_path, request):
    fixture = Fixture(FIXTURES / folder)
    expected = promised(json.loads(fixture.read(f"{kind.name}.expected.json")), folder)
    broker = None if kind is FollowedFile else request.getfixturevalue("broker")

    seen = promised(observe(fixture, kind(tmp_path, broker)), folder)

    wrong = list(differences(seen, expected))
    assert not wrong, "\n".join(wrong[:50])
    for moment in expected:
        assert with_events(seen[moment]) == with_events(expected[moment])
        assert seen[moment]["totals"] == expected[moment]["totals"]
    incidents = sorted(open_incidents(expected["restored"]["experiments"]))
    assert seen["later"]["resolved"] == seen["later"]["ended_alerts"] == incidents


def with_events(seen):
    return {name for name, experiment in seen["experiments"].items() if experiment["events"]}


# Format 1 also has a smaller fixture, `state.sqlite` with `expected.json`, of single rewards.
POLICIES = {
    "glr-klucb": "",
    "exp3s": "",
    "sw-klucb": "",
    "discounted-ts": "",
    "cusum-ucb": "",
    "m-ucb": "",
    "fewa": "",
    "raw-ucb": "",
    "p1": "",
    "track-and-stop": "",
    "murphy": "threshold = 0.7",
}
KEPT = ("count", "mean", "changes")


def config(url):
    lines = [f'hooks.pager = {{ type = "webhook", url = "{url}", retention_seconds = 1e10 }}']
    for name, options in POLICIES.items():
        lines.append(f'experiments.{name} = {{ policy = "{name}", options = {{ {options} }} }}')
    return "\n".join(lines)


def rewards(means, rounds):
    random = np.random.default_rng(1)
    return [
        {"experiment": name, "arm": arm, "reward": int(random.random() < mean), "propensity": 0.5}
        for _ in range(rounds)
        for name in POLICIES
        for arm, mean in zip("ab", means, strict=True)
    ]


def describe(daemon):
    experiments = {name: daemon.experiment(name) for name in POLICIES}
    return {
        name: {
            "arms": {arm: [row[key] for key in KEPT] for arm, row in each["arms"].items()},
            "incidents": [incident["id"] for incident in each["open_incidents"]],
            "verdict": each["verdict"],
        }
        for name, each in experiments.items()
    }


def test_the_small_fixture_of_format_1_opens_whole_and_goes_on(tmp_path):
    fixture, path = FIXTURES / "state-format-1", tmp_path / "rewards.jsonl"
    expected = json.loads((fixture / "expected.json").read_text())
    (tmp_path / "state").mkdir()
    shutil.copy(fixture / "state.sqlite", tmp_path / "state")
    append_events(path, rewards((0.95, 0.8), 400) + rewards((0.3, 0.8), 200))
    with (
        Receiver() as pager,
        RunningDaemon(tmp_path, "--follow", path, config=config(pager.url)) as daemon,
    ):
        assert describe(daemon) == expected
        assert "backend starts afresh" not in daemon.log

        def on_record(state):
            found = daemon.http.get("/v1/incidents", params={"state": state}).json()["incidents"]
            return {each["id"]: each["opening"]["summary"] for each in found}

        opened = on_record("open")
        append_events(path, rewards((0.95, 0.8), 1500))

        def told_of(kind):
            return {event["incident"] for event in pager.accepted() if event["type"] == kind}

        incidents = {id for each in expected.values() for id in each["incidents"]}
        assert len(incidents) == len(POLICIES)
        daemon.wait_for(lambda: incidents <= told_of("incident.resolved"), "the resolutions")
        assert incidents <= told_of("incident.opened")
        assert opened.keys() == incidents
        assert opened.items() <= on_record("resolved").items()
