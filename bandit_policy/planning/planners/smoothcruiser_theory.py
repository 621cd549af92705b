"""SmoothCruiser with the sample sizes of its proof (Grill et al., NeurIPS 2019).

The paper bounds the chance of an error above epsilon by its own delta times the simulator calls.
So the schedule takes the user's delta divided by the calls, which in turn grow with ln(1 / delta).
"""

import math

from bandit_policy.planning.errors import PlanningError, require
from bandit_policy.planning.planners.oracle import MAX_CALLS, Oracle, Plan
from bandit_policy.planning.planners.sampling_tree import Estimate, Sample, SamplingTree
from bandit_policy.planning.planners.soft import check_temperature
from bandit_policy.planning.simulators.base import Simulator
from detector.compiled import Floats, Ints

_ASTRONOMICAL = 1e100  # counting stops here
_MAX_LEVELS = 150  # this many cost more than that, even with one action


class _TooManyError(Exception):
    pass


class Theory:
    """The published schedule for an accuracy, and the calls that it takes at most.

    :param delta: The chance of failure for each simulator call, as in the paper.
    """

    def __init__(
        self, simulator: Simulator, temperature: float, delta: float = 0.1, scale: float = 1.0
    ) -> None:
        check_temperature(temperature)
        require(temperature > 0, "the theory needs a temperature above 0")
        require(0 < simulator.discount < 1, "the theory needs a discount above 0 and below 1")
        require(0 < delta < 1, f"delta must be between 0 and 1, not {delta}")
        require(0 < scale <= 1, f"the scale must be above 0 and at most 1, not {scale}")
        discount, self._actions = simulator.discount, simulator.most_actions
        self._root = math.sqrt(discount)
        self.largest_value = (1 + temperature * math.log(self._actions)) / (1 - discount)
        self.kappa = temperature * (1 - self._root) / self._actions
        spread = self.largest_value / ((1 - discount) * (1 - self._root))
        self._samples_at_1 = scale * 18 * spread**2 * math.log(2 * self._actions / delta)

    def estimate(self, epsilon: float, level: int = 0) -> tuple[Estimate, float]:
        """Return how to run estimateQ, and its cost."""
        samples = max(1, math.ceil(min(self._samples_at_1 / epsilon / epsilon, _ASTRONOMICAL)))
        after, cost = self.sample(epsilon / self._root, level + 1)
        cost = self._actions * samples * (1 + cost)
        if cost >= _ASTRONOMICAL:
            raise _TooManyError
        return Estimate(samples, after), cost

    def sample(self, epsilon: float, level: int = 0) -> tuple[Sample | None, float]:
        """Return how to run sampleV, and its cost."""
        if epsilon >= self.largest_value:
            return None, 0.0
        if level > _MAX_LEVELS:
            raise _TooManyError
        if epsilon >= self.kappa:
            estimate, cost = self.estimate(epsilon, level)
            return Sample(estimate), cost
        estimate, cost = self.estimate(math.sqrt(self.kappa * epsilon), level)
        after, later = self.sample(epsilon / self._root, level + 1)
        return Sample(estimate, linear=True, after=after), cost + 1 + later


class _UnitRewards(Oracle):
    def step(self, states: Ints, actions: Ints) -> tuple[Floats, Ints]:
        rewards, following = super().step(states, actions)
        if (outside := (rewards < 0) | (rewards > 1)).any():
            call = outside.argmax()
            raise PlanningError(
                f"{self.simulator.place(states[call], actions[call])} gave a reward of "
                f"{rewards[call]:g}, but the theory needs rewards from 0 to 1"
            )
        return rewards, following


def smoothcruiser_theory(
    simulator: Simulator,
    epsilon: float,
    budget: int = MAX_CALLS,
    temperature: float = 1.0,
    seed: int | None = None,
    *,
    delta: float = 0.1,
    scale: float = 1.0,
) -> Plan:
    """Estimate the soft value to within `epsilon`, except with a chance of `delta`.

    The cost is worked out first, and a run that would exceed `budget` is refused.

    :param scale: Multiplies every sample size. Below 1 it voids the guarantee.
    """
    require(0 < epsilon < math.inf, f"epsilon must be above 0, not {epsilon}")
    oracle = _UnitRewards(simulator, budget, seed)
    theory = Theory(simulator, temperature, delta, scale)
    try:
        calls, (how, cost) = 1.0, theory.estimate(epsilon)
        while cost > calls:
            calls = cost
            how, cost = Theory(simulator, temperature, max(delta / calls, 1e-300), scale).estimate(
                epsilon
            )
        needed = f"{cost:.2g}"
    except _TooManyError:
        cost, needed = math.inf, f"more than {_ASTRONOMICAL:g}"
    require(
        cost <= budget,
        f"the theory needs {needed} simulator calls for epsilon {epsilon:g}, and the budget is "
        f"{budget:,}: raise epsilon, or leave it out to plan within the budget",
    )
    return SamplingTree(oracle, temperature, clip=theory.largest_value).plan(how)
