import itertools
import random
import re
import statistics

import pytest

from bandit_policy import P1, Murphy, TrackAndStop
from tests.support.backends import Experiment


def fed(policy, rounds, **means):
    """Give every arm rows of 100 trials at exactly its mean."""
    policy.weights(list(means))
    for _ in range(rounds):
        for arm, mean in means.items():
            policy.update(arm, 100 * mean, trials=100, propensity=1 / len(means))
    return policy


def test_a_best_arm_comes_with_its_mean_its_interval_and_its_rival():
    assert fed(TrackAndStop(), 5, plain=0.1, question=0.5, number=0.2).summary == (
        "question is the best arm, or within 1 point of it, with 99% confidence after 500 samples: "
        "question at 50% (95% interval 43% to 57%), "
        "ahead of number at 20% (95% interval 13% to 29%)."
    )


def test_a_missed_service_level_names_the_arm_in_the_users_units():
    policy = Murphy(threshold=300, continuous=True, lower_is_better=True, seed=1)
    chance = random.Random(1)
    while policy.verdict is None:
        arm = policy.pull(["east", "west"])
        policy.update(arm, chance.gauss(400 if arm == "west" else 200, 80))
    pattern = (
        r"west misses the service level of 300, .*: west at (\d+) \(95% interval (\d+) to (\d+)"
    )
    mean, low, high = map(int, re.match(pattern, policy.summary).groups())
    assert 300 < low < min(mean, 400) <= max(mean, 400) < high < 500


@pytest.mark.parametrize(
    ("policy", "means", "words"),
    [
        (lambda: Murphy(0.9), {"a": 0.99, "b": 0.97}, "every arm meets the service level of 90%"),
        (lambda: Murphy(0.9), dict.fromkeys("abcde", 0.8), "at least one arm misses"),
        (lambda: Murphy(0.5), {"a": 0.5}, "never end, as that arm is at the level"),
        (lambda: TrackAndStop(tolerance=0), {"a": 0.5, "b": 0.5}, "`tolerance` above 0"),
        (lambda: TrackAndStop(), {"a": 0.5}, "two arms to compare"),
        (lambda: P1(budget=2000), {"a": 0.5, "b": 0.6}, "b would have earned most in 2,000"),
        (lambda: P1(budget=2500), {"a": 0.5, "b": 0.6}, "against 50.0% for a. It needs 500 more"),
        (lambda: TrackAndStop(), {"a": 0.5, "b": 0.5}, "), level with b at 50"),
        (lambda: P1(), {"a": 0.5, "b": 0.5}, "a ties for the lead after"),
        (
            lambda: P1(budget=2000, lower_is_better=True),
            {"a": 0.5, "b": 0.6},
            "a would have had the lowest mean",
        ),
        (lambda: P1(), {"a": 0.5, "b": 0.6}, "It needs a `budget`"),
    ],
)
def test_each_state_of_an_attempt_has_its_sentence(policy, means, words):
    assert words in fed(policy(), 10, **means).summary


def test_an_attempt_says_whose_rewards_it_waits_for():
    policy = TrackAndStop()
    policy.weights(["a", "b", "c"])
    assert policy.summary == "no verdict after 0 samples: it waits for more rewards."
    assert fed(policy, 1, a=0.5).summary.endswith("it waits for more rewards of b and c.")


@pytest.mark.parametrize("policy", [TrackAndStop, lambda: Murphy(0.52), lambda: Murphy(0.48)])
def test_the_samples_that_it_asks_for_are_those_that_it_takes(policy):
    policy, rounds = fed(policy(), 5, a=0.5, b=0.53), 0
    needed = int(re.search(r"about ([\d,]+) more", policy.summary)[1].replace(",", ""))
    while policy.verdict is None:
        fed(policy, 1, a=0.5, b=0.53)
        rounds += 1
    assert 200 * rounds == pytest.approx(needed, rel=0.06)


def latencies(seed, deviation):
    """Yield a policy after each reward of two arms in turn, until it has a verdict."""
    policy, chance = TrackAndStop(continuous=True, lower_is_better=True), random.Random(seed)
    policy.weights("ab")
    for arm in itertools.cycle("ab"):
        policy.update(arm, chance.gauss(200 if arm == "a" else 250, deviation))
        yield policy
        if policy.verdict:
            return


@pytest.mark.parametrize(("deviation", "asked_at"), [(1, 20), (20, 40)])
def test_continuous_rewards_take_about_the_samples_that_it_asks_for(deviation, asked_at):
    ratios = []
    for seed in range(9):
        for samples, policy in enumerate(latencies(seed, deviation), 1):
            if samples == asked_at:
                needed = int(re.search(r"about (\d+) more", policy.summary)[1])
        ratios.append(needed / (samples - asked_at))
    assert statistics.median(ratios) == pytest.approx(1, abs=0.25)


def test_the_interval_of_continuous_rewards_is_the_usual_one():
    intervals = []
    for seed in range(100):
        *_, policy = latencies(seed, 1)
        ends = re.search(r"a at \S+ \(95% interval (\S+) to (\S+)\)", policy.summary).groups()
        intervals.append([float(end) for end in ends])
    assert sum(low <= 200 <= high for low, high in intervals) >= 90
    assert statistics.median(high - low for low, high in intervals) < 1.2


def test_a_withdrawal_gives_its_reason():
    experiment = Experiment("track-and-stop", arms="ab")
    experiment.feed([0, 1] * 5, [90, 50] * 5, 100)
    experiment.feed([0], [0], 100)
    assert experiment.verdicts[1].summary == (
        "the verdict that a is the best arm is withdrawn, because the mean of a has changed. "
        "The test goes on."
    )
