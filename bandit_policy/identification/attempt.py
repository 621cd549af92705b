"""One attempt at a question: samples come in, a verdict is reached, and later samples challenge it.

A verdict needs strong evidence, and falls only once it looks wrong by more than a tolerance. The
distance between the two keeps it from flapping. These kernels also serve the simulator.
"""

import math
from typing import cast

import numpy as np

from bandit_policy.identification import tables
from bandit_policy.identification.coins import as_coins, take_answer
from bandit_policy.identification.questions import best_arm, service_level
from bandit_policy.identification.tables import (
    ABOVE,
    BELOW,
    BEST,
    OPEN,
    in_service,
    recent,
    tolerance_at,
)
from detector.compiled import Floats, Ints, Record, Table, inline, kernel
from detector.divergence import kl

_NO_ARM = cast(int, np.int64(-1))  # for a plain literal, numba would compile `_refuted` twice
_LEAST_PROPENSITY = 1e-100  # keeps gains finite


@kernel
def observe(
    attempt: Record,
    arms: Table,
    arm: Ints,
    trials: Floats,
    total: Floats,
    propensity: Floats,
    measures: Table,
    start: int,
) -> tuple[int, bool]:
    """Take rows until a verdict is reached or refuted. Return the next row, and whether one was.

    `measures` has the ledger's `MEASURE` of each row, or is empty.
    """
    for row in range(start, len(arm)):
        count, own = trials[row], total[row]
        if len(measures) and measures[row]["continuous"]:
            attempt["continuous"], measure = True, measures[row]
            if measure["variance"] == math.inf:  # so it cannot be told from a wild value
                attempt["samples"] += count
                continue
            known = arms[arm[row]]
            known["variance"], known["measured"] = measure["variance"], True
            known["rise"], known["fall"] = measure["rise"], measure["fall"]
            known["held_rise"], known["held_fall"] = measure["held_rise"], measure["held_fall"]
            known["inflation"], own = measure["inflation"], count * measure["value"]
        _note_spread(arms[arm[row]], count, own)
        if step(attempt, arms, arm[row], count, own, propensity[row]):
            return row + 1, True
    return len(arm), False


@inline
def _note_spread(arm: Record, trials: float, total: float) -> None:
    """Take a row that is not yet in the arm's `trials`, by Welford's method."""
    if arm["trials"] <= 0.0:
        arm["rows"], arm["squares"] = 1.0, 0.0
        return
    distance = total / trials - arm["total"] / arm["trials"]
    arm["rows"] += 1.0
    arm["squares"] += distance**2 * trials * arm["trials"] / (arm["trials"] + trials)


@inline
def step(
    attempt: Record, arms: Table, position: int, trials: float, total: float, propensity: float
) -> bool:
    """Take one row. True means a verdict: a new one in `attempt`, or that it is to be withdrawn."""
    arm = arms[position]
    arm["trials"] += trials
    arm["total"] += total
    if attempt["kind"] == tables.FIXED_BUDGET:
        arm["gain"] += total / max(propensity, _LEAST_PROPENSITY)
    attempt["samples"] += trials
    attempt["due_rows"] -= 1
    if attempt["samples"] < attempt["due_samples"] or attempt["due_rows"] > 0:
        return False
    return _test(attempt, arms)


@kernel
def _test(attempt: Record, arms: Table) -> bool:
    # A test costs time for each arm, so tests are half a percent of the samples apart, within 1 to
    # 100 samples an arm. Counts alone decide when, and a skipped test cannot add an error.
    samples, size = attempt["samples"], len(arms)
    attempt["due_samples"] = samples + min(max(samples / 200.0, size), 100.0 * size)
    attempt["due_rows"] = size // 16
    if not (attempt["continuous"] or attempt["unbounded"]):
        return judge(attempt, arms)
    question, coins, _, _ = as_coins(attempt, arms)
    turned = judge(question[0], coins)
    take_answer(attempt, arms, question, coins)
    return turned


@kernel
def judge(attempt: Record, arms: Table) -> bool:
    """Try to prove a verdict, or to refute the one that stands, from samples that are coins."""
    if attempt["answer"] != OPEN:
        return bool(attempt["revisable"]) and _refuted(attempt, arms, _NO_ARM)
    if attempt["kind"] == tables.SERVICE_LEVEL:
        return _prove_below(attempt, arms, attempt["threshold"]) or _prove_above(attempt, arms)
    return _prove_best(attempt, arms)


@kernel
def _prove_best(attempt: Record, arms: Table) -> bool:
    positions, trials, means = in_service(arms)
    if attempt["kind"] == tables.FIXED_BUDGET and attempt["samples"] < attempt["budget"]:
        attempt["due_samples"], attempt["due_rows"] = attempt["budget"], 0
        return False
    best = leader(attempt, arms)
    if len(positions) < 2 or best == _NO_ARM:
        return False
    if attempt["kind"] == tables.FIXED_CONFIDENCE:
        proven = attempt["rule"] != 0
        level = best_arm.stopping_level(attempt["samples"], len(means), attempt["delta"], proven)
        if not best_arm.is_settled(trials, means, tolerance_at(attempt, means.max()), level):
            return False
    arms[best]["witness"] = True
    attempt["answer"], attempt["witnesses"] = BEST, 1
    return True


