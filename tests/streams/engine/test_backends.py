"""A user's backend that fails must cost only its own experiment."""

import sys
import threading
import time

import numpy as np
import pytest

from bandit_policy import registry
from bandit_policy.backend import Backend, Verdict
from streams.engine import backends, guard
from streams.engine.view import EngineView
from tests.support.engine import batch_of, engine_for
from tests.support.prometheus import Scrape
from tests.support.served import Served, choice, rewards
from tests.support.servers import wait_for

CONFIG = "checkpoint_seconds = 0.05\nexperiments.own.policy = 'faulty'"


class Faulty(Backend):
    """Favours the last arm, whatever it earns, and counts its rewards."""

    faults = None  # by method: what to do first

    def __init__(self):
        self.seen, self.names = 0, []

    def trip(self, method):
        self.faults.get(method, lambda: None)()

    def weights(self, arms, eligible):
        self.trip("weights")
        return self.faults.get("answer", np.arange(len(eligible)) == len(eligible) - 1)

    def add_arm(self, name):
        self.trip("add_arm")
        self.names.append(name)

    def keep_arms(self, kept):
        self.trip("keep_arms")
        self.names = [name for name, keep in zip(self.names, kept, strict=False) if keep]

    def close(self):
        self.trip("close")

    def update(self, rewards):
        self.trip("update")
        self.seen += len(rewards.arm)
        return [Verdict("b", self.seen)] if self.seen == 150 else []

    def report(self):
        self.trip("report")
        return self.faults.get("figures", {"seen": self.seen, "names": "".join(self.names)})

    def points(self, arm):
        return self.faults.get("points")

    def save(self):
        self.trip("save")
        return self.faults.get("state", {"seen": self.seen})

    def load(self, state):
        self.trip("load")
        self.seen = state["seen"]


class Stateless(Faulty):
    learns = False


@pytest.fixture
def faults(monkeypatch):
    installed = {"faulty": f"{__name__}:Faulty", "stateless": f"{__name__}:Stateless"}
    monkeypatch.setattr(registry, "_installed", lambda: installed)
    monkeypatch.setattr(Faulty, "faults", {})
    set_timeouts(monkeypatch, 60.0)
    return Faulty.faults


def set_timeouts(monkeypatch, seconds):
    """Keep them short only during a hang, since a busy machine can delay a sound call too."""
    monkeypatch.setattr(backends, "READ_SECONDS", seconds)
    monkeypatch.setattr(backends, "WRITE_SECONDS", 2 * seconds)


@pytest.fixture
def released():
    event = threading.Event()
    yield event
    event.set()


def feed(served):
    """Arm a earns more, so the fallback favours it."""
    served.feed(
        [e for n in ("own", "other") for e in rewards("a", [1] * 25, n) + rewards("b", [0] * 25, n)]
    )


def weight_of_b(served):
    return served.experiment("own")["arms"]["b"]["weight"]


def failing(served, name="own"):
    return Scrape(served.http).value("rearm_backend_failing", experiment=name)


@pytest.mark.parametrize("how", ["raises", "exits", "hangs"])
@pytest.mark.parametrize(
    ("policy", "method"),
    [("stateless", "weights"), *(("faulty", m) for m in ("weights", "update", "report", "save"))],
)
def test_only_its_experiment_suffers_and_it_recovers(
    tmp_path, faults, released, monkeypatch, policy, method, how
):
    with Served(tmp_path, CONFIG.replace("faulty", policy)) as served:
        served.start_shard()
        feed(served)
        assert (served.decide("own").json()["arm"], failing(served)) == ("b", 0)

        if how == "hangs":
            set_timeouts(monkeypatch, 0.5)
        faults[method] = {"raises": lambda: 1 / 0, "exits": sys.exit, "hangs": released.wait}[how]
        feed(served)
        wait_for(lambda: failing(served), "the metric")
        feed(served)
        assert "the backend" in served.experiment("own")["backend_error"]
        if method in ("weights", "update"):
            assert weight_of_b(served) < 0.5
            wait_for(lambda: served.decide("own").json()["arm"] == "a", "the fallback")
        assert served.decide("other").status_code == 200
        assert failing(served, "other") == 0
        assert [served.experiment(name)["events"] for name in ("own", "other")] == [150, 150]

        faults.clear()
        released.set()
        set_timeouts(monkeypatch, 60.0)
        wait_for(lambda: feed(served) or not failing(served), "the recovery")
        assert weight_of_b(served) == 1


def test_others_are_served_while_ingest_waits_for_a_backend(tmp_path, faults, released):
    with Served(tmp_path, CONFIG) as served:
        served.start_shard()
        feed(served)
        entered = threading.Event()
        faults["update"] = lambda: entered.set() or released.wait()
        feeding = threading.Thread(target=feed, args=[served])
        feeding.start()
        assert entered.wait(60)
        assert [served.decide(name).status_code for name in ("own", "other")] == [200, 200]
        assert served.experiment("other")["events"] == 100
        released.set()
        feeding.join()
        feed(served)
        assert served.experiment("own")["verdict"] == "b"  # so it has missed nothing


