"""Bounds on weights: that they hold, where the rest goes, and that they raise no false alarm."""

import msgspec
import numpy as np
import pytest

from benchmarks.closed_loop import START, Rearm, play
from streams.config.incidents import IncidentRules
from streams.config.shares import Share
from streams.engine.allocation import NoSuchArmError
from streams.engine.overrides import End, RefusedError, Start
from streams.engine.shares import Bounds
from streams.engine.view import EngineView
from streams.kafka.weights import records
from tests.support.engine import batch_of, engine_for


def test_any_weights_are_brought_within_any_bounds_that_can_hold():
    random = np.random.default_rng(1)
    for _ in range(500):
        size = int(random.integers(2, 14))
        inside, weights = random.dirichlet(np.full(size, 0.3), 2)
        least = inside * random.choice([0, 0.5, 1], size)
        most = np.minimum(inside + random.choice([0, 0.02, 1], size), 1)
        bounds = Bounds(least, most).among(np.ones(size, bool)).with_floor(random.random() / size)

        def choose(takers):
            return np.eye(np.count_nonzero(takers))[0]

        healthy = random.random(size) < 0.8
        fitted = bounds.fit(weights, healthy, choose)
        assert fitted.sum() == pytest.approx(1, abs=1e-8)
        assert (least - 1e-9 <= fitted).all() and (fitted <= most + 1e-9).all()
        assert bounds.fit(fitted, healthy, choose) == pytest.approx(fitted)


def ranked(config):
    """An engine whose arms are clearly a, b, c and d from best to worst."""
    engine = engine_for(config)
    means = np.tile([0.9, 0.7, 0.5, 0.3], 2_000)
    engine.process(batch_of([*"abcd"] * 2_000, np.random.default_rng(0).random(8_000) < means))
    return engine


def both(engine, *eligible):
    """Return the weights that the owner serves, and those that a standby does."""
    view = EngineView(engine)
    parts = records.encode("e", view.allocation("e"), 0, 1, 0.0)
    published = records.decode(msgspec.json.decode(p, type=records.Part) for p in parts)
    own = view.allocation("e", eligible or None)
    return own.weights, (published.among(eligible) if eligible else published).weights


@pytest.mark.parametrize(
    ("config", "eligible", "expected"),
    [
        ("shares.a.max = 0.6", "", [0.6, 0.4, 0, 0]),
        ("shares = {a.max = 0.5, b.max = 0.3, d.min = 0.1}", "", [0.5, 0.3, 0.1, 0.1]),
        ("shares = {b.max = 0.3, d.min = 0.1}", "bcd", [0, 0.3, 0.6, 0.1]),
        ("shares = {a.max = 0.3, b.max = 0.1}", "ab", [0.75, 0.25, 0, 0]),
        ("shares = {a.max = 0, d.min = 0.2}", "acd", [0, 0, 0.8, 0.2]),
        ("shares.d.min = 1", "", [0, 0, 0, 1]),
        ("shares.d.min = 1", "bc", [0, 1, 0, 0]),
        ("floor = 0.1\nshares = {c.max = 0.05, d.min = 0.3}", "", [0.55, 0.1, 0.05, 0.3]),
        ("floor = 0.2\nshares.d.min = 0.7", "", [0.1, 0.1, 0.1, 0.7]),
        ("arms = ['a', 'b', 'd']\nretired = ['d']\nshares.d.min = 0.5", "", [1, 0, 0, 0]),
    ],
)
def test_the_owner_and_a_standby_keep_the_same_bounds(config, eligible, expected):
    for weights in both(ranked(f"[defaults]\n{config}"), *eligible):
        assert [weights.get(arm, 0) for arm in "abcd"] == pytest.approx(expected, abs=0.03)
        assert sum(weights.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("eligible", "problem"), [("bz", "there is no arm 'z'"), ("ad", "none of the eligible arms")]
)
def test_the_owner_and_a_standby_refuse_the_same_requests(eligible, problem):
    engine = ranked("defaults.retired = ['d']")
    engine.control(Start("e", "a", "drain"), 0.0)
    view = EngineView(engine)
    for ask in (lambda arms: view.allocation("e", arms), view.allocation("e").among):
        assert ask("abd").weights == {"b": 1.0}
        with pytest.raises(NoSuchArmError, match=problem):
            ask(eligible)


