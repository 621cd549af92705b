"""Whether a level is confidently under its bar, and when that is over."""

import math

import numpy as np

from detector.compiled import Record, inline, kernel
from detector.divergence import kl
from streams.incidents import history
from streams.incidents.bar import (
    LEAST_FAILURES,
    TO_LEARN_A_CYCLE,
    bar_under,
    lowered,
    revise,
    shared_low,
)
from streams.incidents.dispersion import dispersion
from streams.incidents.tables import DAY, FALLEN, FINE, WEEK

# Evidence, as trials times kl. A detector has already found a change; this is about its size.
_TO_FALL = 3.0
_TO_FALL_IN_A_DIP = 7.0  # where the level comes near the bar every day, and chance has many tries
_TO_RECOVER = 1.0
_MOST_DISPERSION = 2.0  # that evidence is divided by; the bar takes care of the rest
# The statistic that rules out a false alarm of the detector, in one segment of one arm.
_SURE_CHANGE = 14.0
# Most false alarms are bursts that end before the segment's sum has this variance.
_BURST_VARIANCE = 25.0
# A first segment whose sum has this variance is no lucky start, and a slide is measured from it.
_WELL_KNOWN = 100.0
# How long history needs to take in a new level.
_SETTLING = 5 * DAY


@kernel
def turn(level: Record, change: Record, experiment: Record) -> None:
    """End the segment where the change started, and go on with what came after."""
    rules, age = experiment["rules"], experiment["timing"]["age"]
    trials, mean, fine = change["trials_before"], change["mean_before"], level["trouble"] != FALLEN
    length = (age - level["started"]) * trials / level["trials"]
    end = level["started"] + length
    if level["changes"] == 0:
        for day in range(len(level["lows"])):
            level["lows"][day] = np.nan
    # Until a whole day is known, the first segment is the usual one, unless another dwarfs it.
    if fine and trials > 9.0 * level["past_trials"]:
        level["usual"], level["bar"] = mean, bar_under(mean, rules)
        if age < DAY and trials * mean * (1.0 - mean) >= _WELL_KNOWN:
            level["best"] = mean
    history.remember(level, mean, end)
    learning = end - level["born"] < TO_LEARN_A_CYCLE
    if (fine or learning) and 2.0 * mean < level["typical"] + bar_under(level["typical"], rules):
        history.remember_dip(level, end)
    level["changes"] += 1
    level["past_trials"] += trials
    if fine:
        weight = max(trials / level["past_trials"], min(length / WEEK, 1.0))
        level["typical"] += weight * (mean - level["typical"])
    level["before"], level["before_trials"] = mean, trials
    level["started"], level["started_at"] = end, change["started_at"]
    level["trials"] = change["trials_after"]
    level["total"] = change["trials_after"] * change["mean_after"]
    revise(level, experiment)


@inline
def crossed(level: Record) -> bool:
    """Whether the mean is on the other side of the bar than its state says. Cheap, and rare."""
    under: bool = level["total"] < level["bar"] * level["trials"]
    fallen: bool = level["trouble"] == FALLEN
    return under != fallen


@kernel
def shortfall(level: Record, mean: float) -> float:
    """Return the evidence that the level is under `mean`: negative if it is above."""
    own = min(level["total"] / level["trials"], 1.0)
    return math.copysign(level["trials"] * kl(own, mean), mean - own)


@kernel
def is_under(level: Record, bar: float, experiment: Record, peers: int) -> bool:
    """Whether the level, which is one of `peers` that might have been, is confidently under."""
    dip = history.dips_at(level, experiment["timing"]["age"])
    needed = _TO_FALL_IN_A_DIP if dip else _TO_FALL
    needed *= min(dispersion(experiment["noise"]), _MOST_DISPERSION)
    return shortfall(level, bar) >= needed and not _may_be_false_alarm(level, peers)


@inline
def _may_be_false_alarm(level: Record, peers: int) -> bool:
    """A detector's delta is for one segment of one arm, and a cycle makes hundreds."""
    before, earlier, trials = level["before"], level["before_trials"], level["trials"]
    variance = trials * max(before * (1.0 - before), LEAST_FAILURES)
    if level["changes"] > 1 and variance >= _BURST_VARIANCE:
        return False
    mean = (earlier * before + level["total"]) / (earlier + trials)
    statistic: float = earlier * kl(before, mean) + abs(shortfall(level, mean))
    return statistic < _SURE_CHANGE + math.log(peers) + 2.0 * math.log(level["changes"])


@inline
def fall(level: Record, experiment: Record) -> None:
    level["trouble"], level["broken"] = FALLEN, experiment["timing"]["age"]


@inline
def settle(level: Record, experiment: Record) -> None:
    """Let history take in the level as it is now, without calling that a slide."""
    level["trouble"], level["settles"] = FINE, experiment["timing"]["age"] + _SETTLING


@kernel
def recover(level: Record, experiment: Record) -> bool:
    if -shortfall(level, level["bar"]) < _TO_RECOVER:
        return False
    settle(level, experiment)
    revise(level, experiment)
    return True


@kernel
def accept(level: Record, experiment: Record) -> bool:
    """Take a fallen level as the new normal, once it has long been poor without being broken."""
    rules, age = experiment["rules"], experiment["timing"]["age"]
    usual = min(
        level["usual"], shared_low(level, experiment, max(level["typical"], level["usual"]))
    )
    broken = lowered(usual, rules["broken_drop"], rules["broken_failure_factor"])
    if shortfall(level, broken) >= _TO_RECOVER:
        level["broken"] = age
    if age - level["broken"] < rules["accept_after_seconds"]:
        return False
    level["typical"] = min(level["total"] / level["trials"], level["usual"])
    for day in range(len(level["lows"])):
        level["lows"][day] = level["typical"]
    level["day"], level["unusual"] = math.floor(age / DAY), 0
    settle(level, experiment)
    revise(level, experiment)
    return True
