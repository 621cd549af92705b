import numpy as np
import pytest

from bandit_policy import planning
from bandit_policy.planning import Model, PlanningError, simulator, value_iteration
from tests.support.planning import as_function, one_state, random_model, soft_value_iteration


@pytest.mark.parametrize("game", [False, True])
@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize("discount", [0, 0.5, 0.95])
def test_values_match_the_obvious_solver(discount, temperature, game):
    content = random_model(7, discount, actions=3, game=game)
    value, values = soft_value_iteration(content, temperature)
    plan = value_iteration(Model(content), temperature)
    assert (plan.value, plan.values) == (pytest.approx(value), pytest.approx(values))


def test_a_function_is_refused():
    with pytest.raises(PlanningError, match="needs a model file"):
        value_iteration(as_function(one_state(a=1)))


def rent_or_sell(discount, price):
    rent = {"rent": {"reward": 1, "next": "let"}}
    start = rent | {"sell": {"reward": 1, "payoff": price, "next": "end"}}
    states = {"s": {"actions": start}, "let": {"actions": rent}, "end": {}}
    return Model({"discount": discount, "start": "s", "states": states})


@pytest.mark.parametrize("discount", [0.99999, 1 - 1e-9])
@pytest.mark.parametrize(("share", "action"), [(0.9999, "rent"), (1.0001, "sell")])
def test_a_discount_near_1_is_solved_exactly(discount, share, action):
    plan = value_iteration(rent_or_sell(discount, share / (1 - discount)))
    assert (plan.action, plan.values["rent"]) == (action, pytest.approx(1 / (1 - discount)))


def test_a_discount_too_near_1_for_the_arithmetic_is_refused():
    with pytest.raises(PlanningError, match="too long to value"):
        value_iteration(rent_or_sell(1 - 1e-14, 1))


@pytest.mark.parametrize("linked", ["in a ring", "at random"])
def test_many_states_are_solved_exactly(linked):
    size = 1200
    targets = np.random.default_rng(1).integers(size, size=(size, 2))
    if linked == "in a ring":
        targets = (np.arange(size)[:, None] + [1, 2]) % size

    def state(one, other):
        stay = {"reward": 0.5, "success": str(one), "failure": str(other)}
        return {"actions": {"sell": {"reward": 1, "payoff": 49_000, "next": "end"}, "stay": stay}}

    states = {str(number): state(*pair) for number, pair in enumerate(targets)} | {"end": {}}
    plan = value_iteration(Model({"discount": 0.99999, "start": "0", "states": states}))
    assert (plan.action, plan.value) == ("stay", pytest.approx(50_000, rel=1e-8))


@pytest.mark.parametrize(("budget", "action"), [(400_000, "rent"), (10_000, "sell")])
def test_a_sampled_plan_looks_far_enough_or_says_that_it_did_not(budget, action):
    @simulator(start="s", discount=0.997, actions=["sell", "rent"])
    def house(state, action, rng):
        return (320, None) if (state, action) == ("s", "sell") else (1, "let")

    plan = planning.smoothcruiser(house, budget, seed=1)
    assert (plan.action, plan.cut_short) == (action, action == "sell")


def undiscounted(**states):
    listed = {name: {"actions": actions} for name, actions in states.items()}
    return Model({"discount": 1, "start": "s", "states": listed | {"end": {}}})


@pytest.mark.parametrize("planner", ["smoothcruiser", "sparse_sampling", "platypoos", "uniform"])
def test_every_planner_takes_a_discount_of_1(planner):
    model = undiscounted(
        s={
            "now": {"reward": 0.5, "next": "end"},
            "later": {"reward": 1, "payoff": -1, "next": "t"},
        },
        t={"collect": {"reward": 1, "payoff": 2, "next": "end"}},
    )
    plan = getattr(planning, planner)(model, 20_000, seed=1)
    assert plan.values == pytest.approx({"now": 0.5, "later": 1}, abs=0.15)


def test_a_loop_that_ends_by_chance_takes_a_discount_of_1():
    model = undiscounted(
        s={"retry": {"reward": 0.1, "success": "end", "failure": "s"}},
        unreached={"spin": {"reward": 1, "next": "unreached"}},
    )
    assert value_iteration(model).value == pytest.approx(1)
    assert planning.smoothcruiser(model, 10**5, seed=1).value == pytest.approx(1, abs=0.02)


RETRY = {"reward": "a", "success": "end", "failure": "s"}


@pytest.mark.parametrize("payoff", [1, 0, -1])
@pytest.mark.parametrize("back", ["s", "t"])
def test_a_dead_arm_is_not_retried_for_ever(payoff, back):
    once = {"reward": 1, "payoff": payoff, "next": "end"}
    model = undiscounted(s={"a": RETRY | {"failure": back}, "b": once}, t={"a": RETRY})
    model = model.with_means({"a": 0})
    assert value_iteration(model)[:2] == (payoff, "b")
    if payoff > 0:
        assert planning.smoothcruiser(model, 2000, seed=1).action == "b"


def test_a_tie_goes_to_the_move_that_ends_soonest():
    model = undiscounted(s={"a": RETRY, "b": RETRY | {"reward": 0.9}})
    assert value_iteration(model.with_means({"a": 0.001})).action == "b"


@pytest.mark.parametrize(
    ("actions", "mean"),
    [
        ({"a": RETRY}, 0),
        ({"a": RETRY | {"success": "s", "failure": "end"}, "b": {"reward": 1, "next": "end"}}, 1),
    ],
)
def test_means_with_which_the_best_plan_never_ends_are_refused(actions, mean):
    with pytest.raises(PlanningError, match="may never end after state 's', action 'a'"):
        value_iteration(undiscounted(s=actions).with_means({"a": mean}))


def test_a_game_that_the_means_make_endless_is_refused():
    actions = {"a": RETRY, "b": {"reward": 1, "next": "end"}}
    states = {"s": {"player": "min", "actions": actions}, "end": {}}
    model = Model({"discount": 1, "start": "s", "states": states})
    with pytest.raises(PlanningError, match="may never end after state 's', action 'a'"):
        value_iteration(model.with_means({"a": 0}))


def test_a_discount_of_1_is_refused_with_the_move_that_never_ends():
    with pytest.raises(PlanningError, match="state 't', action 'wait' can be chosen for ever"):
        undiscounted(
            s={"go": {"reward": 1, "next": "t"}},
            t={
                "stop": {"reward": 1, "next": "end"},
                "wait": {"reward": 0, "success": "end", "failure": "t"},
            },
        )
