"""Each baseline against a slow, obvious twin."""

import math

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import rel_entr

from bandit_policy.regret.index import indices
from tests.support.backends import Experiment

EXACT = {"lookahead": 1}


def klucb(rewards, level):
    if not len(rewards):
        return math.inf
    mean = np.mean(rewards)

    def excess(q):
        return len(rewards) * (rel_entr(mean, q) + rel_entr(1 - mean, 1 - q)) - level

    return 1.0 if mean == 1 or excess(1 - 1e-15) <= 0 else brentq(excess, mean, 1 - 1e-15)


def highest(values, alpha=0.0):
    best = np.isclose(values, max(values), rtol=0, atol=1e-10)
    return (1 - alpha) * best / best.sum() + alpha / len(values)


def follow(policy, options, rounds=900):
    """Play three arms that change halfway. Yield each round's arm and reward, and the weights."""
    experiment, random = Experiment(policy, options, "abc"), np.random.default_rng(3)
    for now in range(rounds):
        arm = random.choice(3, p=0.7 * experiment.weights() + 0.1)
        reward = float(random.random() < ([0.9, 0.6, 0.3], [0.05, 0.6, 0.7])[now > rounds / 2][arm])
        experiment.feed([arm], [reward])
        yield arm, reward, experiment.weights()


@pytest.mark.parametrize(("policy", "options"), [("klucb", {}), ("sw-klucb", {"window": 100})])
def test_klucb_plays_the_highest_index_of_its_window(policy, options):
    history = []
    for arm, reward, weights in follow(policy, EXACT | options):
        history = [*history, (arm, reward)][-options.get("window", 0) :]
        rewards = [[value for owner, value in history if owner == each] for each in range(3)]
        assert weights == pytest.approx(
            highest([klucb(r, math.log(len(history))) for r in rewards])
        )


def test_cusum_ucb():
    options = {"horizon": 900, "changes": 1, "warm_up": 30}
    rewards, sums, resets = [[], [], []], np.zeros((3, 2)), 0
    for arm, reward, weights in follow("cusum-ucb", EXACT | options):
        rewards[arm].append(reward)
        if len(rewards[arm]) > 30:
            excess = reward - np.mean(rewards[arm][:30])
            sums[arm] = np.maximum(sums[arm] + [excess - 0.1, -excess - 0.1], 0)
        if sums[arm].max() > math.log(900):
            rewards[arm], sums[arm], resets = [], 0, resets + 1
        index = [klucb(r, math.log(sum(map(len, rewards)))) for r in rewards]
        assert weights == pytest.approx(highest(index, math.sqrt(math.log(900) / 900)))
    assert resets


def test_m_ucb():
    rewards, resets = [[], [], []], 0
    for arm, reward, weights in follow(
        "m-ucb", EXACT | {"horizon": 900, "changes": 1, "window": 80}
    ):
        rewards[arm].append(reward)
        difference = abs(sum(rewards[arm][-40:]) - sum(rewards[arm][-80:-40]))
        if len(rewards[arm]) >= 80 and difference > math.sqrt(40 * math.log(6 * 900**2)):
            rewards, resets = [[], [], []], resets + 1
        index = [klucb(r, math.log(max(sum(map(len, rewards)), 1))) for r in rewards]
        assert weights == pytest.approx(highest(index, math.sqrt(3 * math.log(900) / 900)))
    assert resets


def test_exp3s():
    gamma = math.sqrt(3 * (2 * math.log(2700) + math.e) / ((math.e - 1) * 900))
    shares = np.full(3, 1 / 3)
    for arm, reward, weights in follow("exp3s", {"horizon": 900, "changes": 2}):
        shares[arm] *= math.exp(gamma * reward)  # the events carry a propensity of a third
        shares += math.e / 2700
        shares /= shares.sum()
        assert weights == pytest.approx((1 - gamma) * shares + gamma / 3)


def test_discounted_thompson_gives_each_arm_its_chance_of_being_best():
    random, counts, errors = np.random.default_rng(0), np.zeros((3, 2)), []
    for arm, reward, weights in follow("discounted-ts", {"discount": 0.95}):
        counts *= 0.95
        counts[arm] += reward, 1 - reward
        drawn = random.beta(1 + counts[:, 0], 1 + counts[:, 1], (500, 3)).argmax(axis=1)
        errors.append(weights - np.bincount(drawn, minlength=3) / 500)
    assert np.abs(np.mean(errors, axis=0)).max() < 0.015
    assert np.std(errors) < 0.5 / math.sqrt(20)


