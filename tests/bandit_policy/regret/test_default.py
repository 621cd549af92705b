"""The default policy, as its users meet it."""

import random
from collections import Counter
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
import pytest

from bandit_policy import GLRKLUCB, BackendPolicy
from bandit_policy.regret.index import indices
from bandit_policy.simulation.contenders import Contender
from bandit_policy.simulation.regret import measure
from bandit_policy.simulation.scenario import read_scenario
from tests.support.backends import Experiment

SCENARIOS = Path(__file__).parents[3] / "examples" / "scenarios"


def play(policy, means, rounds, luck):
    pulled = []
    for _ in range(rounds):
        pulled.append(policy.pull(list(means)))
        policy.update(pulled[-1], luck.random() < means[pulled[-1]])
    return pulled


def taught(means, trials=2000):
    experiment = Experiment("glr-klucb", arms=map(str, means))
    experiment.feed(range(len(means)), np.multiply(means, trials), trials)
    return experiment


def test_the_index_and_weight_of_a_neglected_arm_rise():
    experiment = Experiment("glr-klucb", arms="ab")
    experiment.feed([0, 1] * 10, [1, 0, 1, 0, 1, 1, 0, 0, 1, 0] * 2)
    index, weight = indices(experiment.view())[1], experiment.weights()[1]
    experiment.feed([0] * 10_000, [1, 1, 1, 1, 0] * 2000)
    assert indices(experiment.view())[1] > index
    assert experiment.weights()[1] > weight


@pytest.mark.parametrize(("stretch", "most"), [(30, 0.12), (20_000, 0.04)])
def test_forced_exploration_stays_bounded_past_the_horizon(stretch, most):
    experiment = Experiment("glr-klucb", {"horizon": 20_000}, "abc")
    experiment.feed([1, 2], [0, 0], 10_000)
    experiment.feed([0] * 701, [stretch, 0] * 350 + [stretch], stretch)
    assert experiment.view().experiment["changes"] == 700
    assert 0 < experiment.weights()[1:].sum() < most


def test_arms_with_the_same_rewards_get_the_same_weight():
    assert taught([0.9] * 5).weights() == pytest.approx([0.2] * 5)


def test_when_the_best_is_not_eligible_the_next_best_leads():
    weights = taught([0.5, 0.7, 0.9]).weights([True, True, False])
    assert weights[1] > 0.9
    assert weights[2] == 0
    assert weights.sum() == pytest.approx(1)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("make", [GLRKLUCB, lambda seed: BackendPolicy("klucb", seed)])
def test_new_arms_share_the_decisions_evenly(make, seed):
    policy = make(seed=seed)
    pulls = Counter(policy.pull(["a", "b", "c"]) for _ in range(300))
    assert policy.weights(["a", "b", "c"]) == pytest.approx(dict.fromkeys("abc", 1 / 3))
    assert list(pulls.values()) == pytest.approx([100] * 3, abs=30)


def test_traffic_leaves_a_broken_route_and_returns_when_it_recovers():
    wasted = []
    for seed in range(9):
        policy, luck = GLRKLUCB(seed=seed), random.Random(-1 - seed)
        healthy = {"a": 0.95, "b": 0.90, "c": 0.85}
        assert play(policy, healthy, 20_000, luck).count("a") > 16_000
        wasted.append(play(policy, healthy | {"a": 0.5}, 1000, luck).count("a"))
        assert play(policy, healthy, 6000, luck)[-1000:].count("a") > 600
    assert median(wasted) < 100


@pytest.mark.parametrize("silence", [10**4, 10**6])
def test_a_poor_arm_whose_rewards_are_late_is_neither_dropped_nor_flooded(silence):
    experiment = taught([0.9, 0.3])
    experiment.feed([0], [0.9 * silence], silence)
    assert 1e-4 < experiment.weights()[1] < 0.1


def test_an_arm_that_never_answers_does_not_take_the_leaders_place():
    experiment = taught([0.02, 0.01], trials=10**5)
    experiment.add("hung")
    leader, _, hung = experiment.weights()
    assert 0.3 < hung <= leader


@pytest.mark.parametrize("trials", [1, 1000])
def test_counts_and_continuous_rewards_show_a_riser(trials):
    experiment = taught([0.6, 0.3])
    for _ in range(30):
        experiment.feed([0, 1], [0.6 * trials, 0.9 * trials], trials)
    assert experiment.weights()[1] > 0.5


def test_extreme_rows_leave_the_weights_valid():
    experiment, luck = Experiment("glr-klucb", arms="abcd"), np.random.default_rng(0)
    for _ in range(3000):
        trials, mean = 10.0 ** luck.choice([0, 0, 1, 6, 12]), luck.choice([0, 1e-12, 0.5, 1, 1])
        repeats = luck.integers(1, 30)
        experiment.feed([luck.integers(4)] * repeats, [mean * trials] * repeats, trials)
        assert experiment.weights().min() >= 0
        assert experiment.weights().sum() == pytest.approx(1)


def test_the_short_way_to_the_kernels_changes_nothing():
    means = {"a": 0.5, 7: 0.6, "c": 0.2}
    quick, plain = GLRKLUCB(seed=1), BackendPolicy(seed=1)
    for offered in (means, {"c": 0.9, "d": 0.1}, means):
        assert play(quick, offered, 300, random.Random(0)) == play(
            plain, offered, 300, random.Random(0)
        )


@pytest.mark.parametrize("reward", [-1, 1.5, float("nan")])
def test_a_reward_out_of_range_is_refused(reward):
    policy = GLRKLUCB()
    with pytest.raises(ValueError, match=r"must lie in \[0, 1\]"):
        policy.update(policy.pull(["a"]), reward)


def test_the_published_form_forces_its_share_of_exploration():
    policy = GLRKLUCB(alpha=0.1)
    policy.update("good", 900, trials=1000)
    policy.update("poor", 100, trials=1000)
    assert policy.weights(["good", "poor"]) == pytest.approx({"good": 0.95, "poor": 0.05})


def test_a_published_restart_empties_the_arm_of_a_wrapped_backend():
    policy = BackendPolicy(published=True)
    for arm, total in (("a", 90), ("b", 50), ("a", 10)):
        policy.update(arm, total, trials=100)
    assert policy.weights(["a", "b"]) == pytest.approx({"a": 0.995, "b": 0.005})


@pytest.mark.parametrize(("delay", "target"), [(0, 0.5), (200, 0.7)])
def test_regret_is_far_below_the_published_tunings(delay, target):
    ratios = []
    for scenario in map(read_scenario, SCENARIOS.glob("*.json")):
        runs = 3 + 400_000 // scenario.horizon
        ours, *published = (
            measure(scenario, Contender.parse(policy), runs=runs, delay=delay).mean()[-1]
            for policy in ("glr-klucb", "published-local", "published-global")
        )
        ratios.append(ours / min(published))
    assert len(ratios) == 8
    assert geometric_mean(ratios) < target
    assert max(ratios) < 1.25
