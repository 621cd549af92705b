"""A circuit breaker for each arm, on its outcomes as they arrive.

Arrivals are no fair sample, since how late an outcome comes depends on what it is. But among
those that are *equally late* they are, however the traffic shifts. So each arm learns its usual
mean for each bin of lateness, and a CUSUM tests each arrival against the mean of its bin. It takes
the arm's overall mean if that is lower: where successes are rare and only they are prompt, the
clock stands still between them, and failures seem prompt in bursts.

    closed --- evidence of a fall ---> open --- a rebound, once that has settled ---> closed

A *run* is the outcomes since the evidence was last zero. Slow outcomes of earlier decisions do
not count, so that they can neither hide a fall nor pass for a rebound. While the breaker is open,
a second CUSUM tests the usual mean against the run's.
"""

import math

import numpy as np

from detector.compiled import Record, inline, subroutine

_LATENESS_EDGES = (0.0, 0.05, 0.25, 1.0, 4.0, 16.0, 64.0)  # seconds
_BINS = len(_LATENESS_EDGES) + 1
_MEMORY = 16_000.0  # trials of a bin, after which it is halved
_FALL = 0.4  # the factor on the odds that the first CUSUM looks for
# The second takes the fallen mean to be at least this part of the usual one. Against a lower one,
# a lucky success or two would be a rebound.
_LEAST_LEFT = 0.15
_LEAST_TO_OPEN = 8.0  # nats
_FIRST_SIGN = 4.0  # nats of a rebound
# To close. The policy needs so many trials of the rebound to take the arm back by itself.
_REBOUND_NATS, _REBOUND_TRIALS = 10.0, 1_000.0
_LONGEST_RUN = 3_000.0  # trials, after which the fallen mean is the usual one

_COUNTS = np.dtype([("trials", "f4"), ("total", "f4")])
BREAKER = np.dtype(
    [
        ("evidence", "f4"),
        ("told", "f4"),  # the evidence that the incident watch was last shown
        ("run_after", "f8"),  # the decision after which the run starts
        ("paused_to", "f8"),  # while it is open, outcomes until this time are passed over
        # A page's figures leave out more: all decisions up to the newest at the run's start.
        ("began", "f8"),
        ("run_trials", "f4"),
        ("run_total", "f4"),
        # Weighted so that their ratio estimates the run's factor on the odds (Mantel-Haenszel).
        ("run_successes", "f4"),
        ("run_failures", "f4"),
        ("rebound", "f4"),
        ("rebound_trials", "f4"),
        ("closes_at", "f8"),  # when this decision has settled; infinite without a reason to
        ("open", "?"),
        ("was_busy", "?"),  # the arm had a major share of the traffic when it opened
        ("overall", _COUNTS),
        ("usual", _COUNTS, (_BINS,)),
    ],
    align=True,
)


@inline
def take(own: Record, trials: float, total: float, late: float, stamp: float) -> None:
    """Take an outcome of the decision at `stamp`."""
    bin = 0
    for edge in _LATENESS_EDGES:
        bin += late > edge
    usual = own["usual"][bin]
    if own["open"]:
        if stamp > max(own["run_after"], own["paused_to"]):
            _follow(own, trials, total, _mean(own, usual), stamp)
        return
    if stamp > own["run_after"] and (own["evidence"] > 0.0 or total < trials):
        if own["evidence"] == 0.0:
            _start_run(own)
        _extend_run(own, trials, total, _mean(own, usual), stamp)
    _learn(usual, trials, total)
    _learn(own["overall"], trials, total)


@inline
def _learn(usual: Record, trials: float, total: float) -> None:
    kept = 0.5 if usual["trials"] >= _MEMORY else 1.0
    usual["trials"] = kept * usual["trials"] + trials
    usual["total"] = kept * usual["total"] + total


