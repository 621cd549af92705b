"""GLR-klUCB that needs no tuning: it explores an arm as far as it may be the best by now.

kl-UCB pulls an arm while trials * kl(mean, leader's mean) is under a level. Here the arm's weight
fades with the excess over the level instead, so rewards that arrive late do little harm. In place
of forced exploration, the same test is put to the arm's suspicion (see `belief`), with the odds as
its level. A poor arm thus gets a rare look, and more at once if that look goes well.
"""

import math
from typing import NamedTuple

from bandit_policy.belief import expected_mean, settled_mean, suspicion
from bandit_policy.regret.index import spread
from detector.compiled import Bools, Floats, Record, Table, inline
from detector.divergence import kl

# An arm's silence raises its weight only so far, for its rewards may just be late.
_PATIENCE = 30.0


class DefaultRule(NamedTuple):
    """The two scale the exploration of unsure means and of unnoticed changes."""

    caution: float = 0.37
    curiosity: float = 0.06

    @inline
    def weigh(self, rows: Table, experiment: Record, eligible: Bools, weights: Floats) -> None:
        leader, lead = -1, 0.0
        for arm in range(len(rows)):
            if eligible[arm] and rows[arm]["trials"] > 0.0 and expected_mean(rows[arm]) > lead:
                leader, lead = arm, expected_mean(rows[arm])
        # With this, the looks at a steady poor arm grow as the square root of the rounds.
        curiosity = self.curiosity * math.sqrt(experiment["rounds"] * lead * (1.0 - lead))
        for arm in range(len(rows)):
            weights[arm] = eligible[arm]
            row = rows[arm]
            if eligible[arm] and arm != leader and row["trials"] > 0.0:
                odds, mean, trials = suspicion(row, experiment, lead, _PATIENCE)
                behind = (rows[leader]["trials"] + 1.0) / (row["trials"] + 1.0)
                unsure = behind * _plausible(row["trials"] + 1.0, settled_mean(row), lead)
                moved = odds**2 / math.sqrt(trials) * _plausible(trials, mean, lead)
                weight = (self.caution * unsure + curiosity * moved) / (1.0 + odds) ** 2
                weights[arm] = min(weight, 1.0)
        spread(0.0, eligible, weights)


@inline
def _plausible(trials: float, mean: float, lead: float) -> float:
    """Return 1 for a mean that matches the leader's, and ever less as the evidence against grows."""
    if mean >= lead:
        return 1.0
    # kl is at least twice the squared gap. Where that settles it, the logarithms are saved.
    if trials * (lead - mean) ** 2 > 5.0:
        return 0.0
    return math.exp(-4.0 * trials * kl(mean, lead))
