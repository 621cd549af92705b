import json

import numpy as np
import pytest

from bandit_policy.planning import (
    Model,
    PlanningError,
    simulator,
    smoothcruiser,
    smoothcruiser_theory,
    sparse_sampling,
)
from bandit_policy.planning.planners.oracle import Oracle
from bandit_policy.planning.planners.sampling_tree import SamplingTree
from bandit_policy.planning.planners.smoothcruiser_theory import Theory
from tests.support.planning import (
    EXAMPLES,
    NeverRepeating,
    as_function,
    one_state,
    random_model,
    soft_value_iteration,
)


@pytest.mark.parametrize("game", [False, True])
@pytest.mark.parametrize("temperature", [0, 0.01, 1, 10])
@pytest.mark.parametrize("discount", [0, 0.2, 0.5, 0.9])
def test_values_match_soft_value_iteration(discount, temperature, game):
    content = random_model(int(100 * (discount + temperature)), discount, actions=3, game=game)
    value, values = soft_value_iteration(content, temperature)
    plan = smoothcruiser(Model(content), 10**6, temperature, seed=1)
    allowed = 0.005 * (1 + temperature) / (1 - discount) ** 1.5
    assert plan.value == pytest.approx(value, abs=allowed)
    assert plan.values == pytest.approx(values, abs=allowed)
    assert values[plan.action] > max(values.values()) - allowed
    assert 0.95e6 < plan.calls <= 10**6


@pytest.mark.parametrize("kind", [Model, NeverRepeating])
@pytest.mark.parametrize(("discount", "budget", "error"), [(0.2, 10**6, 0.02), (0.5, 10**7, 0.05)])
def test_the_accuracy_that_the_docs_state(kind, discount, budget, error):
    content = random_model(1000, discount, actions=3)
    plan = smoothcruiser(kind(content), budget, temperature=1, seed=1)
    assert plan.value == pytest.approx(soft_value_iteration(content, 1)[0], rel=error)


@pytest.mark.parametrize("planner", [smoothcruiser, sparse_sampling])
def test_a_python_simulator_gets_the_same_answer(planner):
    content = random_model(3, 0.1, game=True)
    plan = planner(as_function(content), 100_000, temperature=0.3, seed=1)
    assert plan.value == pytest.approx(soft_value_iteration(content, 0.3)[0], abs=0.05)


def test_the_opponent_takes_the_lowest_first_move():
    content = one_state(low=0.1, high=0.9)
    content["states"]["s"]["player"] = "min"
    plan = smoothcruiser(Model(content), 10**5, temperature=1, seed=1)
    assert plan.action == "low"
    assert plan.value == pytest.approx(soft_value_iteration(content, 1)[0], abs=0.02)
    assert plan.value < 0


def test_the_cascade_starts_with_a_route_that_is_not_the_greedy_one():
    content = json.loads((EXAMPLES / "cascade.json").read_text())
    means = {"domestic": 0.8, "backup": 0.6, "premium": 0.95}
    plan = smoothcruiser(Model(content).with_means(means), 10**6, temperature=0.01, seed=1)
    assert plan.action == "domestic"
    assert plan.values == pytest.approx(soft_value_iteration(content, 0.01, means)[1], abs=0.005)


@pytest.mark.parametrize("planner", [smoothcruiser, sparse_sampling])
@pytest.mark.parametrize("budget", [3, 4, 7, 13, 50, 333, 5000])
@pytest.mark.parametrize("discount", [0.3, 0.999])
def test_the_budget_is_never_exceeded(planner, budget, discount):
    made = []

    @simulator(start=0, discount=discount, actions=range(9), allowed=lambda s: range(9 if s else 3))
    def widening(state, action, rng):
        made.append(action)
        return rng.random(), rng.random()

    plan = planner(widening, budget, seed=budget)
    assert len(made) == plan.calls <= budget
    assert np.isfinite(plan.value)


def chain(moves, discount, chance=1.0, cash_ends=True):
    """`cash` pays a little at once, and so many `build`s in a row pay 10. No state repeats."""

    @simulator(start=(0, 0.0), discount=discount, actions=["cash", "build"])
    def step(state, action, rng):
        if action == "cash":
            return (0.5, None) if cash_ends else (0.05, (0, rng.random()))
        if state[0] == moves - 1:
            return 10 / chance * (rng.random() < chance), None
        return 0.0, (state[0] + 1, rng.random())

    return step


