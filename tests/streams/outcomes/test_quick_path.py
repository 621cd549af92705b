"""Arms that hang or fail while their outcomes have yet to settle, with a caller in the loop."""

import numpy as np
import pytest

from benchmarks.closed_loop import START, Rearm, play
from streams.batch import Batch
from streams.config.settings import Settings
from streams.engine.engine import Engine
from streams.engine.view import EngineView

MEANS = np.array([0.9, 0.8, 0.6])
BEGINS, ENDS = 150, 350


def world(ones=1.0, zeros=1.0, fallen=0.9, delay=None):
    """Delays are in seconds. In its outage the leader has that mean and, if given, that delay."""

    def outcomes(random, second, arms):
        out = (arms == 0) & (BEGINS <= second < ENDS)
        rewards = random.random(len(arms)) < np.where(out, fallen, MEANS[arms])
        delays = np.where(rewards, ones, zeros) * random.uniform(0.8, 1.2, len(arms))
        return rewards, delays if delay is None else np.where(out, delay, delays)

    return outcomes


def leader(played, start, stop):
    return played.weights[(played.seconds >= start) & (played.seconds < stop), 0]


def failing_at_once(random, second, arms):
    """A third of the usual failures are timeouts, so outcomes are held for about a minute."""
    rewards, delays = world(fallen=0.0)(random, second, arms)
    return rewards, np.where(~rewards & (random.random(len(arms)) < 0.3), 60.0, delays)


class Recorded(Rearm):
    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings)
        self.columns, self.lowest_limit = [], 1.0

    def report(self, now, *columns):
        self.columns.append(columns)
        super().report(now, *columns)
        if now % 2 == 0:
            limits = EngineView(self.engine).detail("e").weight_limit
            self.lowest_limit = min(self.lowest_limit, limits[0])


@pytest.mark.parametrize("stamp", ["decision", "joined"])
def test_a_hung_leader_loses_its_traffic_pages_once_and_regains_it(stamp):
    router = Rearm(3)
    played = play(router, world(delay=np.inf), ENDS + 130, 1, stamp)
    assert leader(played, BEGINS - 10, BEGINS).mean() > 0.7
    assert 0 < leader(played, BEGINS + 20, ENDS).max() < 0.02
    assert leader(played, ENDS + 110, ENDS + 130).mean() > 0.5
    assert np.allclose(played.weights.sum(axis=1), 1.0)
    [page] = router.pages
    assert BEGINS < page < ENDS


def test_a_leader_that_is_back_keeps_its_traffic_while_its_timeouts_settle():
    played = play(Rearm(3, wait_seconds=250), world(delay=np.inf), ENDS + 300, 1, "joined")
    assert leader(played, ENDS + 130, ENDS + 300).min() > 0.5


def test_a_limit_survives_a_restart():
    router = Rearm(3)
    play(router, world(delay=np.inf), BEGINS + 30, 1)
    restarted = Engine(router.engine.settings)
    restarted.restore(router.engine.pending().records)
    restarted.configure()
    assert 0 < EngineView(restarted).allocation("e").weights["0"] < 0.005


def test_a_slow_arm_takes_the_lead_without_a_page():
    def slow_leader(random, second, arms):
        return random.random(len(arms)) < MEANS[arms], np.where(arms == 0, 60.0, 1.0)

    router = Recorded(3)
    played = play(router, slow_leader, 400, 1)
    assert leader(played, 100, 400).mean() > 0.9
    assert router.pages == []


def test_callers_may_follow_the_weights_for_a_tenth_of_their_traffic():
    class Canary(Recorded):
        def weights(self, now):
            return 0.1 * super().weights(now) + [0, 0.9, 0]

    router = Canary(3)
    play(router, world(), 300, 1)
    assert router.lowest_limit == 1.0


def test_a_sparse_stream_limits_nothing():
    router = Recorded(3)
    play(router, world(), 1_000, 1, rate=lambda second: 0.2)
    assert router.lowest_limit >= 0.5


def test_rare_successes_with_slightly_late_failures_limit_nothing():
    def clicks(random, second, arms):
        rewards = random.random(len(arms)) < MEANS[arms] / 20
        return rewards, 3.0 * ~rewards

    router = Recorded(3)
    play(router, clicks, 400, 1)
    assert not router.engine.arrivals.arms["breaker"]["open"].any()


def test_an_experiment_that_falls_silent_is_named_for_the_weights_topic():
    router = Rearm(3)
    view = EngineView(router.engine)
    play(router, world(), 30, 1)
    assert view.falling_silent() == []
    router.engine.pass_time(START + 33, START)
    assert view.falling_silent() == ["e"]


