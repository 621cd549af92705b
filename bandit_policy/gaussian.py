"""`belief` for continuous rewards: normal distributions in place of Beta ones.

The mean and the variance of an arm are its detector's (`detector.continuous`), so one wild value
moves neither. Sizes are those that `belief` has for a fair coin, in units of the arm's own standard
deviation.

Rewards that repeat one value, as revenue repeats zero, say little by their variance: the mean may
lie in rare large rewards that have yet to come. Their size is unknown, so the chance that they make
up a gap fades only as a power of the trials, and such an arm is never left for good. Nor does one
more zero say much against its return, since an arm that was back would vary as the leader does, or
as it did before. One sale says much for it.
"""

import math
from typing import NamedTuple

from bandit_policy import belief
from detector.compiled import Record, inline

TINY = 1e-200  # in place of a variance of zero
# An unseen reward is expected to be so many times the gap to the leader, or more if one has been.
_RARITY, _MOST_RARITY = 30.0, 100.0


class Suspicion(NamedTuple):
    odds: float
    mean: float
    variance: float


@inline
def settled_mean(arm: Record) -> float:
    """Some arms of a continuous experiment may have had only zeros and ones so far."""
    return float(arm["level"]) if arm["continuous"] else belief.settled_mean(arm)


@inline
def measured(arm: Record) -> float:
    """Return the trials that the mean and the variance speak for."""
    return float(arm["trials"] - arm["unmeasured"])


@inline
def variance(arm: Record) -> float:
    """Return the variance of one reward. It is infinite until the arm has had a few."""
    if arm["continuous"]:
        return float(arm["variance"])
    mean = belief.settled_mean(arm)
    return mean * (1.0 - mean)


@inline
def expected_mean(arm: Record) -> float:
    return float((settled_mean(arm) + arm["odds"] * arm["new_mean"]) / (1.0 + arm["odds"]))


@inline
def held(arm: Record) -> Suspicion:
    mean, doubt = arm["new_mean"], arm["new_variance"]
    if doubt == 0.0:  # it was shaped before the experiment became continuous
        doubt = mean * (1.0 - mean) / (arm["new_trials"] + 1.0)
    return Suspicion(arm["odds"], mean, doubt)


@inline
def note_value(arm: Record, trials: float, value: float) -> None:
    """Take the mean of a row that is already counted in `arm`."""
    repeated = 1.0 if value == arm["last_value"] else 0.0
    arm["repeats"] += (repeated - arm["repeats"]) * trials / measured(arm)
    arm["last_value"] = value


@inline
def chance_of_unseen(arm: Record, experiment: Record, lead: float) -> float:
    """Return how plausible it is that rewards too rare to have shown lift the mean to `lead`."""
    # The arm's best reward is held out of its level, but counts here as a sign of their size.
    trials, mean, ceiling = measured(arm), arm["total"] / arm["trials"], experiment["ceiling"]
    level = settled_mean(arm)
    shown = trials * (mean - level) / max(lead - level, TINY)
    rarity = _repeats(arm) * min(max(shown, _RARITY), _MOST_RARITY)
    chance = float(rarity / (rarity + trials)) ** 2
    if mean < lead <= ceiling:  # under a ceiling they cannot be very rare
        return min(chance, math.exp(-trials * (lead - mean) / (ceiling - mean)))
    return chance


@inline
def unseen_size(arm: Record, experiment: Record) -> float:
    """Return how far above the mean such a reward may lie."""
    mean, ceiling = settled_mean(arm), experiment["ceiling"]
    size = _repeats(arm) * _RARITY * max(experiment["lead"] - mean, 0.0)
    return float(min(size, ceiling - mean) if mean <= ceiling else size)


@inline
def _repeats(arm: Record) -> float:
    return float(arm["repeats"]) if arm["continuous"] else 1.0


@inline
def accrued(arm: Record, experiment: Record, lead: float, patience: float) -> Suspicion:
    before = arm["fell_from"]
    moves, returns = belief.accrued_odds(arm, experiment, before != 0.0 and before > lead, patience)
    gap, unit = lead - settled_mean(arm), math.sqrt(variance(arm)) / 2.0
    spread = (belief.SPREAD * unit) ** 2 + gap**2 + TINY
    moved = Suspicion(moves, lead - gap / 3.0 + belief.LIFT * unit, spread)
    return _merge(moved, Suspicion(returns, before, spread / 3.0)) if returns else moved


@inline
def revise(arm: Record, experiment: Record, trials: float, value: float, reach: float) -> None:
    """Weigh a row with the mean `value`, which is not yet counted in `arm` or `experiment`.

    `reach` is how far the sum of a row has strayed at most.
    """
    own, settled = variance(arm), settled_mean(arm)
    if own == math.inf or arm["trials"] == 0.0:
        arm["odds"], arm["seen"] = 0.0, experiment["rounds"] + 1.0
        return
    odds, mean, spread = held(arm)
    if odds == 0.0 or experiment["rounds"] - arm["seen"] >= belief.MERGE_EVERY:
        new = accrued(arm, experiment, experiment["lead"], math.inf)
        odds, mean, spread = _merge(held(arm), new)
        arm["seen"] = experiment["rounds"] + 1.0
    step, strayed = mean - settled, trials * (value - settled)
    varied = max(own, experiment["lead_variance"], arm["variance_before"]) + TINY
    # As in Bernstein's inequality, the second term keeps a shift from gaining over two nats a row.
    reach = max(reach, abs(strayed))
    noise = varied + abs(step) * reach / 2.0
    ratio = math.exp(max(step * (strayed - trials * step / 2.0) / noise, -700.0))
    if step > 0.0:
        # The variance that the arm lacks would come from rare large rewards, with this chance.
        rare = (1.0 - own / varied) * trials * step**2 / (trials * step**2 + varied)
        ratio += rare * (_surprise(arm, trials, strayed) - ratio)
    odds *= ratio
    # A wild value may move the suspected mean only a few times as far as was thought possible.
    room = 3.0 * math.sqrt(spread) + min(reach / trials, 30.0 * math.sqrt(varied / trials))
    gain = spread / (spread + varied / trials)
    arm["odds"] = min(odds, belief.MAX_ODDS)
    arm["new_mean"] = mean + gain * min(max(value - mean, -room), room)
    arm["new_variance"] = (1.0 - gain) * spread + TINY


@inline
def _surprise(arm: Record, trials: float, strayed: float) -> float:
    """Return the square of a row's excess in standard deviations, were it part of the variance.

    If the arm has not moved, this is under 1 on average, so it can stand for a likelihood ratio.
    """
    squared = max(strayed, 0.0) ** 2
    return float(squared / (trials * (variance(arm) + squared / (measured(arm) + trials)) + TINY))


@inline
def note_change(arm: Record, change: Record) -> None:
    """Remember from where an arm fell, since outages end. Zero stands for no fall."""
    before, earlier = change["mean_before"], arm["fell_from"]
    highest = max(before, earlier) if earlier else before
    if change["mean_after"] >= before:
        arm["fell_from"] = arm["variance_before"] = 0.0
    elif highest == before:
        arm["fell_from"] = before
        arm["variance_before"] = variance(arm) if variance(arm) < math.inf else 0.0


@inline
def _merge(old: Suspicion, new: Suspicion) -> Suspicion:
    if old.odds == 0.0:
        return new
    share, step = new.odds / (old.odds + new.odds), new.mean - old.mean
    spread = (1.0 - share) * (old.variance + share * step**2) + share * new.variance
    return Suspicion(old.odds + new.odds, old.mean + share * step, spread)
