import re
import time
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest

from tests.support.served import Served, choice, rewards
from tests.support.servers import wait_for


def counted(arm, trials, mean, experiment="default"):
    return {"experiment": experiment, "arm": arm, "trials": trials, "reward": round(trials * mean)}


def draws(served, count, *eligible):
    """Return how often each arm was drawn, and its propensity."""
    decisions = [served.decide("default", *eligible).json() for _ in range(count)]
    return Counter(d["arm"] for d in decisions), {d["arm"]: d["propensity"] for d in decisions}


def weights(served, name="default"):
    return {name: arm["weight"] for name, arm in served.experiment(name)["arms"].items()}


def test_new_arms_share_the_decisions_before_any_reward(serve):
    drawn, propensities = draws(serve('[experiments.default]\narms = ["a", "b", "c"]'), 300)
    assert propensities == pytest.approx(dict.fromkeys("abc", 1 / 3))
    assert all(55 < count < 145 for count in drawn.values())


def test_propensities_are_the_true_chances(serve):
    served = serve("[defaults]\nfloor = 0.15")
    served.feed([counted("a", 5000, 0.9), counted("b", 5000, 0.5), counted("c", 5000, 0.1)])
    drawn, propensities = draws(served, 600)
    assert propensities == pytest.approx({"a": 0.7, "b": 0.15, "c": 0.15}) == weights(served)
    for arm, chance in propensities.items():
        assert drawn[arm] == pytest.approx(
            600 * chance, abs=5.5 * (600 * chance * (1 - chance)) ** 0.5
        )


@pytest.mark.parametrize("policy", ["glr-klucb", "sw-klucb"])  # without and with state of its own
def test_when_the_best_arm_is_not_eligible_the_next_best_leads(serve, policy):
    served = serve(f'[defaults]\nfloor = 0.2\npolicy = "{policy}"')
    served.feed([counted("a", 10, 0.1), counted("b", 10, 0.7), counted("c", 10, 0.9)] * 500)
    _, propensities = draws(served, 120, "a", "b", "a")
    assert propensities == pytest.approx({"a": 0.2, "b": 0.8})


def test_the_weights_of_equal_arms_are_accepted(serve):
    served = serve()
    served.feed([counted(arm, 10, 0.5, str(n)) for n in range(2, 21) for arm in range(n)])
    for n in range(2, 21):
        shares = list(weights(served, str(n)).values())
        assert min(shares) > 0
        assert sum(shares) == pytest.approx(1, abs=1e-12)
        assert np.random.default_rng(0).choice(n, p=shares) in range(n)


def test_the_index_of_a_neglected_arm_rises(serve):
    served = serve()
    served.feed(rewards("b", [0, 1] * 5))
    before = served.experiment()["arms"]["b"]["index"]
    served.feed(rewards("a", [0, 1] * 5000))
    assert served.experiment()["arms"]["b"]["index"] > before


def test_a_dropped_arm_stays_retired_when_a_late_reward_arrives(tmp_path):
    with Served(tmp_path, '[experiments.default]\narms = ["a", "b"]') as served:
        served.start_shard()
        served.feed([counted("a", 1000, 0.9), counted("b", 1000, 0.5)])
    with Served(tmp_path, '[experiments.default]\narms = ["b", "c"]') as served:
        served.start_shard()
        served.feed(rewards("a", [1]))
        late = served.experiment()["arms"]["a"]
        assert (late["count"], late["retired"], late["weight"]) == (1001, True, 0)
        assert sum(weights(served).values()) == pytest.approx(1)
        assert set(draws(served, 50)[0]) <= {"b", "c"}
        assert choice(served.decide("default", "a", "b").json()) == {"arm": "b", "propensity": 1}
        refusal = served.decide("default", "a")
        assert refusal.status_code == 400
        assert "none of the eligible arms is in service" in refusal.json()["error"]


def test_traffic_leaves_a_route_within_about_a_hundred_rounds_of_its_fall(serve):
    served, chance = serve(), np.random.default_rng(0)
    served.feed([counted("a", 18_000, 0.95), counted("b", 1500, 0.9), counted("c", 500, 0.85)])
    means, wasted = {"a": 0.5, "b": 0.9, "c": 0.85}, 0
    for _ in range(30):
        time.sleep(0.05)  # for which weights are reused
        arms = [served.decide().json()["arm"] for _ in range(10)]
        served.feed([{"arm": arm, "reward": bool(chance.random() < means[arm])} for arm in arms])
        wasted += arms.count("a")
    assert served.experiment()["arms"]["a"]["changes"] >= 1
    assert wasted <= 150


def test_decisions_follow_the_rewards(serve):
    served = serve()
    served.feed(rewards("a", [1]))
    assert choice(served.decide().json()) == {"arm": "a", "propensity": 1}
    served.feed([counted("a", 1000, 0.1), counted("b", 1000, 0.9)])
    wait_for(lambda: served.decide().json()["arm"] == "b")


def test_a_decision_has_an_id_and_a_time_that_an_event_can_echo(serve):
    served, other = (serve('[experiments.default]\narms = ["a"]') for _ in range(2))
    before, started = served.experiment(), datetime.now(UTC)
    # More than one drawing of random bytes serves.
    decisions = [each.decide().json() for each in [other] * 5 + [served] * 1030]
    assert served.experiment() == before
    assert len({decision["decision_id"] for decision in decisions}) == len(decisions)
    for decision in decisions:
        assert re.fullmatch(r"[\w-]{20}", decision["decision_id"])
        assert re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{6}Z", decision["timestamp"])
    made = datetime.fromisoformat(decisions[-1]["timestamp"])
    assert started < made <= datetime.now(UTC)
    served.feed([decisions[-1] | {"reward": 1}])
    heard = datetime.fromisoformat(served.experiment()["last_event_at"])
    assert heard.timestamp() == pytest.approx(made.timestamp(), abs=1e-3)


def test_a_tuning_backend_adds_the_point(serve):
    served = serve('[experiments.price]\npolicy = "stroquool"\noptions = { box = [[5, 10]] }')
    assert 5 <= served.decide("price").json()["point"] <= 10
