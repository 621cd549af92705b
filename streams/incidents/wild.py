"""Wildly good earnings, such as a stray order of 99,999 or a rare bonus.

A few of them would raise an arm's level and variance for weeks, and so hide a fall. An earning is
*wild* if it is over the `ceiling`, where it would about double the upper variance on its own. A
lone one counts as a small part of the ceiling, and each that follows soon as twice the one before.
So those that keep coming count in full, and raise the ceiling over themselves.
"""

import math

from detector.compiled import Record, inline
from streams.incidents import frame

_PRIOR_ROWS = 20.0  # that the ceiling takes a level to have, on top of its own
_LEAST_SPREAD = 0.1  # of the expected amount: a deviation that is never wild
_COMING = 5.0  # so many recent wild earnings count as the ceiling itself
_MOST_COUNTED = 40.0


@inline
def ceiling(series: Record, own: Record, trials: float) -> float:
    """Return the highest mean of a row that is not wild, in the frame `own`."""
    expected = frame.amount_at(own, series["expected"]) if series["expected"] > 0.0 else 0.0
    if own["unit"] < 0.0 or series["weight"] == 0.0 or expected <= 2.0 * frame.LEAST_AMOUNT:
        return math.inf
    known = frame.trials_of(series["level"], own) / series["weight"] + _PRIOR_ROWS * trials
    squares = known * (series["upper_variance"] + (_LEAST_SPREAD * expected) ** 2)
    return float(own["zero"] + own["unit"] * (expected + math.sqrt(squares) / trials))


@inline
def tame(series: Record, own: Record, reward: float, ceiling: float) -> float:
    """Return what a row's mean reward counts as."""
    if reward <= ceiling:
        return reward
    series["wild"] = min(series["wild"] + 1.0, _MOST_COUNTED)
    usual = frame.reward_of(own, series["expected"])
    return float(min(reward, usual + (ceiling - usual) * 2.0 ** (series["wild"] - _COMING)))


@inline
def keep_coming(series: Record) -> bool:
    return bool(series["wild"] >= _COMING)
