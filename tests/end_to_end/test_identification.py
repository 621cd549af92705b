"""Verdicts through `rearm run`: as events at a hook, in the API and in the metrics."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.daemon import RunningDaemon, append_events, rearm
from tests.support.receiver import Receiver
from tests.support.served import choice

EXAMPLES = Path(__file__).parents[2] / "examples" / "identification"
CONFIG = """
[experiments.headline]
policy = "track-and-stop"

[experiments.routes]
policy = "murphy"
options = {{ threshold = 0.9 }}

[experiments.banner]
policy = "p1"
options = {{ budget = 600 }}

[hooks.receiver]
type = "webhook"
url = "{url}"
events = ["verdict", "verdict.withdrawn"]
"""


class Site:
    def __init__(self, daemon, path, receiver):
        self.daemon, self.path, self.receiver = daemon, path, receiver
        self.random = random.Random(1)

    def send(self, experiment, means, rounds):
        """Even traffic."""
        arms = self.random.choices(list(means), k=rounds)
        self.reward(experiment, means, [{"arm": arm} for arm in arms])

    def reward(self, experiment, means, decisions):
        before = sum(self.daemon.counts(experiment).values())
        rewards = ({"reward": self.random.random() < means[d["arm"]]} | d for d in decisions)
        append_events(self.path, (event | {"experiment": experiment} for event in rewards))
        self.daemon.wait_for_count(before + len(decisions), experiment)

    def decide(self, experiment):
        return self.daemon.http.get(f"/v1/experiments/{experiment}/decision").json()

    def expect(self, experiment, *story):
        def told():
            events = {e["id"]: e for e in self.receiver.accepted() if e["experiment"] == experiment}
            return ["-" * (e["type"] != "verdict") + e["verdict"] for e in events.values()]

        self.daemon.wait_for(lambda: len(told()) >= len(story), f"the verdicts {story}")
        assert told() == list(story)
        assert self.daemon.experiment(experiment)["verdict"] == story[-1]

    def expect_metric(self, text):
        self.daemon.wait_for(lambda: text in self.daemon.http.get("/metrics").text, text)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("identification")
    (path := folder / "rewards.jsonl").touch()
    with (
        Receiver() as receiver,
        RunningDaemon(folder, "--follow", path, config=CONFIG.format(url=receiver.url)) as daemon,
    ):
        yield Site(daemon, path, receiver)


def test_a_best_arm_verdict_is_replaced_after_a_change_and_after_its_arm_is_retired(site):
    site.send("headline", {"a": 0.8, "b": 0.6, "c": 0.3}, 3000)
    site.expect("headline", "a")
    site.expect_metric('rearm_verdict_info{experiment="headline",verdict="a"} 1')

    site.send("headline", {"a": 0.1, "b": 0.6, "c": 0.3}, 3000)
    site.expect("headline", "a", "-a", "b")
    assert site.daemon.experiment("headline")["report"]["attempt"] == 2

    assert site.daemon.stop() == 0
    config = site.daemon.folder / "rearm.toml"
    config.write_text(config.read_text().replace('-stop"', '-stop"\nretired = ["b"]'))
    site.daemon.start()
    site.send("headline", {"a": 0.1, "b": 0.6, "c": 0.3}, 30)
    site.expect("headline", "a", "-a", "b", "-b", "c")


def test_a_below_verdict_reaches_a_hook_while_traffic_goes_to_the_best_arm(site):
    site.send("routes", {"good": 0.97, "bad": 0.7}, 1000)
    site.expect("routes", "below")
    described = site.daemon.experiment("routes")
    assert described["verdict_summary"].startswith("bad misses the service level of 90%")
    assert f"routes: {described['verdict_summary']}" == site.receiver.accepted()[-1]["summary"]
    assert described["report"]["worst_arm"] == "bad"
    assert 0.7 < described["report"]["minimum_upper_bound"] < 0.9
    assert described["arms"]["good"]["weight"] > 0.8
    site.expect_metric('{experiment="routes",figure="minimum_upper_bound"} 0.8')


def test_p1_explains_a_missing_propensity_and_learns_from_echoed_decisions(site):
    append_events(site.path, [{"experiment": "banner", "arm": "red", "reward": 1}])
    message = "the policy of 'banner' needs the propensity of the decision in each event"
    site.daemon.wait_for(lambda: message in site.daemon.log, "the explanation")
    site.expect_metric('reason="missing_propensity"} 1')
    assert not site.daemon.counts("banner")

    means = {"red": 0.2, "blue": 0.8}
    site.reward("banner", means, [{"arm": arm, "propensity": 0.5} for arm in means])
    for _ in range(3):
        site.reward("banner", means, [site.decide("banner") for _ in range(200)])
    site.expect("banner", "blue")
    site.daemon.wait_for(lambda: choice(site.decide("banner")) == {"arm": "blue", "propensity": 1})


def test_the_example_replays_as_the_manual_says(tmp_path):
    with (path := tmp_path / "rewards.jsonl").open("w") as file:
        subprocess.run([sys.executable, EXAMPLES / "traffic.py"], stdout=file, check=True)
    replayed = rearm("replay", path, "--config", EXAMPLES / "rearm.toml", "--json", check=True)
    events = [json.loads(line) for line in replayed.stdout.splitlines()]
    reached = sorted((e["experiment"], e["verdict"]) for e in events if e["type"] == "verdict")
    assert reached == [
        ("banner", "red"),
        ("headline", "number"),
        ("headline", "question"),
        ("latency", "above"),
        ("latency", "below"),
    ]
