"""Decisions over HTTP, and their rewards back through a real broker."""

import json
import random

from tests.support.daemon import RunningDaemon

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

        def play(decisions=20):
            """Make all decisions before any reward is known, and return route a's share."""
            path = "/v1/experiments/pay/decision"
            arms = [daemon.http.get(path).json()["arm"] for _ in range(decisions)]
            report([(arm, 1) for arm in arms])
            return arms.count("a") / decisions

        # The first 20,000 trials come in rows of counts, which keeps the test short.
        report([("a", 1000)] * 16 + [("b", 1000), ("c", 1000)] * 2)
        assert any(play() >= 0.8 for _ in range(10))

        means["a"] = 0.5
        assert any(play() <= 0.25 for _ in range(10))
        assert sum(play() for _ in range(5)) / 5 < 0.4

        means["a"] = 0.95
        assert any(play(200) >= 0.8 for _ in range(100))
        assert play(100) > 0.5
