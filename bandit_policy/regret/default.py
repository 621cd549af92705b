"""A randomised variant of GLR-klUCB: it explores an arm as far as it may be the best by now.

It computes no kl-UCB index, and its constants are fitted: see `benchmarks.fit_default`.

kl-UCB pulls an arm while trials * kl(mean, leader's mean) is under a level. Here the arm's weight
fades with the excess over the level instead, so one set of weights can serve many decisions. In
place of forced exploration, the same test is put to the arm's suspicion (see `belief`), with the
odds as its level. A poor arm thus gets a rare look, and more at once if that look goes well.

For continuous rewards the divergence is the Gaussian one, with the variance that the arm has shown.
"""

import math
from typing import NamedTuple

from bandit_policy import gaussian
from bandit_policy.belief import Suspicion, accrued, expected_mean, held, settled_mean
from bandit_policy.regret.index import spread
from detector.compiled import Bools, Floats, Record, Table, inline, subroutine
from detector.divergence import kl

# An arm's silence raises its weight only so far, for its rewards may just be late.
_PATIENCE = 30.0
# A continuous reward tells more than a coin does, and its variance is a cautious one already. These
# parts of `caution` and `curiosity` were fitted on `benchmarks.continuous_engine`.
_CONTINUOUS_CAUTION, _CONTINUOUS_CURIOSITY = 1 / 2, 1 / 3


class DefaultRule(NamedTuple):
    caution: float = 0.3  # scales the exploration of means that are unsure
    curiosity: float = 0.24  # and that of changes that may have gone unnoticed

    @inline
    def weigh(self, rows: Table, experiment: Record, eligible: Bools, weights: Floats) -> None:
        if experiment["continuous"]:
            _weigh_continuous(self.caution, self.curiosity, rows, experiment, eligible, weights)
            return
        leader, lead = 0, 0.0
        for arm in range(len(rows)):
            mean = expected_mean(rows[arm])
            if eligible[arm] and rows[arm]["trials"] > 0.0 and mean > lead:
                leader, lead = arm, mean
        # With this, the looks at a steady poor arm grow as the square root of the rounds.
        curiosity = self.curiosity * _fourth_root(experiment["rounds"] * lead * (1.0 - lead))
        for arm in range(len(rows)):
            row, weights[arm] = rows[arm], eligible[arm]  # as much as the leader, if new or alike
            if eligible[arm] and row["trials"] > 0.0 and not _alike(row, rows[leader]):
                # The level is that of kl-UCB+: the logarithm of how far the arm's trials lag.
                lag = (rows[leader]["trials"] + 1.0) / (row["trials"] + 1.0)
                unsure = lag * _plausible(row["trials"] + 1.0, settled_mean(row), lead)
                grown = accrued(row, experiment, lead, _PATIENCE)
                moved = _promise(held(row), lead) + _promise(grown, lead)
                claim = (self.caution * unsure) ** 2 + (curiosity * moved) ** 2
                weights[arm] = min(claim / (1.0 + row["odds"] + grown.odds) ** 2, 1.0)
        spread(0.0, eligible, weights)


@subroutine
def _weigh_continuous(
    caution: float,
    curiosity: float,
    rows: Table,
    experiment: Record,
    eligible: Bools,
    weights: Floats,
) -> None:
    leader, lead = 0, -math.inf
    for arm in range(len(rows)):
        if eligible[arm] and _is_measured(rows[arm]) and gaussian.expected_mean(rows[arm]) > lead:
            leader, lead = arm, gaussian.expected_mean(rows[arm])
    caution *= _CONTINUOUS_CAUTION
    curiosity *= _CONTINUOUS_CURIOSITY * _fourth_root(experiment["rounds"] / 4.0)
    for arm in range(len(rows)):
        row, weights[arm] = rows[arm], eligible[arm]
        if eligible[arm] and _is_measured(row) and arm != leader:
            # An arm that were as good as the leader would vary as much, whatever it has shown.
            variance = max(gaussian.variance(row), gaussian.variance(rows[leader]), gaussian.TINY)
            trials = gaussian.measured(row)
            lag = (gaussian.measured(rows[leader]) + 1.0) / (trials + 1.0)
            near = _near(gaussian.settled_mean(row), variance / trials, lead)
            unsure = lag * max(near, gaussian.chance_of_unseen(row, experiment, lead))
            held, grown = gaussian.held(row), gaussian.accrued(row, experiment, lead, _PATIENCE)
            moved = _normal_promise(held, variance, lead) + _normal_promise(grown, variance, lead)
            claim = (caution * unsure) ** 2 + (curiosity * moved) ** 2
            weights[arm] = min(claim / (1.0 + held.odds + grown.odds) ** 2, 1.0)
    spread(0.0, eligible, weights)


@inline
def _is_measured(arm: Record) -> bool:
    return bool(arm["trials"] > 0.0 and gaussian.variance(arm) < math.inf)


@inline
def _normal_promise(suspicion: gaussian.Suspicion, variance: float, lead: float) -> float:
    odds, mean, doubt = suspicion
    if odds == 0.0:
        return 0.0
    return odds * _near(mean, doubt, lead) / _fourth_root(max(variance / doubt, 1.0))


@inline
def _near(mean: float, doubt: float, lead: float) -> float:
    """`_plausible`, for a mean whose own variance is `doubt`."""
    return 1.0 if mean >= lead else math.exp(-1.5 * (lead - mean) ** 2 / doubt)


@inline
def _alike(arm: Record, other: Record) -> bool:
    return bool(arm["trials"] == other["trials"] and arm["total"] == other["total"])


@inline
def _promise(suspicion: Suspicion, lead: float) -> float:
    """A vague suspicion is worth more, as fewer pulls will settle it."""
    odds, mean, trials = suspicion
    return odds * _plausible(trials, mean, lead) / _fourth_root(trials) if odds else 0.0


@inline
def _plausible(trials: float, mean: float, lead: float) -> float:
    """Return 1 for a mean that matches the leader's, and less as the evidence against it grows."""
    if mean >= lead:
        return 1.0
    # kl is at least twice the squared gap. Where that settles it, the logarithms are saved.
    if trials * (lead - mean) ** 2 > 6.0:
        return 0.0
    return math.exp(-3.0 * trials * kl(mean, lead))


@inline
def _fourth_root(value: float) -> float:
    return math.sqrt(math.sqrt(value))
