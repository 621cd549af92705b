"""How often a backend's first verdict is wrong, and how many samples it takes, on known arms."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from bandit_policy import registry
from bandit_policy.backend import draw
from bandit_policy.identification import tables
from bandit_policy.identification.attempt import leader, note_change, reopen, step
from bandit_policy.identification.base import IdentificationBackend
from bandit_policy.identification.questions import best_arm, service_level
from bandit_policy.identification.sampling.murphy import seeking_shares
from bandit_policy.identification.sampling.tracking import tracking_shares
from bandit_policy.identification.sampling.zipf import zipf_shares
from bandit_policy.ledger import Ledger
from bandit_policy.simulation.contenders import Contender
from bandit_policy.simulation.outcomes import Pending, put, take
from bandit_policy.simulation.reports import Figures
from bandit_policy.simulation.scenario import Scenario
from detector import glr
from detector.compiled import Bools, Floats, Ints, Record, Table, inline, kernel

_SLICE = 100_000  # rounds between two chances to be interrupted


class Runs(NamedTuple):
    """Each array has a row for each run."""

    question: Record
    decided: Floats  # 1 if there was a verdict within the horizon
    wrong: Floats
    pulls: Floats  # of each arm, until the verdict or the horizon

    @property
    def samples(self) -> Floats:
        return np.asarray(self.pulls.sum(axis=1))

    @property
    def shares(self) -> Floats:
        return np.asarray((self.pulls / self.samples[:, None]).mean(axis=0))


class _World(NamedTuple):
    starts: Ints
    means: Floats
    hung: Bools
    rotting: bool
    pulls: Floats
    pending: Pending
    span: Ints  # how many outcomes were due before the attempt began, and how many are by now
    states: Table  # the detectors
    hull: Table
    change: Table


def report(scenario: Scenario, contender: Contender, **settings: Any) -> Figures:
    """Return the figures that `rearm simulate` prints. The settings are those of `play`."""
    played = play(scenario, contender, **settings)
    return {
        "error_rate": float(played.wrong.mean()),
        "undecided": float(1 - played.decided.mean()),
        "samples": float(played.samples.mean()),
        "lower_bound": lower_bound(scenario, played.question),
    }


def lower_bound(scenario: Scenario, question: Record) -> float | None:
    """Return the samples that any method with this error rate needs on average, on steady arms."""
    if scenario.changes or question["kind"] == tables.FIXED_BUDGET:
        return None
    time, _ = oracle(scenario.means()[0], question)
    delta = min(float(question["delta"]), 0.5)
    divergence = (1 - 2 * delta) * (math.log1p(-delta) - math.log(delta))  # kl(delta, 1 - delta)
    return time * divergence if time < math.inf else None


def oracle(means: Floats, question: Record) -> tuple[float, Floats]:
    """Return the characteristic time and the oracle weights."""
    if question["kind"] == tables.SERVICE_LEVEL:
        return service_level.oracle(means, question["threshold"])
    return best_arm.oracle(means, tables.tolerance_at(question, means.max()))


def play(
    scenario: Scenario,
    contender: Contender,
    *,
    runs: int,
    seed: int = 0,
    advance: Callable[[int], None] = lambda rounds: None,
    **outcomes: Any,
) -> Runs:
    """Play each run to its first verdict. The arguments are those of `regret.measure`."""
    scenario, horizon, size = scenario.with_outcomes(**outcomes), scenario.horizon, scenario.arms
    question, detectors = _question(contender, _sure_rewards(scenario)), Ledger.single()
    for arm in range(size):
        detectors.open_arm(arm, 0)
    played = Runs(question[0], np.zeros(runs), np.zeros(runs), np.zeros((runs, size)))
    known = scenario.starts(), scenario.means(), scenario.hung(), scenario.rotting
    for run in range(runs):
        random = np.random.default_rng([seed, run])
        attempt, arms = question.copy()[0], np.zeros(size, tables.ARM_SAMPLES)
        watching = detectors.bank.states.copy(), detectors.bank.hull, np.zeros(1, glr.CHANGE)
        waiting = Pending.of(scenario), np.zeros(2, np.int64)
        world = _World(*known, played.pulls[run], *waiting, *watching)
        for start in range(0, horizon, _SLICE):
            stop = min(start + _SLICE, horizon)
            if _play(attempt, arms, world, start, stop, random):
                played.decided[run], played.wrong[run] = 1, _is_wrong(attempt, arms, world)
                advance(horizon - start)
                break
            advance(stop - start)
    return played


def _sure_rewards(scenario: Scenario) -> int:
    """Return how many rewards arrive within the horizon, whichever arms are pulled."""
    rounds = scenario.horizon - max(scenario.delays())
    if scenario.outcomes.timeout is None:
        lengths = np.diff(np.minimum(scenario.starts(), rounds))
        rounds -= int(lengths[scenario.hung().any(axis=1)].sum())
    return max(rounds, 1)


def _question(contender: Contender, rewards: int) -> Table:
    given: dict[str, dict[str, Any]] = {"p1": {"budget": rewards}, "murphy": {"steer": True}}
    options = given.get(contender.name, {}) | contender.options
    if options.get("steer") is False:
        raise ValueError("in a simulation Murphy samples by its own rule, so `steer` must be true")
    backend = registry.create(contender.name, options, seed=0)
    assert isinstance(backend, IdentificationBackend)
    return np.array([backend.attempt])


def _is_wrong(attempt: Record, arms: Table, world: _World) -> bool:
    """Judge by the means at the time of the verdict or, for P1, over the attempt's rounds."""
    now = world.pulls.sum() - 1
    ages = np.maximum(world.pulls - 1, 0) if world.rotting else np.full(len(arms), now)
    means = world.means[np.searchsorted(world.starts, ages, "right") - 1, np.arange(len(arms))]
    if attempt["kind"] == tables.SERVICE_LEVEL:
        margin = means.min() - attempt["threshold"]
        return bool(margin < 0 if attempt["answer"] == tables.ABOVE else margin >= 0)
    tolerance = tables.tolerance_at(attempt, means.max())
    if attempt["kind"] == tables.FIXED_BUDGET:
        tolerance = 0.0
        if not world.rotting:
            lengths: Any = np.diff(np.clip(world.starts, *world.span))
            means = np.average(world.means, axis=0, weights=lengths)
    return bool(means[leader(attempt, arms)] < means.max() - tolerance - 1e-12)


