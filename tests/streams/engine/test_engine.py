import numpy as np
import pytest

from detector import BernoulliGLR
from streams.batch import Reason
from streams.engine.view import EngineView
from tests.support.engine import arms_of, batch_of, cut, engine_for, eventful, figures_of

FALL = [1] * 300 + [0] * 100


def changes(events):
    return [event for event in events if event.type == "change"]


def by_experiment(events):
    return sorted(events, key=lambda event: event.experiment)


@pytest.mark.parametrize(
    "config",
    [
        "",
        "defaults.restart = 'global'",
        "experiments.y.policy = 'exp3s'\nexperiments.z.policy = 'track-and-stop'",
    ],
)
def test_no_cut_into_batches_changes_anything(config):
    stream, random = eventful(1), np.random.default_rng(1)
    whole, pieces = engine_for(config), engine_for(config)
    expected, events = whole.process(stream).events, []
    for piece in cut(stream, np.sort(random.integers(0, len(stream), 300))):
        events += pieces.process(piece).events
        EngineView(pieces).detail("y")  # nor does a reader
    assert {"change", "incident.opened"} <= {event.type for event in expected}
    assert by_experiment(events) == by_experiment(expected)
    assert len({event.id for event in events}) == len(events)
    for name in "xyz":
        assert EngineView(pieces).allocation(name) == EngineView(whole).allocation(name)


@pytest.mark.parametrize("edges", [[], range(1, 1400, 7), range(1, 1400)])
def test_verdicts_and_changes_keep_their_order_however_batches_are_cut(edges):
    engine = engine_for("defaults.policy = 'track-and-stop'")
    rewards = np.column_stack([[1] * 500 + [0] * 200, [1, 0] * 350]).ravel()
    pieces = cut(batch_of(["a", "b"] * 700, rewards), list(edges))
    kinds = [event.type for piece in pieces for event in engine.process(piece).events]
    kinds = [kind for kind in kinds if not kind.startswith("incident")]
    assert kinds[:3] == ["verdict", "change", "verdict.withdrawn"]


def test_each_arm_gets_the_changes_of_a_detector_of_its_own():
    stream = eventful(2)
    events = changes(engine_for().process(stream).events)
    assert events
    for key, name in enumerate(stream.names):
        own = [event for event in events if (event.experiment, event.arm) == name]
        expected = BernoulliGLR().update_many(stream.reward[stream.key == key])
        assert [(e.detected_index, e.started_index) for e in own] == [c[:2] for c in expected]
        times = stream.time[stream.key == key]
        for event in own:
            assert event.started_at.timestamp() == times[event.started_index - 1]
            assert event.detected_at.timestamp() == times[event.detected_index - 1]


def test_one_kernel_serves_100_000_arms():
    arms = np.concatenate([np.arange(100_000), np.full(len(FALL), 77_777)])
    [change] = changes(engine_for().process(batch_of(arms, [1] * 100_000 + FALL)).events)
    assert (change.arm, change.started_index, change.started_at) == ("77777", 302, None)


@pytest.mark.parametrize(("restart", "kept"), [("local", 50), ("global", 0)])
def test_a_restart_is_local_or_global(restart, kept):
    engine = engine_for(f"defaults.restart = '{restart}'")
    engine.process(batch_of("other", [1] * 50))
    [change] = changes(engine.process(batch_of("falling", FALL)).events)
    figures = figures_of(engine)
    assert change.restart == restart
    assert figures["count"].tolist() == [50, 400]
    assert figures["trials"].tolist() == [kept, 100]
    assert figures["mean"][1] == 0


def test_a_global_restart_does_not_hide_an_arm_that_fell_at_the_same_time():
    stream = batch_of(["a", "b"] * len(FALL), np.repeat(FALL, 2))
    events = engine_for("defaults.restart = 'global'").process(stream).events
    assert [change.arm for change in changes(events)] == ["a", "b"]


def test_bad_rewards_are_rejected_and_create_nothing():
    engine = engine_for()
    stream = batch_of(list("abcde"), [0.9, 7, -1, 0.93, 93], trials=[1, 1, 1, 100, 100])
    rejects = engine.process(stream).rejects
    assert [(r.origin, r.reason) for r in rejects] == [
        (1, Reason.OUT_OF_RANGE),
        (2, Reason.OUT_OF_RANGE),
        (3, Reason.RATE_WITH_TRIALS),
    ]
    assert "looks like a rate" in rejects[2].detail
    assert arms_of(engine) == ["a", "e"]


