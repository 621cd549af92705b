import pytest

from bandit_policy import planning
from bandit_policy.planning import Model, PlanningError, value_iteration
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


def test_a_discount_of_1_is_refused_with_the_move_that_never_ends():
    with pytest.raises(PlanningError, match="state 't', action 'wait' can be chosen for ever"):
        undiscounted(
            s={"go": {"reward": 1, "next": "t"}},
            t={
                "stop": {"reward": 1, "next": "end"},
                "wait": {"reward": 0, "success": "end", "failure": "t"},
            },
        )
