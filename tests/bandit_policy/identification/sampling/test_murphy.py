import numpy as np
import pytest
from scipy import stats

from bandit_policy.identification.questions.service_level import oracle
from bandit_policy.identification.sampling.murphy import MURPHY, seeking_shares
from bandit_policy.identification.sampling.posterior import draw_below, log_tails
from tests.support.identification import simulate


@pytest.mark.parametrize("a", [1.0, 2.5, 90.0, 1e4, 5e8])
@pytest.mark.parametrize("b", [1.0, 11.0, 1e4, 5e8])
def test_the_tails_equal_scipys(a, b):
    for x in stats.beta.ppf([1e-12, 0.01, 0.5, 0.9], a, b):
        expected = stats.beta.logcdf(x, a, b), stats.beta.logsf(x, a, b)
        if 1e-12 < x < 1 - 1e-12:
            assert log_tails(a, b, x) == pytest.approx(expected, abs=1e-4)


def test_a_tail_does_not_underflow():
    assert log_tails(1e5, 1.0, 0.5) == pytest.approx((1e5 * np.log(0.5), 0.0))


@pytest.mark.parametrize(
    ("a", "b", "limit"),
    [(1, 1, 0.1), (1, 5, 0.01), (3, 2, 0.9), (60, 40, 0.56), (901, 101, 0.7), (200, 1, 0.5)],
)
def test_draws_follow_the_truncated_posterior(a, b, limit):
    random, posterior = np.random.default_rng(1), stats.beta(a, b)
    mass = posterior.logcdf(limit)
    draws = [draw_below(float(a), float(b), limit, mass, random) for _ in range(1000)]
    assert stats.kstest(draws, lambda x: np.exp(posterior.logcdf(x) - mass)).pvalue > 0.001


@pytest.mark.parametrize("threshold", [0.9, 0.55, 0.4, 0.05])
def test_the_conditional_draw_is_exact(threshold):
    """At 0.05, drawing until some arm is below would take more than 10^20 tries."""
    trials, means = np.array([30.0, 25.0, 40.0, 28.0]), np.array([0.7, 0.8, 0.55, 0.75])
    x = np.linspace(0, threshold, 4001)[1:, None]
    posterior = stats.beta(1 + trials * means, 1 + trials * (1 - means))
    others_above = posterior.sf(x).prod(axis=1, keepdims=True) / posterior.sf(x)
    lowest = (posterior.pdf(x) * others_above).sum(axis=0)
    random = np.random.default_rng(1)
    shares = seeking_shares(MURPHY, trials, means, threshold, 0.01, 100_000, random)
    assert shares == pytest.approx(lowest / lowest.sum(), abs=0.006)


@pytest.mark.parametrize(
    ("means", "matches", "fails"),
    [([0.2, 0.35, 0.5, 0.65, 0.8], "thompson", "lcb"), ([0.7, 0.8, 0.9], "lcb", "thompson")],
)
def test_murphy_nears_the_oracle_on_both_sides_and_each_rival_on_one(means, matches, fails):
    def distance(sampling):
        policy = f"murphy:threshold=0.5,delta=1e-100,sampling={sampling}"
        shares = simulate(means, policy, runs=10, horizon=20_000).shares
        return np.abs(shares - oracle(np.array(means), 0.5)[1]).max()

    assert distance("murphy") < 0.1
    assert distance(matches) < 0.1
    assert distance(fails) > 0.3
