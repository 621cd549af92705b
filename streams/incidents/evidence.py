"""The test of rewards against their expectation: Page's CUSUM, for each of five falls.

A CUSUM sums the log-likelihood ratio of a fallen mean against the usual one, and starts again
whenever the sum is negative. The ratio is that of coins. Other rewards come as the counts that
their `frame` makes of them, so a smaller variance enters as more trials.
"""

import math

from detector.compiled import Record, inline, subroutine
from detector.divergence import kl
from streams.incidents import frame, weight
from streams.incidents.expectation import level_of, mean_of
from streams.incidents.tables import CLEAR, DEAD, FLOOR, HALF, HIGHEST_MEAN, SLIGHT, TESTS
from streams.incidents.threshold import end_own_day, note_surprise, threshold

_DEAD, _MUCH_WORSE = 1e-4, 0.3  # the parts of the usual successes that these tests look for
# Whatever the other arms do, the dead test expects this part of an arm's baseline. Whatever its
# season has learned, it expects this part of its level.
_OF_BASELINE, _OF_LEVEL = 0.85, 0.25
_FEW_SUCCESSES = 10.0  # with fewer, the level that counts for that is at least the pool's
# In nats. No threshold is under the first, and the second is for a fall in plain figures.
_WORTH_A_LOOK, _PLAIN_FALL = 5.0, 6.0
_DOUBT = 1.0  # nats


@inline
def bar_under(mean: float, experiment: Record) -> float:
    return frame.bar_under(experiment, mean, False)


@inline
def fallen(mean: float, experiment: Record, test: int) -> float:
    """Return the mean that the SLIGHT, CLEAR or HALF test looks for."""
    # A CUSUM grows under the midpoint of its two log-odds, so that is put at the material fall.
    bar = bar_under(mean, experiment)
    slight = bar**2 * (1.0 - mean) / (bar**2 * (1.0 - mean) + (1.0 - bar) ** 2 * mean)
    half = min(0.5 * mean, slight)
    if test == CLEAR:
        return 1.0 - math.sqrt((1.0 - slight) * (1.0 - half))
    return slight if test == SLIGHT else half


@inline
def least_alive(series: Record, experiment: Record) -> float:
    """Return a mean that is expected of a series whatever its history and the other arms."""
    pool, floor = experiment["pool"], experiment["rules"]["floor"]
    level = level_of(series, pool)
    # It may have been dead almost from the start. But continuous rewards may simply be small.
    successes, framed = series["level"]["successes"], experiment["frame"]["unit"] != 0.0
    only_zeros = successes + series["block"]["total"] == 0.0 and experiment["frame"]["unit"] > 0.0
    if only_zeros if framed else successes < _FEW_SUCCESSES:
        level = max(level, level_of(pool, pool))
    return float(max(_OF_BASELINE * series["baseline"], _OF_LEVEL * mean_of(level), floor))


@inline
def over_floor(rules: Record) -> float:
    return float(rules["floor"] / (rules["floor"] + (1.0 - rules["floor"]) / rules["floor_odds"]))


@inline
def _latest_level(series: Record) -> float:
    """A series learns nothing while it is recovering, so then its rebound stands in."""
    rebound = series["rebound"]
    if series["recovering"] and rebound["trials"] > 0.0:
        return float(rebound["total"] / rebound["trials"])
    return float(series["expected"])


@inline
def hypotheses(series: Record, experiment: Record, mean: float, test: int) -> tuple[float, float]:
    """Return the usual and the fallen mean of a test. Both are 0 if it does not apply."""
    rules = experiment["rules"]
    if test == FLOOR:
        under = rules["floor"] / (rules["floor"] + (1.0 - rules["floor"]) * rules["floor_odds"])
        # Continuous rewards can be any number of those steps under it, as their level tells.
        level = _latest_level(series) if series["weight"] else 0.0
        return over_floor(rules), level if 0.0 < level < under else under
    if test == DEAD:
        mean = max(mean, least_alive(series, experiment))
        return mean, _DEAD * mean
    return mean, fallen(mean, experiment, test) if mean > 0.0 else 0.0


@inline
def log_ratio(trials: float, total: float, mean: float, other: float) -> float:
    """Return the evidence for `mean` against `other`."""
    ratio = total * math.log(mean / other) if total > 0.0 else 0.0
    failures = trials - total
    return ratio + failures * math.log((1.0 - mean) / (1.0 - other)) if failures > 0.0 else ratio


