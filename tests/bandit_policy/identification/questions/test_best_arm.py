import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import rel_entr

from bandit_policy.identification.questions import best_arm
from tests.support.identification import simulate


def kl(p, q):
    return rel_entr(p, q) + rel_entr(1 - p, 1 - q)


def evidence_on_a_grid(trials, mean, rival_trials, rival, bonus):
    if mean + bonus <= rival:
        return 0.0
    q = np.linspace(max(0, -bonus), min(1, 1 - bonus), 20_001)
    return np.min(trials * kl(mean, q) + rival_trials * kl(rival, np.clip(q + bonus, 0, 1)))


@pytest.mark.parametrize("bonus", [0.0, 0.01, 0.2, -0.01, -0.2])
def test_the_evidence_is_that_against_the_likeliest_tie(bonus):
    random = np.random.default_rng(1)
    for _ in range(100):
        mean, rival = random.choice([0, 1, 0.004, 0.995, *random.random(4)], 2)
        trials, rival_trials = random.choice([3.0, 40.0, 200.0], 2)
        arguments = trials, mean, rival_trials, rival, bonus
        expected = evidence_on_a_grid(*arguments)
        assert best_arm.evidence(*arguments) == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_the_evidence_is_exact_when_one_arm_has_nearly_all_samples():
    assert best_arm.evidence(1e9, 1.0, 14.0, 0.5, -0.3) == pytest.approx(14 * kl(0.5, 0.7), 1e-4)


def test_the_oracle_matches_the_published_example():
    time, weights = best_arm.oracle(np.array([0.5, 0.45, 0.43, 0.4]), 0.0)
    assert time == pytest.approx(989.8, abs=0.2)
    assert weights == pytest.approx([0.417, 0.390, 0.136, 0.057], abs=0.001)


@pytest.mark.parametrize(
    "means", [[0.3, 0.6, 0.6], [0.9, 0.2, 0.85, 0.5], [0.02, 0.1, 0.0], [1.0, 0.97, 0.5]]
)
def test_no_other_weights_beat_the_oracles(means):
    best = int(np.argmax(means))

    def rate(weights):
        rivals = (arm for arm in range(len(means)) if arm != best)
        lead = weights[best], means[best]
        return min(best_arm.evidence(*lead, weights[arm], means[arm], 0.05) for arm in rivals)

    time, weights = best_arm.oracle(np.array(means), 0.05)
    even = np.zeros(len(means))
    found = minimize(lambda x: -rate(np.exp(x) / np.exp(x).sum()), even, method="Nelder-Mead")
    assert rate(weights) == pytest.approx(1 / time, rel=2e-3)
    assert rate(weights) >= -found.fun * 0.998


@pytest.mark.parametrize("stopping", ["proven", "practical"])
def test_the_error_rate_is_under_delta_when_the_gap_just_exceeds_the_tolerance(stopping):
    policy = f"track-and-stop:delta=0.1,tolerance=0.1,stopping={stopping}"
    played = simulate([0.5, 0.399, 0.399], policy, runs=100)
    assert played.decided.all()
    assert played.wrong.mean() < 0.1


def test_tracking_needs_fewer_samples_than_uniform_sampling():
    means = [0.7, 0.55, 0.4, 0.2]
    tracking = simulate(means, "track-and-stop", runs=30)
    uniform = simulate(means, "track-and-stop:sampling=uniform", runs=30)
    assert tracking.samples.mean() < 0.8 * uniform.samples.mean()
    assert tracking.shares == pytest.approx(best_arm.oracle(np.array(means), 0.01)[1], abs=0.05)


@pytest.mark.parametrize("mean", [0.0, 0.5, 1.0])
def test_ties_end(mean):
    assert simulate([mean] * 3, "track-and-stop", runs=2, horizon=3 * 10**6).decided.all()


def test_ties_do_not_end_without_a_tolerance():
    assert not simulate([0.5, 0.5], "track-and-stop:tolerance=0", 3, horizon=20_000).decided.any()


@pytest.mark.parametrize("means", [[0.004, 0.006], [0.994, 0.997]])
def test_the_default_tolerance_tells_rare_rates_apart(means):
    played = simulate(means, "track-and-stop", runs=5)
    assert played.decided.all()
    assert not played.wrong.any()
    assert played.samples.min() > 20_000


def test_late_rewards_cost_little_more_than_their_delay():
    prompt = simulate([0.6, 0.5, 0.3], "track-and-stop", runs=20)
    late = simulate([0.6, 0.5, 0.3], "track-and-stop", runs=20, delay=200)
    assert not late.wrong.any()
    assert late.samples.mean() < 1.2 * prompt.samples.mean() + 200
