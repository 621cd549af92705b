"""Learns how long an experiment's outcomes must be held back.

An outcome's lateness is how far its decision lies behind the experiment's clock when it arrives.
Lateness that has nothing to do with the reward does no harm. So outcomes are held only while the
correlation between lateness and the reward's residual from its arm's mean is significant, and then
for a little longer than the latest have been late.

An outcome that is later than the wait is usually from another time: a backfill, or a wrong clock.
One of those must not hold the stream for hours. So the hold may pass the wait only when such
outcomes keep coming, and their rewards differ significantly from those of the others.
"""

from detector.compiled import Record, inline, subroutine

_MARGIN = 1.1
# The correlation must be so many standard errors to start a hold, and to keep it at a review.
_TO_HOLD, _TO_KEEP = 4.0, 2.0
_MEAN_OF = 200.0  # outcomes of an arm
_SUMS_OF = 20_000.0  # outcomes, after which the sums are halved
# A review needs at least this many outcomes, and this many times their lateness within the wait.
_REVIEW_ROWS, _REVIEW_SPANS = 1_000.0, 5.0
# The reach grows for so many outcomes beyond it, if they are this share of all, and have kept
# coming for this part of their lateness.
_FAR_ROWS, _FAR_SHARE, _FAR_SPAN = 10.0, 0.01, 0.1
_FARTHEST = 2 * 86_400.0  # seconds


@inline
def reach(experiment: Record) -> float:
    """Return the greatest lateness that the hold may cover."""
    return float(max(experiment["wait"], experiment["lateness"]["reach"]))


@inline
def learn(experiment: Record, arm: Record, reward: float, late: float) -> None:
    """Take an outcome's mean reward, and its lateness of at most the `reach`."""
    own = experiment["lateness"]
    residual = reward - arm["mean"] if arm["arrivals"] else 0.0
    arm["arrivals"] = min(arm["arrivals"] + 1.0, _MEAN_OF)
    arm["mean"] += (reward - arm["mean"]) / arm["arrivals"]
    own["count"] += 1.0
    own["residual"] += residual
    own["residual_squared"] += residual * residual
    own["rows"] += 1.0
    own["far_others"] += 1.0
    if late > 0.0:
        own["lateness"] += late
        own["lateness_squared"] += late * late
        own["product"] += late * residual
        own["longest"] = max(own["longest"], late)
        if own["hold"] > 0.0 or _is_correlated(own, _TO_HOLD):
            own["hold"] = _enough(experiment)
    if own["rows"] >= _REVIEW_ROWS:
        _review(experiment)


@subroutine
def learn_far(experiment: Record, arm: Record, reward: float, late: float) -> bool:
    """Take an outcome beyond the reach. Return whether such outcomes differ from the others."""
    own = experiment["lateness"]
    if late > _FARTHEST or not arm["arrivals"]:
        return False
    now = experiment["clock"]["now"]
    if not own["far"]:
        own["far_since"], own["far_nearest"] = now, late
        own["far_others"] = own["far_residual"] = 0.0
    own["far_nearest"] = min(own["far_nearest"], late)
    own["far"] += 1.0
    own["far_residual"] += reward - arm["mean"]
    # Their difference counts as one more residual, so that a few equal rewards prove nothing.
    variance = ((own["far_residual"] / own["far"]) ** 2 + own["residual_squared"]) / own["count"]
    chance = variance * own["far"] * (1.0 + own["far"] / arm["arrivals"])
    differ = own["far_residual"] ** 2 > _TO_HOLD**2 * chance
    lasting = now - own["far_since"] >= _FAR_SPAN * own["far_nearest"]
    if differ and lasting and own["far"] >= max(_FAR_ROWS, _FAR_SHARE * own["far_others"]):
        own["reach"], own["far"] = 2.0 * own["far_nearest"], 0.0
    return bool(differ)


@inline
def expect(experiment: Record, late: float) -> None:
    """Start a hold at once, for outcomes that are known to be so late."""
    experiment["lateness"]["longest"] = max(experiment["lateness"]["longest"], late)
    experiment["lateness"]["hold"] = _enough(experiment)


@inline
def _enough(experiment: Record) -> float:
    own = experiment["lateness"]
    return float(min(_MARGIN * max(own["longest"], own["longest_before"]), reach(experiment)))


@inline
def _is_correlated(own: Record, errors: float) -> bool:
    covariance = own["product"] - own["lateness"] * own["residual"] / own["count"]
    spread = own["lateness_squared"] - own["lateness"] ** 2 / own["count"]
    return bool(own["count"] * covariance**2 > errors**2 * spread * own["residual_squared"] > 0.0)


@subroutine
def _review(experiment: Record) -> None:
    own, now = experiment["lateness"], experiment["clock"]["now"]
    longest = max(own["longest"], own["longest_before"])
    period = max(_REVIEW_SPANS * min(longest, experiment["wait"]), longest)
    if abs(now - own["reviewed_at"]) < period:
        return
    own["longest_before"], own["longest"] = own["longest"], 0.0
    own["reviewed_at"], own["rows"] = now, 0.0
    own["reach"] = min(own["reach"], 2.0 * own["longest_before"])
    if own["far"] < _FAR_SHARE * own["far_others"] or own["far"] > _SUMS_OF:
        own["far"] = 0.0
    needed = experiment["lag"]["rung"] or (own["hold"] and _is_correlated(own, _TO_KEEP))
    own["hold"] = _enough(experiment) if needed else 0.0
    if own["count"] >= _SUMS_OF:
        own["count"] /= 2.0
        own["lateness"] /= 2.0
        own["lateness_squared"] /= 2.0
        own["residual"] /= 2.0
        own["residual_squared"] /= 2.0
        own["product"] /= 2.0
