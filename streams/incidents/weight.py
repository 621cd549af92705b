"""How many successes and failures a continuous reward counts as, in its `frame`.

The weight k = e (1 + e) / v, at an expected amount e, gives the counts the evidence that a variance
of v does. As in Bernstein's inequality, v is a variance plus half the material gap times the
furthest that a reward has fallen short. So one reward is never worth more than a few nats.

That variance is the one that the arm would have if it were as good as expected:

- It is at least the arm's usual one, as a short segment may lack the rare good rewards that make up
  the mean. A lack of rare bad ones cannot look like a fall. So the usual variance is at most what
  the best rewards allow for, and old hangs or losses do not hide a fall of the others.
- After a change for the worse it is at most that, plus what large rewards have added in the past.
  Otherwise the worse a slowdown was, the less each of its rewards would prove.
- It leaves out `wild` earnings, unless they keep coming.
- If its floor is more than is expected, it is judged against that. What it lacks could be made up
  by more rewards like its own, which adds to the variance.

An arm's level is always kept at its latest weight. So every reward in it counts the same, which
makes it their plain mean, and its error is that of the variance as it is known now.
"""

import math

from detector.compiled import Record, inline
from streams.incidents import frame, wild
from streams.incidents.tables import DAY, FALLEN

# A usual variance fades by a factor of e in so many trials, plus so many of unit weight.
_LEAST_MEMORY, _CALM_TRIALS = 1_000.0, 20.0
_UNSEEN_GAPS = 20.0  # the most that a rare reward is taken to fall short, before one is seen
LEAST_SPREAD = 0.1  # of the expected amount: a row's deviation that may become usual at once
_HEAVY = 2.0  # rewards have a heavy tail if their deviation is so many times their mean
_MARGIN = 2.0  # on a variance that may rest on a few rare rewards
_SKEW = 8.0  # the usual variance of earnings is at most so many times their upper variance
FIRST_TRIALS = 1_000.0  # in which rare sales may not have shown
_ERRORS = 3.0  # a gap is beyond doubt at so many standard errors of the level


@inline
def update(
    series: Record, experiment: Record, measure: Record, trials: float, rows: float, ceiling: float
) -> None:
    """Set the series' weight, and what goes with it, for a row of an arm that has had `rows`."""
    own = experiment["frame"]
    level, size = frame.amount_of(own, measure["level"]), abs(own["unit"])
    expected = frame.amount_at(own, series["expected"]) if series["expected"] > 0.0 else level
    least = frame.amount_at(own, experiment["rules"]["floor"]) if own["unit"] > 0.0 else 0.0
    lacking = max(least - expected, 0.0)
    expected = max(expected, least, frame.LEAST_AMOUNT)
    usual = own["zero"] + own["unit"] * expected
    gap = max((usual - frame.material(experiment, usual, False)) / size, 1e-6 * expected)
    shortfall = (usual - measure["level"]) / size  # of the rewards since the last change
    reach = measure["fall"] / size + trials * max(shortfall, 0.0)
    reach = max(reach, trials * (usual - measure["value"]) / size)
    tail = gap * max(reach, trials * gap) / 2.0
    # An arm's first rows may lack a rare bad one.
    unseen = min(expected, _UNSEEN_GAPS * gap) ** 2 * trials / rows
    surplus = max(measure["best"] - max(usual, measure["level"]), 0.0) / size
    variance, room = measure["variance"] / size**2, measure["inflation"] * surplus**2 * trials
    if own["unit"] > 0.0 and series["upper_variance"] > 0.0:
        room = min(room, _SKEW * measure["inflation"] * series["upper_variance"])
    if variance == math.inf:  # the first rows after a fall
        variance = series["usual_variance"]
    tamed = not wild.keep_coming(series)
    if tamed and measure["level"] + measure["rise"] / trials > ceiling:  # a wild one is in it
        variance = min(variance, max(series["usual_variance"], _MARGIN * series["upper_variance"]))
    if level == 0.0 and series["state"] != FALLEN:
        # Rewards that have all been zero tell nothing of the size of the next.
        variance = max(variance, own["variance"] / size**2)
        if own["unit"] > 0.0:  # an unseen delay is a bad reward, so it is no part of the usual
            room = math.inf
    series["heavy"] = variance / measure["inflation"] > (_HEAVY * max(level, expected)) ** 2
    series["variance"] = min(variance, room, 1e30)
    usual_variance = max(series["variance"], series["usual_variance"])
    if own["unit"] > 0.0:
        usual_variance = max(usual_variance, series["upper_variance"])
    if tamed and measure["fell"]:
        variance = min(variance, usual_variance + _MARGIN * series["upper_variance"])
    if least > 0.0:
        unseen += lacking * _size_of_gains(own, measure, rows * trials, variance)
    variance = max(variance, usual_variance) + unseen + tail

    before = float(series["weight"])
    series["weight"] = min(max(expected * (1.0 + expected) / variance, 1e-30), 1e30)
    weight = float(series["weight"])
    series["grain"], series["tail"] = weight * (1.0 + expected), tail / variance
    series["day_weight"] = max(series["day_weight"], series["weight"])
    if before > 0.0:
        series["level"]["successes"] *= weight / before
        series["level"]["failures"] *= weight / before
    series["shifted"] = measure["fell"] and is_sure(series, (shortfall - gap) / expected)


