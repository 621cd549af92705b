"""All of an experiment's rewards as one level, for arms too sparse to show a fall alone.

The pool also falls when traffic moves to poorer arms. So each event adds its arm's own mean to what
the traffic was expected to earn, and the bar moves down as far as that expectation does.
"""

import math

from detector import glr
from detector.compiled import Record, Table, inline, kernel
from streams.incidents import dispersion
from streams.incidents.bar import bar_under, moved
from streams.incidents.level import crossed, fall, is_under, recover, settle, shortfall, turn
from streams.incidents.tables import FALLEN

# The pool's detector takes so many rows as one step, which makes it nearly free.
BLOCK = 16
# An arm with more of the traffic than this shows a fall soon enough, and under its own name.
_TOP_SHARE = 0.4
# A shift of traffic sets the detector off, so the rest of the fall needs evidence of its own.
_UNEXPLAINED = 12.0


@inline
def add(experiment: Record, level: Record, trials: float, total: float) -> None:
    """Take a row, before the `level` of its arm does."""
    experiment["block_trials"] += trials
    experiment["block_total"] += total
    known = level["trials"]
    forecast = expected = trials * level["total"] / known if known > 0.0 else total
    # A fallen arm has its own incident, and the pool is not to report it again.
    if level["changes"] > 0 and level["trouble"] != FALLEN:
        past = level["past_trials"]
        expected = trials * (level["typical"] * past + level["total"]) / (past + known)
    experiment["block_forecast"] += forecast
    experiment["expected"] += expected


@inline
def step(experiment: Record, detector: Record, hull: Table, slot: int, change: Record) -> bool:
    """End a block. Return whether the pool has fallen or recovered."""
    pool, trials, total = experiment["pool"], experiment["block_trials"], experiment["block_total"]
    if trials == 0.0:
        return False
    if pool["trouble"] != FALLEN:
        dispersion.measure(experiment["noise"], trials, total, experiment["block_forecast"])
    pool["trials"] += trials
    pool["total"] += total
    # The detector hands back the "time" at which a change started. Here that is the expectation.
    if glr.step(detector, hull, slot, trials, total, experiment["expected_at_block"]):
        glr.split(detector, hull, slot, change)
        experiment["expected_at_change"], change["started_at"] = change["started_at"], math.nan
        turn(pool, change, experiment)
    experiment["block_trials"] = experiment["block_total"] = experiment["block_forecast"] = 0.0
    experiment["expected_at_block"] = experiment["expected"]
    return crossed(pool) and _judge(experiment)


@kernel
def _judge(experiment: Record) -> bool:
    pool, rules = experiment["pool"], experiment["rules"]
    if pool["trouble"] == FALLEN:
        return recover(pool, experiment)
    expected = (experiment["expected"] - experiment["expected_at_change"]) / pool["trials"]
    usual = moved(pool["usual"], max(pool["typical"], pool["usual"]), expected)
    bar = min(bar_under(usual, rules), pool["bar"])
    if pool["total"] >= bar * pool["trials"]:  # the mix of arms explains it
        settle(pool, experiment)
        return False
    if not rules["enabled"] or experiment["top_share"] > _TOP_SHARE:
        return False
    if shortfall(pool, usual) < _UNEXPLAINED or not is_under(pool, bar, experiment, 1):
        return False
    pool["bar"] = bar
    fall(pool, experiment)
    return True
