"""Continuous rewards as the successes and failures that the rest of the watch counts.

A reward's *amount* a is its distance from the user's zero, in a unit near the usual. It counts as
k a successes and k failures, or the other way round if lower is better. So the odds of a success
are the mean amount, and whatever multiplies odds (a level, the season, the other arms) multiplies a
latency or a revenue. Where rewards are negative, or a delay is small beside its material rise,
the zero is moved under them. The `weight` k stands for the variance.

An experiment has no frame, and its rewards count as they are, while they lie in [0, 1] and vary
about as much as coins do.
"""

import math

from detector.compiled import Record, inline, subroutine
from streams.incidents.tables import HIGHEST_MEAN

_SLOWER = 0.2  # the material rise of a delay or a cost, by default
_BROKEN = 3.0  # a fall is too deep to accept at so many times that, or `worse_by`
LEAST_AMOUNT = 1.0 - HIGHEST_MEAN
# Where gains and losses cancel, the mean is near zero and any fall is a large part of it. So the
# gap is at least this part of the mean gain or the mean loss, whichever is less.
_LEAST_GAP = 0.25
_LEAST_RISE = 0.002  # of the first delay that is not zero
_AT_ONE_UNIT = 2.0 * math.log(2.0)  # so that an arm which earns one unit is not tempered
_NEXT_TO_NOTHING = 0.01  # of the usual earnings
_LIKE_COINS = 2.0  # the most that the variance may differ from a coin's, as a factor
_FLOOR_ODDS = 1.15  # the floor's test sets at most this much over it against this much under


@inline
def share_of(frame: Record, reward: float) -> float:
    """Return the share of successes that stands for a mean reward."""
    if frame["unit"] == 0.0:
        return reward
    lesser = 1.0 / (1.0 + amount_of(frame, reward))
    return lesser if frame["unit"] < 0.0 else 1.0 - lesser


@inline
def reward_of(frame: Record, share: float) -> float:
    if frame["unit"] == 0.0:
        return share
    reward = float(frame["zero"] + frame["unit"] * amount_at(frame, share))
    return 0.0 if abs(reward) < 1e-6 * abs(frame["zero"]) else reward  # which is rounding


@inline
def amount_of(frame: Record, reward: float) -> float:
    amount: float = (reward - frame["zero"]) / frame["unit"]
    return 0.0 if amount < 0.0 else amount


@inline
def amount_at(frame: Record, share: float) -> float:
    return (1.0 - share) / share if frame["unit"] < 0.0 else share / (1.0 - share)


@inline
def material(experiment: Record, reward: float, broken: bool) -> float:
    """Return the reward that is materially worse than this one or, if `broken`, far worse."""
    rules, frame = experiment["rules"], experiment["frame"]
    drop = rules["broken_drop"] if broken else rules["drop"]
    factor = rules["broken_failure_factor"] if broken else rules["failure_factor"]
    more_failures: float = 1.0 - factor * (1.0 - min(reward, HIGHEST_MEAN))
    if not (frame["continuous"] or rules["worse_share"] or rules["worse_amount"]):
        return float(max((1.0 - drop) * reward, more_failures))
    size, times = abs(reward - rules["zero"]), _BROKEN if broken else 1.0
    if rules["worse_share"] or rules["worse_amount"]:
        return float(reward - times * (rules["worse_share"] * size + rules["worse_amount"]))
    least = _LEAST_GAP * min(frame["gains"], frame["losses"]) / max(frame["trials"], 1.0)
    if rules["lower_is_better"]:
        return float(reward - times * max(_SLOWER * size, least, frame["least_gap"]))
    bar = reward - max(drop * size, times * least)
    return float(max(bar, more_failures) if rules["bounded"] else bar)


@inline
def bar_under(experiment: Record, share: float, broken: bool) -> float:
    """`material`, for shares of successes. It leaves some room on either side."""
    frame = experiment["frame"]
    bar = share_of(frame, material(experiment, reward_of(frame, share), broken))
    return min(max(bar, 1e-9 * share), (1.0 - 1e-9) * share) if share > 0.0 else 0.0


@inline
def bad_bar(experiment: Record, share: float, broken: bool) -> float:
    """Return the `material` reward, where this share of successes is usual.

    To earn next to nothing is bad, however large `worse_by` is, and so is to be under the floor.
    """
    if share == 0.0:
        return -math.inf
    usual, zero = reward_of(experiment["frame"], share), experiment["rules"]["zero"]
    bar, floor = material(experiment, usual, broken), experiment["rules"]["floor_reward"]
    bar = floor if bar < floor < usual else bar
    return float(max(bar, zero + _NEXT_TO_NOTHING * (usual - zero)) if usual > zero else bar)


@inline
def counts(series: Record, frame: Record, reward: float, trials: float) -> tuple[float, float]:
    """Return the trials and successes that so many `trials` with a mean `reward` stand for."""
    amount, weight = amount_of(frame, reward), float(series["weight"]) * trials
    return weight * (1.0 + amount), weight if frame["unit"] < 0.0 else weight * amount


