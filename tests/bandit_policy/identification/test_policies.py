import doctest
import random
from collections import deque

import pytest

from bandit_policy import P1, Murphy, TrackAndStop
from bandit_policy.identification import policies


def play(policy, means, rounds, delay=0):
    chance, awaited = random.Random(1), deque()
    for _ in range(rounds):
        arm = policy.pull(list(means))
        awaited.append((arm, chance.random() < means[arm]))
        if len(awaited) > delay:
            policy.update(*awaited.popleft())
    return policy


def test_the_documented_examples():
    results = doctest.testmod(policies)
    assert results.attempted
    assert not results.failed


def test_nothing_is_claimed_before_any_reward():
    assert play(P1(seed=1), {"a": 1, "b": 0}, 5, delay=5).recommendation is None
    assert TrackAndStop(seed=1).verdict is None
    assert Murphy(threshold=0.9, delta=0.01, seed=1).verdict is None


@pytest.mark.parametrize("delay", [0, 100])
def test_answers_are_the_callers_own_arm_ids(delay):
    means = {7: 0.3, 0: 0.8, 5: 0.4}
    anytime = play(P1(seed=1), means, 600, delay)
    assert (anytime.recommendation, anytime.verdict) == (0, None)
    assert play(P1(budget=500, seed=1), means, 600, delay).verdict == 0
    assert play(TrackAndStop(seed=1), means, 600, delay).verdict == 0


@pytest.mark.parametrize(("lowest", "verdict"), [(0.2, "below"), (0.85, "above")])
def test_murphy_samples_the_worst_arm_until_it_knows(lowest, verdict):
    policy = play(Murphy(threshold=0.5, seed=1), {"a": 0.99, "b": lowest}, 60)
    assert policy.weights(["a", "b"])["b"] > 0.5
    assert play(policy, {"a": 0.99, "b": lowest}, 300).verdict == verdict


def test_a_retired_arm_gives_way():
    policy = play(TrackAndStop(seed=1), {"a": 0.9, "b": 0.5, "c": 0.1}, 300)
    assert policy.verdict == "a"
    policy.retire("a")
    assert play(policy, {"b": 0.5, "c": 0.1}, 400).verdict == "b"
    with pytest.raises(ValueError, match="no arm 'z'"):
        policy.retire("z")


def test_p1_refuses_a_reward_whose_propensity_it_cannot_know():
    with pytest.raises(ValueError, match="propensity"):
        P1().update("a", 1)
