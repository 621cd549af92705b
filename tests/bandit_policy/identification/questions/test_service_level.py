import math

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import lambertw

from bandit_policy.identification.questions import service_level
from bandit_policy.identification.questions.service_level import AGGREGATE, BOX, GLRT
from detector.divergence import kl
from tests.support.identification import simulate


def calibrated(x):
    def g(y):
        return -lambertw(-math.exp(-y), -1).real

    return 2 * g(1 + (g(1 + max(x, 0.04)) + math.log(math.pi**2 / 6)) / 2)


def surplus(trials, mean, q):
    return trials * kl(mean, q) - 3 * math.log(1 + math.log(trials))


def bound_of(trials, means, members, prior, delta):
    pooled = trials[members].sum()
    mean, level = trials[members] @ means[members] / pooled, calibrated(-math.log(delta * prior))
    return brentq(lambda q: surplus(pooled, mean, q) - level, mean, 1 - 1e-15)


def random_arms(seed):
    random = np.random.default_rng(seed)
    arms = random.integers(1, 9)
    return random.integers(30, 600, arms).astype(float), random.uniform(0.3, 0.6, arms)


def test_the_level_matches_the_published_value():
    assert service_level.calibrated(math.log(10)) == pytest.approx(10.751, abs=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_the_bounds_equal_their_definitions(seed):
    trials, means = random_arms(seed)
    arms, order = len(means), np.argsort(means)
    alone = [[arm] for arm in range(arms)]
    sets = alone + [order[:size] for size in range(2, arms + 1)]
    box = min(bound_of(trials, means, s, 1 / arms, 0.05) for s in alone)
    pooled = min(bound_of(trials, means, s, 1 / arms / math.comb(arms, len(s)), 0.05) for s in sets)
    for rule, expected in ((BOX, box), (AGGREGATE, pooled)):
        found = service_level.bound_on_minimum(trials, means, 1.0, 0.05, rule)
        assert found == pytest.approx(expected)
        assert service_level.is_below(trials, means, expected + 1e-6, 0.05, rule)
        assert not service_level.is_below(trials, means, expected - 1e-6, 0.05, rule)


def test_glrt_and_above_equal_their_definitions():
    seen = set()
    for seed in range(200):
        trials, means = random_arms(seed)
        arms = list(zip(trials, means, strict=True))
        evidence = sum(max(surplus(n, mean, 0.62), 0) for n, mean in arms)
        below = evidence >= len(arms) * calibrated(math.log(20) / len(arms))
        above = all(surplus(n, mean, 0.2) >= calibrated(math.log(20)) for n, mean in arms)
        assert service_level.is_below(trials, means, 0.62, 0.05, GLRT) == below
        assert service_level.is_above(trials, means, 0.2, 0.05) == above
        seen |= {("below", below), ("above", above)}
    assert len(seen) == 4


def test_the_oracle_on_each_side_of_the_threshold():
    time, weights = service_level.oracle(np.array([0.4, 0.3, 0.9]), 0.5)
    assert time == pytest.approx(1 / kl(0.3, 0.5))
    assert weights.tolist() == [0, 1, 0]
    times = np.array([1 / kl(0.6, 0.5), 1 / kl(1.0, 0.5)])
    time, weights = service_level.oracle(np.array([0.6, 1.0]), 0.5)
    assert time == pytest.approx(times.sum())
    assert weights == pytest.approx(times / times.sum())
    assert service_level.oracle(np.array([0.5, 0.9]), 0.5)[0] == math.inf


@pytest.mark.parametrize("stopping", ["box", "aggregate", "glrt"])
@pytest.mark.parametrize("means", [[0.501] * 4, [0.499, 0.9]])
def test_the_error_rate_is_under_delta_next_to_the_threshold(means, stopping):
    policy = f"murphy:threshold=0.5,delta=0.1,stopping={stopping}"
    assert simulate(means, policy, runs=40, horizon=3000).wrong.mean() < 0.1


@pytest.mark.parametrize(("low", "least", "most"), [(1, 1.0, 1.2), (3, 0.6, 0.95), (10, 0.2, 0.6)])
def test_aggregate_against_box(low, least, most):
    means = [0.3] * low + [0.7] * (10 - low)
    aggregate = simulate(means, "murphy:threshold=0.5", runs=60)
    box = simulate(means, "murphy:threshold=0.5,stopping=box", runs=60)
    assert not aggregate.wrong.any()
    assert least < aggregate.samples.mean() / box.samples.mean() < most
