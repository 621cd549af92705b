"""Options and reports, which are in the user's units."""

import numpy as np
import pytest

from bandit_policy import registry
from bandit_policy.backend import Scale
from tests.support.backends import Experiment
from tests.support.identification import even_traffic, story

LATENCY = Scale(0, 1000, lower_is_better=True)


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        ("murphy", {}, "needs the option 'threshold'"),
        ("murphy", {"threshold": 90}, "strictly between 0 and 1"),
        ("murphy", {"threshold": 1}, "strictly between 0 and 1"),
        ("murphy", {"threshold": float("nan")}, "strictly between 0 and 1"),
        ("murphy", {"threshold": 0.9, "stopping": "boxes"}, "'stopping'"),
        ("track-and-stop", {"delta": 0}, "'delta'"),
        ("track-and-stop", {"tolerance": -0.1}, "'tolerance'"),
        ("track-and-stop", {"tolerance": float("nan")}, "'tolerance'"),
        ("track-and-stop", {"tolerance": 5}, "less than the rewards' range"),
        ("p1", {"budget": 0}, "'budget'"),
    ],
)
def test_bad_options_are_refused(policy, options, message):
    with pytest.raises(ValueError, match=message):
        registry.create(policy, options, seed=1)


def latencies(policy, options, milliseconds, rounds=9000):
    experiment = Experiment("p1", arms="abc")
    experiment.backend = registry.create(policy, options, seed=1, scale=LATENCY)
    for name in "abc":
        experiment.backend.add_arm(name)
    arm = np.arange(rounds) % 3
    experiment.feed(arm, LATENCY.to_reward(np.array(milliseconds)[arm]))
    return experiment


@pytest.mark.parametrize(("threshold", "verdict"), [(300, "below"), (600, "above")])
def test_below_means_worse_when_lower_is_better(threshold, verdict):
    experiment = latencies("murphy", {"threshold": threshold}, [100, 450, 200])
    report = experiment.backend.report()
    assert story(experiment) == [verdict]
    assert report["worst_arm"] == "b"
    assert 100 < report["minimum_upper_bound"] < 160
    assert 370 < report["maximum_lower_bound"] < 450


@pytest.mark.parametrize(("tolerance", "verdicts"), [(100, ["a"]), (1, [])])
def test_the_tolerance_is_in_the_users_units(tolerance, verdicts):
    assert story(latencies("track-and-stop", {"tolerance": tolerance}, [100, 105, 400])) == verdicts


def test_the_bounds_hold_at_every_moment_and_close_in():
    means = [0.4, 0.4, 0.6, 0.6]
    for seed in range(10):
        experiment = Experiment("murphy", {"threshold": 0.5, "delta": 0.1}, "abcd")
        for stretch in range(30):
            report = experiment.backend.report()
            assert report["minimum_upper_bound"] > 0.4
            assert report["maximum_lower_bound"] < 0.6
            experiment.feed(*even_traffic(means, 10 * stretch**2 + 1, [seed, stretch]))
        assert report["minimum_upper_bound"] < 0.43
        assert report["maximum_lower_bound"] > 0.57
