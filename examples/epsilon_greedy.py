"""A backend of your own. Name it in your package's pyproject.toml, and install that:

[project.entry-points."rearm.backends"]
epsilon-greedy = "epsilon_greedy:EpsilonGreedy"
"""

import numpy as np

from bandit_policy.backend import Arms, Backend


class EpsilonGreedy(Backend):
    """Play the best mean since the last restart, and spread a share `epsilon` evenly."""

    learns = False  # the ledger keeps all that this needs

    def __init__(self, epsilon: float = 0.05) -> None:
        if not 0 <= epsilon <= 1:
            raise ValueError(f"epsilon must lie in [0, 1], not {epsilon}")
        self.epsilon = epsilon

    def weights(self, arms: Arms, eligible: np.ndarray) -> np.ndarray:
        means = (arms.rows["total"] + 1) / (arms.rows["trials"] + 2)
        best = eligible & (means == means[eligible].max())
        return (1 - self.epsilon) * best / best.sum() + self.epsilon * eligible / eligible.sum()