def test_output_is_in_the_users_units_and_timeouts_look_bad():
    engine = engine_for("[defaults]\nrange = [100, 1100]\nlower_is_better = true")
    engine.process(batch_of("steady", [500.0 * 400], trials=400))
    outcome = engine.process(batch_of("slowing", [200] * 300 + [30_000] * 100))
    [change] = changes(outcome.events)
    assert (change.mean_before, change.mean_after) == pytest.approx((200, 1100))
    assert (outcome.clipped, outcome.rejects) == (100, [])
    figures = figures_of(engine)
    assert figures["mean"] == pytest.approx([500, 1100])
    assert figures["reward"][0] == pytest.approx(500 * 400)
    assert (
        figures["index"][0] < figures["mean"][0]
        and figures["lower"][0] < figures["mean"][0] < figures["upper"][0]
    )
    assert figures["weight"][0] > 0.5


@pytest.mark.parametrize("reward", [0, 1])
def test_a_constant_arm_has_finite_figures(reward):
    engine = engine_for()
    assert engine.process(batch_of("a", [reward] * 100_000)).events == []
    figures = figures_of(engine)
    assert np.isfinite(
        [figures["mean"], figures["lower"], figures["upper"], figures["index"], figures["weight"]]
    ).all()


def test_a_flood_of_names_hits_the_limit_and_harms_nobody_else():
    engine = engine_for(
        "[limits]\narms = 1000\narms_per_experiment = 500\nexperiments = 4\n[experiments.named]"
    )
    for flooded, admitted in [("f", 500), ("g", 300), ("h", 100)]:
        rejects = engine.process(batch_of(np.arange(2000), [1] * 2000, experiments=flooded)).rejects
        assert len(rejects) == 2000 - admitted
        assert {reject.reason for reject in rejects} == {Reason.TOO_MANY_ARMS}
    assert changes(engine.process(batch_of("a", FALL, experiments="healthy")).events)
    [reject] = engine.process(batch_of("a", [1], experiments="fifth")).rejects
    assert reject.reason == Reason.TOO_MANY_EXPERIMENTS
    assert engine.process(batch_of("a", [1], experiments="named")).rejects == []


@pytest.mark.parametrize("policy", ["glr-klucb", "exp3s"])
def test_idle_arms_expire_unless_they_are_listed(policy):
    engine = engine_for(
        f"""
        defaults = {{ expire_after_seconds = 60, policy = "{policy}" }}
        experiments.listing = {{ expire_after_seconds = 60, arms = ["kept"] }}
        experiments.lasting = {{}}
        """
    )
    view = EngineView(engine)
    for experiment in ("e", "gone", "listing", "lasting"):
        engine.process(batch_of(["idle", "kept"], [1, 1], experiments=experiment), now=0)
    busy = batch_of("kept", [1])
    engine.process(busy, now=50)
    engine.expire(now=70)
    assert view.detail("gone") is None
    assert arms_of(engine, "e") == arms_of(engine, "listing") == ["kept"]
    assert arms_of(engine, "lasting") == ["idle", "kept"]

    engine.process(batch_of("idle", [0]), now=80)
    engine.process(busy, now=80)
    assert figures_of(engine)["count"].tolist() == [3, 1]
    assert figures_of(engine)["weight"].sum() == pytest.approx(1)


def test_a_learning_backend_meets_each_arm_once_and_in_order(monkeypatch):
    engine, met = engine_for("defaults = { policy = 'exp3s', expire_after_seconds = 60 }"), []
    backend = type(engine.catalog.profiles.of("e").prototype)
    add_arm = backend.add_arm
    monkeypatch.setattr(
        backend, "add_arm", lambda self, name: (met.append(name), add_arm(self, name))
    )
    engine.process(batch_of(list("abacd"), [1] * 5, propensity=0.5), now=0)
    engine.process(batch_of(list("ec"), [1] * 2, propensity=0.5), now=50)
    engine.expire(now=70)
    engine.process(batch_of(list("fca"), [1] * 3, propensity=0.5), now=80)
    assert met == list("abcdefa")
    assert arms_of(engine) == list("cefa")


def test_a_backend_that_raises_is_named(monkeypatch):
    engine = engine_for("defaults.policy = 'exp3s'")
    monkeypatch.setattr(type(engine.catalog.profiles.of("e").prototype), "update", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError, match="the policy 'exp3s' of 'e'"):
        engine.process(batch_of("a", [1], propensity=0.5))
