"""What every registered backend must do."""

import copy
import pickle
import random
from collections import Counter

import numpy as np
import pytest
from river.checks import common

import bandit_policy
from bandit_policy import registry
from tests.support.backends import Experiment, stored

_ACTIONS = {arm: {"reward": arm, "next": "s"} for arm in "abc"}
_PLANNING = {"model": {"discount": 0.5, "start": "s", "states": {"s": {"actions": _ACTIONS}}}}
# The options that a backend requires.
OPTIONS = {"smoothcruiser": _PLANNING, "platypoos": _PLANNING}
OPTIONS["murphy"] = {"threshold": 0.4, "steer": True}
# Backends that plan in the background, so that their weights depend on when they are asked.
BACKGROUND = {"smoothcruiser", "platypoos"}


@pytest.fixture(params=registry.names())
def policy(request):
    return request.param


@pytest.fixture
def start(policy):
    started = []

    def start(arms="abc", seed=1):
        started.append(Experiment(policy, OPTIONS.get(policy), arms, seed))
        return started[-1]

    yield start
    for experiment in started:
        experiment.backend.close()


def traffic(experiment, seed=0, rounds=1500):
    """Even traffic, in the middle of which the first arm breaks."""
    random = np.random.default_rng(seed)
    arm = random.integers(len(experiment.names), size=rounds)
    means = np.linspace(0.9, 0.5, len(experiment.names))[arm]
    means[(arm == 0) & (np.arange(rounds) > rounds // 2)] = 0.1
    return arm, random.random(rounds) < means


def assert_valid(experiment):
    """Try all arms, each alone, and all but each."""
    alone = np.eye(len(experiment.names), dtype=bool)
    for eligible in [alone.any(axis=0), *alone, *~alone]:
        if eligible.any():
            weights = experiment.weights(eligible)
            assert weights.shape == eligible.shape
            assert (weights >= 0).all()
            assert not weights[~eligible].any()
            assert weights.sum() == pytest.approx(1, abs=1e-9)


def assert_same(policy, one, other):
    assert one.verdicts == other.verdicts
    if policy not in BACKGROUND:
        np.testing.assert_array_equal(one.weights(), other.weights())
        np.testing.assert_equal(dict(one.backend.report()), dict(other.backend.report()))


def test_weights_are_valid_before_and_after_a_restart(start):
    experiment = start()
    assert_valid(experiment)
    assert len(experiment.feed(*traffic(experiment)))
    assert_valid(experiment)


@pytest.mark.parametrize("reward", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("arms", [1, 2, 20])
def test_weights_are_valid_for_equal_arms(start, arms, reward):
    experiment = start([str(arm) for arm in range(arms)])
    arm = np.tile(np.arange(len(experiment.names)), 50)
    experiment.feed(arm, np.full(len(arm), reward))
    assert_valid(experiment)


@pytest.mark.parametrize("trials", [7, 10**12])
def test_rows_of_counts_are_taken(start, trials):
    experiment = start()
    arm, success = traffic(experiment, rounds=60)
    experiment.feed(arm, success * (trials - 1), trials)
    assert_valid(experiment)


def test_arms_come_and_go(start):
    experiment = start()
    experiment.feed(*traffic(experiment))
    experiment.add("new")
    assert_valid(experiment)
    experiment.remove(0)
    assert_valid(experiment)
    experiment.feed(*traffic(experiment, seed=1))
    assert_valid(experiment)


def test_learning_depends_neither_on_cuts_nor_on_being_asked(policy, start):
    whole, cut = start(), start()
    arm, reward = traffic(whole)
    whole.feed(arm, reward)
    for rows in np.array_split(np.arange(len(arm)), 113):
        cut.feed(arm[rows], reward[rows])
        cut.weights()
    assert_same(policy, whole, cut)


def test_the_future_is_the_same_after_save_and_load(policy, start):
    first, second = start(), start(seed=2)
    first.feed(*traffic(first))
    second.ledger, second.verdicts = copy.deepcopy(first.ledger), list(first.verdicts)
    if first.backend.learns:
        second.backend.load(stored(first.backend.save()))
    assert_same(policy, first, second)
    for experiment in (first, second):
        experiment.feed(*traffic(experiment, seed=1))
    assert_same(policy, first, second)


def play(river_policy, rounds=60):
    arms, pulled = river_policy.arm_ids or ["a", "b", "c"], []
    for _ in range(rounds):
        pulled.append(river_policy.pull(arms))
        river_policy.update(pulled[-1], pulled[-1] == arms[-1])
    return pulled


def test_it_plays_as_a_river_policy(policy):
    river_policy = bandit_policy.BackendPolicy(policy, seed=1, **OPTIONS.get(policy, {}))
    assert set(play(river_policy)) <= set(river_policy.ranking)
    if policy not in BACKGROUND:
        restored = pickle.loads(pickle.dumps(river_policy))
        assert play(restored) == play(river_policy)
        assert play(river_policy.clone()) == play(river_policy.clone())
    river_policy.backend.close()


def assert_propensities_are_true(river_policy, rounds, rewarded):
    """Pull, then pull among the rest. Frequencies must match whichever arm came just before."""
    arms, luck = river_policy.arm_ids or ["a", "b", "c"], random.Random(river_policy.seed)
    surplus, variance, before = Counter(), Counter(), None
    for _ in range(rounds):
        offered = list(arms)
        for _ in range(2):
            stated, pulled = river_policy.weights(offered), river_policy.pull(offered)
            assert river_policy.propensity == pytest.approx(stated[pulled])
            for arm, chance in stated.items():
                surplus[before, len(offered), arm] += (arm == pulled) - chance
                variance[before, len(offered), arm] += chance * (1 - chance)
            offered.remove(before := pulled)
        if rewarded:
            river_policy.update(pulled, luck.random() < 0.5, propensity=river_policy.propensity)
    assert all(abs(surplus[case]) < 2 + 4.5 * variance[case] ** 0.5 for case in surplus)


@pytest.mark.parametrize("rewarded", [False, True])
def test_pulls_are_as_frequent_as_their_propensities_say(policy, rewarded):
    options = OPTIONS.get(policy, {}) | (
        {"background": False, "budget": 1000} if policy in BACKGROUND else {}
    )
    river_policy = bandit_policy.BackendPolicy(policy, seed=1, **options)
    assert_propensities_are_true(river_policy, 300, rewarded)
    river_policy.backend.close()


@pytest.mark.parametrize("rewarded", [False, True])
@pytest.mark.parametrize("options", [{}, {"alpha": 0.5}])
def test_so_are_those_of_the_default_policys_short_way(options, rewarded):
    assert_propensities_are_true(bandit_policy.GLRKLUCB(seed=1, **options), 1000, rewarded)


def test_a_propensity_stays_true_when_an_arm_that_is_not_offered_appears():
    river_policy = bandit_policy.GLRKLUCB(horizon=100, seed=1)
    river_policy.update(river_policy.pull(["a", "b"]), 1)
    river_policy.update("c", 1)
    pulled = river_policy.pull(["a", "b"])
    assert river_policy.propensity == river_policy.weights(["a", "b"])[pulled]


@pytest.mark.parametrize("name", bandit_policy.__all__)
def test_exported_policies_follow_rivers_conventions(name):
    policy_class = getattr(bandit_policy, name)
    for parameters in policy_class._unit_test_params():
        for check in (
            common.check_repr,
            common.check_str,
            common.check_doc,
            common.check_clone_same_class,
            common.check_clone_is_idempotent,
            common.check_init_has_default_params_for_tests,
            common.check_init_default_params_are_not_mutable,
            common.check_clone_changes_memory_addresses,
            common.check_mutable_attributes_exist,
            common.check_get_params_matches_signature,
            common.check_repr_roundtrips_clone,
            common.check_pickling_supports_roundtrip,
        ):
            check(policy_class(**parameters))
