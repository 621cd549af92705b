"""What an arm should earn now.

    odds of a reward = the arm's level x the season x (the other arms' residual) ^ loading

The level is learned over about a month, while the arm is not in trouble. The residual is how the
other arms have fared against their own expectation in the last hours. The loading is learned too:
near 1 where the arms share their bad days, and 0 where they do not.

Each ratio of odds is a Mantel-Haenszel estimate: successes and failures are summed, weighted by
what was expected of them. That is robust to any mix of arms, and needs no iteration.
"""

import math

from detector.compiled import Record, inline, subroutine
from streams.incidents import spell
from streams.incidents.clock import hour_of
from streams.incidents.tables import DAY, FALLEN, FINE, HIGHEST_MEAN, HOUR, OF_POOL
from streams.incidents.weight import clear_waiting, fade_wild, is_sure, learn_variance

_LEVEL_DAYS = 30.0
_LEAST_TRIALS = 20.0  # for a level to rest on
_RESIDUAL_SECONDS = 1.5 * HOUR
# The residual starts from so many successes and failures, and the loading from this variance.
_RESIDUAL_PRIOR, _LOADING_PRIOR = 3.0, 5.0
_MOST_LOADING = 1.3  # over 1, since the prior shrinks the residual
# Until the season has seen so many days, one outage can pass for a part of it.
_SURE_DAYS = 3
_ROUGHLY = 1.0  # a level is known roughly if a change by this part of it could be told


@subroutine
def refresh(arm: Record, experiment: Record, time: float) -> None:
    """Work out what to expect of the arm's next rewards."""
    series, pool, hour = arm["series"], experiment["pool"], hour_of(experiment["clock"], time)
    season, low = float(experiment["season"][hour]), float(experiment["season_low"][hour])
    in_incident = series["state"] == FALLEN or series["recovering"]
    if experiment["days"] == 0:
        low = _first_day_low(experiment, hour)
    elif in_incident and series["began_on_day"] < min(_SURE_DAYS, experiment["days"]):
        season, low = max(season, 1.0), max(low, 1.0)  # or the trouble would excuse itself
    level, own = level_of(series, pool), series["level"]
    error = math.sqrt(1.0 / (own["successes"] + 0.5) + 1.0 / (own["failures"] + 0.5))
    baseline = level * low * math.exp(-error)
    arm["season"], arm["pool_baseline"] = season, mean_of(level * low)
    series["expected"], series["baseline"] = mean_of(level * season), mean_of(baseline)
    if series["weight"]:
        spell.place_bar(series["spell"], experiment, arm["pool_baseline"])
        # The pool sums the luck of many arms, and the lucky ones also seem to vary least.
        arm["pool_baseline"] = mean_of(level * low * math.exp(-(error**2) / 2.0))

    _fade(series, experiment["clock"]["now"])
    _fade(pool, experiment["clock"]["now"])
    successes = pool["residual"]["successes"] - series["residual"]["successes"]
    failures = pool["residual"]["failures"] - series["residual"]["failures"]
    ratio = (max(successes, 0.0) + _RESIDUAL_PRIOR) / (max(failures, 0.0) + _RESIDUAL_PRIOR)
    # Where arms have no shared spells, a rise of the others is their own, and asks nothing of this.
    arm["others"] = math.log(ratio if experiment["usual_surprise"][OF_POOL] else min(ratio, 1.0))
    arm["given_others"] = mean_of(baseline * _shared_factor(arm, experiment))


@inline
def level_of(series: Record, pool: Record) -> float:
    """Return the odds that are usual for a series, in an average hour.

    An arm's few rewards may have been lucky, so they are drawn toward the pool's. Never upward,
    since an arm may simply be poor. Continuous rewards are not, as the pool's are no plain mean.
    """
    own, prior = series["level"], pool["level"]
    if series["weight"] and not series["is_pool"]:
        return float(own["successes"] / (own["failures"] + 1e-9 * series["weight"]))
    overall = (prior["successes"] + 0.5) / (prior["failures"] + 0.5)
    successes = own["successes"] + 0.5 * max(overall, 1.0)
    failures = own["failures"] + 0.5 * max(1.0 / overall, 1.0)
    return float(min(successes / failures, own["successes"] / (own["failures"] + 1e-9)))


