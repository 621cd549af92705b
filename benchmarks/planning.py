"""Each planner beside its baseline at equal calls, and the speed of model files."""

import time

import numpy as np

from bandit_policy.planning import (
    Model,
    platypoos,
    sequool,
    smoothcruiser,
    sparse_sampling,
    stroquool,
    uniform,
)
from tests.support.planning import (
    TEST_FUNCTIONS,
    NeverRepeating,
    as_function,
    one_state,
    random_model,
    random_search,
    soft_value_iteration,
)

SEED = 10_000  # none of these models had a part in choosing the planners' constants


def table(title, header, rows):
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def worst_error(planner, kind, discount, budget, temperature, game, models):
    """Relative to the value, or in a game, whose value may be 0, to the largest possible return."""
    errors = []
    for seed in range(SEED, SEED + models):
        content = random_model(seed, discount, actions=2 + seed % 3, game=game)
        value = soft_value_iteration(content, temperature)[0]
        error = abs(planner(kind(content), budget, temperature, seed).value - value)
        errors.append(error / (max(abs(value), 1 / (1 - discount)) if game else value))
    return max(errors)


def soft_values():
    cases = [(0.2, 10**6, 1, False, 12), (0.5, 10**7, 1, False, 3), (0.9, 10**6, 1, False, 3)]
    cases += [(0.5, 10**6, t, game, 3) for game in (False, True) for t in (0.01, 10)]
    runs = (smoothcruiser, Model), (smoothcruiser, NeverRepeating), (sparse_sampling, Model)
    for case in cases:
        discount, budget, temperature, game, models = case
        errors = [f"{worst_error(planner, kind, *case):.2%}" for planner, kind in runs]
        yield (
            f"{models} {'games' if game else 'MDPs'}",
            discount,
            temperature,
            f"{budget:,}",
            *errors,
        )


class NoisyMaze(Model):
    """Three deterministic moves from each state, whose rewards have normal noise."""

    def __init__(self, seed, states, discount, noise):
        super().__init__(one_state(discount, a=0, b=0, c=0))
        rng = np.random.default_rng(seed)
        self.means, self.targets = rng.random((states, 3)), rng.integers(states, size=(states, 3))
        self.noise, values = noise, np.zeros((3, states))
        for _ in range(100):
            values = self.means.T + discount * values.max(axis=0)[self.targets.T]
        self.true_values = dict(zip(self.start_actions, values[:, 0], strict=True))

    def __len__(self):
        return len(self.means)

    def widths(self, states):
        return np.full(len(states), 3)

    def step(self, states, actions, rng):
        return rng.normal(self.means[states, actions], self.noise), self.targets[states, actions]


def first_moves():
    for case in ((20, 0.5, 0.3), (20, 0.9, 0.3), (2000, 0.9, 0.03), (2000, 0.9, 0.3)):
        regret = {platypoos: [], uniform: []}
        for seed in range(SEED, SEED + 300):
            maze = NoisyMaze(seed, *case)
            for planner, regrets in regret.items():
                action = planner(maze, 10_000, seed).action
                regrets.append(max(maze.true_values.values()) - maze.true_values[action])
        yield *case, *map(mean_and_error, regret.values())


def mean_and_error(samples):
    return f"{np.mean(samples):.4f} ± {np.std(samples) / np.sqrt(len(samples)):.4f}"


def optima():
    for name, (function, box, maximum) in TEST_FUNCTIONS.items():
        rival = np.median([random_search(function, box, 1000, seed) for seed in range(9)])
        ours = sequool(function, box, 1000).value
        yield name, len(box), f"{max(maximum - ours, 0):.1e}", f"{maximum - rival:.1e}"


def noisy_optima():
    function, box, maximum = TEST_FUNCTIONS["Garland"]
    for noise in (0.001, 0.1, 1):

        def noisy(point, rng, noise=noise):
            return function(point) + noise * rng.standard_normal()

        losses = [
            [maximum - function(method(noisy, box, 5000, seed).point) for seed in range(10)]
            for method in (stroquool, sequool)
        ]
        yield noise, *map(mean_and_error, losses)


def calls_a_second(planner, problem, budget):
    planner(problem, 1000, seed=0)  # compiles
    started = time.process_time()
    return planner(problem, budget, seed=0).calls / (time.process_time() - started)


def speeds():
    for planner in (smoothcruiser, sparse_sampling, platypoos, uniform):
        content = random_model(SEED, 0.5, actions=3, deterministic=planner in (platypoos, uniform))
        compiled = calls_a_second(planner, Model(content), 10**7)
        python = calls_a_second(planner, as_function(content), 2 * 10**5)
        yield (
            planner.__name__,
            f"{compiled / 1e6:.1f}",
            f"{python / 1e6:.2f}",
            f"{compiled / python:.0f}",
        )


def main():
    table(
        "Largest error of the value, on random models with 5 states and 2 to 4 actions",
        [
            "Models",
            "Discount",
            "Temperature",
            "Calls",
            "SmoothCruiser",
            "if no state repeats",
            "Sparse sampling",
        ],
        soft_values(),
    )
    table(
        "Mean regret of the first move, on 300 random deterministic models with 10,000 calls",
        ["States", "Discount", "Noise", "PlaTγPOOS", "Uniform planning"],
        first_moves(),
    )
    table(
        "Distance from the maximum value after 1,000 evaluations",
        ["Function", "Dimensions", "SequOOL", "Random search (median)"],
        optima(),
    )
    table(
        "The same on Garland with normal noise, after 5,000 evaluations",
        ["Noise", "StroquOOL", "SequOOL"],
        noisy_optima(),
    )
    table(
        "Millions of simulator calls a CPU-second",
        ["Planner", "Model file", "The same model in Python", "Ratio"],
        speeds(),
    )


if __name__ == "__main__":
    main()