@kernel
def _prove_below(attempt: Record, arms: Table, threshold: float) -> bool:
    positions, trials, means = in_service(arms)
    if not service_level.is_below(trials, means, threshold, attempt["delta"], attempt["rule"]):
        return False
    attempt["answer"], attempt["witnesses"] = BELOW, 0
    for i, position in enumerate(positions):
        arms[position]["witness"] = trials[i] > 0.0 and means[i] < threshold
        attempt["witnesses"] += arms[position]["witness"]
    return True


@kernel
def _prove_above(attempt: Record, arms: Table) -> bool:
    _, trials, means = in_service(arms)
    if service_level.is_above(trials, means, attempt["threshold"], attempt["delta"]):
        attempt["answer"] = ABOVE
    return bool(attempt["answer"] == ABOVE)


@kernel
def leader(attempt: Record, arms: Table) -> int:
    """Return the arm that the verdict names or, before one, would name. -1 if none has samples."""
    best, highest = _NO_ARM, -math.inf
    for position, arm in enumerate(arms):
        if arm["retired"] or arm["trials"] + arm["early_trials"] <= 0.0:
            continue
        if arm["witness"]:
            return position
        score = arm["gain"]
        if attempt["kind"] != tables.FIXED_BUDGET:
            score = arm["total"] / arm["trials"]
        if score > highest:
            best, highest = position, score
    return best


@kernel
def _refuted(attempt: Record, arms: Table, changed: int) -> bool:
    """Tell whether the verdict is wrong by more than the tolerance.

    That takes confidence, except for an arm that has just `changed`: there its new mean is enough.
    """
    level = math.log(len(arms) * (1.0 + math.log1p(attempt["samples"])) / attempt["delta"])
    best = leader(attempt, arms) if attempt["kind"] != tables.SERVICE_LEVEL else _NO_ARM
    best_trials, best_mean = recent(arms[best])
    tolerance, answer = tolerance_at(attempt, best_mean), attempt["answer"]
    floor, ceiling = attempt["threshold"] - tolerance, attempt["threshold"] + tolerance
    for position, arm in enumerate(arms):
        trials, mean = recent(arm)
        needed = 0.0 if changed != _NO_ARM and changed in (position, best) else level
        if arm["retired"] or trials <= 0.0:
            continue
        if answer == BELOW:
            if mean > ceiling and trials * kl(mean, ceiling) > needed:
                arm["witness"] = False
        elif answer == ABOVE:
            if mean < floor and trials * kl(mean, floor) > needed:
                return True
        elif best_arm.evidence(trials, mean, best_trials, best_mean, -tolerance) > needed:
            return True
    return answer == BELOW and _unsupported(attempt, arms)


@kernel
def unsupported(attempt: Record, arms: Table) -> bool:
    """Tell whether the verdict has lost an arm that it rests on, and cannot stand without."""
    question, coins, _, _ = as_coins(attempt, arms)
    lost = _unsupported(question[0], coins)
    take_answer(attempt, arms, question, coins)
    return lost


@kernel
def _unsupported(attempt: Record, arms: Table) -> bool:
    serving = witnesses = 0
    for arm in arms:
        arm["witness"] = arm["witness"] and not arm["retired"]
        serving += not arm["retired"]
        witnesses += arm["witness"]
    if attempt["answer"] == ABOVE:
        return serving == 0
    if witnesses == attempt["witnesses"]:
        return False
    ceiling = min(attempt["threshold"] + tolerance_at(attempt, math.nan), 1.0 - 1e-12)
    return not (attempt["answer"] == BELOW and _prove_below(attempt, arms, ceiling))


@kernel
def note_change(
    attempt: Record, arms: Table, position: int, trials: float, total: float, everywhere: bool
) -> bool:
    """Take a detector's change. True means that it is material: the attempt is to start again."""
    arm = arms[position]
    if not attempt["revisable"] or arm["retired"]:
        return False
    tables.forget(arm)
    if attempt["answer"] == OPEN and attempt["kind"] != tables.FIXED_BUDGET:
        return everywhere  # the other arms' samples still hold
    arm["early_trials"], arm["early_total"] = trials, total
    question, coins, _, _ = as_coins(attempt, arms)
    refuted = _refuted(question[0], coins, position)
    take_answer(attempt, arms, question, coins)
    return refuted


@kernel
def reopen(attempt: Record, arms: Table, fresh: bool) -> None:
    """Drop the verdict and, for a `fresh` attempt, the samples."""
    attempt["answer"], attempt["witnesses"] = OPEN, 0
    attempt["due_samples"], attempt["due_rows"] = 0.0, 0
    for arm in arms:
        arm["witness"] = False
        arm["early_trials"] = arm["early_total"] = 0.0
        if fresh:
            arm["trials"] = arm["total"] = arm["gain"] = 0.0
    if fresh:
        attempt["samples"] = 0.0