@inline
def mean_of(odds: float) -> float:
    return min(odds / (1.0 + odds), HIGHEST_MEAN)


@inline
def _shared_factor(arm: Record, experiment: Record) -> float:
    sums = experiment["loading"]
    loading = min(sums["covariance"] / (sums["variance"] + _LOADING_PRIOR), _MOST_LOADING)
    return math.exp(loading * arm["others"]) if loading > 0.0 else 1.0


@inline
def _first_day_low(experiment: Record, hour: int) -> float:
    """If there is a daily cycle, the first day ends where it began."""
    today, level = experiment["today"], experiment["pool"]["level"]
    if hour < 20:
        return 1.0
    successes = today["hour_total"][0] + 0.5
    failures = today["hour_trials"][0] - today["hour_total"][0] + 0.5
    at_best = successes / failures * math.exp(2.0 * math.sqrt(1.0 / successes + 1.0 / failures))
    return float(min(at_best * (level["failures"] + 0.5) / (level["successes"] + 0.5), 1.0))


@inline
def _fade(series: Record, now: float) -> None:
    if now != series["residual_at"]:
        _scale(series["residual"], math.exp(-abs(now - series["residual_at"]) / _RESIDUAL_SECONDS))
        series["residual_at"] = now


@inline
def learn(arm: Record, experiment: Record, time: float, held: bool) -> None:
    """Take the arm's block, which was expected as `refresh` left it. A `held` level is kept."""
    series, pool, today = arm["series"], experiment["pool"], experiment["today"]
    trials, successes = series["block"]["trials"], series["block"]["total"]
    failures, expected, season = trials - successes, series["expected"], arm["season"]
    level = expected / (1.0 - expected) / season
    healthy = series["state"] == FINE and not series["recovering"] and pool["state"] == FINE
    hour = hour_of(experiment["clock"], time)
    elapsed = min(abs(experiment["clock"]["now"] - series["judged_at"]), DAY)
    if series["wild"] > 0.0:
        fade_wild(series, elapsed)
    # If a dip does not come, the level would rise by as much as the season is wrong.
    known = series["level"]["successes"] + series["level"]["failures"] >= _LEAST_TRIALS
    healthy = healthy and not (known and experiment["in_dip"][hour])
    if healthy and not held:
        if series["weight"]:
            learn_variance(series, experiment["frame"])
            gained = series["waiting"]["successes"] * series["weight"]
            lost = series["waiting"]["failures"] * series["weight"]
        else:
            weight = (1.0 + level) / (1.0 + level * season)
            gained, lost = successes * weight, failures * weight * season
        _scale(series["level"], 1.0 - elapsed / (_LEVEL_DAYS * DAY))
        _add(series["level"], gained, lost)
        if not arm["muted"]:
            _add(pool["level"], gained, lost)
    # Held rewards are learned later. To drop them would leave a level of the good spells alone.
    if series["weight"] and not (healthy and held):
        clear_waiting(series)
    if arm["muted"]:
        return

    if series["state"] == FINE and expected > 0.0:
        _add(series["residual"], successes * (1.0 - expected), failures * expected)
        _add(pool["residual"], successes * (1.0 - expected), failures * expected)
        if arm["others"] != 0.0:  # one Newton step of a logistic regression, for each block
            shared = _shared_factor(arm, experiment)
            mean, loading = mean_of(level * season * shared), experiment["loading"]
            variance = trials * mean * (1.0 - mean)
            surplus = successes - trials * mean + variance * math.log(shared)
            loading["covariance"] += surplus * arm["others"]
            loading["variance"] += variance * arm["others"] ** 2

    today["trials"] += trials
    today["hour_trials"][hour] += trials
    today["hour_total"][hour] += successes
    # Nothing under the floor is part of a daily cycle, and nor is a trouble of more than a day.
    passing = not series["under_floor"] and experiment["clock"]["now"] - series["began"] < DAY
    if mean_of(level) >= experiment["rules"]["floor"] and (series["state"] != FALLEN or passing):
        level = level if experiment["days"] else _first_day_level(series, level)
        weight = 1.0 / (1.0 + level * season) if level > 0.0 else 0.0
        today["hour_successes"][hour] += successes * weight
        today["hour_failures"][hour] += failures * weight * level
        _add(today["overall"], successes * weight, failures * weight * level * season)
        if healthy:
            _add(today["healthy"], successes * weight, failures * weight * level * season)
    if series["weight"] and experiment["days"] == 0:
        _follow_weight(series, today, arm["traffic"]["rows"] / experiment["traffic"]["rows"])


