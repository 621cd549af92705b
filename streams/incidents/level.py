"""Whether a level is confidently and materially under its usual low, and when that is over."""

import math

import numpy as np

from detector.compiled import Record, inline, kernel
from detector.divergence import kl
from streams.incidents.tables import DAY, FALLEN, FINE
from streams.incidents.usual import bar_under, lowered, remember, revise

# Evidence, as trials times kl. A detector has already found a change; this is about its size.
_TO_FALL = 4.0
_TO_RECOVER = 1.0
# A detector's false alarms come early, while its threshold is still low. So a first change must
# reach this statistic too, plus the logarithm of the number of arms that could have raised one.
_FIRST_CHANGE = 14.0
# A level that someone was told of is no new slide, once history has had this long to take it in.
SETTLING = 5 * DAY


@kernel
def turn(level: Record, change: Record, rules: Record, age: float) -> None:
    """End the segment where the change started, and go on with what came after."""
    trials, mean = change["trials_before"], change["mean_before"]
    end = level["started"] + (age - level["started"]) * trials / level["trials"]
    if level["changes"] == 0:
        level["lows"][:] = np.nan
    # Until a whole day is known, the first segment is the usual one, unless another dwarfs it.
    if level["trouble"] != FALLEN and trials > 9.0 * level["past_trials"]:
        level["usual"], level["bar"] = mean, bar_under(mean, rules)
    remember(level, mean, end)
    level["changes"] += 1
    level["before"] = mean
    level["past_trials"] += trials
    level["past_total"] += trials * mean
    level["started"], level["started_at"] = end, change["started_at"]
    level["trials"] = change["trials_after"]
    level["total"] = change["trials_after"] * change["mean_after"]
    review(level, rules, age)


@inline
def review(level: Record, rules: Record, age: float) -> None:
    """Bring the bar up to date. That of a fallen level stays: it is what it must get back to."""
    if level["changes"] > 0 and level["trouble"] != FALLEN:
        revise(level, rules, age)


@inline
def crossed(level: Record) -> bool:
    """Whether the mean is on the other side of the bar than its state says. Cheap, and rare."""
    under: bool = level["total"] < level["bar"] * level["trials"]
    return under != (level["trouble"] == FALLEN)


@kernel
def judge(level: Record, age: float, arms: int) -> bool:
    """Change the state of a level that has `crossed`, if the evidence is enough."""
    evidence = _evidence(level, level["bar"])
    if level["trouble"] == FALLEN:
        if evidence < _TO_RECOVER:
            return False
        level["trouble"], level["settles"] = FINE, age + SETTLING
        return True
    if evidence < _TO_FALL:
        return False
    if level["changes"] == 1 and _first_statistic(level) < _FIRST_CHANGE + math.log(arms):
        return False
    level["trouble"], level["fell"], level["broken"] = FALLEN, level["started"], age
    return True


@kernel
def accept(level: Record, rules: Record, age: float) -> bool:
    """Take a fallen level as the new normal, once it has long been poor without being broken."""
    mean = level["total"] / level["trials"]
    broken = lowered(level["usual"], rules["broken_drop"], rules["broken_failure_factor"])
    if mean < broken and _evidence(level, broken) >= _TO_RECOVER:
        level["broken"] = age
    if age - level["broken"] < rules["accept_after_seconds"]:
        return False
    level["trouble"], level["settles"] = FINE, age + SETTLING
    level["lows"][:] = min(mean, level["usual"])
    level["day"], level["unusual"] = int(age // DAY), 0
    revise(level, rules, age)
    return True


@inline
def _evidence(level: Record, mean: float) -> float:
    evidence: float = level["trials"] * kl(min(level["total"] / level["trials"], 1.0), mean)
    return evidence


@inline
def _first_statistic(level: Record) -> float:
    """Return the detector's statistic for the one split so far, as it stands now."""
    past = level["past_trials"]
    mean = (level["past_total"] + level["total"]) / (past + level["trials"])
    statistic: float = past * kl(level["past_total"] / past, mean) + _evidence(level, mean)
    return statistic
