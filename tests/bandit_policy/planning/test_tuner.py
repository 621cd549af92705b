from collections import deque

import numpy as np
import pytest

from bandit_policy import StroquOOL, registry
from bandit_policy.backend import Rewards
from tests.support.backends import Experiment, stored

OPTIONS = {"box": [[0, 10]], "budget": 10_000}


def tuner(**options):
    return Experiment("stroquool", OPTIONS | options).backend


def rewards_at(points, totals):
    ones = np.ones(len(points))
    return Rewards(ones.astype(int) * 0, ones, totals * 1.0, ones, points)


def play(backend, optimum, rounds, delay=0, seed=0):
    """Decide 100 at a time, with rewards that come `delay` such batches late. Return them."""
    rng, late, fed = np.random.default_rng(seed), deque(), []
    for _ in range(rounds // 100):
        points = rng.choice(backend.points(0), 100)
        means = 0.1 + 0.8 * np.exp(-((points - optimum) ** 2).sum(axis=1) / 8)
        late.append(rewards_at(points.round(3), rng.random(100) < means))
        if len(late) > delay:
            fed.append(late.popleft())
            backend.update(fed[-1])
    return Rewards(*map(np.concatenate, zip(*fed, strict=True)))


@pytest.mark.parametrize("delay", [0, 5])
def test_it_settles_stays_and_follows_a_moved_optimum(delay):
    backend = tuner()
    play(backend, 7, 60_000, delay)
    assert backend.report()["searches"] == 1
    assert backend.points(1).tolist() == [[pytest.approx(7, abs=0.6)]]
    play(backend, 2, 30_000, delay)
    assert (backend.report()["searches"], backend.report()["searching"]) == (2, 0)
    assert backend.report()["point_0"] == pytest.approx(2, abs=0.6)


def test_it_searches_in_two_dimensions():
    backend = tuner(box=[[0, 10], [-5, 5]], budget=30_000)
    play(backend, [3, 2], 40_000)
    assert backend.points(1)[0] == pytest.approx([3, 2], abs=0.8)


def test_a_search_during_which_the_optimum_moved_is_repeated():
    backend = tuner()
    play(backend, 8, 5_000)
    play(backend, 2, 30_000)
    assert backend.report()["point_0"] == pytest.approx(2, abs=0.6)


def test_neither_cuts_nor_a_restore_change_what_it_learns():
    played = tuner(budget=2000)
    parts = play(played, 7, 5000, delay=2), play(played, 2, 5000, delay=2)
    rewards = Rewards(*map(np.concatenate, zip(*parts, strict=True)))
    whole, cut = tuner(budget=2000), tuner(budget=2000)
    whole.update(rewards)
    for rows in np.array_split(np.arange(len(rewards.arm)), 37):
        cut.update(Rewards(*(column[rows] for column in rewards)))
        state, cut = stored(cut.save()), tuner(budget=2000)
        cut.load(state)
    assert played.report()["searches"] > 1
    np.testing.assert_equal(whole.save(), played.save())
    assert cut.report() == played.report()
    np.testing.assert_equal(
        *(each.save()["detector"]["vertices"].tolist() for each in (cut, played))
    )


def test_another_box_starts_another_search():
    settled, other = tuner(budget=100), tuner(box=[20, 30], budget=100)
    play(settled, 7, 2000)
    other.load(stored(settled.save()))
    assert other.report()["searching"] == 1
    assert other.points(0).min() > 20


def test_rewards_without_a_usable_point_are_counted():
    backend = tuner()
    points = np.array([[np.nan, np.nan], [5, 5], [5, np.nan], [1e300, np.nan]])
    backend.update(rewards_at(points, np.ones(4)))
    assert backend.report()["rewards_without_point"] == 2
    assert backend.report()["search_progress"] == 1 / 10_000


@pytest.mark.parametrize(
    "options",
    [{"box": []}, {"box": [3, 1]}, {"box": [1, 2, 3]}, {"box": [1, [2, 3]]}, {"budget": 5}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        registry.create("stroquool", options, seed=1)


def test_it_plays_as_a_river_policy():
    policy = StroquOOL(box=(0, 10), budget=300, seed=1)
    for _ in range(400):
        arm = policy.pull(policy.arm_ids)
        policy.update(arm, 1 - abs(policy.point[0] - 7) / 10)
    assert (arm, policy.point[0]) == ("chosen", pytest.approx(7, abs=0.05))