@inline
def _first_day_level(series: Record, level: float) -> float:
    """A level follows the first day's cycle, so the day is set against one that stands still.

    Continuous arms need one each, or a shift in their weights would look like a cycle.
    """
    if series["weight"] == 0.0:
        return 1.0
    if series["day_level"] == 0.0 and is_sure(series, _ROUGHLY):
        series["day_level"] = level
    return float(series["day_level"] or level)


@subroutine
def _follow_weight(series: Record, today: Record, share: float) -> None:
    """Discount the first day's sums when an arm with this share of them shows a heavy tail.

    Otherwise the calm before its first large reward would outweigh the rest of the day. The weight
    of other rewards falls only for a while, after each change, and that is no reason to.
    """
    if series["heavy"] and series["weight"] < series["day_weight"] / 2.0:
        factor = (series["weight"] / series["day_weight"]) ** share
        _scale(today["overall"], factor)
        _scale(today["healthy"], factor)
        for hour in range(24):
            today["hour_successes"][hour] *= factor
            today["hour_failures"][hour] *= factor
        series["day_weight"] = series["weight"]


@inline
def end_day(experiment: Record) -> None:
    fading, loading = 1.0 - 1.0 / _LEVEL_DAYS, experiment["loading"]
    _scale(experiment["pool"]["level"], fading)
    loading["covariance"] *= fading
    loading["variance"] *= fading


@inline
def set_aside(series: Record, pool: Record) -> None:
    """An arm in trouble must not excuse the others."""
    own = series["residual"]
    _add(pool["residual"], -own["successes"], -own["failures"])
    _scale(own, 0.0)


@inline
def accept(series: Record, trouble: Record) -> None:
    """Lower a level by as much as some rewards fell short of their expectation."""
    trials, total, expected = trouble["trials"], trouble["total"], trouble["expected"]
    ratio = (total + 0.5) * (trials - expected + 0.5) / ((trials - total + 0.5) * (expected + 0.5))
    level, ratio = series["level"], math.sqrt(min(ratio, 1.0))
    # The new level rests on these rewards alone, so that it soon follows a further drift.
    kept = min(trials / (level["successes"] + level["failures"] + 1e-9), 1.0)
    level["successes"] *= kept * ratio
    level["failures"] *= kept / ratio


@inline
def leave_floor(series: Record, experiment: Record) -> None:
    """A level under the floor was learned in the trouble that has ended, so it starts afresh."""
    series["under_floor"] = False
    if mean_of(level_of(series, experiment["pool"])) < experiment["rules"]["floor"]:
        _scale(series["level"], 0.0)
        series["day_level"] = 0.0
        spell.forget_past(series["spell"])


@inline
def _add(odds: Record, successes: float, failures: float) -> None:
    odds["successes"] += successes
    odds["failures"] += failures


@inline
def _scale(odds: Record, factor: float) -> None:
    odds["successes"] *= factor
    odds["failures"] *= factor
