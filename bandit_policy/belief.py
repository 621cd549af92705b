"""What the default policy believes of an arm: the mean since its restart, or else a new one.

The detector alarms only when it is sure, which on a rarely pulled arm takes very long. So each arm
also carries a *suspicion*: the odds that its mean has moved unnoticed, and a Beta distribution of
where to. The odds grow while the arm goes unseen, and each reward moves them by Bayes' rule. This
is Shiryaev's filter, with all possible moments of change merged into one distribution.

The constants were fitted on random problems, of the kinds in `benchmarks.random_scenarios`.
"""

import math
from typing import NamedTuple

from detector.compiled import Record, inline

# Changes are expected at the rate seen so far, as if these had come before the first round.
_PRIOR_CHANGES = 8.0
_PRIOR_ROUNDS = 1500.0
_UNNOTICED = 1 / 6  # the part of that rate that is taken to pass the detectors by
# An arm that fell t rounds ago returns in the next with a chance of this over (t + _BRIEFEST).
_RECOVERY = 0.25
_BRIEFEST = 20.0
# A new mean is expected to close two thirds of the gap to the leader and rise this much more, give
# or take the gap and this spread. Both are in log-odds, to suit rare and common rewards alike.
LIFT = 0.3
SPREAD = 0.45
_NEARLY_ONE = 1.0 - 1e-15
MAX_ODDS = 1e9
MERGE_EVERY = 16.0  # rounds; merging at every reward of a busy arm costs time and gains nothing


class Suspicion(NamedTuple):
    odds: float
    mean: float
    trials: float  # how many rewards the knowledge of the mean is worth


@inline
def settled_mean(arm: Record) -> float:
    """Return the mean since the last restart."""
    return _smoothed(arm["trials"], arm["total"])


@inline
def expected_mean(arm: Record) -> float:
    return float((settled_mean(arm) + arm["odds"] * arm["new_mean"]) / (1.0 + arm["odds"]))


@inline
def held(arm: Record) -> Suspicion:
    """Return the suspicion that the arm's rewards have shaped."""
    return Suspicion(arm["odds"], arm["new_mean"], arm["new_trials"])


@inline
def accrued_odds(
    arm: Record, experiment: Record, may_return: bool, patience: float
) -> tuple[float, float]:
    """Return the odds that have grown since of a move, and of a return to where the arm fell from.

    Silence counts for at most `patience` times the square root of the time between changes.
    """
    rounds = experiment["rounds"]
    changes = _UNNOTICED * (_PRIOR_CHANGES + experiment["changes"])
    moves = changes / ((rounds + _PRIOR_ROUNDS) * experiment["heard"])
    returns = _RECOVERY / (rounds - arm["restarted"] + _BRIEFEST) if may_return else 0.0
    unseen = min(rounds - arm["seen"] + 1.0, patience / math.sqrt(moves + returns))
    exposure = unseen * (1.0 + arm["odds"])
    return moves * exposure, returns * exposure


@inline
def accrued(arm: Record, experiment: Record, lead: float, patience: float) -> Suspicion:
    """Return the suspicion that has grown since, if the leader's mean is `lead`."""
    before = arm["fell_from"]
    moves, returns = accrued_odds(arm, experiment, before > lead, patience)
    gap, unit = lead - settled_mean(arm), lead * (1.0 - lead)
    mean = min(max(lead - gap / 3.0 + LIFT * unit, 0.5 * lead), 0.5 + 0.5 * lead)
    trials = max(mean * (1.0 - mean) / ((SPREAD * unit) ** 2 + gap**2), 1.0)
    moved = Suspicion(moves, mean, trials)
    return _merge(moved, Suspicion(returns, before, 3.0 * trials)) if returns else moved


@inline
def revise(arm: Record, experiment: Record, trials: float, total: float) -> None:
    """Weigh a row that is not yet counted in `arm` or `experiment`."""
    odds, mean, weight = held(arm)
    if odds == 0.0 or experiment["rounds"] - arm["seen"] >= MERGE_EVERY:
        new = accrued(arm, experiment, experiment["lead"], math.inf)
        odds, mean, weight = _merge(held(arm), new)
        arm["seen"] = experiment["rounds"] + 1.0
    settled = settled_mean(arm)
    if trials == 1.0:
        odds *= total * mean / settled + (1.0 - total) * (1.0 - mean) / (1.0 - settled)
    else:
        support = _log_chance(mean, weight, trials, total)
        odds *= math.exp(
            min(support - _log_chance(settled, arm["trials"] + 1.0, trials, total), 99)
        )
    arm["odds"] = min(odds, MAX_ODDS)
    arm["new_trials"] = weight + trials
    arm["new_mean"] = min((mean * weight + total) / (weight + trials), _NEARLY_ONE)


@inline
def note_change(arm: Record, change: Record) -> None:
    """Remember from where an arm fell, since outages end."""
    before = change["trials_before"]
    level = _smoothed(before, before * change["mean_before"])
    fell = change["mean_after"] < change["mean_before"]
    arm["fell_from"] = max(arm["fell_from"], level) if fell else 0.0


@inline
def follow_leader(experiment: Record, slot: int, mean: float) -> None:
    """Keep track of the best mean, without a look at the other arms."""
    if mean > experiment["lead"] or experiment["leader"] in (slot, -1):
        experiment["leader"], experiment["lead"] = slot, mean


@inline
def _smoothed(trials: float, total: float) -> float:
    """Jeffreys' prior keeps a mean off 0 and 1."""
    return min((total + 0.5) / (trials + 1.0), _NEARLY_ONE)


@inline
def _merge(old: Suspicion, new: Suspicion) -> Suspicion:
    """Return the Beta distribution with the mean and variance of a mixture of two."""
    share, step = new.odds / (old.odds + new.odds), new.mean - old.mean
    mean = old.mean + share * step
    variance = (1.0 - share) * (_variance(old) + share * step**2) + share * _variance(new)
    return Suspicion(old.odds + new.odds, mean, max(mean * (1.0 - mean) / variance - 1.0, 0.5))


@inline
def _variance(suspicion: Suspicion) -> float:
    return suspicion.mean * (1.0 - suspicion.mean) / (suspicion.trials + 1.0)


@inline
def _log_chance(mean: float, weight: float, trials: float, total: float) -> float:
    """Return the log probability of a sequence of rewards under a Beta distribution."""
    successes, failures = mean * weight, (1.0 - mean) * weight
    after = _log_beta(successes + total, failures + (trials - total))
    return after - _log_beta(successes, failures)


@inline
def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
