"""Runs of continuous rewards of which every one is bad: a test that needs no variance.

A few huge rewards make the variance so large that a CUSUM sees little. But while every reward is
past the bar of a broken arm, so is their mean. Such a run is a *spell*. Spells are about geometric
in length, so the evidence of one is its length over the usual, or less if few have been seen. The
usual length is the mean age of a spell at its rewards. Long ones dominate that, so it allows for
correlation too. Rows that are sums have the bar of a material fall, since each is a mean already.
Where they are seldom past it, three or four are enough.

A delay can be any size, so it waits until its spell has ended before the level may learn from it.
"""

import math

from detector.compiled import Record, inline, subroutine
from streams.incidents import frame
from streams.incidents.tables import DAY, DEAD, FINE
from streams.incidents.threshold import threshold
from streams.incidents.weight import LEAST_SPREAD, clear_waiting

_MEMORY = 30 * DAY
_LEAST_TRIALS = 2.0  # of a usual spell
_FEW_TRIALS = 300.0  # after which the usual length is still taken to be twice what was seen
_SIZE_ROWS = 5_000.0  # over which the usual size of a row is taken
_RARE, _FAR = 2.5, 5.0  # standard deviations
_SCATTER_DAYS = 2  # after which the scatter is known
_RECENCY = 4.0  # it rests mostly on the last of so many parts of the rows
# This share of amounts is over the typical one, a quantile that each row moves by a step.
_UNUSUAL, _FIRST_STEP, _LEAST_STEP = 0.2, 10.0, 0.002
_LONGEST = 20.0  # usual lengths: a longer spell is learned as one of these
# Rewards that come at once move a level by at most this part, as if it had so many more trials.
_MOST_MOVED, _PRIOR_TRIALS = 0.25, 20.0


@inline
def place_bar(spell: Record, experiment: Record, usual: float) -> None:
    """Set the bar for an hour in which the `usual` share is expected.

    Rare large earnings can lift the mean until its bar cuts through the typical rewards, and then
    spells grow long with no change. So the bar stays under those. If they are only a cost between
    sales, it goes over them once it is a gain. Past spells then say nothing of the next.
    """
    own, typical, single = experiment["frame"], spell["typical"], spell["row_trials"] <= 1.0
    spell["bar"] = frame.bad_bar(experiment, usual, single)
    if typical == 0.0:
        return
    over = own["zero"] + own["unit"] * typical < experiment["rules"]["zero"] < spell["bar"]
    if over != spell["over"]:
        spell["over"] = over
        forget_past(spell)
    if not over:
        spell["bar"] = frame.bad_bar(experiment, min(usual, typical / (1.0 + typical)), single)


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
        if reward != 0.0 and amount > 0.0:
            _follow_typical(spell, amount / trials)
    if reward < spell["bar"] and _stands_out(series, own, reward, trials):
        # Sales are further apart in a slow hour, and a small row more often has none.
        spell["length"] += min(arm["season"], 1.0) * min(trials / spell["row_trials"], 1.0)
        return
    if trials > 1.0 and series["expected"] > 0.0:
        _follow_scatter(spell, amount / trials, frame.amount_at(own, series["expected"]), trials)
    if own["unit"] < 0.0:
        _pass_on(arm, own, measure, float(spell["trials"]), spell["amount"])
    if own["unit"] < 0.0 or reward != 0.0:  # zeros pass as good only until the first sale
        spell["good_rows"] += 1.0
    _end(spell, now)


@inline
def _follow_typical(spell: Record, amount: float) -> None:
    typical = spell["typical"] or amount
    step = max(_FIRST_STEP / spell["rows"], _LEAST_STEP)
    lowest, highest = typical / (1.0 + _UNUSUAL * step), typical * (1.0 + (1.0 - _UNUSUAL) * step)
    spell["typical"] = min(max(amount, lowest), highest)


@inline
def _follow_scatter(spell: Record, amount: float, expected: float, trials: float) -> None:
    """Later rows count more, since the first had no season to expect."""
    most = _FAR**2 * spell["scatter"] + (LEAST_SPREAD * expected) ** 2 * trials
    square = min((amount - expected) ** 2 * trials, most, 1e30)
    step = max(_RECENCY / (spell["rows"] + _RECENCY), 1.0 / _SIZE_ROWS)
    spell["scatter"] += step * (square - spell["scatter"])


@inline
def _stands_out(series: Record, own: Record, reward: float, trials: float) -> bool:
    """A bad sum must also be rare or zero, so that a few in a row are evidence enough.

    The usual variance allows for correlation, and takes a cycle for that. But a row far outside
    the scatter around the expected is rare whatever the correlation.
    """
    if trials == 1.0 or series["expected"] == 0.0:
        return True
    amount, expected = frame.amount_of(own, reward), frame.amount_at(own, series["expected"])
    square = (amount - expected) ** 2 * trials
    far = series["day"] >= _SCATTER_DAYS and square > _FAR**2 * series["spell"]["scatter"]
    return bool(far or square > _RARE**2 * series["usual_variance"] or amount == 0.0)


@inline
def _pass_on(arm: Record, own: Record, measure: Record, trials: float, amount: float) -> None:
    """Add rewards, whose sum is `amount`, to those that the level has yet to learn."""
    series = arm["series"]
    level, waiting = series["level"], series["waiting"]
    expected = frame.amount_at(own, series["expected"]) if series["expected"] > 0.0 else 0.0
    if expected > 2.0 * frame.LEAST_AMOUNT:
        known = frame.trials_of(level, own) / series["weight"]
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
def forget_past(spell: Record) -> None:
    spell["good_rows"] = spell["lengths"] = spell["ages"] = 0.0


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
