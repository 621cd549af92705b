"""Murphy Sampling, and the two rules that each match it on one side of the threshold only."""

import math

import numpy as np
from numpy.random import Generator

from bandit_policy.backend import draw
from bandit_policy.identification.questions.service_level import calibrated, peeking_cost
from bandit_policy.identification.sampling.posterior import draw_below, log_tails, shape
from detector.compiled import Floats, kernel
from detector.divergence import lower_bound

MURPHY, THOMPSON, LCB = range(3)


@kernel
def seeking_shares(
    rule: int,
    trials: Floats,
    means: Floats,
    threshold: float,
    delta: float,
    draws: int,
    random: Generator,
) -> Floats:
    """Return the shares of `draws` independent pulls by the rule."""
    if rule == LCB:
        return _lowest_bounds(trials, means, delta)
    pulls = np.zeros(len(means))
    if rule == THOMPSON:
        for _ in range(draws):
            pulls[_lowest_from(0, math.inf, trials, means, random)] += 1.0 / draws
        return pulls
    # Given that some arm is below the threshold, draw which is the first. Those before it are
    # above and cannot be the lowest, and nothing is known of those after it.
    log_below, chances = _first_below(trials, means, threshold)
    for _ in range(draws):
        first = draw(chances, random.random())
        a, b = shape(trials[first], means[first])
        value = draw_below(a, b, threshold, log_below[first], random)
        lower = _lowest_from(first + 1, value, trials, means, random)
        pulls[max(first, lower)] += 1.0 / draws
    return pulls


@kernel
def _first_below(trials: Floats, means: Floats, threshold: float) -> tuple[Floats, Floats]:
    """Return each arm's log chance of being below, and its chance of being the first that is."""
    log_below, chances, none_so_far = np.empty(len(means)), np.empty(len(means)), 0.0
    for arm in range(len(means)):
        a, b = shape(trials[arm], means[arm])
        log_below[arm], log_above = log_tails(a, b, threshold)
        chances[arm] = none_so_far + log_below[arm]
        none_so_far += log_above
    likeliest = chances.max()
    for arm in range(len(means)):
        chances[arm] = math.exp(chances[arm] - likeliest)
    return log_below, chances / chances.sum()


@kernel
def _lowest_from(start: int, value: float, trials: Floats, means: Floats, random: Generator) -> int:
    """Return the arm from `start` on whose posterior draw is lowest and under `value`, or -1."""
    lowest = -1
    for arm in range(start, len(means)):
        a, b = shape(trials[arm], means[arm])
        drawn = random.beta(a, b)
        if drawn < value:
            lowest, value = arm, drawn
    return lowest


@kernel
def _lowest_bounds(trials: Floats, means: Floats, delta: float) -> Floats:
    """The bounds are the stopping rule's own: it says "above" once all pass the threshold."""
    level, bounds = calibrated(-math.log(delta)), np.zeros(len(means))
    for arm in range(len(means)):
        # Bounds that round to 0 would tie: among them, the arm with the fewest trials goes first.
        bounds[arm] = -1.0 / (1.0 + trials[arm])
        if trials[arm] > 0.0:
            bound = lower_bound(means[arm], (level + peeking_cost(trials[arm])) / trials[arm])
            bounds[arm] = bound if bound > 0.0 else bounds[arm]
    lowest = bounds.min()
    for arm in range(len(means)):
        bounds[arm] = bounds[arm] == lowest
    return np.asarray(bounds / bounds.sum())