@inline
def _mean(own: Record, usual: Record) -> float:
    """A mean that is too low is the cautious one, for successes and failures alike."""
    overall = own["overall"]["total"] / (own["overall"]["trials"] + 2.0)
    return float(min(usual["total"] / (usual["trials"] + 2.0), overall))


@inline
def _log_ratio(trials: float, total: float, mean: float, factor: float) -> float:
    """Return the evidence for odds that are `factor` times those of `mean`."""
    return total * math.log(factor) - trials * math.log(1.0 - mean + factor * mean)


@inline
def _start_run(own: Record) -> None:
    own["run_trials"] = own["run_total"] = own["run_successes"] = own["run_failures"] = 0.0


@inline
def _extend_run(own: Record, trials: float, total: float, mean: float, stamp: float) -> None:
    evidence = own["evidence"] + _log_ratio(trials, total, mean, _FALL)
    own["evidence"] = max(evidence, 1e-3 if own["open"] else 0.0)
    if stamp >= own["began"]:
        own["run_trials"] += trials
        own["run_total"] += total
    if own["rebound"] < _FIRST_SIGN:  # or a recovery would pass for a shallower fall
        own["run_successes"] += total * (1.0 - mean)
        own["run_failures"] += (trials - total) * mean


@subroutine
def _follow(own: Record, trials: float, total: float, mean: float, stamp: float) -> None:
    deepest = _LEAST_LEFT * (1.0 - mean) / (1.0 - _LEAST_LEFT * mean)
    factor = min(max(_depth(own), deepest), 0.5)
    rebound = own["rebound"] - _log_ratio(trials, total, mean, factor)
    own["rebound"] = min(max(rebound, 0.0), 1.5 * _REBOUND_NATS)
    own["rebound_trials"] = own["rebound_trials"] + trials if rebound > 0.0 else 0.0
    _extend_run(own, trials, total, mean, stamp)
    back = rebound >= _REBOUND_NATS and own["rebound_trials"] >= _REBOUND_TRIALS
    if back or own["run_trials"] >= _LONGEST_RUN:
        own["closes_at"] = min(own["closes_at"], stamp)
    elif rebound <= 0.0:
        own["closes_at"] = math.inf


@inline
def _depth(own: Record) -> float:
    """Return the factor by which the odds have fallen."""
    return float(own["run_successes"] / (own["run_failures"] + 1e-9))


@inline
def is_due_to_open(own: Record, seconds_a_row: float) -> bool:
    """The busier a stream, the more evidence it takes, so that chance takes days at any pace."""
    if own["open"] or own["evidence"] < _LEAST_TO_OPEN:
        return False
    return bool(own["evidence"] >= math.log(3_600.0 / max(seconds_a_row, 1e-6)))


@subroutine
def open_for_silence(own: Record, unanswered: float, evidence: float, newest: float) -> None:
    """Take the decisions after the `newest` with an outcome as a run of failures."""
    _start_run(own)
    own["run_after"] = own["began"] = newest
    own["run_failures"] = unanswered
    own["open"], own["closes_at"], own["rebound"] = True, math.inf, 0.0
    own["evidence"] = own["told"] = evidence


@subroutine
def close(own: Record) -> None:
    """Unless the arm has come back, its usual means are learned anew."""
    if own["rebound"] < _FIRST_SIGN:
        own["overall"]["trials"] = own["overall"]["total"] = 0.0
        for bin in range(_BINS):
            own["usual"][bin]["trials"] = own["usual"][bin]["total"] = 0.0
    own["open"], own["closes_at"] = False, math.inf
    own["evidence"] = own["told"] = own["rebound"] = own["rebound_trials"] = 0.0


@subroutine
def means(own: Record) -> tuple[float, float]:
    """Return the usual mean of an open breaker's arm, and the one that it has fallen to."""
    usual, depth = _mean(own, own["overall"]), _depth(own)
    return usual, usual * depth / (1.0 + (depth - 1.0) * usual)
