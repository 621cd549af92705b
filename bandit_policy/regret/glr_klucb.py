"""kl-UCB with GLR restarts."""

import numpy as np

from bandit_policy.backend import Arms, Backend
from bandit_policy.regret.index import indices
from detector.compiled import Bools, Floats


class GLRKLUCBBackend(Backend):
    """Play the highest index, and spread a share `alpha` of the traffic evenly."""

    learns = False

    def __init__(self, alpha: float | None = None) -> None:
        if alpha is not None and not 0 <= alpha <= 1:
            raise ValueError(f"alpha must lie in [0, 1], not {alpha!r}")
        self._alpha = 0.01 if alpha is None else alpha

    def weights(self, arms: Arms, eligible: Bools) -> Floats:
        index = np.where(eligible, indices(arms), -1.0)
        best = index == index.max()
        weights: Floats = (1 - self._alpha) * best / best.sum()
        return weights + self._alpha * eligible / int(eligible.sum())
