import pickle
import threading

import numpy as np
import pytest

from bandit_policy import PlaTyPOOS, SmoothCruiser, registry
from tests.support.backends import Experiment, stored
from tests.support.planning import EXAMPLES, one_state, random_model
from tests.support.servers import wait_for

CASCADE = str(EXAMPLES / "cascade.json")

# It misbehaves as the file beside it says.
MOODY = """
import os, pathlib
from bandit_policy.planning import simulator

@simulator(start=0, discount=0.0, actions=["a", "b"])
def step(state, action, rng, means):
    mood = pathlib.Path(__file__).with_name("mood").read_text()
    print("chatter")
    if mood == "raise":
        raise RuntimeError("out of order")
    if mood == "exit":
        os._exit(3)
    if mood == "hang":
        sum(range(10**18))  # in C, and holding the GIL
    return means[action], None
"""


def feed(experiment, *means):
    experiment.feed(range(len(means)), np.multiply(means, 10_000), trials=10_000)


def planner_threads():
    return sum(thread.name == "planner" for thread in threading.enumerate())


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        ("smoothcruiser", {}, "needs the option 'model'"),
        ("smoothcruiser", {"model": "missing.json"}, "missing.json: cannot be read"),
        ("smoothcruiser", {"model": "math:sin"}, "not a simulator"),
        ("smoothcruiser", {"model": CASCADE, "budget": 1}, "budget"),
        ("smoothcruiser", {"model": CASCADE, "temperature": -1}, "temperature"),
        ("smoothcruiser", {"model": CASCADE, "explore": 0}, "explore"),
        ("smoothcruiser", {"model": CASCADE, "time_limit_seconds": 0}, "time_limit_seconds"),
        ("platypoos", {"model": CASCADE}, "random next state"),
        ("platypoos", {"model": random_model(1, 0.5, deterministic=True), "budget": 1}, "budget"),
    ],
)
def test_bad_options_are_refused_at_once(policy, options, message):
    with pytest.raises(ValueError, match=message):
        registry.create(policy, options, seed=1)


def test_weights_follow_the_plan_and_every_arm_keeps_traffic():
    experiment = Experiment("smoothcruiser", {"model": CASCADE, "background": False})
    feed(experiment, 0.8, 0.6, 0.95)
    assert experiment.weights() == pytest.approx([0.96, 0.02, 0.02], abs=0.005)
    assert experiment.weights([False, True, True]).argmax() == 2
    assert experiment.backend.report()["plans"] == 1  # nothing moved, so no second plan

    feed(experiment, 0.1, 0.6, 0.95)
    assert experiment.weights().argmax() == 2
    assert experiment.backend.report()["action"] == "premium"


def test_a_saved_plan_serves_at_once_unless_the_model_has_changed():
    first = Experiment("platypoos", {"model": one_state(x="a", y="b"), "background": False})
    feed(first, 0.2, 0.9)
    weights = first.weights()
    for model, expected in ((one_state(x="a", y="b"), weights), (one_state(z="a", y="b"), 0.5)):
        second = Experiment("platypoos", {"model": model})
        second.backend.load(stored(first.backend.save()))
        assert second.weights() == pytest.approx(expected)
        second.backend.close()


def test_the_last_good_weights_outlast_a_simulator_that_fails(tmp_path, monkeypatch):
    monkeypatch.setattr("bandit_policy.planning.live.planned._PAUSE_SECONDS", 0.0)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "moody.py").write_text(MOODY)
    (tmp_path / "mood").write_text("fine")
    wait_for(lambda: not planner_threads(), "earlier tests' planners to end")
    options = {"model": "moody:step", "budget": 20, "time_limit_seconds": 1.5}
    experiment = Experiment("smoothcruiser", options)
    assert not planner_threads()

    def reported(key):
        experiment.weights()
        assert planner_threads() <= 1
        return experiment.backend.report()[key]

    feed(experiment, 0.9, 0.5)
    assert experiment.weights() == pytest.approx([0.5, 0.5])
    wait_for(lambda: reported("action") == "a", "the first plan")
    good = experiment.weights()

    for mood, error in (("raise", "out of order"), ("hang", "time limit"), ("exit", "status 3")):
        (tmp_path / "next").write_text(mood)
        (tmp_path / "next").replace(tmp_path / "mood")
        feed(experiment, 0.1, 0.5)
        wait_for(lambda error=error: error in (reported("plan_error") or ""), error)
        assert reported("plan_failing") == 1
        assert experiment.weights() == pytest.approx(good)

    (tmp_path / "mood").write_text("fine")
    wait_for(lambda: reported("action") == "b", "a new plan")
    assert reported("plan_failing") == 0
    assert reported("plan_failures") >= 3
    experiment.backend.close()
    wait_for(lambda: not planner_threads(), "the planner to end")


@pytest.mark.parametrize("policy_class", [SmoothCruiser, PlaTyPOOS])
def test_river_policies_learn_and_can_be_copied(policy_class):
    def play(policy):
        pulled = []
        for _ in range(100):
            pulled.append(policy.pull(["a", "b"]))
            policy.update(pulled[-1], pulled[-1] == "b")
        return pulled

    policy = policy_class(one_state(x="a", y="b"), budget=1000, seed=1)
    assert play(policy).count("b") > 80
    assert play(pickle.loads(pickle.dumps(policy))) == play(policy)