@subroutine
def weigh(series: Record, experiment: Record, mean: float, surprising: bool) -> int:
    """Add the block to each CUSUM. Return the strongest test that is past its threshold, or -1.

    Only evidence that is `surprising` counts toward the day's surprise.
    """
    if series["day"] != experiment["days"]:
        end_own_day(series, experiment)
    trials, total, found = series["block"]["trials"], series["block"]["total"], -1
    for test in range(DEAD if _awaits_a_sale(experiment) else TESTS):
        usual, low = hypotheses(series, experiment, mean, test)
        before = series["evidence"][test]
        if low == 0.0 or (before == 0.0 and total >= trials * usual):
            continue
        step = log_ratio(trials, total, low, usual) * frame.tempering(
            series, experiment, usual, low
        )
        evidence = max(before + step, 0.0)
        series["evidence"][test] = evidence
        series["carried"][test] = min(series["carried"][test], evidence)
        _extend_run(series, test, before == 0.0, experiment["clock"]["now"])
        if evidence < _WORTH_A_LOOK:
            continue
        divergence = kl(low, usual)
        if surprising:
            note_surprise(series, experiment, test, divergence)
        if evidence >= threshold(series, experiment, test, divergence):
            strongest_yet = found < 0 or evidence > series["evidence"][found]
            count, sum = series["run_trials"][test], series["run_total"][test]
            plain = is_plain_fall(count, sum, series["run_expected"][test], experiment)
            if strongest_yet and (test >= DEAD or plain):
                found = test
    return found


@inline
def _awaits_a_sale(experiment: Record) -> bool:
    """Earnings with no range may be rare and large, so a start without any is under no floor."""
    rules, own = experiment["rules"], experiment["frame"]
    if rules["bounded"] or rules["lower_is_better"]:
        return False
    early = experiment["traffic"]["trials"] < weight.FIRST_TRIALS
    return bool(early and own["gains"] <= own["losses"])


@inline
def _extend_run(series: Record, test: int, new: bool, now: float) -> None:
    if new:
        series["run_trials"][test] = series["run_total"][test] = series["run_expected"][test] = 0.0
        series["run_began"][test] = now
    series["run_trials"][test] += series["block"]["trials"]
    series["run_total"][test] += series["block"]["total"]
    series["run_expected"][test] += series["block"]["expected"]


@inline
def is_plain_fall(trials: float, total: float, expected: float, experiment: Record) -> bool:
    """Whether a run is under its own expectation, and not only behind arms that have risen."""
    mean, expected = total / trials, min(expected / trials, HIGHEST_MEAN)
    return bool(
        mean < bar_under(expected, experiment) and trials * kl(mean, expected) >= _PLAIN_FALL
    )


@inline
def is_much_worse(series: Record, experiment: Record, mean: float) -> bool:
    """Add the block to the CUSUM of a fall from a trouble's `mean`. Return whether that pages."""
    block, low = series["block"], _MUCH_WORSE * mean
    step = log_ratio(block["trials"], block["total"], low, mean) if mean > 0.0 else -math.inf
    step *= frame.tempering(series, experiment, mean, low) if mean > 0.0 else 1.0
    series["worsening"] = max(series["worsening"] + step, 0.0)
    if series["worsening"] < _WORTH_A_LOOK:
        return False
    return bool(series["worsening"] >= threshold(series, experiment, DEAD, kl(low, mean)))


@inline
def is_under_floor(series: Record, experiment: Record) -> bool:
    usual, low = hypotheses(series, experiment, 0.0, FLOOR)
    needed = threshold(series, experiment, FLOOR, kl(low, usual)) if low > 0.0 else math.inf
    return bool(series["evidence"][FLOOR] >= needed)


@inline
def pages_at(series: Record, experiment: Record, mean: float, trials: float) -> float:
    """Return the highest mean at which so many trials can be expected to page, or NaN."""
    highest, bar = -1.0, bar_under(series["expected"], experiment)
    for test in range(TESTS):
        usual, low = hypotheses(series, experiment, mean, test)
        if low > 0.0:
            needed = threshold(series, experiment, test, kl(low, usual)) / trials
            needed /= series["grain"] * frame.tempering(series, experiment, usual, low)
            success, failure = math.log(low / usual), math.log((1.0 - low) / (1.0 - usual))
            own = (failure - needed) / (failure - success)
            highest = max(highest, own if test >= DEAD else min(own, bar))
    return highest if highest >= 0.0 else math.nan


@inline
def strongest(series: Record) -> float:
    evidence = 0.0
    for test in range(TESTS):
        evidence = max(evidence, series["evidence"][test])
    return evidence


@inline
def holds_level(series: Record, experiment: Record) -> bool:
    """Whether continuous rewards must wait, since they could move the level so far that none pages.

    Some evidence of a fall is reason enough, unless the level may be wrong by as much.
    """
    if series["weight"] == 0.0 or series["shifted"] or strongest(series) < _DOUBT:
        return bool(series["shifted"])
    expected = series["expected"]
    bar = bar_under(expected, experiment)
    gap = expected * (1.0 - bar) / (bar * (1.0 - expected)) - 1.0  # as a ratio of odds
    return weight.is_sure(series, max(gap, 0.5) if series["evidence"][HALF] >= _DOUBT else gap)


@inline
def discount(series: Record, factor: float) -> None:
    for test in range(TESTS):
        series["evidence"][test] *= factor
