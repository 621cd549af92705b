"""Failures that come late, on events that are stamped only with their arrival."""

import numpy as np
import pytest

from benchmarks.closed_loop import RATE, Rearm, play
from benchmarks.late_zeros import PROBLEMS, world
from tests.support.engine import batch_of, cut
from tests.support.outcomes import START, Fed


@pytest.mark.parametrize(("problem", "lag"), [("Payments", 1_000), ("Clicks", 200)])
def test_the_lag_is_learned_without_a_page_and_the_best_arm_leads(problem, lag):
    router = Rearm(len(PROBLEMS[problem]))
    played = play(router, world(PROBLEMS[problem], 0, lag), 900, seed=1, stamp="arrival")
    assert router.count("incident.opened") == 0
    assert 0.4 < router.engine.settling.backlog(0).hold_seconds / (lag / RATE) < 2
    assert played.weights[played.seconds > 600, 0].mean() > 0.7


@pytest.mark.parametrize("mean", [0.6, 0.9])
def test_a_lag_from_the_start_is_learned_without_a_shift(mean):
    random, second = np.random.default_rng(1), np.arange(30_000) / 20
    reward = random.random(len(second)) < mean
    order = np.argsort(arrival := second + 120 * ~reward)[:25_000]
    arms = random.choice(["a", "b"], len(order))
    fed = Fed()
    fed.take(fed.engine.process(batch_of(arms, reward[order], times=START + arrival[order])))
    assert "incident.opened" not in [event.type for event in fed.events]


def test_real_changes_are_not_taken_for_a_lag():
    def changing(random, second, arms):
        means = np.random.default_rng(int(second // 100)).uniform(0, 1, 3)
        return random.random(len(arms)) < means[arms], np.zeros(len(arms))

    router = Rearm(3)
    play(router, changing, 900, seed=1, stamp="arrival")
    assert router.count("change") > 8 and router.engine.settling.backlog(0).hold_seconds == 0


def test_the_probes_of_a_dead_arm_are_not_taken_for_a_lag():
    def dying(random, second, arms):
        means = np.array([0.96 * (second < 200), 0.86])
        return random.random(len(arms)) < means[arms], random.exponential(20, len(arms))

    for seed in range(3):
        play(router := Rearm(2), dying, 400, seed, stamp="arrival")
        assert router.engine.settling.backlog(0).hold_seconds == 0


@pytest.mark.parametrize(("after", "within"), [(0.0, 15), (0.5, 80), (0.9, 602)])
def test_a_fall_from_a_faultless_start_is_told_for_any_cut(after, within):
    second = np.arange(1_500)
    reward = (second < 400) | (np.random.default_rng(1).random(len(second)) < after)
    batch = batch_of("a", reward, times=START + second)
    whole, pieces = Fed(), Fed()
    whole.take(whole.engine.process(batch))
    for piece in cut(batch, range(390, 1_500, 97)):
        pieces.take(pieces.restart().engine.process(piece))
    page = next(event for event in whole.events if event.type == "incident.opened")
    assert pieces.events == whole.events
    assert page.at.timestamp() - START <= np.argmin(reward) + within


def test_the_end_of_a_log_ends_the_doubt():
    second, fed = np.arange(700), Fed()
    fed.take(
        fed.engine.process(batch_of("a", (second < 400) | (second % 8 > 0), times=START + second))
    )
    assert "incident.opened" not in [event.type for event in fed.events]
    assert fed.finish().events[-1].type == "incident.opened"
