"""The bar: how far a level must sink to be materially worse than it has usually been."""

import math

from detector.compiled import Record, inline, kernel
from detector.divergence import kl
from streams.incidents import history
from streams.incidents.dispersion import hidden_swing, is_bursty
from streams.incidents.tables import DAY, FALLEN

# Rarer failures than this are as good as none, or a spotless arm would have no room at all.
LEAST_FAILURES = 1e-4
# The part of a dip's depth that its segment's mean smooths over.
_SMOOTHED = 0.05
TO_LEARN_A_CYCLE = 2 * DAY
# A detector finds a daily dip every time if a day's trials times kl come to this.
_SEEN_DAILY = 100.0


@inline
def lowered(mean: float, drop: float, failure_factor: float) -> float:
    """Return the mean with fewer successes or more failures, whichever is reached first."""
    return max((1.0 - drop) * mean, 1.0 - failure_factor * max(1.0 - mean, LEAST_FAILURES), 0.0)


@inline
def bar_under(mean: float, rules: Record) -> float:
    return lowered(mean, rules["drop"], rules["failure_factor"])


@kernel
def moved(mean: float, start: float, end: float) -> float:
    """Multiply the odds of `mean` by what takes `start` down to `end`."""
    if end >= start:
        return mean
    if mean >= 1.0 or start >= 1.0:
        return min(mean, end)
    successes, failures = mean * end * (1.0 - start), (1.0 - mean) * (1.0 - end) * start
    return successes / (successes + failures)


@kernel
def revise(level: Record, experiment: Record) -> None:
    """Bring the bar up to date. That of a fallen level stays: it is what it must get back to."""
    if level["changes"] == 0 or level["trouble"] == FALLEN:
        return
    rules, noise = experiment["rules"], experiment["noise"]
    settled, bursty = experiment["timing"]["age"] >= level["settles"], is_bursty(noise)
    usual, lately = history.lowest_ordinary_day(level, bursty), history.lately(level)
    if math.isnan(usual):
        usual = level["usual"]
    else:
        level["best"] = max(level["best"], usual) if settled else usual
    if lately < usual:
        usual = lately
    # A slide makes each day look like the one before, so it is held against the best of times.
    floor = bar_under(level["best"], rules) if settled else 0.0
    sliding = lately < floor
    level["usual"] = max(usual, floor) if sliding or not bursty else usual
    low = floor - hidden_swing(noise, floor) if sliding else _low_today(level, experiment)
    level["bar"] = bar_under(low, rules)


@inline
def _low_today(level: Record, experiment: Record) -> float:
    """Return the usual low, less what the day of the week and unseen dips may take from it."""
    typical, low = max(level["typical"], level["usual"]), _weekday_low(level, experiment)
    return min(
        low - _SMOOTHED * (typical - low),
        typical - hidden_swing(experiment["noise"], typical),
        shared_low(level, experiment, typical),
    )


@inline
def _weekday_low(level: Record, experiment: Record) -> float:
    usual: float = level["usual"]
    return min(usual, history.this_time_of_week(level, experiment["timing"]["age"]))


@kernel
def shared_low(level: Record, experiment: Record, typical: float) -> float:
    """Return where the pool's usual dip would take an arm too sparse or too new to show its own."""
    if experiment["timing"]["age"] < TO_LEARN_A_CYCLE:
        return typical
    pool = experiment["pool"]
    pool_low = _weekday_low(pool, experiment)
    low, known = moved(typical, pool["typical"], pool_low), level["started"] - level["born"]
    if known < TO_LEARN_A_CYCLE:  # all that it has shown may have been a peak
        return moved(low, pool["typical"], pool_low)
    trials_a_day = level["past_trials"] * DAY / known
    return low if trials_a_day * kl(low, typical) < _SEEN_DAILY else typical
