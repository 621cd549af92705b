import math

import numpy as np
import pytest

from bandit_policy import registry
from bandit_policy.backend import Rewards
from bandit_policy.identification.sampling.zipf import zipf_shares
from bandit_policy.identification.simulation import play
from bandit_policy.simulation.contenders import Contender
from bandit_policy.simulation.scenario import Scenario, Segment
from tests.support.identification import simulate


def test_shares_fall_with_rank_and_ties_split_theirs():
    harmonic = 1 + 1 / 2 + 1 / 3 + 1 / 4
    shares = zipf_shares(np.array([5.0, 9.0, 0.0, 7.0])) * harmonic
    assert shares == pytest.approx([1 / 3, 1, 1 / 4, 1 / 2])
    shares = zipf_shares(np.array([5.0, 9.0, 0.0, 5.0])) * harmonic
    assert shares == pytest.approx([5 / 12, 1, 1 / 4, 5 / 12])


def test_gains_are_unbiased_though_rewards_drift_and_come_late():
    rounds, late = 60, 10
    rewards = np.array([np.linspace(1, 0, rounds), np.linspace(0, 0.8, rounds), [0.2] * rounds])
    random, gains = np.random.default_rng(1), []
    for _ in range(600):
        backend = registry.create("p1", {}, seed=None)
        for name in "abc":
            backend.add_arm(name)
        for now in np.arange(rounds).reshape(-1, late):
            shares = backend.shares(backend.arms)
            arm = random.choice(3, late, p=shares)
            backend.update(Rewards(arm, np.ones(late), rewards[arm, now], shares[arm], None))
        gains.append(backend.arms["gain"])
    error = np.std(gains, axis=0) / math.sqrt(len(gains))
    assert (np.abs(np.mean(gains, axis=0) - rewards.sum(axis=1)) < 3.5 * error).all()


def published_bound(arms, gap, rounds):
    harmonic = sum(1 / rank for rank in range(1, arms + 1))
    return arms * math.exp(-3 * rounds * gap**2 / (40 * arms * harmonic))


def test_errors_on_steady_arms_fall_with_the_budget():
    rates = [simulate([0.4, 0.6, 0.4], "p1", 200, n).wrong.mean() for n in (30, 300, 1000)]
    assert rates[0] > rates[1] >= rates[2]
    assert rates[2] < 0.01


def test_the_error_rate_is_under_the_bound_when_the_best_arm_hides_at_first():
    scenario = Scenario(9000, [Segment(0, [0.0, 0.6, 0.3]), Segment(3000, [1.0, 0.4, 0.3])])
    played = play(scenario, Contender.parse("p1"), runs=50)
    assert played.wrong.mean() < published_bound(3, 0.2, 9000) < 0.03
    assert play(scenario, Contender.parse("p1:budget=3000"), runs=5).shares.argmax() == 1
