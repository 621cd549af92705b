"""Continuous rewards as the successes and failures that the rest of the watch counts.

A reward's *amount* a is its distance from the user's zero, in a unit near the usual. It counts as
k a successes and k failures, or the other way round if lower is better. So the odds of a success
are the mean amount, and whatever multiplies odds (a level, the season, the other arms) multiplies a
latency or a revenue. Where rewards are negative, the zero is moved under them.

The weight k = e (1 + e) / v, at an expected amount e, gives the counts the evidence that a variance
of v does. As in Bernstein's inequality, v is the arm's variance plus half the material gap times
the furthest that a reward has fallen short. So one reward is never worth more than a few nats.
The variance is at least the arm's usual one, as a short segment may lack the rare large rewards.

An experiment has no frame, and its rewards count as they are, while they lie in [0, 1] and vary
about as much as coins do.
"""

import math

from detector.compiled import Record, inline, subroutine
from streams.incidents.tables import FALLEN, HIGHEST_MEAN

_SLOWER = 0.2  # the material rise of a delay or a cost, by default
_BROKEN = 3.0  # a fall is too deep to accept at so many times that, or `worse_by`
_LEAST_AMOUNT = 1.0 - HIGHEST_MEAN
# Near a mean of zero any fall is a large part. So the gap is at least this part of how far the
# zero was moved.
_LEAST_GAP = 0.05
_CALM_TRIALS = 20.0  # of unit weight, in which a usual variance fades by a factor of e
_UNSEEN_GAPS = 20.0  # the most that a rare reward is taken to fall short, before one is seen
_DOUBT = 1.0  # nats
_TIGHT = 1 / 3  # rewards are tight if the allowance for the tail is this part of their variance
_FLOOR_ODDS = 1.15  # the floor's test sets at most this much over it against this much under


@inline
def share_of(frame: Record, reward: float) -> float:
    """Return the share of successes that stands for a mean reward."""
    if frame["unit"] == 0.0:
        return reward
    lesser = 1.0 / (1.0 + _amount(frame, reward))
    return lesser if frame["unit"] < 0.0 else 1.0 - lesser


@inline
def reward_of(frame: Record, share: float) -> float:
    if frame["unit"] == 0.0:
        return share
    return float(frame["zero"] + frame["unit"] * _amount_at(frame, share))


@inline
def _amount(frame: Record, reward: float) -> float:
    amount: float = (reward - frame["zero"]) / frame["unit"]
    return 0.0 if amount < 0.0 else amount


@inline
def _amount_at(frame: Record, share: float) -> float:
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
    moved = abs(frame["zero"] - rules["zero"]) if frame["unit"] else 0.0
    if rules["lower_is_better"]:
        return float(reward - times * max(_SLOWER * size, _LEAST_GAP * moved))
    bar = reward - max(drop * size, times * _LEAST_GAP * moved)
    return float(max(bar, more_failures) if rules["bounded"] else bar)


@inline
def bar_under(experiment: Record, share: float, broken: bool) -> float:
    """`material`, for shares of successes. It leaves some room on either side."""
    frame = experiment["frame"]
    bar = share_of(frame, material(experiment, reward_of(frame, share), broken))
    return min(max(bar, 1e-9 * share), (1.0 - 1e-9) * share) if share > 0.0 else 0.0


@inline
def counts(
    series: Record, experiment: Record, measure: Record, trials: float, rows: float
) -> tuple[float, float]:
    """Return the trials and successes that a row stands for, and note their weight in `series`.

    Its arm has had so many `rows`. The first few may lack a rare bad one, which is allowed for.
    """
    frame = experiment["frame"]
    level = _amount(frame, measure["level"])
    expected = _amount_at(frame, series["expected"]) if series["expected"] > 0.0 else level
    expected = max(expected, _LEAST_AMOUNT)
    usual, size = frame["zero"] + frame["unit"] * expected, abs(frame["unit"])
    gap = max(usual - material(experiment, usual, False), 1e-6 * size * expected)
    reach = measure["fall"] + trials * max(usual - measure["level"], 0.0)
    tail = gap * max(reach, trials * gap) / (2.0 * size**2)
    # Rewards that have all been zero tell nothing of the size of the next.
    unknown = level == 0.0 and series["state"] != FALLEN
    own = max(measure["variance"], frame["variance"] if unknown else 0.0) / size**2
    if measure["fell"] and frame["unit"] < 0.0 and level > expected:
        # Were it as quick as usual, it would vary less.
        own *= (expected / level) ** 2
    series["shifted"] = measure["fell"] and usual - measure["level"] > gap
    unseen = min(expected, _UNSEEN_GAPS * gap / size) ** 2 * trials / rows
    variance = max(own, series["usual_variance"]) + unseen + tail
    series["weight"] = min(max(expected * (1.0 + expected) / variance, 1e-30), 1e30)
    weight = float(series["weight"])
    series["grain"], series["tail"] = weight * (1.0 + expected), tail / variance
    series["variance"] = min(own, 1e30)
    amount, weight = _amount(frame, measure["value"]), weight * trials
    return weight * (1.0 + amount), weight if frame["unit"] < 0.0 else weight * amount


