"""How verdicts are reached, kept and withdrawn, in one experiment fed as the engine feeds it."""

import numpy as np
import pytest

from bandit_policy import registry
from bandit_policy.backend import Restart, Rewards
from tests.support.backends import Experiment, stored
from tests.support.identification import even_traffic, story

BEST = "track-and-stop", {}
LEVEL = "murphy", {"threshold": 0.7}
P1 = "p1", {"budget": 3000}
RESTARTING_P1 = "p1", {"budget": 3000, "restart": True}


def run(policy, *stretches, rounds=6000):
    experiment = Experiment(*policy, "abc")
    for seed, means in enumerate(stretches):
        experiment.feed(*even_traffic(means, rounds, seed))
    return experiment


@pytest.mark.parametrize(
    ("policy", "before", "after", "expected"),
    [
        (BEST, [0.8, 0.6, 0.4], [0.2, 0.6, 0.4], ["a", "-a", "b"]),
        (BEST, [0.8, 0.6, 0.4], [0.8, 0.6, 0.95], ["a", "-a", "c"]),
        (BEST, [0.8, 0.6, 0.4], [0.3, 0.1, 0.0], ["a", "-a", "a"]),
        (BEST, [0.8, 0.6, 0.4], [0.99, 0.1, 0.6], ["a"]),
        (LEVEL, [0.9, 0.85, 0.9], [0.9, 0.4, 0.9], ["above", "-above", "below"]),
        (LEVEL, [0.9, 0.4, 0.9], [0.9, 0.9, 0.9], ["below", "-below", "above"]),
        (LEVEL, [0.3, 0.4, 0.9], [0.9, 0.4, 0.9], ["below"]),
        (LEVEL, [0.9, 0.5, 0.9], [0.9, 0.1, 0.9], ["below"]),
        (P1, [0.8, 0.6, 0.4], [0.2, 0.6, 0.4], ["a"]),
        (RESTARTING_P1, [0.8, 0.6, 0.4], [0.2, 0.6, 0.4], ["a", "-a", "b"]),
    ],
)
def test_only_a_change_that_contradicts_the_verdict_withdraws_it(policy, before, after, expected):
    assert story(run(policy, before, after)) == expected


def test_the_next_attempt_uses_fresh_samples():
    experiment = run(BEST, [0.8, 0.6, 0.4], [0.2, 0.6, 0.4])
    _, withdrawn, _ = experiment.verdicts
    assert 6000 < withdrawn.samples < 6200
    report = experiment.backend.report()
    assert (report["attempt"], report["samples"]) == (2, 12_000 - withdrawn.samples)
    assert experiment.backend.arms["trials"].sum() == report["samples"]


@pytest.mark.parametrize(
    ("policy", "high", "low", "expected"),
    [
        (BEST, [0.80, 0.70, 0.4], [0.77, 0.72, 0.4], "a"),
        (LEVEL, [0.80, 0.9, 0.9], [0.77, 0.9, 0.9], "above"),
        (LEVEL, [0.65, 0.9, 0.9], [0.62, 0.9, 0.9], "below"),
    ],
)
def test_wobbles_that_the_detector_sees_do_not_make_it_flap(policy, high, low, expected):
    experiment = run(policy, *[high, low] * 10, rounds=90_000)
    assert experiment.view().rows["changes"][0] >= 15
    assert story(experiment) == [expected]


def test_wobbles_across_the_threshold_within_the_tolerance_do_not_either():
    policy = "murphy", {"threshold": 0.7, "tolerance": 0.05}
    experiment = run(policy, *[[0.68, 0.9, 0.9], [0.715, 0.9, 0.9]] * 5, rounds=90_000)
    assert story(experiment) == ["below"]


@pytest.mark.parametrize(("policy", "last"), [(BEST, "b"), (LEVEL, "below")])
def test_a_slow_slide_overturns_a_verdict_in_the_end(policy, last):
    slide = [[mean, 0.78, 0.76] for mean in np.linspace(0.95, 0.55, 80)]
    assert story(run(policy, *slide, *slide[-1:] * 5, rounds=3000))[2:] == [last]


