"""The strongest simple rivals of the default policy, each tuned with hindsight for one problem."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import product
from typing import NamedTuple, TypeAlias

from bandit_policy.regret.index import spread
from bandit_policy.regret.sliding_window import MAX_WINDOW, SlidingWindowBackend, WindowRule
from bandit_policy.simulation.contenders import Contender, Player
from bandit_policy.simulation.players import RulePlayer
from bandit_policy.simulation.regret import measure
from bandit_policy.simulation.scenario import Scenario
from detector.compiled import Bools, Floats, Record, Table, inline

Policy: TypeAlias = str | Contender

LEAST_RUNS = 3  # on which a policy is chosen or judged, however long the horizon
_ALPHAS, _DELTAS, _RESTARTS = (0.0001, 0.01, 0.05), (0.01, 0.3), ("local", "global")


class GreedyRule(NamedTuple):
    """Play an arm that has left the window, or the best mean in it. Share out `evenly`."""

    window: WindowRule
    evenly: float

    @inline
    def weigh(self, rows: Table, experiment: Record, eligible: Bools, weights: Floats) -> None:
        trials, total, best = self.window.trials, self.window.total, 0.0
        for arm in range(len(weights)):
            weights[arm] = total[arm] / trials[arm] if trials[arm] else 2.0
            best = max(best, weights[arm])
        for arm in range(len(weights)):
            weights[arm] = weights[arm] == best
        spread(self.evenly, eligible, weights)

    @inline
    def learn(self, arms: int, arm: int, trials: float, total: float, propensity: float) -> None:
        self.window.learn(arms, arm, trials, total, propensity)


class Greedy(Contender):
    def players(self, scenario: Scenario) -> Callable[[int], Player]:
        def build(seed: int) -> Player:
            backend = SlidingWindowBackend(window=self.options["window"])
            player = RulePlayer.of(backend, scenario.arms, {})
            return player._replace(rule=GreedyRule(player.rule, self.options["evenly"]))

        return build


def regret(
    scenario: Scenario, policy: Policy, rounds: float, least_runs: int = 1, **settings: int
) -> float:
    """Return the mean over as many runs as make up about `rounds`."""
    contender = Contender.parse(policy) if isinstance(policy, str) else policy
    runs = max(math.ceil(rounds / scenario.horizon), least_runs)
    return float(measure(scenario, contender, runs=runs, **settings).mean()[-1])


def thesis_tuning(scenario: Scenario, restart: str) -> str:
    """Besson's thesis tunes for the number of changes, counted by arm for local restarts."""
    horizon = scenario.horizon
    counted = max(scenario.changes, 1) * (scenario.arms if restart == "local" else 1)
    alpha = 0.05 * math.sqrt(counted * math.log(horizon) / horizon)
    return f"glr-klucb:alpha={alpha},delta={1 / math.sqrt(counted * horizon)},restart={restart}"


def _thesis(scenario: Scenario, rounds: float) -> float:
    """Try the thesis's own tuning and a grid, each with local and with global restarts."""
    policies = [thesis_tuning(scenario, restart) for restart in _RESTARTS] + [
        f"glr-klucb:alpha={alpha},delta={delta},restart={restart}"
        for alpha, delta, restart in product(_ALPHAS, _DELTAS, _RESTARTS)
    ]
    best = min(policies, key=lambda each: _trial(scenario, each, rounds))
    return regret(scenario, best, rounds, LEAST_RUNS)


def _discounted(scenario: Scenario, rounds: float) -> float:
    return _tuned(scenario, [lambda memory: f"discounted-ts:discount={1 - 1 / memory}"], rounds)


def _window(scenario: Scenario, rounds: float) -> float:
    return _tuned(scenario, [lambda memory: f"sw-klucb:window={min(memory, MAX_WINDOW)}"], rounds)


def _greedy(scenario: Scenario, rounds: float) -> float:
    def variant(evenly: float, memory: int) -> Contender:
        return Greedy("greedy", "greedy", {"window": min(memory, MAX_WINDOW), "evenly": evenly})

    # Most of its regret comes from the few runs in which it sticks to a poor arm.
    rounds = max(rounds, 15 * scenario.horizon)
    return _tuned(scenario, [partial(variant, 0.0), partial(variant, 0.05)], rounds)


# Each returns its regret on a scenario, over about so many rounds.
PEERS: dict[str, Callable[[Scenario, float], float]] = {
    "Thesis": _thesis,
    "Discounted TS": _discounted,
    "Window kl-UCB": _window,
    "Window greedy": _greedy,
}


def _tuned(scenario: Scenario, variants: Sequence[Callable[[int], Policy]], rounds: float) -> float:
    """Try memories from 4 horizons to a 256th of one, by quarters, then beside the best of them."""

    def policy(variant: Callable[[int], Policy], halvings: int) -> Policy:
        return variant(max(round(scenario.horizon / 2.0**halvings), 2))

    @cache
    def trial(variant: Callable[[int], Policy], halvings: int) -> float:
        return _trial(scenario, policy(variant, halvings), rounds)

    rough = {variant: min(range(-2, 9, 2), key=partial(trial, variant)) for variant in variants}
    near = [(variant, rough[variant] + step) for variant in variants for step in (-1, 0, 1)]
    return regret(scenario, policy(*min(near, key=lambda each: trial(*each))), rounds, LEAST_RUNS)


def _trial(scenario: Scenario, policy: Policy, rounds: float) -> float:
    """A policy is chosen on other random numbers than it is judged on."""
    return regret(scenario, policy, rounds / 3, LEAST_RUNS, seed=1)
