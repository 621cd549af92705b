"""Play a policy on a scenario, and measure what it earns less than a player who knows the means."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from bandit_policy.compiled_backend import compiled_for
from bandit_policy.simulation.contenders import Contender, Player
from bandit_policy.simulation.outcomes import Pending, put, take
from bandit_policy.simulation.players import RulePlayer
from bandit_policy.simulation.scenario import Scenario
from detector.compiled import Bools, Floats, Ints

_CURVE_POINTS = 200


class Regret(NamedTuple):
    """Pseudo-regret: it counts the means of the arms pulled, not the luck of their rewards."""

    rounds: Ints
    curves: Floats  # a row for each run: the regret after each of `rounds`

    def mean(self) -> Floats:
        return np.asarray(self.curves.mean(axis=0))

    def margin(self) -> Floats:
        """Return half the width of the mean's 95% confidence interval; NaN for a single run."""
        from scipy.special import stdtrit

        runs = len(self.curves)
        if runs == 1:
            return np.full(len(self.rounds), math.nan)
        error = self.curves.std(axis=0, ddof=1) / math.sqrt(runs)
        return np.asarray(stdtrit(runs - 1, 0.975) * error)


class World(NamedTuple):
    starts: Ints
    means: Floats
    hung: Bools
    rotting: bool
    stride: int  # rounds between two points of the curve
    pulls: Ints
    segment: Ints
    pending: Pending
    earned: Floats  # in each stride


def measure(
    scenario: Scenario,
    contender: Contender,
    *,
    runs: int,
    seed: int = 0,
    advance: Callable[[int], None] = lambda rounds: None,
    **outcomes: Any,
) -> Regret:
    """Play `runs` times, with `outcomes` in place of the scenario's own settings for them.

    Every contender meets the same random numbers. `advance` is told of the rounds played.
    """
    scenario, horizon, arms = scenario.with_outcomes(**outcomes), scenario.horizon, scenario.arms
    stride = -(-horizon // _CURVE_POINTS)
    rounds = np.minimum(np.arange(stride, horizon + stride, stride), horizon)
    known = scenario.starts(), scenario.means(), scenario.hung(), scenario.rotting, stride
    new_player, abandoned = contender.players(scenario), Event()
    # One loop serves both kinds of player. Compiled, it needs no GIL, so runs share the cores.
    play, prepare, step, workers, sample = _play, _viewed, 1000, 1, new_player(0)
    if isinstance(sample, RulePlayer):
        play, prepare = compiled_for(sample.rule, _play), lambda value: value
        step, workers = 1 + 10**6 // arms, os.cpu_count() or 1

    def earn(run: int) -> Floats:
        random = np.random.default_rng([seed, run])
        player = new_player(int(random.integers(2**62)))
        pulls, segment = np.zeros((2, arms), np.int64)
        world = World(*known, pulls, segment, Pending.of(scenario), np.zeros(len(rounds)))
        world = prepare(world)
        for start in takewhile(lambda _: not abandoned.is_set(), range(0, horizon, step)):
            uniforms = random.random((min(step, horizon - start), 2))
            play(player, world, start, prepare(uniforms))
            advance(len(uniforms))
        return np.cumsum(world.earned)

    with ThreadPoolExecutor(workers) as pool:
        try:
            return Regret(rounds, scenario.most_earned(rounds) - list(pool.map(earn, range(runs))))
        finally:
            abandoned.set()


def _viewed(value: Any) -> Any:
    """Replace arrays by memory views, which Python indexes much faster."""
    if isinstance(value, tuple):
        return type(value)(*map(_viewed, value))
    return value.data if isinstance(value, np.ndarray) else value


def _play(player: Player, world: World, start: int, uniforms: Floats) -> None:
    starts, means, hung, rotting, stride, pulls, segment, pending, earned = world
    point = start // stride
    for now in range(start, start + len(uniforms)):
        arm, propensity = player.choose(uniforms[now - start, 0])
        while starts[segment[arm] + 1] <= (pulls[arm] if rotting else now):
            segment[arm] += 1
        pulls[arm] += 1
        mean = means[segment[arm], arm]
        point += now == (point + 1) * stride
        earned[point] += mean

        put(pending, now, arm, uniforms[now - start, 1] < mean, hung[segment[arm], arm], propensity)
        while True:
            row = take(pending, now)
            if row < 0:
                break
            player.receive(pending.arm[row], pending.reward[row], pending.propensity[row])
