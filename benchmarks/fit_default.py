"""Fit the default policy's constants on random problems, by a compass search from today's values.

Each constant in turn is tried higher and lower, on problems with and without a delay. A step is
taken if it lowers regret by two standard errors and does not raise it on the stationary problems.
The search ends with a pass that takes no step. `benchmarks.regret` judges on other problems.
"""

import argparse
import math
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from unittest.mock import patch

import numpy as np

from bandit_policy import belief
from bandit_policy.compiled_backend import CompiledBackend
from bandit_policy.regret.default import DefaultRule
from bandit_policy.simulation.contenders import Contender, Player
from bandit_policy.simulation.players import RulePlayer
from bandit_policy.simulation.scenario import Scenario
from benchmarks.random_scenarios import random_scenarios
from benchmarks.regret_peers import regret

SEED = 1
DELAYS = (0, 0, 0, 200)
_IN_BELIEF = ("_PRIOR_CHANGES", "_PRIOR_ROUNDS", "_UNNOTICED", "_RECOVERY", "LIFT", "SPREAD")
CONSTANTS = DefaultRule()._asdict() | {name: getattr(belief, name) for name in _IN_BELIEF}


class Candidate(Contender):
    def players(self, scenario: Scenario) -> Callable[[int], Player]:
        rule = DefaultRule(*(self.options[field] for field in DefaultRule._fields))
        return lambda seed: RulePlayer.of(CompiledBackend(rule), scenario.arms, {})


def regrets(constants: dict[str, float], repeats: int, seeds: list[int]) -> np.ndarray:
    """Return a row for each seed, with the regret on each problem.

    Kernels have `belief`'s constants built in, so this takes a new process and an empty cache.
    """
    with (
        tempfile.TemporaryDirectory() as cache,
        patch.dict(os.environ, NUMBA_CACHE_DIR=cache),
        multiprocessing.get_context("spawn").Pool(1) as pool,
    ):
        return pool.apply(_play, (constants, repeats, seeds))


def _play(constants: dict[str, float], repeats: int, seeds: list[int]) -> np.ndarray:
    vars(belief).update({name: constants[name] for name in _IN_BELIEF})
    candidate, problems = Candidate("", "", constants), random_scenarios(SEED, repeats)
    delays = np.random.default_rng(SEED).choice(DELAYS, len(problems)).tolist()
    found = [
        regret(scenario, candidate, 1e5, seed=seed * len(problems) + number, delay=delays[number])
        for seed in seeds
        for number, (_, _, scenario) in enumerate(problems)
    ]
    return np.reshape(found, (len(seeds), -1))


def fit(names: list[str], repeats: int, step: float) -> dict[str, float]:
    steady = np.array([kind == "stationary" for kind, _, _ in random_scenarios(SEED, repeats)])
    best, moved = dict(CONSTANTS), True
    # Regret is put in units of an independent run's. Its logarithm would forgive rare disasters.
    least, units = regrets(best, repeats, [0, 1])
    while moved:
        moved = False
        for name in names:
            for factor in (step, 1 / step):
                tried = best | {name: best[name] * factor}
                [found] = regrets(tried, repeats, [0])
                change = (found - least) / (units + 5.0)
                error = change.std() / math.sqrt(len(change))
                print(f"{name} = {tried[name]:.3g}: {change.mean():+.1%} ± {error:.1%}", flush=True)
                if change.mean() < -2 * error and change[steady].mean() <= 0:
                    best, least, moved = tried, found, True
                    break
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(CONSTANTS), default=list(CONSTANTS))
    parser.add_argument("--repeats", type=int, default=20, help="problems of each kind and range")
    parser.add_argument("--step", type=float, default=1.5, help="the factor of each step")
    arguments = parser.parse_args()
    for name, value in fit(arguments.only, arguments.repeats, arguments.step).items():
        print(f"| {name} | {CONSTANTS[name]:.3g} | {value:.3g} |")


if __name__ == "__main__":
    main()
