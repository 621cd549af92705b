"""Random planning problems, and the slow, obvious solver that planners are checked against."""

import math
from pathlib import Path

import numpy as np

from bandit_policy.planning import Model, simulator

EXAMPLES = Path(__file__).parents[2] / "examples" / "planning"


def random_model(seed, discount, actions=2, states=5, game=False, deterministic=False):
    """Return the content of a model file. In a game, odd states are the opponent's."""
    rng = np.random.default_rng(seed)
    names = [f"s{number}" for number in range(states)]

    def action():
        if deterministic:
            return {"reward": rng.random(), "next": {names[rng.integers(states)]: 1}}
        chances = rng.dirichlet(np.full(states, 0.5)).tolist()
        return {"reward": rng.random(), "next": dict(zip(names, chances, strict=True))}

    content = {
        name: {
            "player": "min" if game and number % 2 else "max",
            "actions": {f"a{index}": action() for index in range(actions)},
        }
        for number, name in enumerate(names)
    }
    return {"discount": discount, "start": names[0], "states": content}


def soft_value_iteration(content, temperature, means=None):
    """Return the value of the start state, and that of each of its actions."""
    values = dict.fromkeys(content["states"], 0.0)

    def expected(target):
        chances = {target: 1} if isinstance(target, str) else target
        return sum(chance * values[name] for name, chance in chances.items())

    def action_value(action):
        mean = means[action["reward"]] if isinstance(action["reward"], str) else action["reward"]
        won, lost = (expected(action.get(key) or action["next"]) for key in ("success", "failure"))
        later = mean * won + (1 - mean) * lost
        return mean * action.get("payoff", 1) + content["discount"] * later

    def state_value(state):
        sign = -1 if state.get("player") == "min" else 1
        q = [sign * action_value(action) for action in state.get("actions", {}).values()]
        if not q or temperature == 0:
            return sign * max(q, default=0)
        spread = math.log(sum(math.exp((each - max(q)) / temperature) for each in q))
        return sign * (max(q) + temperature * spread)

    while True:
        updated = {name: state_value(state) for name, state in content["states"].items()}
        if all(abs(updated[name] - values[name]) < 1e-9 for name in values):
            actions = content["states"][content["start"]]["actions"]
            return values[content["start"]], {name: action_value(actions[name]) for name in actions}
        values = updated


class NeverRepeating(Model):
    """A model whose every next state has a new number, as if its states were continuous."""

    def __init__(self, content):
        super().__init__(content)
        self._listed = super().__len__()
        self._next_copy = 1

    def __len__(self):
        return self._listed * self._next_copy

    def widths(self, states):
        return super().widths(states % self._listed)

    def signs(self, states):
        return super().signs(states % self._listed)

    def step(self, states, actions, rng):
        rewards, following = super().step(states % self._listed, actions, rng)
        copies = self._next_copy + np.arange(len(states))
        self._next_copy += len(states)
        return rewards, following + self._listed * copies

    def scratch(self):
        self._next_copy = 1
        return super().scratch()


def one_state(discount=0.5, **actions):
    """Return a model whose actions, given by their rewards, all lead back to the start."""
    actions = {name: {"reward": reward, "next": "s"} for name, reward in actions.items()}
    return {"discount": discount, "start": "s", "states": {"s": {"actions": actions}}}


def router(discount):
    """A cheap model with a retry if it fails, or a dear one at once. Every episode ends."""
    ask = {
        "small": {"reward": "small", "payoff": 0.99, "success": "done", "failure": "retry"},
        "large": {"reward": "large", "payoff": 0.8, "next": "done"},
    }
    retry = {
        "large": {"reward": "large", "payoff": 0.5, "next": "done"},
        "give-up": {"reward": 0, "next": "done"},
    }
    states = {"ask": {"actions": ask}, "retry": {"actions": retry}, "done": {}}
    return {"discount": discount, "start": "ask", "states": states}


def as_function(content):
    """Return the model as a user's Python simulator."""
    states = content["states"]
    opposed = {name for name, state in states.items() if state.get("player") == "min"}

    @simulator(
        start=content["start"],
        discount=content["discount"],
        actions=list(states[content["start"]]["actions"]),
        opponent=opposed.__contains__ if opposed else None,
    )
    def step(state, action, rng):
        move, draw = states[state]["actions"][action], rng.random()
        for following, chance in move["next"].items():  # noqa: B007
            if (draw := draw - chance) < 0:
                break
        return rng.random() < move["reward"], following

    return step


def _garland(point):
    (x,) = point
    return x * (1 - x) * (4 - math.sqrt(abs(math.sin(60 * x))))


def _branin(point):
    x, y = point
    bowl = (y - 5.1 / (4 * math.pi**2) * x**2 + 5 / math.pi * x - 6) ** 2
    return -(bowl + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x) + 10)


def _himmelblau(point):
    x, y = point
    return -((x**2 + y - 11) ** 2) - (x + y**2 - 7) ** 2


def _rosenbrock(point):
    x, y = point
    return -100 * (y - x**2) ** 2 - (1 - x) ** 2


def _rastrigin(point):
    return -sum(x**2 + 10 - 10 * math.cos(2 * math.pi * x) for x in point)


def _ackley(point):
    waves = math.exp(np.cos(2 * math.pi * point).mean())
    return 20 * math.exp(-0.2 * math.sqrt((point**2).mean())) + waves - 20 - math.e


# Each with its box and its maximum. No maximum is at the box's centre, where a search starts.
TEST_FUNCTIONS = {
    "Garland": (_garland, [(0, 1)], 4 * math.pi / 6 * (1 - math.pi / 6)),
    "Branin": (_branin, [(-5, 10), (0, 15)], -10 / (8 * math.pi)),
    "Himmelblau": (_himmelblau, [(-5, 5)] * 2, 0.0),
    "Rosenbrock": (_rosenbrock, [(-2.048, 2.048)] * 2, 0.0),
    "Rastrigin": (_rastrigin, [(-4.3, 5.12)] * 2, 0.0),
    "Ackley": (_ackley, [(-20, 32.768)] * 3, 0.0),
}


def random_search(function, box, budget, seed):
    """Return the best value among points drawn evenly from the box."""
    low, high = np.transpose(box)
    return max(map(function, np.random.default_rng(seed).uniform(low, high, (budget, len(box)))))
