"""The state machine of an arm's rewards, or the pool's.

    fine --- evidence of a fall ---> fallen --- evidence of a recovery, or acceptance ---> fine

A fallen series may also worsen. Nothing else ends a trouble: neither time nor a lack of rewards.
"""

import math

from detector.compiled import Record, inline, subroutine
from detector.divergence import kl
from streams.incidents import evidence, frame, spell, threshold
from streams.incidents.tables import (
    ACCEPTED,
    CLEAR,
    DEAD,
    FALLEN,
    FELL,
    FINE,
    FLOOR,
    RECOVERED,
    WORSENED,
)

NOTHING = -1
# In nats. Chance has more tries in a long trouble, so the margin is over the logarithm of those.
_LEAST_TO_RECOVER, _RECOVERY_MARGIN = 5.0, 3.0
_KEPT_TRIALS = 10.0


@subroutine
def judge(series: Record, experiment: Record, watched: bool) -> int:
    """Take the series' block. Return the kind of notice that it calls for, or `NOTHING`."""
    mean = series["block_baseline"] / series["block"]["trials"]
    # A trouble is a surprise only on the day that it begins.
    surprising = series["state"] == FINE or series["began_on_day"] == experiment["days"]
    test = evidence.weigh(series, experiment, mean, surprising and watched)
    if series["state"] == FALLEN:
        if not series["under_floor"] and evidence.is_under_floor(series, experiment):
            _start(series, experiment, FLOOR)
            return WORSENED
        return _follow(series, experiment, mean)
    if series["recovering"]:
        _add(series["rebound"], series["block"], 1.0)
    if not watched or series["state"] != FINE:
        return NOTHING
    if test < 0 and series["spell"]["length"] > 0.0 and spell.pages(series, experiment):
        test = DEAD
    if test < 0:
        return NOTHING
    fall(series, experiment, test)
    return FELL


@subroutine
def fall(series: Record, experiment: Record, test: int) -> None:
    if not series["recovering"]:  # a relapse goes on with the figures of the trouble before
        _start(series, experiment, test)
        series["began_on_day"] = experiment["days"]
    series["cost"] += frame.cost(
        series, experiment, series["run_expected"][test] - series["run_total"][test]
    )
    series["state"], series["recovering"] = FALLEN, False
    series["recovery"] = series["worsening"] = 0.0
    threshold.note_page(experiment)


@subroutine
def _start(series: Record, experiment: Record, test: int) -> None:
    """Take a test's run as the figures of the trouble."""
    trouble = series["trouble"]
    trouble["trials"], trouble["total"] = series["run_trials"][test], series["run_total"][test]
    trouble["expected"], series["depth"] = series["run_expected"][test], math.nan
    series["began"], series["test"], series["overdue"] = series["run_began"][test], test, False
    series["reviewed_at"] = experiment["clock"]["now"]
    floor = experiment["rules"]["floor"] * trouble["trials"]
    series["under_floor"] = test == FLOOR or trouble["total"] < floor


@subroutine
def _follow(series: Record, experiment: Record, mean: float) -> int:
    block, trouble, rebound = series["block"], series["trouble"], series["rebound"]
    now, rules = experiment["clock"]["now"], experiment["rules"]
    series["cost"] += frame.cost(series, experiment, block["expected"] - block["total"])
    if series["worsening"] == 0.0:
        _clear(series["worse"])
        series["worse_began"] = now
    _add(series["worse"], block, 1.0)
    if evidence.is_much_worse(series, experiment, part_left(trouble) * mean):
        _clear(trouble)
        _add(trouble, series["worse"], 1.0)
        series["began"], series["depth"] = series["worse_began"], math.nan
        series["under_floor"] = trouble["total"] < rules["floor"] * trouble["trials"]
        series["recovery"] = series["worsening"] = 0.0
        series["reviewed_at"] = now
        return WORSENED
    _add(trouble, block, 1.0)

    if _has_recovered(series, experiment):
        if trouble["trials"] > rebound["trials"]:
            _add(trouble, rebound, -1.0)
        end(series)
        series["recovering"] = True
        return RECOVERED
    return (
        _review(series, experiment)
        if now - series["reviewed_at"] >= rules["accept_after_seconds"]
        else NOTHING
    )


@inline
def _review(series: Record, experiment: Record) -> int:
    """Accept a long trouble as the new normal, unless it is too deep for that."""
    trouble, rules = series["trouble"], experiment["rules"]
    if series["recovery"] > 0.0:  # a sparse arm takes days to show that it is back
        return NOTHING
    expected = trouble["expected"] / trouble["trials"]
    broken = frame.bar_under(experiment, expected, True)
    if trouble["total"] / trouble["trials"] > max(broken, rules["floor"]):
        end(series)
        return ACCEPTED
    series["reviewed_at"] = experiment["clock"]["now"]
    # The next review is to be of the rewards until then, so little of these is kept.
    _add(trouble, trouble, min(_KEPT_TRIALS / trouble["trials"], 1.0) - 1.0)
    return NOTHING


@inline
def _has_recovered(series: Record, experiment: Record) -> bool:
    """Add the block to a CUSUM for the usual mean, against one that is still fallen.

    The other arms excuse nothing here, so that a recovery is one in plain figures too.
    """
    block, rebound, trouble = series["block"], series["rebound"], series["trouble"]
    rules = experiment["rules"]
    usual = max(
        series["baseline"], evidence.least_alive(series, experiment), evidence.over_floor(rules)
    )
    if usual == 0.0:
        return False
    if series["recovery"] == 0.0:
        _clear(rebound)
    _add(rebound, block, 1.0)
    bar, expected = evidence.bar_under(usual, experiment), trouble["expected"] - rebound["expected"]
    expected = max(expected, rules["floor"] * (trouble["trials"] - rebound["trials"]))
    left = (trouble["total"] - rebound["total"]) / (expected + 1e-9)
    # Against a deep trouble's own mean, a few late successes would be a recovery.
    low = min(max(left * usual, evidence.fallen(usual, experiment, CLEAR)), bar)
    step = evidence.log_ratio(block["trials"], block["total"], usual, low)
    step *= frame.tempering(series, experiment, usual, low)
    series["recovery"] = max(series["recovery"] + step, 0.0)
    tries = math.log1p(trouble["trials"] * kl(usual, low))
    if series["recovery"] < max(_LEAST_TO_RECOVER, tries + _RECOVERY_MARGIN):
        return False
    series["recovery"] = 0.0
    if math.isnan(series["depth"]):
        earlier = max(trouble["trials"] - rebound["trials"], 1.0)
        series["depth"] = (trouble["total"] - rebound["total"]) / earlier
    # Being just over the bar would not last, so it takes half of the way back.
    return bool(rebound["total"] >= max((bar + usual) / 2.0, rules["floor"]) * rebound["trials"])


@inline
def end(series: Record) -> None:
    series["state"] = FINE
    evidence.discount(series, 0.0)


@inline
def part_left(counts: Record) -> float:
    """Return the part of the expected successes that came."""
    return float(min(counts["total"] / (counts["expected"] + 1e-9), 1.0))


@inline
def is_watched(arm: Record, experiment: Record) -> bool:
    return bool(experiment["rules"]["enabled"] and not arm["muted"])


@inline
def _clear(counts: Record) -> None:
    counts["trials"] = counts["total"] = counts["expected"] = 0.0


@inline
def _add(counts: Record, other: Record, weight: float) -> None:
    counts["trials"] += weight * other["trials"]
    counts["total"] += weight * other["total"]
    counts["expected"] += weight * other["expected"]
