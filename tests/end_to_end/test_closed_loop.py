"""Decisions over HTTP, and their rewards back through a real broker."""

import json
import random

from tests.support.daemon import RunningDaemon

ROUND = 20  # decisions that are made before any of their rewards is known
CONFIG = '[experiments.pay]\narms = ["a", "b", "c"]'


def test_traffic_leaves_a_broken_route_and_comes_back(broker, tmp_path):
    topic, chance = broker.topic(partitions=3), random.Random(1)
    means = {"a": 0.95, "b": 0.90, "c": 0.85}
    source = "--kafka", broker.address, "--topic", topic, "--from-beginning"
    with (
        RunningDaemon(tmp_path, *source, config=CONFIG) as daemon,
        broker.producer(linger_ms=0) as producer,
    ):
        sent = 0

        def report(rows):
            nonlocal sent
            for arm, trials in rows:
                reward = sum(chance.random() < means[arm] for _ in range(trials))
                event = {"experiment": "pay", "arm": arm, "trials": trials, "reward": reward}
                producer.send(topic, json.dumps(event).encode())
                sent += trials
            producer.flush()
            daemon.wait_for_count(sent, "pay")

        def play(trials_each=1):
            """Return the share of a round's decisions that went to route a."""
            path = "/v1/experiments/pay/decision"
            arms = [daemon.http.get(path).json()["arm"] for _ in range(ROUND)]
            report([(arm, trials_each) for arm in arms])
            return arms.count("a") / ROUND

        # The first 20,000 trials come in rows of counts, which keeps the test short.
        report([("a", 1000)] * 16 + [("b", 1000), ("c", 1000)] * 2)
        assert any(play() >= 0.8 for _ in range(10))

        means["a"] = 0.5
        assert any(play() <= 0.25 for _ in range(10))
        assert sum(play() for _ in range(5)) / 5 < 0.3
        broken = daemon.experiment("pay")
        assert broken["arms"]["a"]["changes"] >= 1
        assert broken["open_incidents"][0]["arms"] == ["a"]

        means["a"] = 0.95
        assert any(play(trials_each=25) >= 0.8 for _ in range(200))
        assert sum(play(25) for _ in range(5)) / 5 > 0.5
