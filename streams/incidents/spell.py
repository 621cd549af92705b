"""Runs of continuous rewards of which every one is broken: a test that needs no variance.

A few huge rewards make the variance so large that a CUSUM sees little. But while every reward is
past the bar of a broken arm, so is their mean. Such a run is a *spell*. Spells are about geometric
in length, so the evidence of one is its length over the usual, or less if few have been seen. The
usual length is the mean age of a spell at its rewards. Long ones dominate that, so it allows for
correlation too. Where rows are sums of many trials and are seldom broken, three or four are enough.

A delay can be any size, so it waits until its spell has ended before the level may learn from it.
"""

import math

from detector.compiled import Record, inline, subroutine
from streams.incidents import frame
from streams.incidents.tables import DAY, DEAD, FINE
from streams.incidents.threshold import threshold
from streams.incidents.weight import clear_waiting, trials_of

_MEMORY = 30 * DAY
_LEAST_TRIALS = 2.0  # of a usual spell
_FEW_TRIALS = 300.0  # after which the usual length is still taken to be twice what was seen
_SIZE_ROWS = 5_000.0  # over which the usual size of a row is taken
_RARE = 2.0  # standard deviations
_CLEAR = 1.7  # a bar at so many times the typical amount has passed it clearly
_LONGEST = 20.0  # usual lengths: a longer spell is learned as one of these
# Rewards that come at once move a level by at most this part, as if it had so many more trials.
_MOST_MOVED, _PRIOR_TRIALS = 0.25, 20.0


@inline
def place_bar(spell: Record, experiment: Record, usual: float, season: float) -> None:
    """Set the bar for an hour with this `season`, in which the `usual` share is expected.

    Rare large earnings can lift the mean until its bar cuts through the typical ones, and then
    spells grow long with no change. So the bar waits under those until it can pass them clearly.
    Past spells then say nothing of the next, and are forgotten.
    """
    spell["bar"], typical = frame.broken_bar(experiment, usual), spell["typical"] * season
    if typical == 0.0:
        return
    if frame.amount_of(experiment["frame"], spell["bar"]) > _CLEAR * typical:
        spell["typical"] = spell["good_rows"] = spell["lengths"] = spell["ages"] = 0.0
    else:
        spell["bar"] = frame.broken_bar(experiment, min(usual, typical / (1.0 + typical)))


@inline
def take(
    arm: Record,
    own: Record,
    measure: Record,
    reward: float,
    tamed: float,
    trials: float,
    now: float,
) -> None:
    """Add a row with the mean `reward` to the arm's spell, or end that. `own` is the frame.

    `tamed` is what the reward counts as, which differs if it is wild.
    """
    series = arm["series"]
    spell = series["spell"]
    if series["state"] != FINE:
        forget(series)
        return
    if spell["trials"] == 0.0:
        spell["began"] = now
    spell["trials"] += trials
    amount = trials * frame.amount_of(own, tamed)
    spell["amount"] += amount
    spell["raw_amount"] += trials * frame.amount_of(own, reward)
    spell["rows"] += 1.0
    spell["row_trials"] += (trials - spell["row_trials"]) / min(spell["rows"], _SIZE_ROWS)
    if own["unit"] > 0.0:
        _pass_on(arm, own, measure, trials, amount)
    if reward < spell["bar"] and _stands_out(series, own, reward, trials):
        # Sales are further apart in a slow hour, and a small row more often has none.
        spell["length"] += min(arm["season"], 1.0) * min(trials / spell["row_trials"], 1.0)
        return
    if own["unit"] < 0.0:
        _pass_on(arm, own, measure, float(spell["trials"]), spell["amount"])
    if own["unit"] < 0.0 or reward != 0.0:  # zeros pass as good only until the first sale
        spell["good_rows"] += 1.0
        if own["unit"] > 0.0 and reward >= spell["bar"]:
            _note_good(spell, amount / (trials * arm["season"]))
    _end(spell, now)