@pytest.mark.parametrize(
    ("moves", "discount", "more", "error"),
    [
        (6, 0.9, {}, 1e-9),
        (6, 1.0, {}, 1e-9),
        (20, 0.999, {}, 1e-9),
        (6, 0.9, {"cash_ends": False}, 1e-9),
        (6, 0.9, {"chance": 0.5}, 0.3),
    ],
)
def test_a_distant_payoff_is_seen_though_no_state_repeats(moves, discount, more, error):
    plan = smoothcruiser(chain(moves, discount, **more), 10**5, seed=1)
    assert plan.action == "build"
    assert plan.value == pytest.approx(10 * discount ** (moves - 1), rel=error)


def test_a_distant_threat_of_the_opponent_is_seen():
    @simulator(start=(0, 0.0), discount=0.9, actions="ab", opponent=lambda state: state[0] > 0)
    def trap(state, action, rng):
        if action == "a":
            return float(state[0] > 0), None
        return (-10.0, None) if state[0] == 7 else (0.0, (state[0] + 1, rng.random()))

    assert smoothcruiser(trap, 10**5, seed=1).values == pytest.approx({"a": 0, "b": -10 * 0.9**7})


def test_undiscounted_episodes_that_never_end_are_refused():
    endless = simulator(start=0, discount=1, actions="ab")(lambda *_: (1, 0))
    with pytest.raises(PlanningError, match="had not ended after"):
        smoothcruiser(endless, 10_000)


def test_a_seed_repeats_a_run():
    model = Model(random_model(1, 0.5))
    plans = [smoothcruiser(model, 10_000, seed=seed) for seed in (1, 1, 2)]
    assert plans[0] == plans[1] != plans[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((1,), "from 2 calls"), ((10**11,), "budget"), ((10, -1), "temp"), ((10, np.nan), "temp")],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(PlanningError, match=message):
        smoothcruiser(Model(one_state(a=1, b=0)), *arguments)


@pytest.mark.parametrize(
    ("discount", "temperature", "share", "calls"),
    [(0.2, 1, 0.6, 1.9e3), (0.2, 1, 0.3, 1.1e7), (0.5, 1, 0.3, 3.5e17), (0.2, 10, 0.01, 4e19)],
)
def test_the_theory_costs_what_its_recurrence_says(discount, temperature, share, calls):
    theory = Theory(Model(one_state(discount, a=1, b=0)), temperature)
    assert theory.estimate(share * theory.largest_value)[1] == pytest.approx(calls, rel=0.12)


def test_the_theory_keeps_its_promise_at_the_cost_that_it_states():
    content = random_model(2, 0.2)
    theory = Theory(Model(content), temperature=1)
    epsilon = 0.6 * theory.largest_value
    plan = smoothcruiser_theory(Model(content), epsilon, seed=1, delta=0.1)
    # The paper's bound on the chance of failure is its delta times the calls.
    assert plan.calls == Theory(Model(content), 1, 0.1 / plan.calls).estimate(epsilon)[1]
    assert abs(plan.value - soft_value_iteration(content, 1)[0]) < epsilon


@pytest.mark.parametrize("discount", [0.5, 0.999999])
@pytest.mark.parametrize("epsilon", [1e-300, 0.1])
@pytest.mark.parametrize("temperature", [0.01, 1e6])
def test_the_theory_refuses_what_cannot_finish(discount, epsilon, temperature):
    never = simulator(start=0, discount=discount, actions="ab")(lambda *_: pytest.fail("called"))
    with pytest.raises(PlanningError, match=r"the theory needs .* simulator calls"):
        smoothcruiser_theory(never, epsilon, temperature=temperature)


def test_the_theory_refuses_rewards_out_of_range():
    large = simulator(start=0, discount=0.2, actions="ab")(lambda *_: (5, 0))
    with pytest.raises(PlanningError, match="reward of 5"):
        smoothcruiser_theory(large, epsilon=1.5)


@pytest.mark.parametrize("game", [False, True])
@pytest.mark.parametrize(
    ("branch", "temperature", "epsilon", "scale"),
    [("zero", 1, 3.0, 1.0), ("plain", 0.01, 0.05, 1e-4), ("linear", 3, 0.02, 2e-5)],
)
def test_each_branch_of_sample_v_is_within_epsilon(branch, temperature, epsilon, scale, game):
    content = random_model(5, 0.1, game=game) | {"start": "s1"}
    model, samples = Model(content), 4000 if branch == "linear" else 300
    how, cost = Theory(model, temperature, scale=scale).sample(epsilon)
    assert branch == ("zero" if how is None else "linear" if how.linear else "plain")
    oracle = Oracle(model, 10**8, seed=1)
    values = SamplingTree(oracle, temperature).sample_v(np.zeros(samples, int), how)
    assert abs(values.mean() - soft_value_iteration(content, temperature)[0]) < epsilon
    assert oracle.calls == samples * cost