@inline
def _size_of_gains(own: Record, measure: Record, trials: float, variance: float) -> float:
    """Return the variance that more of the same rewards would add, for each unit of the mean.

    An arm may have had no large one in its first `trials`, so then any arm's best stands in.
    """
    best = max(measure["rise"], measure["held_rise"])
    own["rise"] = max(own["rise"], best)
    best = (own["rise"] if trials < FIRST_TRIALS else best) / own["unit"]
    total = trials * frame.amount_of(own, measure["level"]) + best
    return float(min((trials * variance + best**2) / total, best)) if best > 0.0 else 0.0


@inline
def weigh_pool(series: Record, pool: Record, counted: float) -> None:
    """Give the pool the weights of the arms in its block, each by the trials that it counts as."""
    new = counted / (counted + pool["block"]["trials"])
    pool["weight"] = (1.0 - new) * pool["weight"] + new * series["weight"]
    pool["grain"] = (1.0 - new) * pool["grain"] + new * series["grain"]
    pool["tail"] = (1.0 - new) * pool["tail"] + new * series["tail"]


@inline
def clear_waiting(series: Record) -> None:
    waiting = series["waiting"]
    waiting["successes"] = waiting["failures"] = series["waiting_squares"] = 0.0


@inline
def is_sure(series: Record, part: float) -> bool:
    """Whether the level is known well enough to tell a change of this part of it."""
    level = series["level"]
    squared_error = 1.0 / (level["successes"] + 0.5) + 1.0 / (level["failures"] + 0.5)
    return bool(part > 0.0 and _ERRORS**2 * squared_error < part**2)


@inline
def learn_variance(series: Record, own: Record) -> None:
    """Take a block that was as expected, before the level does.

    The usual variance at most doubles with a block, so the first rows of a change do not become
    usual. It fades the more slowly the larger it is, since a calm then proves less.
    """
    usual, expected = series["usual_variance"], series["grain"] / series["weight"] - 1.0
    most = 2.0 * usual + (LEAST_SPREAD * expected) ** 2 * series["spell"]["row_trials"]
    faded = usual * math.exp(-_memories(series))
    series["usual_variance"] = max(min(series["variance"], most), faded)

    new = frame.trials_of(series["waiting"], own)
    if new > 0.0:
        excess = series["waiting_squares"] - new * series["upper_variance"]
        known = frame.trials_of(series["level"], own) / series["weight"]
        series["upper_variance"] = min(series["upper_variance"] + excess / (known + new), 1e30)


@inline
def fade_wild(series: Record, seconds: float) -> None:
    """Take a block that lasted so long. The count fades in a day, or later if the arm is quiet."""
    series["wild"] *= math.exp(-min(seconds / DAY, _memories(series)))


@inline
def _memories(series: Record) -> float:
    """Return the block's length, in memories of a usual variance."""
    trials = series["block"]["trials"] / series["grain"]
    return float(trials / (_LEAST_MEMORY + _CALM_TRIALS / series["weight"]))
