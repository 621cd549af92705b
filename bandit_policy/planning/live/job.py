"""One request for a plan."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from bandit_policy.planning.errors import PlanningError
from bandit_policy.planning.planners.oracle import Plan
from bandit_policy.planning.simulators.base import Simulator
from bandit_policy.planning.simulators.loading import load_simulator
from bandit_policy.planning.user_code import failure

Reply = dict[str, Any]


class Job(NamedTuple):
    planner: Callable[..., Plan]  # takes a simulator, a budget and a seed
    means: Mapping[str, float]
    budget: int
    seed: int
    seconds: float

    def run(self, source: Simulator | str) -> Reply:
        """Return the `value` of the start and the `values` of its moves, or an `error`."""
        try:
            simulator = load_simulator(source) if isinstance(source, str) else source
            plan = self.planner(simulator.with_means(self.means), self.budget, seed=self.seed)
        except PlanningError as error:
            return {"error": str(error)}
        except Exception as error:
            return {"error": str(failure("planning failed", error))}
        values = {str(action): value for action, value in plan.values.items()}
        return {"value": plan.value, "values": values}