@inline
def _note_good(spell: Record, amount: float) -> None:
    """A harmonic mean is hardly moved by rare large amounts."""
    amount, share = max(amount, frame.LEAST_AMOUNT), 1.0 / min(spell["good_rows"], _SIZE_ROWS)
    spell["typical"] = 1.0 / ((1.0 - share) / (spell["typical"] or amount) + share / amount)


@inline
def _stands_out(series: Record, own: Record, reward: float, trials: float) -> bool:
    """A broken sum must also be rare or zero, so that a few in a row are evidence enough."""
    if trials == 1.0 or series["expected"] == 0.0:
        return True
    amount, expected = frame.amount_of(own, reward), frame.amount_at(own, series["expected"])
    rare = (amount - expected) ** 2 * trials > _RARE**2 * series["usual_variance"]
    return bool(rare or amount == 0.0)


@inline
def _pass_on(arm: Record, own: Record, measure: Record, trials: float, amount: float) -> None:
    """Add rewards, whose sum is `amount`, to those that the level has yet to learn."""
    series = arm["series"]
    level, waiting = series["level"], series["waiting"]
    expected = frame.amount_at(own, series["expected"]) if series["expected"] > 0.0 else 0.0
    if expected > 2.0 * frame.LEAST_AMOUNT:
        known = trials_of(level, own) / series["weight"]
        amount = min(amount, expected * (trials + _MOST_MOVED * (known + _PRIOR_TRIALS * trials)))
    usual = expected or frame.amount_of(own, measure["level"])
    series["waiting_squares"] += max(amount - trials * usual, 0.0) ** 2
    waiting["successes"] += trials if own["unit"] < 0.0 else amount
    waiting["failures"] += arm["season"] * (amount if own["unit"] < 0.0 else trials)


@inline
def _end(spell: Record, now: float) -> None:
    if spell["length"] > 0.0:
        length = min(spell["length"], _LONGEST * max(_usual_length(spell), 1.0))
        kept = math.exp(-abs(now - spell["ended"]) / _MEMORY)
        spell["ages"] = kept * spell["ages"] + length * (length + 1.0) / 2.0
        spell["lengths"], spell["ended"] = kept * spell["lengths"] + length, now
        spell["good_rows"] *= max(kept, 0.5)  # those since the last spell are not as old
    _clear(spell)


@inline
def _usual_length(spell: Record) -> float:
    """Return the rows in which the chance that a spell goes on falls by a factor of e."""
    broken, size = spell["lengths"], spell["row_trials"]
    by_ages = 1.0 - broken / spell["ages"] if broken else 0.0
    by_chance = (broken + 1.0) / (broken + spell["good_rows"] + 2.0)
    seen = max(-1.0 / math.log(max(by_ages, by_chance)), _LEAST_TRIALS / size)
    return float(seen * (1.0 + _FEW_TRIALS / (spell["rows"] * size)))


@inline
def forget(series: Record) -> None:
    """Drop the rewards that the level has yet to learn."""
    _clear(series["spell"])
    clear_waiting(series)


@inline
def _clear(spell: Record) -> None:
    spell["trials"] = spell["amount"] = spell["raw_amount"] = spell["length"] = 0.0


@subroutine
def pages(series: Record, experiment: Record) -> bool:
    """Whether the spell is too long for chance. If so, it becomes the run of the DEAD test."""
    spell = series["spell"]
    usual = _usual_length(spell)
    counted = spell["row_trials"] * max(series["grain"], 1.0)
    needed = threshold(series, experiment, DEAD, 1.0 / (usual * counted))
    seen = spell["good_rows"] + 1e-9
    if seen * math.log1p(spell["length"] / (seen * usual)) < needed:
        return False
    reward = spell["raw_amount"] / spell["trials"] * experiment["frame"]["unit"]
    reward += experiment["frame"]["zero"]
    trials, total = frame.counts(series, experiment["frame"], reward, spell["trials"])
    series["run_trials"][DEAD], series["run_total"][DEAD] = trials, total
    series["run_expected"][DEAD] = trials * series["expected"]
    series["run_began"][DEAD] = spell["began"]
    _end(spell, experiment["clock"]["now"])
    return True