@kernel
def _play(
    attempt: Record, arms: Table, world: _World, start: int, stop: int, random: Generator
) -> bool:
    """Return True at a verdict. As in the daemon, one set of weights serves several decisions."""
    pending, now = world.pending, start
    while now < stop:
        decisions = min(1 + int(attempt["samples"] / 200.0) + len(arms) // 16, stop - now)
        shares = _shares(attempt, arms, decisions, random)
        for _ in range(decisions):
            arm = draw(shares, random.random())
            age = int(world.pulls[arm]) if world.rotting else now
            segment = np.searchsorted(world.starts, age, "right") - 1
            world.pulls[arm] += 1.0
            success = random.random() < world.means[segment, arm]
            put(pending, now, arm, success, world.hung[segment, arm], shares[arm])
            while True:
                row = take(pending, now)
                if row < 0:
                    break
                if _receive(attempt, arms, world, row):
                    return True
            now += 1
    return False


@kernel
def _shares(attempt: Record, arms: Table, decisions: int, random: Generator) -> Floats:
    if attempt["kind"] == tables.FIXED_BUDGET:
        return zipf_shares(arms["gain"].copy())
    _, trials, means = tables.in_service(arms)
    if attempt["kind"] == tables.SERVICE_LEVEL:
        rule, threshold, delta = attempt["sampling"], attempt["threshold"], attempt["delta"]
        return seeking_shares(rule, trials, means, threshold, delta, min(decisions, 32), random)
    if attempt["sampling"]:
        return tracking_shares(trials, means, tables.tolerance_at(attempt, means.max()))
    return np.ones(len(arms)) / len(arms)


@inline
def _receive(attempt: Record, arms: Table, world: _World, row: int) -> bool:
    pending, change = world.pending, world.change[0]
    arm, reward, propensity = pending.arm[row], pending.reward[row], pending.propensity[row]
    world.span[1] += 1
    if math.isnan(reward):  # it never came
        return False
    if step(attempt, arms, arm, 1.0, reward, propensity):
        return True
    if glr.step(world.states[arm], world.hull, arm, 1.0, reward, math.nan):
        glr.split(world.states[arm], world.hull, arm, change)
        trials = change["trials_after"]
        if note_change(attempt, arms, arm, trials, trials * change["mean_after"], False):
            reopen(attempt, arms, True)
            world.span[0] = world.span[1]
    return False
