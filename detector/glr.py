"""The test itself, one step at a time.

With n trials of mean m in the segment, m1 the mean of the first s and m2 that of the rest, it
alarms when max over s of s kl(m1, m) + (n - s) kl(m2, m) reaches the threshold.

Every step is tested, but few need the maximum worked out: for any q, a step of k trials with mean v
raises the statistic by at most k kl(v, q). `slack` is what those bounds have left of the distance
to the threshold, and no alarm is possible while some remains.
"""

import math

import numpy as np

from detector.compiled import Record, Table, inline, kernel
from detector.divergence import kl
from detector.hull import LOWER, UPPER, push
from detector.threshold import threshold

STATE = np.dtype(
    [
        ("trials", "f8"),  # of the current segment
        ("total", "f8"),
        ("last_mean", "f8"),  # of the latest step
        ("slack", "f8"),
        ("anchor", "f8"),  # the q of the bound
        ("success_cost", "f8"),  # -ln q
        ("failure_cost", "f8"),  # -ln(1 - q)
        ("precision", "f8"),  # 1 / (q (1 - q))
        ("earlier_trials", "f8"),  # of all segments before this one
        ("delta", "f8"),
        ("lengths", "i2", (2,)),  # of the two chains
        ("proven", "?"),
    ],
    align=True,
)

CHANGE = np.dtype(
    [
        ("row", "i8"),  # `row` and `arm` are the caller's to fill
        ("arm", "i8"),
        ("detected_index", "f8"),  # the arm's trials, counted from 1
        ("started_index", "f8"),
        ("started_at", "f8"),
        ("trials_before", "f8"),
        ("mean_before", "f8"),
        ("trials_after", "f8"),
        ("mean_after", "f8"),
        ("statistic", "f8"),
        ("threshold", "f8"),
    ]
)


@inline
def step(state: Record, hull: Table, arm: int, trials: float, total: float, time: float) -> bool:
    """Add `trials` rewards that sum to `total`. On True, the caller must `split` or `clear`."""
    mean = total / trials
    if mean != state["last_mean"] and state["trials"] > 0.0:
        # Where the walk turns up it can only touch the lower chain, and the other way round.
        side = int(mean < state["last_mean"])
        lengths = state["lengths"]
        lengths[side] = push(hull, arm, side, lengths[side], state["trials"], state["total"], time)
    state["last_mean"] = mean
    state["trials"] += trials
    state["total"] += total
    # Two bounds on kl that need no logarithm. The first is tight for 0 and 1, the second near q.
    linear = mean * state["success_cost"] + (1.0 - mean) * state["failure_cost"]
    quadratic = (mean - state["anchor"]) ** 2 * state["precision"]
    state["slack"] -= trials * min(linear, quadratic)
    return state["slack"] <= 0.0 and evaluate(state, hull, arm)


@inline
def evaluate(state: Record, hull: Table, arm: int) -> bool:
    """Test the segment now, and renew the slack."""
    trials, total = state["trials"], state["total"]
    level = threshold(trials, state["delta"], state["proven"])
    # Far under the threshold a rough figure costs a little slack and saves the logarithms.
    statistic, _, _ = _best_split(state, hull, arm, level / 3.0)
    anchor = (total + 0.5) / (trials + 1.0)
    state["anchor"] = anchor = min(anchor, 1.0 - 1e-15)
    state["success_cost"] = -math.log(anchor)
    state["failure_cost"] = -math.log(1.0 - anchor)
    state["precision"] = 1.0 / (anchor * (1.0 - anchor))
    off_anchor = trials * (total / trials - anchor) ** 2 * state["precision"]
    rounding_margin = 1e-6 + 1e-15 * trials
    state["slack"] = level - statistic - off_anchor - rounding_margin
    return statistic >= level


@inline
def _best_split(state: Record, hull: Table, arm: int, rough_below: float) -> tuple[float, int, int]:
    """Return the statistic (or a bound on it, if under `rough_below`) and its side and depth."""
    trials, total = state["trials"], state["total"]
    mean = total / trials
    best, best_side, best_depth = 0.0, 0, 0
    if not 0.0 < mean < 1.0:
        return best, best_side, best_depth
    scale = trials / (mean * (1.0 - mean))
    for side in (LOWER, UPPER):
        for depth in range(state["lengths"][side]):
            vertex = hull[depth, arm, side]
            before, after = vertex["trials"], trials - vertex["trials"]
            # kl(p, q) <= (p - q)^2 / (q (1 - q))
            statistic = scale * (vertex["total"] - before * mean) ** 2 / (before * after)
            if statistic > max(best, rough_below):
                exact = before * kl(vertex["total"] / before, mean)
                exact += after * kl(_mean_after(state, vertex), mean)
                statistic = min(statistic, exact)
            if statistic > best:
                best, best_side, best_depth = statistic, side, depth
    return best, best_side, best_depth


@inline
def _mean_after(state: Record, vertex: Record) -> float:
    mean: float = (state["total"] - vertex["total"]) / (state["trials"] - vertex["trials"])
    return min(max(mean, 0.0), 1.0)


@kernel
def split(state: Record, hull: Table, arm: int, change: Record) -> None:
    """Describe an alarm in `change`, and start the next segment with what followed its start."""
    statistic, side, depth = _best_split(state, hull, arm, 0.0)
    vertex = hull[depth, arm, side]
    change["detected_index"] = state["earlier_trials"] + state["trials"]
    change["started_index"] = state["earlier_trials"] + vertex["trials"] + 1.0
    change["started_at"] = vertex["time"]
    change["trials_before"] = vertex["trials"]
    change["mean_before"] = vertex["total"] / vertex["trials"]
    change["trials_after"] = state["trials"] - vertex["trials"]
    change["mean_after"] = _mean_after(state, vertex)
    change["statistic"] = statistic
    change["threshold"] = threshold(state["trials"], state["delta"], state["proven"])

    clear(state)
    state["earlier_trials"] -= change["trials_after"]
    state["trials"] = change["trials_after"]
    state["total"] = change["trials_after"] * change["mean_after"]
    state["last_mean"] = change["mean_after"]


@kernel
def clear(state: Record) -> None:
    """Start an empty segment. The arm's count of trials goes on."""
    state["earlier_trials"] += state["trials"]
    state["trials"] = state["total"] = state["slack"] = 0.0
    state["lengths"][LOWER] = state["lengths"][UPPER] = 0