@inline
def learn_variance(series: Record, rows: float) -> None:
    """Take a block that was as expected, of an arm that has had so many rows.

    The usual variance at most doubles with a block, so the first rows of a change do not become
    usual. It fades the more slowly the larger it is, since a calm then proves less. The level loses
    the weight that it was given while the variance seemed lower.
    """
    usual, small = series["usual_variance"], (0.1 * (series["grain"] / series["weight"] - 1.0)) ** 2
    trials = series["block"]["trials"] / series["grain"]
    faded = usual * math.exp(-trials / (1.0 + _CALM_TRIALS / series["weight"]))
    series["usual_variance"] = max(min(series["variance"], 2.0 * usual + small), faded)
    level, most = series["level"], 2.0 * rows * trials / series["block_rows"] * series["grain"]
    if (
        series["variance"] <= series["usual_variance"]
        and level["successes"] + level["failures"] > most
    ):
        kept = most / (level["successes"] + level["failures"])
        level["successes"] *= kept
        level["failures"] *= kept


@inline
def holds_level(series: Record, experiment: Record, evidence: float) -> bool:
    """Whether a level must not learn, since a few rewards could move it so far that none pages.

    Some evidence of a fall is reason enough, unless the level may simply be wrong. Nor is it for
    noisy rewards, which often show some: their level would learn from the good spells alone.
    """
    level, expected = series["level"], series["expected"]
    if series["shifted"] or series["tail"] < _TIGHT or evidence < _DOUBT:
        return bool(series["shifted"])
    bar = bar_under(experiment, expected, False)
    gap = expected * (1.0 - bar) / (bar * (1.0 - expected)) - 1.0  # as a ratio of odds
    return bool(1.0 / level["successes"] + 1.0 / level["failures"] < (gap / 3.0) ** 2)


@inline
def cost(series: Record, experiment: Record, shortfall: float) -> float:
    """Return the reward that some missing successes stand for."""
    if series["weight"] == 0.0:
        return shortfall
    weight = float(series["weight"])
    return float(shortfall * abs(experiment["frame"]["unit"]) * series["grain"] / weight**2)


@inline
def tempering(series: Record, experiment: Record, usual: float, low: float) -> float:
    """Return the factor on the evidence of a fall that is deeper than the weights allow for."""
    if series["tail"] == 0.0:
        return 1.0
    gaps = (usual - low) / (2.0 * (usual - bar_under(experiment, usual, False)))
    return float(1.0 / (1.0 + series["tail"] * max(gaps - 1.0, 0.0)))


@inline
def is_outgrown(experiment: Record, measure: Record) -> bool:
    """Whether a row calls for a frame, or for one with a lower zero."""
    frame, value, level = experiment["frame"], measure["value"], measure["level"]
    if frame["unit"]:
        return bool((value - frame["zero"]) / frame["unit"] < 0.0)
    if 0.0 <= value <= 1.0 and measure["variance"] >= level * (1.0 - level) / 2.0:
        return False
    return bool(max(abs(value - experiment["rules"]["zero"]), measure["variance"]) > 0.0)


@subroutine
def fit(experiment: Record, measure: Record) -> None:
    frame, rules = experiment["frame"], experiment["rules"]
    sign = -1.0 if rules["lower_is_better"] else 1.0
    value, level = (
        (measure["value"] - rules["zero"]) * sign,
        (measure["level"] - rules["zero"]) * sign,
    )
    zero = 2.0 * min(value, level, 0.0)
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
        gap = (floor - material(experiment, floor, False)) / abs(floor - frame["zero"])
        rules["floor_odds"] = min(1.0 + max(gap / 2.0, 1e-4), _FLOOR_ODDS)
