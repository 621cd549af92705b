"""Track-and-Stop's sampling: keep each arm's count near its oracle share at today's means."""

import math

import numpy as np

from bandit_policy.identification.questions.best_arm import oracle
from detector.compiled import Floats, kernel

# The shares make up the deficits over this much more traffic, relative to the samples so far.
_HORIZON = 0.1


@kernel
def tracking_shares(trials: Floats, means: Floats, tolerance: float) -> Floats:
    arms = len(trials)
    if trials.min() <= 0.0:
        return np.ones(arms) / arms
    _, shares = oracle(means, tolerance)
    samples = (1.0 + _HORIZON) * trials.sum() + arms
    forced = math.sqrt(samples) - arms / 2.0
    for arm in range(arms):
        shares[arm] = max(max(shares[arm] * samples, forced) - trials[arm], 0.0)
    return np.asarray(shares / shares.sum())