def test_a_change_that_looked_harmless_is_caught_by_later_samples():
    experiment = run(BEST, [0.9, 0.6, 0.4])
    assert not experiment.backend.restart(Restart(0, 0.9, 40.0, 26.0, False))
    arm, reward = even_traffic([0.5, 0.6, 0.4], 6000)
    ones = np.ones(6000)
    assert experiment.backend.update(Rewards(arm, ones, reward * ones, ones, None))[0].withdrawn


def test_a_change_in_the_middle_of_an_attempt_drops_that_arms_samples():
    experiment = run(("track-and-stop", {"tolerance": 0}), [0.8, 0.8, 0.4], rounds=30_000)
    experiment.feed(*even_traffic([0.6, 0.8, 0.4], 3000))
    assert story(experiment) == ["b"]
    changed, steady, _ = experiment.backend.arms["trials"]
    assert changed < 1000 < 10_000 < steady


def test_a_global_restart_in_the_middle_of_an_attempt_drops_all_samples():
    backend = run(BEST, [0.8, 0.8, 0.4], rounds=300).backend
    assert not backend.restart(Restart(0, 0.8, 20.0, 2.0, everywhere=True))
    assert not backend.arms["trials"].any()


@pytest.mark.parametrize("policy", [BEST, P1])
def test_one_arm_alone_is_not_the_best(policy):
    experiment = Experiment(*policy, "a")
    experiment.feed(*even_traffic([0.9], 10_000))
    assert story(experiment) == []
    experiment.add("b")
    experiment.feed(*even_traffic([0.9, 0.99], 4000))
    assert story(experiment) == ["b"]


@pytest.mark.parametrize(
    ("policy", "means", "expected"),
    [
        (BEST, [0.8, 0.6, 0.4, 0.95], ["a", "-a", "d"]),
        (BEST, [0.8, 0.6, 0.4, 0.1], ["a", "-a", "a"]),
        (P1, [0.8, 0.6, 0.4, 0.99], ["a", "-a", "d"]),
        (LEVEL, [0.9, 0.9, 0.9, 0.2], ["above", "-above", "below"]),
        (LEVEL, [0.9, 0.4, 0.9, 0.9], ["below"]),
    ],
)
def test_a_newcomer_reopens_a_verdict_that_it_could_make_wrong(policy, means, expected):
    experiment = run(policy, means[:3])
    experiment.add("d")
    assert (experiment.backend.verdict is None) == (len(expected) > 1)
    assert experiment.weights()[3] > 0.1
    experiment.feed(*even_traffic(means, 6000))
    assert story(experiment) == expected


@pytest.mark.parametrize("policy", [BEST, LEVEL])
def test_a_silent_arm_blocks_a_verdict_until_it_is_retired(policy):
    experiment = Experiment(*policy, "abc")
    experiment.feed(*even_traffic([0.99, 0.85], 6000))
    assert story(experiment) == []
    experiment.backend.set_retired(2, True)
    experiment.feed(*even_traffic([0.99, 0.85], 100))
    assert story(experiment) in (["a"], ["above"])


@pytest.mark.parametrize("leave", ["retire", "expire"])
@pytest.mark.parametrize(
    ("policy", "means", "expected"),
    [
        (BEST, [0.6, 0.3, 0.9], ["c", "-c", "a"]),
        (BEST, [0.9, 0.6, 0.3], ["a"]),
        (P1, [0.6, 0.3, 0.9], ["c", "-c", "a"]),
        (LEVEL, [0.9, 0.9, 0.3], ["below", "-below", "above"]),
        (LEVEL, [0.9, 0.3, 0.3], ["below"]),
        (LEVEL, [0.9, 0.9, 0.9], ["above"]),
    ],
)
def test_an_arm_that_leaves_takes_only_its_own_verdict_along(policy, means, expected, leave):
    experiment = run(policy, means)
    if leave == "retire":
        experiment.backend.set_retired(2, True)
    else:
        experiment.remove(2)
    experiment.feed(*even_traffic(means[: len(experiment.names)], 100))
    assert story(experiment) == expected


def test_an_arm_that_is_retired_from_birth_disturbs_nothing():
    experiment = run(BEST, [0.8, 0.6, 0.4])
    experiment.add("d")
    experiment.backend.set_retired(3, True)
    for mean in (0.0, 1.0):
        experiment.feed(*even_traffic([0.8, 0.6, 0.4, mean], 3000))
    assert story(experiment) == ["a"]
    experiment.backend.set_retired(3, False)
    experiment.feed(*even_traffic([0.8, 0.6, 0.4, 1.0], 1000))
    assert story(experiment) == ["a", "-a", "d"]


