"""Planning on a simulator, and maximising a function over a box."""

from bandit_policy.planning.errors import PlanningError
from bandit_policy.planning.optimisers.box import Optimum
from bandit_policy.planning.optimisers.sequool import sequool
from bandit_policy.planning.optimisers.stroquool import stroquool
from bandit_policy.planning.planners.oracle import Plan
from bandit_policy.planning.planners.platypoos import platypoos
from bandit_policy.planning.planners.smoothcruiser import smoothcruiser
from bandit_policy.planning.planners.smoothcruiser_theory import smoothcruiser_theory
from bandit_policy.planning.planners.sparse_sampling import sparse_sampling
from bandit_policy.planning.planners.uniform import uniform
from bandit_policy.planning.planners.value_iteration import value_iteration
from bandit_policy.planning.simulators.function import simulator
from bandit_policy.planning.simulators.loading import load_simulator
from bandit_policy.planning.simulators.model import Model

__all__ = [
    "Model",
    "Optimum",
    "Plan",
    "PlanningError",
    "load_simulator",
    "platypoos",
    "sequool",
    "simulator",
    "smoothcruiser",
    "smoothcruiser_theory",
    "sparse_sampling",
    "stroquool",
    "uniform",
    "value_iteration",
]
