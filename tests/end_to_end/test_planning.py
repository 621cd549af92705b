"""Planning backends in a closed loop: decisions over HTTP, and rewards through a followed file."""

import json
import math
import random
import re

import pytest

from tests.support.daemon import RunningDaemon, append_events
from tests.support.planning import EXAMPLES
from tests.support.served import choice

CONFIG = f"""
[experiments.checkout]
policy = "smoothcruiser"
options = {{ model = {json.dumps(str(EXAMPLES / "cascade.json"))} }}

[experiments.timeout]
policy = "stroquool"
options = {{ box = [0, 10], budget = 20000, resolution = 0.04 }}
"""


class Loop:
    def __init__(self, daemon, path, experiment):
        self.daemon, self.path, self.experiment = daemon, path, experiment
        self.random, self.sent = random.Random(1), 0

    def decide(self):
        return self.daemon.http.get(f"/v1/experiments/{self.experiment}/decision").json()

    def play(self, mean_of, decisions=25, trials=40):
        """Each decision serves several customers, which saves requests."""
        events = [self.decide() | {"experiment": self.experiment} for _ in range(decisions)]
        for event in events:
            successes = sum(self.random.random() < mean_of(event) for _ in range(trials))
            event |= {"trials": trials, "reward": successes}
        append_events(self.path, events)
        self.sent += decisions * trials
        self.daemon.wait_for_count(self.sent, self.experiment)

    def play_until(self, mean_of, condition, what):
        self.daemon.wait_for(lambda: self.play(mean_of) or condition(), what)

    def arm(self, name):
        return self.daemon.experiment(self.experiment)["arms"][name]

    def metric(self, name):
        line = rf'^rearm_\w+{{experiment="{self.experiment}",\w+="{name}".*}} (\S+)$'
        return float(re.search(line, self.daemon.http.get("/metrics").text, re.MULTILINE)[1])


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planning")
    (path := folder / "rewards.jsonl").touch()
    with RunningDaemon(folder, "--follow", path, config=CONFIG) as daemon:
        yield daemon, path


def test_a_cascade_is_planned_again_when_a_route_breaks(running):
    loop = Loop(*running, "checkout")
    means = {"domestic": 0.8, "backup": 0.6, "premium": 0.95}

    def mean_of(event):
        return means[event["arm"]]

    def leads(route):
        watched = all(loop.arm(each)["count"] >= 200 for each in means)
        return watched and loop.arm(route)["weight"] > 0.7

    # Greed would start with premium. The plan keeps it for the retry.
    loop.play_until(mean_of, lambda: leads("domestic"), "the plan")
    assert loop.arm("premium")["mean"] * 0.9 > loop.arm("domestic")["mean"]

    means["domestic"] = 0.1
    loop.play_until(mean_of, lambda: leads("premium"), "a new plan")
    assert loop.arm("domestic")["changes"] >= 1
    assert loop.arm("domestic")["weight"] >= 0.02 - 1e-9
    assert loop.metric("plan_failures") == 0


def test_a_tuned_setting_follows_a_moved_optimum(running):
    loop = Loop(*running, "timeout")

    def settle(optimum, searches):
        def mean_of(event):
            return 0.05 + 0.9 * math.exp(-((event["point"] - optimum) ** 2) / 4)

        def settled():
            report = loop.daemon.experiment("timeout")["report"]
            return report["searches"] >= searches and not report["searching"]

        loop.play_until(mean_of, settled, "the search")
        # Decisions reuse weights for a moment, and an arm that then gets no outcome is limited.
        loop.daemon.wait_for(lambda: loop.decide()["arm"] == "chosen", "the new weights")
        loop.play(mean_of)
        assert choice(loop.decide()) == {
            "arm": "chosen",
            "propensity": 1,
            "point": pytest.approx(optimum, abs=0.6),
        }

    settle(7.3, searches=1)
    assert loop.daemon.experiment("timeout")["incidents"] == 0
    chosen = choice(loop.decide())
    assert loop.daemon.stop() == 0
    loop.daemon.start()
    assert choice(loop.decide()) == chosen
    settle(2.6, searches=2)
    assert loop.arm("search")["changes"] == 0
    assert loop.arm("chosen")["changes"] >= 1