@pytest.mark.parametrize(("policy", "expected"), [(BEST, "b"), (P1, "b"), (LEVEL, "below")])
def test_rows_of_counts_decide_at_once(policy, expected):
    experiment = Experiment(*policy, "ab")
    experiment.feed([0, 1], [1000, 1800], trials=2000)
    assert story(experiment) == [expected]


@pytest.mark.parametrize(("policy", "expected"), [(BEST, "b"), (P1, "b"), (LEVEL, "below")])
def test_continuous_rewards(policy, expected):
    experiment, random = Experiment(*policy, "abc"), np.random.default_rng(1)
    arm = random.integers(3, size=6000)
    experiment.feed(arm, random.beta(np.array([3, 12, 5])[arm], 2))
    assert story(experiment) == [expected]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [(BEST, "7"), (("p1", {"budget": 400_000}), "7"), (("murphy", {"threshold": 0.1}), "above")],
)
def test_a_thousand_arms(policy, expected):
    experiment = Experiment(*policy, [str(arm) for arm in range(1000)])
    experiment.feed(*even_traffic([0.9 if arm == 7 else 0.5 for arm in range(1000)], 600_000))
    assert story(experiment) == [expected]


@pytest.mark.parametrize("policy", [BEST, LEVEL, RESTARTING_P1])
def test_neither_cuts_nor_restarts_of_the_process_change_anything(policy):
    stretches = [even_traffic(means, 5000) for means in ([0.99, 0.85, 0.85], [0.3, 0.99, 0.85])]
    arm, reward = (np.concatenate(column) for column in zip(*stretches, strict=True))
    whole, cut = Experiment(*policy, "abc"), Experiment(*policy, "abc")
    whole.feed(arm, reward)
    for rows in np.array_split(np.arange(len(arm)), 173):
        cut.feed(arm[rows], reward[rows])
        saved = stored(cut.backend.save())
        cut.weights(), cut.backend.report()
        np.testing.assert_equal(cut.backend.save(), saved)
        cut.backend = Experiment(*policy, "abc", seed=2).backend
        cut.backend.load(saved)
    assert len(whole.verdicts) == 3
    assert cut.verdicts == whole.verdicts
    np.testing.assert_equal(cut.backend.save(), whole.backend.save())


def test_after_a_verdict_traffic_follows_kl_ucb():
    earning = registry.create(registry.DEFAULT, {}, seed=1)
    for policy in (BEST, ("murphy", {"threshold": 0.7, "steer": True})):
        experiment = run(policy, [0.8, 0.6, 0.4])
        expected = earning.weights(experiment.view(), np.ones(3, bool))
        np.testing.assert_array_equal(experiment.weights(), expected)


def test_murphy_only_observes_unless_told_to_steer():
    for steer, favourite in ((False, 0), (True, 2)):
        experiment = run(("murphy", {"threshold": 0.1, "delta": 1e-99, "steer": steer}))
        experiment.feed(*even_traffic([0.9, 0.6, 0.3], 600))
        assert experiment.weights().argmax() == favourite


def test_p1_gives_all_traffic_to_its_verdict_once_the_budget_is_spent():
    experiment = run(P1, [0.5, 0.9, 0.2], rounds=2999)
    assert experiment.weights() == pytest.approx([3 / 11, 6 / 11, 2 / 11])
    experiment.feed([0], [1])
    assert [verdict[:3] for verdict in experiment.verdicts] == [("b", 3000, False)]
    assert experiment.weights().tolist() == [0, 1, 0]
    assert experiment.weights([True, False, True]).tolist() == [1, 0, 0]
    assert experiment.backend.report()["estimate"] == pytest.approx(0.9, abs=0.07)


def test_p1_keeps_its_rounds_while_the_arms_first_appear():
    experiment = Experiment(*P1, "ab")
    experiment.feed(*even_traffic([0.5, 0.5], 12))
    experiment.add("c")
    experiment.feed([2], [1])
    assert experiment.backend.report()["samples"] == 13
