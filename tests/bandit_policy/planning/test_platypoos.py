import numpy as np
import pytest

from bandit_policy.planning import Model, PlanningError, platypoos, simulator, uniform
from tests.support.planning import one_state, random_model, soft_value_iteration

both = pytest.mark.parametrize("planner", [platypoos, uniform])


def noisy_tree(discount=0.7, scale=1.0, shift=0.0, made=None):
    """No two sequences meet. Action 0 earns most at once, and action 1 ever after."""

    @simulator(start=(), discount=discount, actions=[0, 1, 2])
    def step(state, action, rng):
        if made is not None:
            made.append(action)
        mean = (state[0] == 1) + 0.1 * action if state else action == 0
        return scale * (mean + shift + rng.normal(0, 0.3)), (*state, action)

    return step


@both
@pytest.mark.parametrize("budget", [3, 4, 10, 57, 1000, 8000])
@pytest.mark.parametrize("discount", [0, 0.3, 0.95])
def test_the_budget_is_mostly_used_and_never_exceeded(planner, budget, discount):
    made = []
    plan = planner(noisy_tree(discount, made=made), budget, seed=1)
    assert len(made) == plan.calls <= budget
    assert plan.calls >= 0.7 * budget


def test_the_scale_of_rewards_changes_no_decision():
    small, large = (platypoos(noisy_tree(scale=scale), 5000, seed=1) for scale in (1, 1024))
    assert large.values == {action: 1024 * value for action, value in small.values.items()}


@both
@pytest.mark.parametrize("shift", [-100, 0, 100])
def test_it_looks_past_the_first_reward_whatever_their_sign(planner, shift):
    assert planner(noisy_tree(shift=shift), 10_000, seed=1).action == 1


@pytest.mark.parametrize("discount", [0.2, 0.5, 0.9])
def test_the_value_matches_value_iteration(discount):
    content = random_model(7, discount, actions=3, states=20, deterministic=True)
    value, values = soft_value_iteration(content, 0)
    plan = platypoos(Model(content), 10**6, seed=1)
    assert plan.value == pytest.approx(value, rel=0.02)
    assert values[plan.action] == pytest.approx(value, rel=0.005)


@both
def test_sequences_that_end_are_compared_with_those_that_go_on(planner):
    content = one_state(stay=0.3)
    content["states"]["end"] = {}
    content["states"]["s"]["actions"]["quit"] = {"reward": 0.9, "next": "end"}
    plan = planner(Model(content), 100_000, seed=1)
    assert plan.action == "quit"
    assert plan.values == pytest.approx({"stay": 0.75, "quit": 0.9}, abs=0.02)


def test_it_finds_a_late_reward_that_uniform_planning_misses_at_equal_calls():
    @simulator(start=0, discount=0.9, actions=["save", "spend"])
    def savings(saved, action, rng):
        mean = 0.5 if action == "spend" else 0.3 + 3 * (saved >= 12)
        return rng.normal(mean, 0.3), (saved + 1 if action == "save" else 0)

    assert [platypoos(savings, 10_000, seed).action for seed in range(3)] == ["save"] * 3
    assert uniform(savings, 10_000, seed=0).action == "spend"


def test_it_beats_uniform_planning_on_random_models():
    regret = {platypoos: 0.0, uniform: 0.0}
    for seed in range(40):
        content = random_model(seed, 0.85, actions=4, states=6, deterministic=True)
        value, values = soft_value_iteration(content, 0)
        for planner in regret:
            regret[planner] += value - values[planner(Model(content), 10_000, seed).action]
    assert regret[platypoos] < regret[uniform]


@both
def test_random_moves_and_games_are_refused(planner):
    with pytest.raises(PlanningError, match="state 's0', action 'a0' has a random next state"):
        planner(Model(random_model(1, 0.5)), 1000)
    with pytest.raises(PlanningError, match="two-player game"):
        planner(Model(random_model(1, 0.5, game=True, deterministic=True)), 1000)
    coin = simulator(start=0, discount=0.5, actions="a")(lambda s, a, rng: (1, rng.integers(2)))
    with pytest.raises(PlanningError, match="action 'a' has a random next state"):
        planner(coin, 1000, seed=np.int64(1))
