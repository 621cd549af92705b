"""The default policy's regret beside the published tuning's, the baselines' and river's."""

import argparse
import math
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from statistics import geometric_mean

import msgspec
import numpy as np

from bandit_policy.simulation.contenders import RIVER, Contender
from bandit_policy.simulation.regret import measure
from bandit_policy.simulation.scenario import Scenario, Segment, read_scenario
from benchmarks.random_scenarios import KINDS, RATES, random_scenario

EXAMPLES = Path(__file__).parents[1] / "examples" / "scenarios"
PUBLISHED = ("published-local", "published-global")
BASELINES = ("klucb", "sw-klucb", "discounted-ts", "exp3s", "cusum-ucb", "m-ucb", "fewa", "raw-ucb")
# Besson's thesis (2019): local, global, kl-UCB and the oracle.
THESIS = {"one-arm-at-a-time": (74, 97, 270, 37), "all-arms-together": (113, 134, 162, 45)}


def regret(scenario: Scenario, policy: str, rounds: float, delay: int = 0) -> float:
    """Return the mean over as many runs as make up about `rounds`."""
    runs = math.ceil(rounds / scenario.horizon)
    return float(measure(scenario, Contender.parse(policy), runs=runs, delay=delay).mean()[-1])


def published(scenario: Scenario, rounds: float, delay: int = 0) -> float:
    return min(regret(scenario, policy, rounds, delay) for policy in PUBLISHED)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print()
    for row in (header, ["---"] * len(header)):
        print("|", " | ".join(row), "|")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)


def examples(policies: Sequence[str], delay: int = 0, longest: float = math.inf) -> None:
    scenarios = {path.stem: read_scenario(path) for path in sorted(EXAMPLES.glob("*.json"))}
    scenarios = {name: each for name, each in scenarios.items() if each.horizon <= longest}

    @cache
    def regrets(policy: str) -> list[float]:
        # Rivals get fewer runs, as they lose by a wide margin.
        rounds = 4e4 if policy.startswith("river:") else 1e5 if policy in BASELINES else 1e6
        return [regret(scenario, policy, rounds, delay) for scenario in scenarios.values()]

    def row(policy: str) -> list[str]:
        ratio = geometric_mean(regrets(policy) / np.minimum(*map(regrets, PUBLISHED)))
        return [f"`{policy}`", *(f"{value:,.0f}" for value in regrets(policy)), f"{ratio:.2f}"]

    table([f"Delay {delay}", *scenarios, "Ratio"], map(row, policies))


def families(rounds: float, repeats: int, rivals: Sequence[str]) -> None:
    random = np.random.default_rng(2027)
    labels = [(kind, rates) for _ in range(repeats) for kind in KINDS for rates in RATES]
    scenarios = [random_scenario(*label, random) for label in labels]
    bars = {delay: [published(each, rounds, delay) for each in scenarios] for delay in (0, 200)}

    def ratios(policy: str, effort: float, delay: int = 0) -> np.ndarray:
        found = [regret(scenario, policy, effort, delay) for scenario in scenarios]
        return np.maximum(found, 1.0) / np.maximum(bars[delay], 1.0)

    prompt, late = ratios("glr-klucb", rounds), ratios("glr-klucb", rounds, 200)

    def row(group: str) -> list[str]:
        chosen = np.array([group in (*label, "all") for label in labels])
        means = (geometric_mean(found[chosen]) for found in (prompt, late))
        above = f"{(prompt[chosen] > 1.25).sum()} of {chosen.sum()}"
        return [group, *(f"{mean:.2f}" for mean in means), f"{prompt[chosen].max():.2f}", above]

    header = ["Random scenarios", "Ratio", "With delay 200", "Highest", "Above 1.25"]
    table(header, map(row, ("all", *KINDS, *RATES)))
    rows = ([f"`{rival}`", f"{geometric_mean(ratios(rival, 1)):.2f}"] for rival in rivals)
    table(["Rival", "Ratio on the random scenarios"], rows)


def thesis_policies(horizon: int = 5000, changes: int = 4, arms: int = 3) -> list[str]:
    """The thesis tunes for the number of changes, which for local restarts it counts by arm."""
    policies = []
    for restart, counted in (("local", arms * changes), ("global", changes)):
        alpha = 0.05 * math.sqrt(counted * math.log(horizon) / horizon)
        delta = 1 / math.sqrt(counted * horizon)
        policies.append(f"glr-klucb:alpha={alpha},delta={delta},restart={restart}")
    return [*policies, "klucb", "oracle"]


def thesis_problem(name: str) -> Scenario:
    scenario = read_scenario(EXAMPLES / f"{name}.json")
    segments = [Segment(segment.start // 4, segment.means) for segment in scenario.segments]
    return msgspec.structs.replace(scenario, horizon=5000, segments=segments)


def thesis(rounds: float) -> None:
    def row(name: str) -> list[str]:
        found = (regret(thesis_problem(name), policy, rounds) for policy in thesis_policies())
        pairs = zip(found, THESIS[name], strict=True)
        return [name, *(f"{ours:.0f} ({theirs})" for ours, theirs in pairs)]

    table(["Ours (thesis)", "GLR local", "GLR global", "kl-UCB", "Oracle"], map(row, THESIS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--river", action="store_true", help="play river's policies instead")
    if parser.parse_args().river:
        examples(["glr-klucb", *(f"river:{name}" for name in RIVER)], longest=100_000)
        return
    examples(["glr-klucb", *PUBLISHED, "oracle", *BASELINES])
    examples(["glr-klucb", *PUBLISHED], delay=200)
    thesis(1e6)
    families(2e5, 2, BASELINES)


if __name__ == "__main__":
    main()