@pytest.mark.parametrize("answer", [None, [1.0], [np.nan, 1], [-1, 2], [0, 0], [[1], [1]], "ab"])
def test_weights_that_are_no_probabilities_are_not_served(tmp_path, faults, answer):
    faults["answer"] = answer
    with Served(tmp_path, CONFIG) as served:
        served.start_shard()
        feed(served)
        assert weight_of_b(served) < 0.5
        assert failing(served) == 1


@pytest.mark.parametrize(
    "fault",
    [
        {"figures": {"odds": 10**400}},
        {"figures": {"\udc80": 1}},
        {"figures": {"name": "\udc80"}},
        {"points": [[np.nan]]},
    ],
)
def test_figures_and_points_that_cannot_be_sent_fail_no_request(tmp_path, faults, fault):
    faults.update(fault)
    with Served(tmp_path, CONFIG) as served:
        served.start_shard()
        feed(served)
        assert choice(served.decide("own").json()) == {"arm": "b", "propensity": 1}
        assert (failing(served), failing(served, "other")) == (1, 0)
        assert "the backend returned" in served.experiment("own")["backend_error"]


def test_an_endless_loop_is_interrupted(tmp_path, faults, monkeypatch):
    monkeypatch.setattr(guard, "INTERRUPT_SECONDS", 1.0)
    ended = threading.Event()

    def spin():
        faults.clear()
        try:
            while True:
                time.monotonic()
        finally:
            ended.set()

    with Served(tmp_path, CONFIG) as served:
        served.start_shard()
        feed(served)
        set_timeouts(monkeypatch, 0.5)
        faults["weights"] = spin
        wait_for(lambda: weight_of_b(served) == 1 and ended.is_set(), "the interruption")


def test_a_policy_that_hangs_everywhere_takes_few_threads(tmp_path, faults, released, monkeypatch):
    set_timeouts(monkeypatch, 1.5)
    calls = []
    faults["weights"] = lambda: calls.append(1) or released.wait()
    with Served(tmp_path, "defaults.policy = 'stateless'") as served:
        served.start_shard()
        served.feed([e for n in range(30) for arm in "ab" for e in rewards(arm, [1], f"e{n}")])
        assert {served.decide(f"e{n}").status_code for n in range(30)} == {200}
        assert len(calls) == 3


@pytest.mark.parametrize(
    "fault", [{"load": sys.exit}, {"add_arm": sys.exit}, {"state": {"seen": sys}}]
)
def test_saved_state_outlasts_a_backend_that_cannot_load_or_save(tmp_path, faults, fault):
    for now in ({}, fault, {}):
        faults.clear()
        faults.update(now)
        with Served(tmp_path, CONFIG) as served:
            served.start_shard()
            feed(served)
            wait_for(lambda: failing(served) == bool(faults), "the metric")
            report = served.experiment("own")["report"]
    assert report == {"seen": 100, "names": "ab"}


EXPIRING = "defaults = { policy = 'faulty', expire_after_seconds = 60 }"


def test_a_backend_that_is_replaced_is_closed_and_its_verdict_withdrawn(faults):
    engine, closed = engine_for(EXPIRING, isolate=True), []
    engine.process(batch_of("a", [1] * 149), now=0)
    [reached] = engine.process(batch_of("b", [1]), now=50).events
    faults.update(keep_arms=sys.exit, close=lambda: closed.append(True))
    [withdrawn] = engine.expire(now=70)
    assert (withdrawn.type, withdrawn.verdict) == ("verdict.withdrawn", reached.verdict)
    engine.process(batch_of("b", [1]), now=80)
    outline = EngineView(engine).outline("e")
    assert (outline.verdict, outline.report, closed) == (None, {"seen": 1, "names": "b"}, [True])


def test_a_backend_that_missed_an_arm_gets_it_after_another_has_expired(faults):
    engine = engine_for(EXPIRING, isolate=True)
    engine.process(batch_of("a", [1]), now=0)
    engine.process(batch_of("b", [1]), now=50)
    faults["add_arm"] = sys.exit
    engine.process(batch_of("c", [1]), now=50)
    faults.clear()
    engine.expire(now=70)
    assert EngineView(engine).outline("e").report == {"seen": 2, "names": "bc"}


def test_a_backend_that_cannot_start_is_closed_at_each_try(faults):
    engine = engine_for(EXPIRING, isolate=True)
    engine.process(batch_of("a", [1]))
    records = engine.pending().records
    tried, closed = [], []
    faults.update(load=lambda: tried.append(True) or 1 / 0, close=lambda: closed.append(True))
    engine = engine_for(EXPIRING, isolate=True)
    engine.restore(records)
    engine.configure()
    engine.process(batch_of("a", [1]))
    assert tried
    assert closed == tried