def test_any_backend_is_limited_and_the_floor_holds():
    router = Rearm(3, policy="discounted-ts", floor=0.05)
    played = play(router, world(delay=np.inf), BEGINS + 40, 1)
    assert leader(played, BEGINS + 25, ENDS) == pytest.approx(0.05)
    view = EngineView(router.engine)
    router.engine.pending()
    assert view.allocation("e", ["0", "2"]).weights == pytest.approx({"0": 0.05, "2": 0.95})
    assert view.allocation("e").among(["0", "2"]).weights["0"] == pytest.approx(0.05)  # a standby
    assert not router.engine.pending().records


def test_failures_page_before_they_settle_and_a_backlog_pages_alike():
    router = Recorded(3)
    played = play(router, failing_at_once, ENDS + 130, 2)
    assert router.engine.settling.backlog(0).hold_seconds > 55
    [page] = router.pages
    assert BEGINS < page < BEGINS + 6
    assert leader(played, BEGINS + 6, ENDS).max() < 0.05
    assert leader(played, ENDS + 110, ENDS + 130).mean() > 0.5
    resolved = [e.at.timestamp() - START for e in router.events if e.type == "incident.resolved"]
    assert min(resolved, default=np.inf) > ENDS

    arms, rewards, times = (np.concatenate([c[i] for c in router.columns]) for i in range(3))
    backlog, cut = Rearm(3), np.flatnonzero(times > START + BEGINS + 1)[0]
    backlog.report(0.5, arms[:cut], rewards[:cut], times[:cut])
    saved, backlog.engine = backlog.engine.pending().records, Engine(backlog.engine.settings)
    backlog.engine.restore(saved)
    backlog.engine.configure()
    backlog.report(0.5, arms[cut:], rewards[cut:], times[cut:])
    assert backlog.events == router.events


@pytest.mark.parametrize(("ones", "zeros"), [(0, 40), (40, 0), (100, 100)])
def test_late_outcomes_and_shifting_traffic_limit_nothing(ones, zeros):
    class Shifting(Recorded):
        def weights(self, now):
            super().weights(now)
            return self.served(np.roll([0.8, 0.1, 0.1], int(now - START) // 70))

        def report(self, *arguments):
            super().report(*arguments)
            self.served(self.last)

        def served(self, weights):
            self.engine.throttle.note_served(np.arange(3), weights, weights > 0, True)
            self.last = weights
            return weights

    router = Shifting(3)
    play(router, world(ones, zeros), 400, 3)
    assert (router.pages, router.lowest_limit) == ([], 1.0)


def test_traffic_that_stops_leaves_the_policys_weights():
    played = play(Rearm(3), world(), 160, 4, rate=lambda second: 20 * (second < 120))
    assert leader(played, 124, 135).min() == 0.5
    assert leader(played, 150, 160).min() == leader(played, 122.5, 123)[0] > 0.7


@pytest.mark.parametrize("misspelt", [1, 50])
def test_misspelt_arms_have_next_to_no_weight_from_the_first_request(misspelt):
    random = np.random.default_rng(5)
    names = [("e", name) for name in ("a", "b", *map(str, range(misspelt)))]
    key = np.concatenate([np.arange(len(names)), random.integers(0, 2, 100_000)])
    ones, rewards = np.ones(len(key)), 1.0 * ((key > 1) | (random.random(len(key)) < 0.5))
    first = Engine(Settings())
    first.process(Batch(names, key, ones, rewards, ones * np.nan, np.arange(len(key))))
    restarted = Engine(first.settings)
    restarted.restore(first.pending().records)
    restarted.configure()
    for engine in (first, restarted):
        weights = EngineView(engine).allocation("e").weights
        assert 0.998 < weights["a"] + weights["b"] < 1.0


def test_the_arms_that_a_policy_leaves_once_the_first_clicks_settle_are_not_missed():
    def clicks(random, second, arms):
        rewards = random.random(len(arms)) < np.take([0.05, 0.04, 0.03, 0.02], arms)
        return rewards, np.where(rewards, random.exponential(30, len(arms)), np.inf)

    play(router := Rearm(4), clicks, 1_500, seed=1, stamp="joined")
    assert router.pages == []


def test_an_arm_that_mostly_fails_regains_its_traffic_by_answering():
    def clicks(random, second, arms):
        hung = (arms == 0) & (600 <= second < 700)
        return random.random(len(arms)) < np.take([0.05, 0.01], arms), np.where(hung, np.inf, 0.0)

    for seed in range(3):
        played = play(Rearm(2), clicks, 900, seed)
        assert leader(played, 660, 700).max() < 0.1 < 0.5 < leader(played, 820, 900).mean()