def window(rewards, size):
    """The mean of `size` rewards, renewed at every half of that."""
    end = len(rewards) - len(rewards) % max(size // 2, 1)
    return np.mean(rewards[end - size : end])


def test_raw_ucb():
    rewards = [[], [], []]
    for now, (arm, reward, weights) in enumerate(follow("raw-ucb", EXACT), 1):
        rewards[arm].append(reward)
        bounds = [
            [
                window(r, 2**j) + math.sqrt(0.7 * math.log(now) / 2**j)
                for j in range(len(r).bit_length())
            ]
            for r in rewards
        ]
        assert weights == pytest.approx(highest([min(each, default=math.inf) for each in bounds]))


def test_fewa():
    rewards = [[], [], []]
    for now, (arm, reward, weights) in enumerate(follow("fewa", EXACT), 1):
        rewards[arm].append(reward)
        alive, size = [0, 1, 2], 1
        while all(len(rewards[each]) >= size for each in alive):
            means = {each: window(rewards[each], size) for each in alive}
            bar = max(means.values()) - 2 * math.sqrt(0.03 * math.log(now) / size)
            alive, size = [each for each in alive if means[each] >= bar], 2 * size
        rank = [-len(rewards[each]) if each in alive else -math.inf for each in range(3)]
        assert weights == pytest.approx(highest(rank))


@pytest.mark.parametrize("policy", ["fewa", "raw-ucb"])
def test_without_noise_rotting_bandits_play_the_best_last_reward(policy):
    experiment = Experiment(policy, EXACT | {"sigma": 0}, "abc")
    last = np.array([0.9, 0.8, 0.7])
    experiment.feed([0, 1, 2], last)
    for _ in range(200):
        arm = last.argmax()
        assert experiment.weights()[arm] == 1
        last[arm] *= 0.97
        experiment.feed([arm], [last[arm]])


@pytest.mark.parametrize("policy", ["klucb", "sw-klucb", "discounted-ts", "fewa", "raw-ucb"])
def test_a_row_of_counts_is_its_trials_with_the_reward_spread_evenly(policy):
    options = {"window": 150} if policy == "sw-klucb" else {}
    counted, single = Experiment(policy, options, "abc"), Experiment(policy, options, "abc")
    random = np.random.default_rng(0)
    for _ in range(40):
        arm, trials, mean = random.integers(3), random.integers(1, 200), random.uniform(0.4, 0.6)
        counted.feed([arm], [trials * mean], trials)
        single.feed([arm] * trials, [mean] * trials)
        assert counted.weights() == pytest.approx(single.weights(), abs=1e-6)


def test_weights_are_the_shares_of_the_next_pulls():
    experiment = Experiment("klucb", {"lookahead": 300}, "abcd")
    trials, means = np.array([400, 60, 20, 200]), np.array([0.6, 0.5, 0.4, 0.2])
    experiment.feed(range(4), trials * means, trials)
    level, pulls = math.log(trials.sum()), np.zeros(4, int)
    expected = [klucb([mean] * count, level) for mean, count in zip(means, trials, strict=True)]
    assert indices(experiment.view()) == pytest.approx(expected)
    for _ in range(300):
        pulls[np.argmax([klucb([means[a]] * (trials[a] + pulls[a]), level) for a in range(4)])] += 1
    assert experiment.weights() == pytest.approx(pulls / 300, abs=0.03)


def test_a_removed_arm_leaves_the_sliding_window():
    experiment = Experiment("sw-klucb", {"window": 30}, "abc")
    experiment.feed([0, 1, 2] * 10, [1, 0, 1] * 10)
    experiment.remove(1)
    experiment.feed([0] * 15, [0] * 15)
    state = experiment.backend.save()
    assert (state["trials"].tolist(), state["total"].tolist()) == ([20, 5], [5, 5])


def test_a_state_saved_under_other_options_is_refused():
    saved = Experiment("m-ucb", {"window": 100}, "ab").backend.save()
    with pytest.raises(ValueError, match="does not fit"):
        Experiment("m-ucb", {"window": 200}, "ab").backend.load(saved)