@inline
def trials_of(odds: Record, frame: Record) -> float:
    """Return the side of some odds that counts their trials."""
    return float(odds["successes"] if frame["unit"] < 0.0 else odds["failures"])


@inline
def tally(experiment: Record, reward: float, trials: float, counted: float) -> None:
    """Add a row to the frame's totals."""
    frame, gain = experiment["frame"], trials * (reward - experiment["rules"]["zero"])
    frame["trials"], frame["counted"] = frame["trials"] + trials, frame["counted"] + counted
    frame["gains"] += max(gain, 0.0)
    frame["losses"] += max(-gain, 0.0)


@inline
def own_part(experiment: Record) -> float:
    """Return the part of a usual amount that is the reward's own, and not from moving the zero."""
    frame = experiment["frame"]
    moved = abs(frame["zero"] - experiment["rules"]["zero"]) * frame["trials"]
    return float(1.0 - moved / (moved + frame["gains"] + frame["losses"])) if moved else 1.0


@inline
def cost(series: Record, experiment: Record, shortfall: float) -> float:
    """Return the reward that some missing successes stand for."""
    if series["weight"] == 0.0:
        return shortfall
    weight = float(series["weight"])
    reward = float(shortfall * abs(experiment["frame"]["unit"]) * series["grain"] / weight**2)
    return reward if math.isfinite(reward) else 0.0  # counts overflow if rewards grow 1e16 times


@inline
def tempering(series: Record, experiment: Record, usual: float, low: float) -> float:
    """Return the factor on the evidence of a fall that is deeper than the weights allow for."""
    if series["tail"] == 0.0:
        return 1.0
    gaps = (usual - low) / (2.0 * (usual - bar_under(experiment, usual, False)))
    factor = float(1.0 / (1.0 + series["tail"] * max(gaps - 1.0, 0.0)))
    if experiment["frame"]["unit"] < 0.0 or low >= usual:
        return factor
    # Where an arm earns many units, failures are rare, and each would prove more than its variance.
    ratio = (1.0 - usual) / (1.0 - low)
    return factor * min(_AT_ONE_UNIT * (ratio - 1.0) / math.log(ratio), 1.0)


@inline
def is_outgrown(experiment: Record, measure: Record, trials: float) -> bool:
    """Whether a row calls for a frame, or for one with a lower zero."""
    frame, value, level = experiment["frame"], measure["value"], measure["level"]
    if frame["unit"]:
        return bool((value - frame["zero"]) / frame["unit"] < 0.0)
    coin = level * (1.0 - level)
    # One reward in [0, 1] cannot vary more than a coin, but the mean of a row can.
    too_wide = trials > 1.0 and measure["variance"] > _LIKE_COINS * coin
    if 0.0 <= value <= 1.0 and measure["variance"] >= coin / _LIKE_COINS and not too_wide:
        return False
    return bool(max(abs(value - experiment["rules"]["zero"]), measure["variance"]) > 0.0)


@subroutine
def fit(experiment: Record, measure: Record, usual: float) -> None:
    """`usual` is the mean reward so far, which a change may have left far behind."""
    frame, rules = experiment["frame"], experiment["rules"]
    sign = -1.0 if rules["lower_is_better"] else 1.0
    value, level = (
        (measure["value"] - rules["zero"]) * sign,
        (measure["level"] - rules["zero"]) * sign,
    )
    zero = 2.0 * min(value, level, 0.0)
    if rules["lower_is_better"]:
        usual, least = max(usual, measure["level"]), _LEAST_RISE * abs(value)
        # A delay that is usually nothing has no usual size, of which a rise could be a part. Others
        # get no least gap, since one taken from a slow arm would hide the rises of a quick one.
        frame["least_gap"] = least if least > _SLOWER * abs(usual - rules["zero"]) else 0.0
        gap = usual - material(experiment, usual, False)
        zero = min(zero, rules["zero"] - usual - 2.0 * gap)
    frame["zero"] = rules["zero"] + sign * zero
    size = level - zero if level > zero else max(value - zero, math.sqrt(measure["variance"]))
    frame["unit"], frame["variance"] = sign * size, measure["variance"]
    place_floor(experiment)


@subroutine
def place_floor(experiment: Record) -> None:
    frame, rules = experiment["frame"], experiment["rules"]
    floor = rules["floor_reward"]
    rules["floor"] = 0.0 if math.isnan(floor) else min(share_of(frame, floor), HIGHEST_MEAN)
    rules["floor_odds"] = _FLOOR_ODDS
    if frame["unit"] and rules["floor"]:
        # A floor of zero has no size, of which a gap could be a part.
        near = floor if floor != rules["zero"] else frame["zero"] + frame["unit"]
        gap = (near - material(experiment, near, False)) / abs(floor - frame["zero"])
        rules["floor_odds"] = min(1.0 + max(gap / 2.0, 1e-4), _FLOOR_ODDS)
