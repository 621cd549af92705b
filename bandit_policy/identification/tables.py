"""What an attempt knows: one row for its question and progress, and one for each arm."""

import math

import numpy as np

from detector.compiled import Floats, Ints, Record, Table, inline, kernel

# The kinds of question.
FIXED_BUDGET, FIXED_CONFIDENCE, SERVICE_LEVEL = range(3)
# The answers.
OPEN, BEST, BELOW, ABOVE = range(4)

# Set from the options, in the scale of rewards.
_QUESTION = [
    ("kind", "i8"),
    ("rule", "i8"),  # how to stop: a rule of `service_level`, or whether the level is proven
    ("sampling", "i8"),
    ("delta", "f8"),
    ("threshold", "f8"),
    ("tolerance", "f8"),  # NaN leaves it to `tolerance_at`
    ("budget", "f8"),
    ("revisable", "i8"),  # whether rewards can overturn a verdict
    ("unbounded", "i8"),  # whether rewards have no range
    ("zero", "f8"),  # the user's
]
PROGRESS = [
    ("samples", "f8"),
    ("due_samples", "f8"),  # the next test waits for this count...
    ("due_rows", "i8"),  # ...and for so many more rows
    ("answer", "i8"),
    ("witnesses", "i8"),  # how many arms were marked when the answer was last proved
    ("continuous", "i8"),  # whether any reward was other than 0 or 1
]
ATTEMPT = np.dtype(_QUESTION + PROGRESS)

ARM_SAMPLES = np.dtype(
    [
        ("trials", "f8"),  # since the attempt began, or the arm's last change was detected
        ("total", "f8"),
        # From the start of that change to its detection. These samples were picked for being
        # extreme, so they may count against a verdict but never towards one.
        ("early_trials", "f8"),
        ("early_total", "f8"),
        ("gain", "f8"),  # P1's estimate of what the arm would have earned in every round
        ("rows", "f8"),  # that `trials` came in
        ("squares", "f8"),  # of the rows' distances from the mean, each weighted by its trials
        ("variance", "f8"),  # these six are those of its last `MEASURE`
        ("inflation", "f8"),
        ("rise", "f8"),
        ("fall", "f8"),
        ("held_rise", "f8"),
        ("held_fall", "f8"),
        ("measured", "?"),  # it has had one
        ("retired", "?"),
        ("known", "?"),  # it was in service at the last event
        ("witness", "?"),  # the verdict rests on it
    ],
    align=True,
)


@kernel
def in_service(arms: Table) -> tuple[Ints, Floats, Floats]:
    """Return the positions, trials and means of the arms that are not retired."""
    positions, size = np.empty(len(arms), np.int64), 0
    trials, means = np.empty(len(arms)), np.empty(len(arms))
    for position, arm in enumerate(arms):
        if not arm["retired"]:
            positions[size], trials[size] = position, arm["trials"]
            means[size] = _mean(arm["trials"], arm["total"])
            size += 1
    return positions[:size], trials[:size], means[:size]


@inline
def tolerance_at(attempt: Record, best_mean: float) -> float:
    """Return how far a verdict may be wrong.

    By default that is 0.01, but no more than a tenth of the distance from the threshold, or from
    the best mean, to 0 or 1: at a rate of 0.004 or 0.999 a whole point is no small matter.
    """
    if not math.isnan(attempt["tolerance"]):
        return float(attempt["tolerance"])
    room = max(min(best_mean, 1.0 - best_mean), 0.001)  # ties at 0 and 1 must end too
    if attempt["kind"] == SERVICE_LEVEL:
        room = min(attempt["threshold"], 1.0 - attempt["threshold"])
    return min(room / 10.0, 0.01)


@inline
def recent(arm: Record) -> tuple[float, float]:
    """Return an arm's trials and mean since its last change started."""
    trials = arm["trials"] + arm["early_trials"]
    return trials, (arm["total"] + arm["early_total"]) / trials if trials > 0.0 else 0.0


@inline
def forget(arm: Record) -> None:
    arm["trials"] = arm["total"] = arm["early_trials"] = arm["early_total"] = 0.0


@inline
def _mean(trials: float, total: float) -> float:
    return min(total / trials, 1.0) if trials > 0.0 else 0.0
