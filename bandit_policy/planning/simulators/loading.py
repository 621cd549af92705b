"""From what the user names to a simulator."""

from bandit_policy.planning.errors import PlanningError
from bandit_policy.planning.simulators.base import Simulator
from bandit_policy.planning.simulators.model import Model
from bandit_policy.planning.user_code import imported, is_reference


def load_simulator(source: str) -> Simulator:
    """Read a model file, or import `module:function`."""
    if not is_reference(source):
        return Model.read(source)
    found = imported(source)
    if not isinstance(found, Simulator):
        raise PlanningError(
            f"{source} is not a simulator: write `function(state, action, rng)`, which returns a "
            "reward and the next state, under `@simulator(start=..., discount=..., actions=...)` "
            "from bandit_policy.planning. To maximise a function over a box, give `--planner "
            "stroquool` if it is noisy, or else `--planner sequool`"
        )
    return found