def test_an_override_replaces_its_arms_share_and_must_go_with_the_others():
    engine = ranked("[defaults]\nretired = ['d']\nshares = {b.min = 0.1, c.max = 0.5}")
    for command, problem in [
        (Start("e", "a", "pin"), r"more than 1 \('b' 0.1, 'a' 1\)"),
        (Start("e", "d", "pin"), "'d' is retired"),
        (Start("e", "aa", "drain"), "did you mean 'a'"),
        (End("e", "a"), "'a' has no override"),
    ]:
        with pytest.raises(RefusedError, match=problem):
            engine.control(command, 0.0)
    assert EngineView(engine).overrides("e") == []
    engine.control(Start("e", "b", "drain", seconds=10), 0.0)
    with pytest.raises(RefusedError, match="less than 1"):
        engine.control(Start("e", "a", "drain"), 0.0)
    engine.control(Start("e", "a", "pin"), 0.0)
    assert both(engine)[0] == {"a": 1, "c": 0}
    engine.end_overrides(10.0)
    assert both(engine)[0] == pytest.approx({"a": 1 / 1.1, "b": 0.1 / 1.1, "c": 0})


class Operated(Rearm):
    """Takes commands at given seconds."""

    def __init__(self, commands, **settings):
        super().__init__(3, incidents=IncidentRules(silence_seconds=30), **settings)
        self.commands, self.limits = commands, []

    def weights(self, now):
        if command := self.commands.get(now - START):
            self.events += self.engine.control(command, now)[1]
        self.events += self.engine.end_overrides(now)
        detail = self._view.detail("e")
        self.limits.append(detail.weight_limit.min())
        return detail.weight


def world(hung=None, begins=0, ends=np.inf):
    def outcomes(random, second, arms):
        delays = random.uniform(1, 3, len(arms))
        delays[(arms == hung) & (begins <= second < ends)] = np.inf
        return random.random(len(arms)) < np.array([0.9, 0.7, 0.5])[arms], delays

    return outcomes


@pytest.mark.parametrize(
    ("arm", "kind", "share"),
    [
        ("0", "drain", None),
        ("2", "pin", None),
        ("0", "bound", Share(max=0.0005)),
        ("1", "bound", Share(min=0.4)),
    ],
)
def test_healthy_arms_are_neither_paged_for_nor_limited_during_or_after(arm, kind, share):
    router = Operated({60: Start("e", arm, kind, share, seconds=120)})
    played = play(router, world(), 260, 1)
    during = played.weights[(played.seconds >= 60) & (played.seconds < 180), int(arm)]
    bound = share or {"drain": Share(max=0), "pin": Share(min=1)}[kind]
    assert bound.min <= during.min() and during.max() <= bound.max
    assert played.weights[played.seconds > 185, 0].mean() > 0.9
    assert not router.pages
    assert min(router.limits) == 1


def test_an_arm_that_hangs_under_a_cap_is_still_paged_for():
    router = Operated({}, shares={"0": Share(max=0.6)})
    played = play(router, world(hung=0, begins=80), 150, 1)
    assert len(router.pages) == 1
    assert played.weights[-1, 0] < 0.02


def test_a_drained_arm_that_still_hangs_is_paged_for_again_when_the_drain_ends():
    router = Operated({140: Start("e", "0", "drain", seconds=60)})
    play(router, world(hung=0, begins=80), 270, 1)
    first, second = router.pages
    assert first < 140 and second > 200
    assert router.count("incident.resolved") == 1


@pytest.mark.parametrize(("dies", "pages"), [(False, 0), (True, 1)])
def test_the_timeouts_that_trail_a_shift_are_no_outage_but_an_outage_then_is(dies, pages):
    def late_zeros(random, second, arms):
        means = np.array([0.0 if dies and second >= 760 else 0.9, 0.7, 0.5])
        rewards = random.random(len(arms)) < means[arms]
        return rewards, np.where(~rewards & (random.random(len(arms)) < 0.4), 30.0, 2.0)

    command = Start("e", "1", "bound", Share(min=0.1)) if dies else Start("e", "1", "pin")
    router = Operated({750: command})
    play(router, late_zeros, 900, 1, "arrival", rate=lambda second: 10)
    assert len(router.pages) == pages
    assert all(page < 770 for page in router.pages)
