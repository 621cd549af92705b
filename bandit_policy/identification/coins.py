"""Continuous samples as the tosses of coins that say as much.

Every rule of identification is written for coins. So the means are mapped to a narrow band around
one half, where the Bernoulli divergence is the Gaussian one, and each arm gets as many tosses as
give its mean the same standard error. The variances are estimates, so the error rate is then
measured and not proven. Rewards in a range that vary about as much as coins are left as they are,
and keep their proof.
"""

import math

import numpy as np

from bandit_policy.identification.tables import ATTEMPT, SERVICE_LEVEL, recent, tolerance_at
from detector.compiled import Record, Table, inline, kernel

_WIDTHS = 20.0  # so many times the span of the means, or the deviation, reach from 0 to 1
_TOLERANCE = 0.01  # by default, as a part of the best mean or of the threshold
# Rewards that are nearly all zero tell little of the size of the next. It may be so many spans.
_FIRST_SIZE = 100.0


@kernel
def as_coins(attempt: Record, arms: Table) -> tuple[Table, Table, float, float]:
    """Return copies of an attempt and its arms. A mean p there is `low + width * p` here."""
    question, coins = np.empty(1, ATTEMPT), arms.copy()
    question[0] = attempt
    if _are_coins(attempt, arms):
        return question, coins, 0.0, 1.0
    low, high, best_variance, deviation = math.inf, -math.inf, 0.0, 0.0
    for arm in arms:
        trials, mean = recent(arm)
        if trials > 0.0 and not arm["retired"]:
            variance = _variance(arm)
            best_variance = variance if mean > high else best_variance
            low, high = min(low, mean), max(high, mean)
            deviation = max(deviation, math.sqrt(variance))
    reference = attempt["threshold"] if attempt["kind"] == SERVICE_LEVEL else high
    reference = reference if math.isfinite(reference) else attempt["zero"]
    tolerance = attempt["tolerance"]
    if math.isnan(tolerance):
        tolerance = _TOLERANCE * max(abs(reference - attempt["zero"]), deviation / 10.0)
        if not attempt["unbounded"]:
            tolerance = min(tolerance, tolerance_at(attempt, reference))
    span = max(high, reference) - min(low, reference)
    # An arm that were as good as the best would vary as much, whatever it has shown so far.
    variances = np.empty(len(arms))
    for i, arm in enumerate(arms):
        variances[i] = max(_variance(arm), best_variance) + _allowance(
            attempt, arm, reference, span
        )
        deviation = deviation if arm["retired"] else max(deviation, math.sqrt(variances[i]))
    width = _WIDTHS * max(span, deviation, tolerance, 1e-30)
    low = reference - width / 2.0
    question[0]["threshold"], question[0]["tolerance"] = 0.5, tolerance / width
    for i, coin in enumerate(coins):
        tosses = min(width**2 / (4.0 * variances[i] + 1e-200), 1e8)
        coin["trials"], coin["total"] = _tossed(coin["trials"], coin["total"], low, width, tosses)
        early = _tossed(coin["early_trials"], coin["early_total"], low, width, tosses)
        coin["early_trials"], coin["early_total"] = early
    return question, coins, low, width


@inline
def _are_coins(attempt: Record, arms: Table) -> bool:
    if not attempt["continuous"]:
        # With no range, zeros and ones so far do not show that a mean is under some level.
        return bool(not attempt["unbounded"] or attempt["kind"] != SERVICE_LEVEL)
    alike = attempt["unbounded"] == 0
    for arm in arms:
        if arm["trials"] > 0.0:
            mean = arm["total"] / arm["trials"]
            alike = alike and _variance(arm) >= mean * (1.0 - mean) / 2.0
    return bool(alike)


@inline
def _variance(arm: Record) -> float:
    if arm["measured"]:
        return float(arm["variance"])
    mean = arm["total"] / max(arm["trials"], 1.0)
    return float(max(mean * (1.0 - mean), 0.0))


@inline
def _allowance(attempt: Record, arm: Record, reference: float, span: float) -> float:
    """Return the variance that rare rewards would add, were the arm's mean at the reference.

    Few samples may lack them altogether. So one is allowed for that is as large as the mean, or
    twice the largest seen, and as many more of that kind as it would take to close the gap. The
    extreme that is held out of the mean counts here, on the side that speaks against the verdict.
    """
    trials, mean = recent(arm)
    if trials <= 0.0:
        return 0.0
    size = abs(mean - attempt["zero"])
    if size <= max(arm["rise"], arm["fall"], 1e-8 * span) / 10.0:
        size = max(size, _FIRST_SIZE * span)
    rise, fall = max(arm["rise"], arm["held_rise"]), max(arm["fall"], arm["held_fall"])
    reach = rise if mean < reference else fall
    size = max(size, 2.0 * reach)
    size = size if attempt["unbounded"] else min(size, max(reach, 1.0))
    return float(size**2 / trials + abs(reference - mean) * reach)


@inline
def _tossed(
    trials: float, total: float, low: float, width: float, tosses: float
) -> tuple[float, float]:
    if trials <= 0.0:
        return 0.0, 0.0
    return tosses * trials, tosses * trials * min(max((total / trials - low) / width, 0.01), 0.99)


@inline
def take_answer(attempt: Record, arms: Table, question: Table, coins: Table) -> None:
    """Copy back what a rule has concluded."""
    own = question[0]
    attempt["answer"], attempt["witnesses"] = own["answer"], own["witnesses"]
    attempt["due_samples"], attempt["due_rows"] = own["due_samples"], own["due_rows"]
    for position in range(len(arms)):
        arms[position]["witness"] = coins[position]["witness"]
