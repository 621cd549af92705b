"""The policies that a simulation compares, as users name them: `NAME:key=value,key=value`."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from bandit_policy import registry
from bandit_policy.compiled_backend import CompiledBackend
from bandit_policy.labels import parse_options
from bandit_policy.regret.glr_klucb import standalone
from bandit_policy.simulation.oracle import oracle
from bandit_policy.simulation.players import PolicyPlayer, RulePlayer
from bandit_policy.simulation.scenario import Scenario

Player: TypeAlias = RulePlayer | PolicyPlayer

_PUBLISHED = {"published-local": "local", "published-global": "global"}
# river's policies, with values for the arguments that they require.
RIVER: dict[str, dict[str, float]] = {
    "BayesUCB": {},
    "EpsilonGreedy": {"epsilon": 0.1},
    "Exp3": {"gamma": 0.01},  # with much more, its weights overflow on long scenarios
    "RandomPolicy": {},
    "ThompsonSampling": {},
    "UCB": {"delta": 1.0},
}


class Contender(NamedTuple):
    label: str  # as the user wrote it
    name: str
    options: dict[str, Any]

    @classmethod
    def parse(cls, label: str) -> "Contender":
        *prefix, rest = label.split(":", label.lower().startswith("river:"))
        name, _, listed = rest.partition(":")
        name = ":".join([*prefix, name]).strip().lower()
        if name not in map(str.lower, names()):
            raise ValueError(f"unknown policy {name!r}; the known ones are: {', '.join(names())}")
        return cls(label, name, parse_options(name, listed))

    def players(self, scenario: Scenario) -> Callable[[int], Player]:
        """Return the function that builds a new player from a seed, or raises `ValueError`."""
        name, options, arms = self.name, self.options, scenario.arms
        lookahead = scenario.lateness + 1
        tuning: dict[str, Any] = {}
        if name.startswith("river:"):
            return lambda seed: PolicyPlayer(_river_policy(name, options, seed), arms)
        if name == "stroquool":
            raise ValueError(
                "stroquool tunes a continuous setting, so it has no regret on a scenario's arms; "
                "try it with `rearm plan --planner stroquool`"
            )
        if name == "oracle":
            if options:
                raise ValueError("the oracle has no options")
            return lambda seed: RulePlayer.of(oracle(scenario, lookahead), arms, tuning)
        horizon = max(scenario.horizon, 2)
        if name in _PUBLISHED:
            published = {"horizon": horizon, "restart": _PUBLISHED[name]}
            name, options = registry.DEFAULT, published | options
        if name == registry.DEFAULT:
            options, tuning = standalone(**options)
        else:  # a rival is told all that it can use
            facts = {"horizon": horizon, "changes": scenario.changes, "lookahead": lookahead}
            if name == "sw-klucb" and "window" in options:  # the other two only choose a window
                facts = {"lookahead": lookahead}
            known = registry.parameters(name)
            options = {fact: facts[fact] for fact in facts if fact in known} | options

        def build(seed: int) -> Player:
            backend = registry.create(name, options, seed=seed)
            if isinstance(backend, CompiledBackend):
                return RulePlayer.of(backend, arms, tuning)
            from bandit_policy.adapter import BackendPolicy  # needs river

            arguments: dict[str, Any] = {"seed": seed} | options
            return PolicyPlayer(BackendPolicy(name, **arguments), arms)

        return build


def names() -> list[str]:
    return [*registry.names(), *_PUBLISHED, "oracle", *(f"river:{name}" for name in RIVER)]


def _river_policy(name: str, options: dict[str, Any], seed: int) -> Any:
    from river import bandit

    [spelled] = (known for known in RIVER if name == f"river:{known.lower()}")
    for option, value in options.items():
        if not isinstance(value, int | float):
            raise ValueError(f"the option {option!r} of {name} must be a number, not {value!r}")
    try:
        return getattr(bandit, spelled)(**{"seed": seed} | RIVER[spelled] | options)
    except TypeError as error:
        raise ValueError(f"bad options for {name}: {error}") from None
