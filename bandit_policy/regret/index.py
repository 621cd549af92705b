"""The kl-UCB index."""

import math

import numpy as np

from bandit_policy.backend import Arms
from detector.compiled import Floats, Table, kernel
from detector.divergence import upper_bound


def indices(arms: Arms) -> Floats:
    """Return each arm's kl-UCB index: the highest mean that its rewards leave plausible."""
    return _indices(arms.rows, arms.experiment["rounds"])


@kernel
def _indices(rows: Table, rounds: float) -> Floats:
    found = np.ones(len(rows))
    for i, arm in enumerate(rows):
        if arm["trials"] > 0.0:
            level = math.log(max(rounds - arm["restarted"], 1.0))
            found[i] = upper_bound(arm["total"] / arm["trials"], level / arm["trials"])
    return found
