"""GLR-klUCB as published. Besson, Kaufmann, Maillard and Seznec, JMLR 2022."""

import math
from typing import NamedTuple

from bandit_policy.regret.index import level_after, share, spread
from detector.compiled import Bools, Floats, Record, Table, inline

_MOST_CHANGES = 20.0


class PublishedRule(NamedTuple):
    """Play the highest index, but spread a share alpha of the traffic evenly.

    With a `horizon` T, alpha^2 is ln(T) / T for each arm and each stretch between changes so far.
    The paper's runs end at T. A daemon goes on, so past T only one horizon's share of the changes
    counts, and no more than `_MOST_CHANGES`. Otherwise alpha would grow to 1.
    """

    alpha: float
    horizon: float  # 0 keeps alpha constant
    lookahead: int

    @inline
    def weigh(self, rows: Table, experiment: Record, eligible: Bools, weights: Floats) -> None:
        restarted, level = math.nan, 0.0
        for arm in range(len(rows)):
            if rows[arm]["restarted"] != restarted:
                restarted = rows[arm]["restarted"]
                level = level_after(experiment["rounds"] - restarted)
            weights[arm] = level
        share(rows["trials"], rows["total"], eligible, self.lookahead, False, weights)
        alpha, horizon, changes = self.alpha, self.horizon, float(experiment["changes"])
        if horizon > 0.0:
            if experiment["rounds"] > horizon:
                changes = min(changes * horizon / experiment["rounds"], _MOST_CHANGES)
            alpha = math.sqrt(math.log(horizon) / horizon * len(rows) * (changes + 1.0))
        spread(min(alpha, 1.0), eligible, weights)
