import copy
import doctest
import itertools
import pickle

import numpy as np
import pytest
from river import base
from river.checks import common

from detector import BernoulliGLR, bernoulli_glr
from tests.support.naive_glr import first_alarm


def stream(kind, random):
    """Return totals and trials, with a change of random place and size."""
    lengths = random.integers(20, 700, 2)
    means = np.repeat(random.random(2), lengths)
    if kind == "binary":
        return random.random(len(means)) < means, None
    if kind == "continuous":
        return random.beta(3 * means + 0.01, 3 * (1 - means) + 0.01), None
    if kind == "rare":
        return random.random(len(means)) < np.repeat([0.002, 0.08], lengths), None
    if kind == "nearly sure":
        return random.random(len(means)) < np.repeat([0.999, 0.92], lengths), None
    if kind == "drifting":
        return random.random(len(means)) < np.linspace(means[0], means[-1], len(means)), None
    trials = random.integers(1, 10 ** random.integers(1, 7), len(means))
    return random.binomial(trials, 0.3 + means / np.sqrt(trials.mean()) / 2), trials


def falls(random, *levels, length=1000):
    return (random.random(length * len(levels)) < np.repeat(levels, length)).astype(float)


@pytest.mark.parametrize(
    "kind", ["binary", "continuous", "rare", "nearly sure", "drifting", "counted"]
)
def test_first_alarm_equals_brute_force(kind):
    random, alarms = np.random.default_rng(1), 0
    for _ in range(25):
        totals, trials = stream(kind, random)
        delta = 10.0 ** -random.integers(1, 4)
        expected = first_alarm(totals, trials, delta)
        changes = BernoulliGLR(delta).update_many(totals, trials)
        assert bool(changes) == bool(expected)
        if expected:
            alarms += 1
            found = changes[0].detected_index, changes[0].started_index, changes[0].statistic
            assert found == pytest.approx(expected, rel=1e-9)
    assert alarms >= 5


def test_a_smooth_ramp_fills_the_chain_and_is_still_found_on_time():
    ramp = np.linspace(0.2, 0.8, 3000)
    [first, *_] = BernoulliGLR().update_many(ramp)
    assert 0 <= first.detected_index - first_alarm(ramp)[0] <= 1


@pytest.mark.parametrize("continuous", [False, True])
def test_any_mix_of_calls_gives_the_same_changes(continuous):
    random = np.random.default_rng(2)
    means = np.repeat(random.random(30), 400)
    rewards = (
        random.beta(means + 0.01, 1.01 - means) if continuous else falls(random, *means[::1000])
    )
    whole = BernoulliGLR().update_many(rewards)
    assert len(whole) > 5

    glr, found = BernoulliGLR(), []
    for part in np.split(rewards, np.sort(random.integers(0, len(rewards), 100))):
        if random.random() < 0.3:
            found += glr.update_many(part)
            continue
        for reward in part:
            glr.update(reward)
            if glr.drift_detected:
                found.append(glr.last_change)
    assert found == whole


@pytest.mark.parametrize("mean", [0.003, 0.1, 0.5, 0.97])
@pytest.mark.parametrize("levels", [1, 4, 1000])
def test_long_runs_taken_at_once_give_the_changes_of_single_steps(mean, levels):
    random = np.random.default_rng(levels)
    odds = mean / (1 - mean) * np.exp(random.normal(0, random.choice([0.2, 2], 60)))
    means = np.repeat(odds / (1 + odds), (10 ** random.uniform(0.5, 4.3, 60)).astype(int))
    rewards = random.binomial(levels, means) / levels
    glr, found = BernoulliGLR(delta=0.5), []
    for reward in rewards.tolist():
        glr.update(reward)
        if glr.drift_detected:
            found.append(glr.last_change)
    assert BernoulliGLR(delta=0.5).update_many(rewards) == found != []


def test_false_alarms_stay_under_delta():
    random = np.random.default_rng(3)
    alarms = [
        bool(BernoulliGLR(delta=0.1).update_many(random.random(2000) < mean))
        for mean in itertools.islice(itertools.cycle([0.5, 0.9, 0.02]), 1500)
    ]
    assert 0 < np.mean(alarms) < 0.1


def test_one_fall_is_one_change_without_an_echo():
    runs = [
        BernoulliGLR().update_many(falls(np.random.default_rng(s), 0.8, 0.4)) for s in range(99)
    ]
    assert sum(len(changes) == 1 for changes in runs) >= 97
    assert np.median([abs(changes[0].started_index - 1001) for changes in runs]) <= 3


def test_a_recovery_is_seen():
    up, down = BernoulliGLR().update_many([0] * 500 + [1] * 500 + [0] * 500)
    assert (up.started_index, up.mean_before, up.mean_after) == (501, 0, 1)
    assert (down.started_index, down.mean_before, down.mean_after) == (1001, 1, 0)


@pytest.mark.parametrize("reward", [0, 1, 0.1])
def test_a_constant_never_changes(reward):
    assert BernoulliGLR().update_many(np.full(100_000, reward)) == []


def test_counts_are_not_runs():
    trials = np.full(50, 1000)
    totals = np.random.default_rng(4).binomial(trials, 0.5)
    assert BernoulliGLR().update_many(totals, trials) == []
    assert BernoulliGLR().update_many(np.concatenate([np.arange(1000) < t for t in totals]))


def test_huge_counts_raise_no_alarm_by_rounding():
    trials = np.full(5000, 10**12)
    assert BernoulliGLR().update_many(np.random.default_rng(5).binomial(trials, 0.3), trials) == []


def test_the_proven_threshold_alarms_later():
    rewards = falls(np.random.default_rng(6), 0.8, 0.4)
    [practical] = BernoulliGLR().update_many(rewards)
    [proven] = BernoulliGLR(threshold="proven").update_many(rewards)
    assert practical.detected_index < proven.detected_index


@pytest.mark.parametrize("bad", [float("nan"), 7, -1])
def test_a_bad_reward_is_refused_and_leaves_no_trace(bad):
    rewards = falls(np.random.default_rng(7), 0.8, 0.4)
    glr = BernoulliGLR()
    with pytest.raises(ValueError, match=r"rewards\[2\]"):
        glr.update_many([1, 0, bad])
    with pytest.raises(ValueError, match=r"\[0, 1\]"):
        glr.update(bad)
    assert glr.update_many(rewards) == BernoulliGLR().update_many(rewards)


def test_memory_does_not_grow():
    glr = BernoulliGLR()
    size = len(pickle.dumps(glr))
    glr.update_many(np.linspace(0.5, 0.501, 1_000_000))
    for _ in range(100_000):
        glr.update(0.0)
    assert len(pickle.dumps(glr)) < size + 40_000


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))])
def test_a_copy_has_the_same_future(duplicate):
    rewards = falls(np.random.default_rng(8), 0.8, 0.4)
    glr = BernoulliGLR()
    for reward in rewards[:1005]:
        glr.update(reward)
    assert duplicate(glr).update_many(rewards[1005:]) == glr.update_many(rewards[1005:]) != []


def test_it_is_a_river_detector():
    glr = BernoulliGLR(delta=0.05)
    assert isinstance(glr, base.DriftDetector)
    assert glr.clone().delta == 0.05
    for check in (common.check_repr, common.check_doc, common.check_clone_same_class):
        check(glr)
    assert doctest.testmod(bernoulli_glr) == (0, 3)
