"""Carries what the watch has learned into a new `frame`.

Levels, the season and the figures of open troubles keep their meaning in the user's units. Evidence
that has yet to page is dropped: this happens once for most experiments, in their first rows.
"""

import math

import numpy as np

from detector.compiled import Ints, Record, Table, inline, kernel
from streams.incidents import evidence, expectation, frame, season, spell
from streams.incidents.tables import FRAME
from streams.incidents.weight import update as update_weight

_LEAST_TRIALS = 20.0  # a level of fewer may rest on a wild value, which coins cannot tell
_STEP = 0.01  # in log-odds, over which a slope is taken


@kernel
def reframe(
    arms: Table, slots: Ints, experiments: Table, past: Table, owner: int, measure: Record
) -> None:
    """Fit a frame to a row's `MEASURE`, for the experiment with the arms in these slots."""
    experiment, earlier = experiments[owner], np.empty(1, FRAME)
    earlier[0] = experiment["frame"]
    old, new, pool = earlier[0], experiment["frame"], experiment["pool"]
    successes = pool["level"]["successes"]
    trials = successes + pool["level"]["failures"]
    known = old["unit"] == 0.0 and trials >= _LEAST_TRIALS
    frame.fit(experiment, measure, successes / trials if known else measure["level"])
    level = expectation.level_of(pool, pool)
    slope = _moved_log_odds(old, new, level * math.exp(_STEP)) - _moved_log_odds(old, new, level)
    season.rescale(experiment, past[owner], min(slope / _STEP, 2.0) if slope > 0.0 else 0.0)

    if old["unit"] == 0.0:  # so far each trial counted as one
        pool["expected"] = pool["weight"] = 0.0
        rows = max(experiment["traffic"]["rows"], 1.0)
        update_weight(pool, experiment, measure, 1.0, rows, math.inf)
    _carry(pool, old, new, _reweigh(pool, old, new) if old["unit"] else pool["grain"])
    for slot in slots:
        series = arms[slot]["series"]
        if old["unit"] == 0.0:
            series["weight"], series["grain"] = pool["weight"], pool["grain"]
        series["usual_variance"] *= (old["unit"] / new["unit"]) ** 2
        series["spell"]["scatter"] *= (old["unit"] / new["unit"]) ** 2
        series["upper_variance"] = _upper_variance(series, old, new)
        _carry(series, old, new, _reweigh(series, old, new) if old["unit"] else series["grain"])
    for slot in slots:
        expectation.refresh(arms[slot], experiment, experiment["clock"]["now"])


@inline
def _upper_variance(series: Record, old: Record, new: Record) -> float:
    """Return it in the new frame. Coins kept none, so they get one at which a 1 is not wild."""
    if old["unit"]:
        return float(series["upper_variance"] * (old["unit"] / new["unit"]) ** 2)
    total = series["level"]["successes"]
    trials = total + series["level"]["failures"]
    if trials < _LEAST_TRIALS or new["unit"] < 0.0:
        return 0.0
    return float(min((min(total, 1.0) / new["unit"]) ** 2 / trials, 1e30))


@inline
def _reweigh(series: Record, old: Record, new: Record) -> float:
    """Give a series its weight in the new frame. Return the factor on its counts."""
    level, weight = series["level"], float(series["weight"])
    if weight == 0.0 or level["successes"] == 0.0:
        return 1.0
    share = min(level["successes"] / (level["successes"] + level["failures"]), 1.0 - 1e-15)
    before = max(frame.amount_at(old, share), frame.LEAST_AMOUNT)
    after = max(frame.amount_at(new, _moved(old, new, share)), frame.LEAST_AMOUNT)
    growth = (new["unit"] / old["unit"]) ** 2 * after * (1.0 + after) / (before * (1.0 + before))
    series["weight"] = min(max(weight * growth, 1e-30), 1e30)
    series["grain"] = series["weight"] * (1.0 + after)
    return float(series["grain"] / (weight * (1.0 + before)))


@inline
def _moved(old: Record, new: Record, share: float) -> float:
    return frame.share_of(new, frame.reward_of(old, share))


@inline
def _moved_log_odds(old: Record, new: Record, odds: float) -> float:
    share = _moved(old, new, odds / (1.0 + odds))
    return math.log(share / (1.0 - share))


@kernel
def _carry(series: Record, old: Record, new: Record, weight: float) -> None:
    level = series["level"]
    trials = level["successes"] + level["failures"]
    if trials < _LEAST_TRIALS and old["unit"] == 0.0:
        level["successes"] = level["failures"] = 0.0
    elif trials > 0.0:
        share = _moved(old, new, level["successes"] / trials)
        level["successes"], level["failures"] = (
            weight * trials * share,
            weight * trials * (1 - share),
        )
    _carry_counts(series["trouble"], old, new, weight)
    _carry_counts(series["rebound"], old, new, weight)
    series["depth"], series["baseline"] = (
        _moved(old, new, series["depth"]),
        _moved(old, new, series["baseline"]),
    )
    _carry_counts(series["block"], old, new, 0.0)
    series["block_baseline"], series["block_rows"] = 0.0, 0
    series["residual"]["successes"] = series["residual"]["failures"] = 0.0
    series["recovery"] = series["worsening"] = 0.0
    evidence.discount(series, 0.0)
    spell.forget(series)
    series["day_weight"] = series["day_level"] = series["spell"]["typical"] = 0.0


@inline
def _carry_counts(counts: Record, old: Record, new: Record, weight: float) -> None:
    if counts["trials"] > 0.0:
        trials = weight * counts["trials"]
        counts["total"] = trials * _moved(old, new, counts["total"] / counts["trials"])
        counts["expected"] = trials * _moved(old, new, counts["expected"] / counts["trials"])
        counts["trials"] = trials
