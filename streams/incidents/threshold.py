"""How much evidence it takes to page, in nats.

    threshold = chance + a margin + a multiple of the usual surprise

*Chance* is the logarithm of a day's tries: about as high as independent rewards take a CUSUM in a
day. The margin makes a page by chance a matter of years. A day's *surprise* is how far its evidence
went past chance. Real rewards come in bad spells, so the usual surprise is zero only where they do
not. Outages are kept out of it, or each would hide the next.

The multiples were chosen on two logs of flight delays, one whose arms share their bad days and one
whose arms do not, to give about `pages_a_month`. Where an experiment pages more, they grow.
"""

import math

import numpy as np

from detector.compiled import Floats, Record, inline, kernel, subroutine
from streams.incidents.season import ranked
from streams.incidents.tables import CLEAR, DEAD, FLOOR, OF_POOL, PEAK_DAYS, TESTS

_LEAST, _MARGIN = 15.0, 7.3
# Most falls that matter are found first by the CLEAR test, so it may take more of the chances.
_CLEAR_DISCOUNT = 2.0
_MOST_FOR_DEAD = 50.0  # whatever is usual
# The pool takes this much more, so that a fall of one or two arms is told under their names.
_POOL_FACTOR = 1.4

# Multiples of the usual surprise, for each halving of the pages from one a day.
_SPELLS, _DEAD_SPELLS, _POOL_SPELLS = 3.5, 1.2, 3.4
# A day is an outage if its surprise is this far beyond twice that of the next worse day.
_GAP, _POOL_GAP = 6.0, 30.0
# This part of the bad days, the worst, counts for no more than the next.
_TRIMMED, _POOL_TRIMMED = 0.4, 0.15
_LEAST_DAYS = 3  # to make anything usual
_MONTH = 30.0  # days


@subroutine
def threshold(series: Record, experiment: Record, test: int, divergence: float) -> float:
    """`divergence` is that of the test's fallen mean from its usual one."""
    budget = experiment["rules"]["pages_a_month"]
    margin = math.log(3.0 / budget) - (_CLEAR_DISCOUNT if test == CLEAR else 0.0)
    # Ten more trials cost little time, and rule out most bursts that chance alone would page for.
    base = chance(experiment, divergence) + _MARGIN + 10.0 * min(divergence, 0.3) + margin
    steady = max(base, _LEAST + margin)
    halvings = math.log2(_MONTH / budget)
    if test == FLOOR:
        return steady * (_POOL_FACTOR if series["is_pool"] else 1.0)
    if series["is_pool"]:
        spells: float = _POOL_SPELLS * halvings * experiment["usual_surprise"][OF_POOL]
        return max(_POOL_FACTOR * steady, base + spells)
    over_budget = min(max(experiment["paged_days"] / budget, 1.0), 2.25)
    spells = halvings * over_budget**3 * _usual_surprise(series, experiment, test)
    if test == DEAD:
        return max(steady, min(base + _DEAD_SPELLS * spells, _MOST_FOR_DEAD))
    return max(steady, base + _SPELLS * spells)


@inline
def chance(experiment: Record, divergence: float) -> float:
    trials = max(experiment["daily_trials"], experiment["today"]["trials"])
    return math.log1p(trials * min(divergence, 1.0))


@inline
def _usual_surprise(series: Record, experiment: Record, test: int) -> float:
    """An arm goes by its own days. The worst arm of each day stands in for its first few."""
    worst = experiment["usual_surprise"][test]
    own = (series["past_surprise"][test] + worst) / (series["past_days"] + _LEAST_DAYS)
    return float(own + 0.05 * worst)


@inline
def note_surprise(series: Record, experiment: Record, test: int, divergence: float) -> None:
    """Evidence that was carried over from the day before has been counted then."""
    gained = series["evidence"][test] - series["carried"][test]
    kind, today = OF_POOL if series["is_pool"] else test, experiment["today"]
    if test != FLOOR and gained > series["surprise"][kind] + 2.0:  # which spares most logarithms
        surprise = gained - chance(experiment, divergence)
        series["surprise"][kind] = max(series["surprise"][kind], surprise)
        today["surprise"][kind] = max(today["surprise"][kind], surprise)


@inline
def note_page(experiment: Record) -> None:
    if experiment["paged_on_day"] != experiment["days"]:
        experiment["paged_days"] += 1.0
        experiment["paged_on_day"] = experiment["days"]


@inline
def end_own_day(series: Record, experiment: Record) -> None:
    """For a series' first block after the experiment's day has ended."""
    fading = 1.0 - 1.0 / PEAK_DAYS
    for test in range(TESTS):
        ordinary = min(series["surprise"][test], experiment["ordinary_limit"][test])
        series["past_surprise"][test] *= fading
        series["past_surprise"][test] += max(ordinary - 1.0, 0.0)
        series["surprise"][test], series["carried"][test] = 0.0, series["evidence"][test]
    series["past_days"], series["day"] = fading * series["past_days"] + 1.0, experiment["days"]


@kernel
def end_day(experiment: Record, past: Record, dispersion: float) -> None:
    """Work out the usual surprise of the worst arm, for each test, and that of the pool."""
    experiment["paged_days"] *= 1.0 - 1.0 / _MONTH
    days, surprises = min(experiment["days"], PEAK_DAYS), np.empty(PEAK_DAYS)
    scale = max(dispersion / 3.0, 1.0)  # at high volume, a small swing is thousands of nats
    for kind in range(TESTS if days >= _LEAST_DAYS else 0):
        for day in range(days):
            surprises[day] = past["surprise"][day, kind]
        gap, trimmed = (_POOL_GAP, _POOL_TRIMMED) if kind == OF_POOL else (_GAP, _TRIMMED)
        limit = _ordinary_limit(surprises, days, scale * gap, trimmed)
        total = -3.0  # about what chance alone gives in the first days
        for day in range(days):
            total += max(min(surprises[day], limit) - 1.0, 0.0)
        experiment["usual_surprise"][kind] = max(total, 0.0) / days
        experiment["ordinary_limit"][kind] = limit


@inline
def _ordinary_limit(surprises: Floats, days: int, gap: float, trimmed: float) -> float:
    """Return the most surprise of a day that was no outage.

    Bad days come in all sizes, and outages stand apart. So from the median day upward, each is
    ordinary unless it lies far beyond the one before.
    """
    median, bad = min((days - 1) // 2, days - _LEAST_DAYS), 0
    limit = max(ranked(surprises, days, median), 0.0)
    for day in range(days):
        bad += surprises[day] > 1.0
    for day in range(median + 1, days - int(trimmed * bad)):
        if surprises[day] <= 2.0 * limit + gap:
            limit = max(limit, surprises[day])
    return limit
