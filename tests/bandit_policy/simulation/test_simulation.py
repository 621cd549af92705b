import json
from pathlib import Path

import numpy as np
import pytest

from bandit_policy.simulation.contenders import Contender
from bandit_policy.simulation.regret import Regret, measure
from bandit_policy.simulation.scenario import Scenario, Segment, read_scenario
from tests.support.backends import Experiment

SCENARIOS = Path(__file__).parents[3] / "examples" / "scenarios"
SWAP = Scenario(1000, [Segment(0, [0.9, 0.2, 0.5]), Segment(400, [0.1, 0.8, 0.5])])


def regret(scenario, policy, runs, **settings):
    return measure(scenario, Contender.parse(policy), runs=runs, **settings).mean()[-1]


@pytest.mark.parametrize("delay", [0, 30])
@pytest.mark.parametrize(
    ("policy", "options"), [("glr-klucb", {}), ("exp3s", {"horizon": 1000, "changes": 1})]
)
def test_the_compiled_loop_plays_as_the_daemon_would(policy, options, delay):
    random = np.random.default_rng([5, 0])
    experiment, events, lost = Experiment(policy, options, "abc", random.integers(2**62)), [], 0
    for now, (choice, luck) in enumerate(random.random((1000, 2))):
        weights, means = experiment.weights(), SWAP.segments[now >= 400].means
        arm = np.searchsorted(weights.cumsum(), choice)
        lost += max(means) - means[arm]
        events.append(([arm], [luck < means[arm]], 1, weights[arm]))
        if now >= delay:
            experiment.feed(*events[now - delay])
    assert regret(SWAP, policy, 1, seed=5, delay=delay) == pytest.approx(lost)


@pytest.mark.parametrize("restart", ["local", "global"])
@pytest.mark.parametrize("name", ["one-arm-at-a-time", "outage-and-recovery", "quiet-riser"])
def test_the_published_tuning_is_reproduced(name, restart):
    path = SCENARIOS / f"{name}.json"
    reference = json.loads(path.read_text())["published_tuning_regret"][restart]
    found = regret(read_scenario(path), f"published-{restart}", 100)
    assert found == pytest.approx(reference, rel=0.1)


def test_a_river_policy_that_pulls_at_random_loses_the_mean_gap():
    assert regret(SWAP, "river:randompolicy", 10) == pytest.approx(400 * 1.1 / 3 + 200, rel=0.05)


def test_the_oracle_restarts_at_the_very_change():
    scenario = Scenario(1000, [Segment(0, [1, 0]), Segment(500, [0, 1])])
    assert regret(scenario, "oracle", 3) == 2  # one look at the wrong arm in each segment


def test_rotting_arms_age_with_their_own_pulls():
    scenario = Scenario(100, [Segment(0, [1, 0.5]), Segment(30, [0, 0.5])], rotting=True)
    assert scenario.most_earned(np.array([10, 30, 100])).tolist() == [10, 30, 65]
    # At random, the first arm is pulled 50 times, 20 of them in vain.
    assert regret(scenario, "river:RandomPolicy", 100) == pytest.approx(10, abs=1)


def test_the_margin_is_students():
    margin = Regret(np.array([1]), np.array([[1.0], [2.0], [3.0]])).margin()
    assert margin == pytest.approx([4.303 / 3**0.5], rel=1e-3)


@pytest.mark.parametrize(
    ("label", "name", "options"),
    [
        ("FEWA", "fewa", {}),
        ("fewa:alpha=.5,lookahead=3", "fewa", {"alpha": 0.5, "lookahead": 3}),
        ("river:UCB:delta=2", "river:ucb", {"delta": 2}),
        ("stroquool:box=[[0,1]],model=a:b", "stroquool", {"box": [[0, 1]], "model": "a:b"}),
    ],
)
def test_a_policy_is_named_with_its_options(label, name, options):
    assert Contender.parse(label) == (label, name, options)
