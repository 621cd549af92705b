"""All of an experiment's rewards as one level, for arms too sparse to show a fall alone.

The pool also falls when traffic moves to poorer arms. So each event adds its arm's own mean to what
the traffic was expected to earn, and the bar moves down as far as that expectation does.
"""

import math

from detector import glr
from detector.compiled import Record, Table, inline, kernel
from streams.incidents.level import crossed, judge, turn
from streams.incidents.tables import FALLEN
from streams.incidents.usual import bar_under

# The pool's detector takes so many rows as one step, which makes it nearly free.
BLOCK = 16
# An arm with more of the traffic than this shows a fall soon enough, and under its own name.
_TOP_SHARE = 0.4


@inline
def add(experiment: Record, level: Record, trials: float, total: float) -> None:
    """Take a row, before the `level` of its arm does."""
    experiment["block_trials"] += trials
    experiment["block_total"] += total
    known = level["trials"] > 0.0
    experiment["expected"] += trials * level["total"] / level["trials"] if known else total


@inline
def step(experiment: Record, detector: Record, hull: Table, slot: int, change: Record) -> bool:
    """End a block. Return whether the pool has fallen or recovered."""
    pool, trials, total = experiment["pool"], experiment["block_trials"], experiment["block_total"]
    if trials == 0.0:
        return False
    pool["trials"] += trials
    pool["total"] += total
    # The detector hands back the "time" at which a change started. Here that is the expectation.
    if glr.step(detector, hull, slot, trials, total, experiment["expected_at_block"]):
        glr.split(detector, hull, slot, change)
        experiment["expected_at_change"], change["started_at"] = change["started_at"], math.nan
        turn(pool, change, experiment["rules"], experiment["timing"]["age"])
    experiment["block_trials"] = experiment["block_total"] = 0.0
    experiment["expected_at_block"] = experiment["expected"]
    return crossed(pool) and _judge(experiment)


@kernel
def _judge(experiment: Record) -> bool:
    pool, rules, age = experiment["pool"], experiment["rules"], experiment["timing"]["age"]
    if pool["trouble"] == FALLEN:
        return judge(pool, age, 1)
    expected = (experiment["expected"] - experiment["expected_at_change"]) / pool["trials"]
    typical = max(pool["past_total"] / pool["past_trials"], pool["usual"])
    usual = _moved(pool["usual"], typical, min(expected, typical))
    bar, own_bar = bar_under(usual, rules), pool["bar"]
    if experiment["top_share"] <= _TOP_SHARE and rules["enabled"]:
        pool["bar"] = min(bar, own_bar)
        if crossed(pool) and judge(pool, age, 1):
            return True
    pool["bar"] = own_bar
    return False


@inline
def _moved(mean: float, start: float, end: float) -> float:
    """Multiply the odds of `mean`, which is at most `start`, by what takes `start` to `end`."""
    if mean >= start:
        return end
    successes, failures = mean * end * (1.0 - start), (1.0 - mean) * (1.0 - end) * start
    return successes / (successes + failures) if successes > 0.0 else 0.0
