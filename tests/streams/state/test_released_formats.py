"""State that a release wrote must open, whole, in every later one. Never rewrite a fixture.

Each was written by `write_fixture` in the release that introduced its format.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from streams.state.snapshot import FORMAT
from tests.support.daemon import RunningDaemon, append_events
from tests.support.receiver import Receiver

FIXTURES = Path(__file__).parents[2] / "data"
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


def write_fixture(scratch):
    """Leaves changes, open incidents, verdicts and undelivered events in the state."""
    path, folder = scratch / "rewards.jsonl", FIXTURES / f"state-format-{FORMAT}"
    append_events(path, rewards((0.95, 0.8), 400) + rewards((0.3, 0.8), 200))
    with (
        Receiver(answer=503) as dead,
        RunningDaemon(scratch, "--follow", path, config=config(dead.url)) as daemon,
    ):
        daemon.wait_for_count(1200, "murphy")
        folder.mkdir()
        (folder / "expected.json").write_text(json.dumps(describe(daemon)) + "\n")
        daemon.stop()
    shutil.copy(daemon.state / "state.sqlite", folder)


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_released_state_opens_whole_and_goes_on(version, tmp_path):
    fixture, path = FIXTURES / f"state-format-{version}", tmp_path / "rewards.jsonl"
    expected = json.loads((fixture / "expected.json").read_text())
    (tmp_path / "state").mkdir()
    shutil.copy(fixture / "state.sqlite", tmp_path / "state")
    path.touch()
    with (
        Receiver() as pager,
        RunningDaemon(tmp_path, "--follow", path, config=config(pager.url)) as daemon,
    ):
        assert describe(daemon) == expected
        assert "backend starts afresh" not in daemon.log
        append_events(path, rewards((0.95, 0.8), 1500))

        def told_of(kind):
            return {event["incident"] for event in pager.accepted() if event["type"] == kind}

        incidents = {id for each in expected.values() for id in each["incidents"]}
        assert len(incidents) == len(POLICIES)
        daemon.wait_for(lambda: incidents <= told_of("incident.resolved"), "the resolutions")
        assert incidents <= told_of("incident.opened")
