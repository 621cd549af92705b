"""GLR-klUCB as published. Besson, Kaufmann, Maillard and Seznec, JMLR 2022."""

import math
from typing import NamedTuple

from bandit_policy.regret.index import level_after, share, spread
from detector.compiled import Bools, Floats, Record, Table, inline


class PublishedRule(NamedTuple):
    """Play the highest index, but spread a share alpha of the traffic evenly.

    alpha^2 is `constant` plus `growth` for each arm and each stretch between changes so far.
    """

    constant: float
    growth: float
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
        alpha = math.sqrt(self.constant + self.growth * len(rows) * (experiment["changes"] + 1))
        spread(min(alpha, 1.0), eligible, weights)
