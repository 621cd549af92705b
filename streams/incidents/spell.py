"""Runs of continuous rewards of which every one is broken: a test that needs no variance.

A few huge rewards make the variance so large that a CUSUM sees little. But while every reward is
past the bar of a broken arm, so is their mean. Such a run is a *spell*. Spells are about geometric
in length, so the evidence of one is its length over the usual, or less if few have been seen. The
usual length is the mean age of a spell at its rewards. Long ones dominate that, so it allows for
correlation too.

A delay can be any size, so it waits until its spell has ended before the level may learn from it.
"""

import math

from detector.compiled import Record, inline, subroutine
from streams.incidents import frame
from streams.incidents.tables import DAY, DEAD, FINE
from streams.incidents.threshold import threshold

_MEMORY = 30 * DAY
_LEAST_ROWS = 2.0  # of a usual spell
_FEW_ROWS = 300.0  # after which the usual length is still taken to be twice what was seen
_LONGEST = 20.0  # usual lengths: a longer spell is learned as one of these
# Rewards that come at once move a level by at most this part, as if it had so many more trials.
_MOST_MOVED, _PRIOR_TRIALS = 0.25, 20.0


@inline
def take(arm: Record, own: Record, reward: float, trials: float, now: float) -> None:
    """Add a row to the arm's spell, or end that. `own` is the experiment's frame."""
    series = arm["series"]
    spell = series["spell"]
    if series["state"] != FINE:
        forget(series)
        return
    if spell["trials"] == 0.0:
        spell["began"] = now
    spell["trials"] += trials
    amount = trials * frame.amount_of(own, reward)
    spell["amount"] += amount
    spell["rows"] += 1.0
    if own["unit"] > 0.0:
        _pass_on(arm, own, trials, amount)
    if reward < spell["bar"]:
        # Sales are further apart in a slow hour.
        spell["length"] += trials * min(arm["season"], 1.0)
        spell["row_trials"] = trials
        return
    if own["unit"] < 0.0:
        _pass_on(arm, own, float(spell["trials"]), spell["amount"])
    if own["unit"] < 0.0 or reward != 0.0:  # zeros pass as good only until the first sale
        spell["good_rows"] += 1.0
    _end(spell, now)


@inline
def _pass_on(arm: Record, own: Record, trials: float, amount: float) -> None:
    """Add rewards, whose sum is `amount`, to those that the level has yet to learn."""
    series = arm["series"]
    level, waiting = series["level"], series["waiting"]
    expected = frame.amount_at(own, series["expected"]) if series["expected"] > 0.0 else 0.0
    if expected > 2.0 * frame.LEAST_AMOUNT:
        known = (level["successes"] if own["unit"] < 0.0 else level["failures"]) / series["weight"]
        amount = min(amount, expected * (trials + _MOST_MOVED * (known + _PRIOR_TRIALS * trials)))
    waiting["successes"] += trials if own["unit"] < 0.0 else amount
    waiting["failures"] += arm["season"] * (amount if own["unit"] < 0.0 else trials)


@inline
def _end(spell: Record, now: float) -> None:
    if spell["length"] > 0.0:
        length = min(spell["length"], _LONGEST * _usual_length(spell))
        kept = math.exp(-abs(now - spell["ended"]) / _MEMORY)
        spell["ages"] = kept * spell["ages"] + length * (length + spell["row_trials"]) / 2.0
        spell["lengths"], spell["ended"] = kept * spell["lengths"] + length, now
    spell["trials"] = spell["amount"] = spell["length"] = 0.0


@inline
def _usual_length(spell: Record) -> float:
    seen = max(spell["ages"] / (spell["lengths"] + 1e-9), _LEAST_ROWS * spell["row_trials"])
    return float(seen * (1.0 + _FEW_ROWS / spell["rows"]))


@inline
def forget(series: Record) -> None:
    """Drop the rewards that the level has yet to learn."""
    spell, waiting = series["spell"], series["waiting"]
    spell["trials"] = spell["amount"] = spell["length"] = 0.0
    waiting["successes"] = waiting["failures"] = 0.0


@subroutine
def pages(series: Record, experiment: Record) -> bool:
    """Whether the spell is too long for chance. If so, it becomes the run of the DEAD test."""
    spell = series["spell"]
    usual = _usual_length(spell)
    needed = threshold(series, experiment, DEAD, 1.0 / (usual * max(series["grain"], 1.0)))
    seen = spell["good_rows"] + 1e-9
    if seen * math.log1p(spell["length"] / (seen * usual)) < needed:
        return False
    reward = spell["amount"] / spell["trials"] * experiment["frame"]["unit"]
    reward += experiment["frame"]["zero"]
    trials, total = frame.counts(series, experiment["frame"], reward, spell["trials"])
    series["run_trials"][DEAD], series["run_total"][DEAD] = trials, total
    series["run_expected"][DEAD] = trials * series["expected"]
    series["run_began"][DEAD] = spell["began"]
    _end(spell, experiment["clock"]["now"])
    return True
