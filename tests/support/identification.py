"""Traffic and simulations for the identification backends."""

import numpy as np

from bandit_policy.identification.simulation import play
from bandit_policy.simulation.contenders import Contender
from bandit_policy.simulation.scenario import Scenario, Segment


def steady(means, horizon=10**6):
    return Scenario(horizon, [Segment(0, [float(mean) for mean in means])])


def simulate(means, policy, runs, horizon=10**6, **settings):
    return play(steady(means, horizon), Contender.parse(policy), runs=runs, **settings)


def even_traffic(means, rounds, seed=0):
    """Return arms drawn evenly, and their Bernoulli rewards."""
    random = np.random.default_rng(seed)
    arm = random.integers(len(means), size=rounds)
    return arm, random.random(rounds) < np.array(means)[arm]


def story(experiment):
    """The verdicts so far, with a minus sign before those withdrawn."""
    return ["-" * v.withdrawn + v.verdict for v in experiment.verdicts]
