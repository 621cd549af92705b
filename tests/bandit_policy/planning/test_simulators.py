import json
import re

import numpy as np
import pytest

from bandit_policy.planning import Model, PlanningError, load_simulator, simulator, smoothcruiser
from bandit_policy.planning.simulators import model_file
from tests.support.planning import one_state, random_model


def with_action(**action):
    return {"discount": 0.5, "start": "s", "states": {"s": {"actions": {"a": action}}, "end": {}}}


def draw(model, action=0, calls=200_000):
    return model.step(np.zeros(calls, int), np.full(calls, action), np.random.default_rng(0))


@pytest.mark.parametrize("states", [1, 2, 7])
def test_draws_follow_the_model(states):
    content = random_model(1, 0.5, states=states)
    rewards, following = draw(Model(content), action=1)
    action = content["states"]["s0"]["actions"]["a1"]
    assert rewards.mean() == pytest.approx(action["reward"], abs=0.005)
    shares = np.bincount(following, minlength=states) / len(following)
    assert shares == pytest.approx(list(action["next"].values()), abs=0.005)


def test_the_next_state_can_depend_on_success():
    model = Model(with_action(reward="arm", payoff=7, success="end", failure="s"))
    rewards, following = draw(model.with_means({"arm": 0.3}))
    assert set(zip(rewards, following, strict=True)) == {(7, 1), (0, 0)}
    assert following.mean() == pytest.approx(0.3, abs=0.005)
    with pytest.raises(PlanningError, match="'arm', which has no mean"):
        draw(model)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([], "the model: Expected `object`, got `array`"),
        (one_state(1.1, a=1), "<= 1.0 - at `discount`"),
        (one_state(1.0, a=1), "state 's', action 'a' can be chosen for ever"),
        (one_state(a=1) | {"start": "x"}, "`start` is 'x'"),
        (one_state(a=1) | {"gamma": 1}, "unknown field `gamma`"),
        (one_state(), "state 's' has no actions"),
        (one_state(a=1) | {"states": {"s": {"player": "me"}}}, "state 's': Invalid enum value"),
        (one_state(a=1.5), "state 's', action 'a': Expected `float` <= 1.0 - at `reward`"),
        (one_state(a=float("nan")), "action 'a': Expected `float`"),
        (with_action(next="s"), "action 'a': Object missing required field `reward`"),
        (with_action(reward=1), "action 'a': give either `next`"),
        (with_action(reward=1, success="s"), "action 'a': give either `next`"),
        (with_action(reward=1, next="nowhere"), "`next` names 'nowhere'"),
        (with_action(reward=1, success="x", failure="s"), "`success` names 'x'"),
        (with_action(reward=1, next={"s": 0.5, "end": 0.4}), "`next` sum to 0.9, not 1"),
        (with_action(reward=1, next={}), "`next` sum to 0, not 1"),
        (with_action(reward=1, next={"s": -1, "end": 2}), ">= 0.0 - at `next"),
        ('{"discount": 0.5,\n', "not valid JSON: .* line 2"),
        ('{"states": {"s": {}, "s": {}}}', "'s' stands twice"),
        pytest.param("[" * 100_000, "nested too deeply", id="nested"),
    ],
)
def test_a_malformed_model_is_refused_with_place_and_reason(tmp_path, content, message):
    path = tmp_path / "model.json"
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(PlanningError, match=f"^{re.escape(str(path))}: .*{message}"):
        load_simulator(str(path))


def test_files_are_read_with_a_byte_order_mark_and_up_to_a_size(tmp_path, monkeypatch):
    path = tmp_path / "model.json"
    with pytest.raises(PlanningError, match="No such file"):
        Model.read(path)
    path.write_text(json.dumps(one_state(a=1)), encoding="utf-8-sig")
    assert Model.read(path).start_actions == ["a"]
    monkeypatch.setattr(model_file, "MAX_FILE_BYTES", 10)
    with pytest.raises(PlanningError, match="10 bytes at most"):
        Model.read(path)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda state, action, rng: 1 / 0, r"ZeroDivisionError.*\(test_simulators.py, line \d+\)"),
        (lambda state, action, rng: 1.0, "cannot unpack"),
        (lambda state, action, rng: (float("nan"), 0), "the reward is nan"),
        (lambda state, action, rng: ("1", 0), "must be real number"),
        (lambda state, action, rng: (1, [0]), "unhashable type"),
        (lambda state, action, rng, means: (means["x"], 0), "KeyError: 'x'"),
    ],
)
def test_a_failing_function_is_reported_with_its_move(function, message):
    failing = simulator(start=0, discount=0.5, actions=["go"])(function)
    with pytest.raises(PlanningError, match=f"state 0, action 'go': .*{message}"):
        smoothcruiser(failing, 100)


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("no_such_module:f", "cannot import 'no_such_module'"),
        ("math:nothing", "nothing named 'nothing'"),
        ("math:sin", "not a simulator"),
    ],
)
def test_a_bad_reference_is_refused(reference, message):
    with pytest.raises(PlanningError, match=message):
        load_simulator(reference)


def test_states_that_never_repeat_are_not_kept():
    drifting = simulator(start=0.0, discount=0.5, actions="ab")(lambda s, a, rng: (1, rng.random()))
    smoothcruiser(drifting, 5_000)
    assert len(drifting) == 1
