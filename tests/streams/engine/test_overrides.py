"""Mutes and drains against incidents, and overrides through a restart."""

import numpy as np
import pytest

from streams.config.shares import Share
from streams.engine.overrides import End, Start
from streams.engine.view import EngineView
from streams.events import sentence
from tests.support.engine import arms_of, batch_of, engine_for
from tests.support.incidents import kinds, restarted

START = 1_700_000_000


class Shop:
    """Two arms with an event a second between them. `sent` has what would reach a hook."""

    def __init__(self, config=""):
        self.engine, self.now, self.sent = engine_for(config), START, []
        self._random = np.random.default_rng(0)
        self.run(4_000)

    def run(self, seconds, a=0.95, b=0.95):
        rewards = self._random.random(seconds) < np.tile([a, b], seconds // 2)
        batch = batch_of(["a", "b"] * (seconds // 2), rewards, times=self.now + np.arange(seconds))
        self.now += seconds
        events = self.engine.process(batch, self.now).events
        self.sent += self.engine.unmuted(events + self.engine.end_overrides(self.now))

    def tell(self, command):
        self.sent += self.engine.unmuted(self.engine.control(command, self.now)[1])

    def restart(self):
        self.engine, _ = restarted(self.engine)

    @property
    def pages(self):
        return [event for event in self.sent if event.type.startswith("incident.")]


def mute(seconds):
    return Start("e", None, "mute", seconds=seconds, reason="new database")


def test_a_trouble_that_outlasts_a_mute_pages_once_with_the_latest_news():
    shop = Shop()
    shop.tell(mute(1_000))
    shop.run(400, a=0.1)
    shop.run(400, a=0.1, b=0.1)
    shop.restart()
    assert not shop.pages
    assert len(EngineView(shop.engine).unannounced()) == 1
    shop.run(200, a=0.1, b=0.1)
    [page] = shop.pages
    assert (page.type, sorted(page.arms)) == ("incident.opened", ["a", "b"])
    shop.run(10_000)
    assert kinds(shop.pages) == ["opened", "resolved"]


@pytest.mark.parametrize(("relapse", "told"), [(False, []), (True, ["opened", "resolved"])])
def test_a_trouble_that_is_over_when_a_mute_ends_pages_only_if_it_returns(relapse, told):
    shop = Shop()
    shop.tell(mute(700))
    shop.run(400, a=0.1)
    shop.run(400)
    assert EngineView(shop.engine).with_open_incidents() and not shop.pages
    shop.run(200, a=0.1 if relapse else 0.95)
    shop.run(10_000)
    assert kinds(shop.pages) == told


def test_whoever_was_paged_before_a_mute_gets_the_resolution_and_no_update():
    shop = Shop()
    shop.run(400, a=0.1)
    shop.tell(mute(20_000))
    shop.run(400, a=0.1, b=0.1)
    shop.run(10_000)
    assert kinds(shop.pages) == ["opened", "resolved"]
    shop.tell(End("e", None))
    assert len(shop.pages) == 2


@pytest.mark.parametrize(("afterwards", "more"), [(0.95, []), (0.1, ["opened"])])
def test_a_drained_arm_is_judged_afterwards_as_it_was_before(afterwards, more):
    shop = Shop()
    shop.run(200, a=0.1)
    shop.tell(Start("e", "a", "drain"))
    shop.restart()
    shop.run(40_000, a=0.1)  # from callers that do not follow the weights
    assert kinds(shop.pages) == ["opened", "resolved"]
    shop.tell(End("e", "a"))
    shop.run(400, a=afterwards)
    assert kinds(shop.pages)[2:] == more


def test_each_start_and_end_is_an_event_and_the_record_is_bounded():
    shop = Shop()
    shop.tell(Start("e", "a", "drain", reason="ticket 7"))
    shop.tell(Start("e", " a", "pin", seconds=60, reason="b is worse"))
    shop.restart()
    shop.run(100)
    assert [sentence(event) for event in shop.sent if event.type.startswith("override.")] == [
        "e: a is drained until restored (ticket 7).",
        "e: a is no longer drained; replaced (b is worse).",
        "e: a is pinned until 2023-11-14 23:21:00 UTC (b is worse).",
        "e: a is no longer pinned; expired (b is worse).",
    ]
    assert [o.ended_at - START for o in EngineView(shop.engine).overrides("e")] == [4_000, 4_060]
    for _ in range(80):
        shop.tell(mute(1))
    assert len(EngineView(shop.engine).overrides("e")) == 51


def test_arms_that_an_override_keeps_from_traffic_do_not_expire():
    engine = engine_for("defaults.expire_after_seconds = 100")
    engine.process(batch_of(["a", "b"], [1, 1]), 1.0)
    engine.control(Start("e", "a", "pin", seconds=1_000), 1.0)
    for now, arms in [(900.0, ["a", "b"]), (1_050.0, ["a", "b"]), (1_110.0, ["a"])]:
        engine.process(batch_of("a", [1]), now)
        engine.end_overrides(now)
        engine.expire(now)
        assert arms_of(engine) == arms


def test_a_drain_spares_only_its_own_arm_from_expiry():
    engine = engine_for("defaults.expire_after_seconds = 100")
    engine.process(batch_of(["a", "b", "c"], [1, 1, 1]), 1.0)
    engine.control(Start("e", "a", "drain"), 1.0)
    engine.process(batch_of("c", [1]), 500.0)
    engine.expire(500.0)
    assert arms_of(engine) == ["a", "c"]


@pytest.mark.parametrize("config", ["", "experiments.e.shares.b = { max = 0.9 }"])
def test_bounds_excuse_no_silence_where_callers_do_not_follow_the_weights(config):
    shop = Shop(config)
    shop.tell(Start("e", "b", "drain", seconds=60))
    shop.run(100)
    shop.run(2_000)
    times = shop.now + 2.0 * np.arange(2_000)
    events = shop.engine.process(batch_of("b", np.ones(2_000), times=times), times[-1]).events
    assert ["a"] in [event.arms for event in events if event.type == "incident.opened"]


def test_the_newest_drain_ends_when_no_arm_is_left():
    shop = Shop("experiments.e.shares.b = { max = 0 }")
    shop.tell(Start("e", "b", "bound", Share(), seconds=60))
    shop.tell(Start("e", "a", "drain"))
    shop.run(100)
    assert EngineView(shop.engine).allocation("e").weights == {"a": 1}
    assert "no other arm" in sentence(shop.sent[-1])


def test_a_fall_that_is_accepted_under_a_mute_is_told_when_that_ends():
    shop = Shop("defaults.incidents.accept_after_seconds = 2000")
    shop.tell(mute(9_000))
    shop.run(8_000, a=0.85)
    assert not shop.pages and not EngineView(shop.engine).with_open_incidents()
    shop.restart()
    shop.run(1_200, a=0.85)
    assert kinds(shop.pages) == ["opened", "resolved"]


def test_a_held_page_leaves_out_an_arm_that_has_been_drained_since():
    shop = Shop()
    shop.tell(mute(1_000))
    shop.run(400, a=0.1, b=0.1)
    shop.tell(Start("e", "a", "drain"))
    shop.run(800, a=0.1, b=0.1)
    assert shop.pages[0].arms == ["b"]
