"""The default policy's regret beside that of the best peer, tuned for each problem."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean

import msgspec
import numpy as np

from bandit_policy.registry import DEFAULT
from bandit_policy.simulation.contenders import RIVER
from bandit_policy.simulation.scenario import Scenario, Segment, read_scenario
from benchmarks.random_scenarios import KINDS, RATES, random_scenarios
from benchmarks.regret_peers import LEAST_RUNS, PEERS, regret, thesis_tuning

EXAMPLES = Path(__file__).parents[1] / "examples" / "scenarios"
PUBLISHED = ("published-local", "published-global")
BASELINES = ("klucb", "sw-klucb", "discounted-ts", "exp3s", "cusum-ucb", "m-ucb", "fewa", "raw-ucb")
# Besson's thesis (2019): local, global, kl-UCB and the oracle. The index in its GLR code explores
# by 3 ln t, and ours by ln t.
THESIS = {"one-arm-at-a-time": (74, 97, 270, 37), "all-arms-together": (113, 134, 162, 45)}
FRESH_SEED = 2027  # `benchmarks.fit_default` draws its problems from another


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print()
    for row in (header, ["---"] * len(header)):
        print("|", " | ".join(row), "|")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)


def regrets(
    scenarios: Sequence[Scenario], policy: str, rounds: float, delay: int = 0
) -> np.ndarray:
    least = LEAST_RUNS if policy == DEFAULT else 1  # the untuned baselines are slow, and far behind
    return np.array([regret(each, policy, rounds, least, delay=delay) for each in scenarios])


def of_peers(scenarios: Sequence[Scenario], rounds: float) -> np.ndarray:
    """Return a row for each scenario, with a column for each peer."""
    return np.array([[peer(each, rounds) for peer in PEERS.values()] for each in scenarios])


def ratio(ours: np.ndarray, theirs: np.ndarray) -> str:
    return f"{geometric_mean(ours / theirs):.2f}"


def examples(others: Sequence[str], rounds_of_others: float) -> None:
    paths = sorted(EXAMPLES.glob("*.json"))
    scenarios = [read_scenario(path) for path in paths]
    ours, peers = regrets(scenarios, DEFAULT, 2e6), of_peers(scenarios, 6e5)
    best = peers.min(axis=1)
    rows = [
        [path.stem, *(f"{value:,.0f}" for value in (own, *row)), f"{own / min(row):.2f}"]
        for path, own, row in zip(paths, ours, peers, strict=True)
    ]
    rows.append(["Our ratio", "", *(ratio(ours, column) for column in peers.T), ratio(ours, best)])
    table(["Example", "Default", *PEERS, "Ratio"], rows)

    def row(policy: str, rounds: float, delay: int = 0) -> list[str]:
        return [f"`{policy}`", str(delay), ratio(regrets(scenarios, policy, rounds, delay), best)]

    rows = [row(policy, rounds_of_others) for policy in others]
    rows += [row(policy, 4e5, 200) for policy in (DEFAULT, *PUBLISHED)]
    table(["Untuned", "Delay", "Ratio to the best peer without a delay"], rows)


def families() -> None:
    problems = random_scenarios(FRESH_SEED, 2)
    scenarios = [scenario for _, _, scenario in problems]
    ours, peers = regrets(scenarios, DEFAULT, 6e5), of_peers(scenarios, 3e5)
    best = peers.min(axis=1)

    def row(group: str) -> list[str]:
        chosen = np.array([group in (kind, rates, "all") for kind, rates, _ in problems])
        ratios = (ratio(ours[chosen], theirs[chosen]) for theirs in (*peers.T, best))
        each = (ours / best)[chosen]
        return [group, *ratios, f"{(each > 1.1).sum()} of {len(each)}", f"{each.max():.2f}"]

    header = ["Random scenarios", *PEERS, "The best", "Above 1.1", "Highest"]
    table(header, map(row, ("all", *KINDS, *RATES)))


def thesis() -> None:
    def row(name: str) -> list[str]:
        scenario = read_scenario(EXAMPLES / f"{name}.json")
        segments = [Segment(segment.start // 4, segment.means) for segment in scenario.segments]
        short = msgspec.structs.replace(scenario, horizon=5000, segments=segments)
        policies = thesis_tuning(short, "local"), thesis_tuning(short, "global"), "klucb", "oracle"
        pairs = zip((regret(short, policy, 1e6) for policy in policies), THESIS[name], strict=True)
        return [name, *(f"{ours:.0f} ({theirs})" for ours, theirs in pairs)]

    table(["Ours (thesis)", "GLR local", "GLR global", "kl-UCB", "Oracle"], map(row, THESIS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--river", action="store_true", help="play river's policies instead")
    if parser.parse_args().river:
        examples([f"river:{name}" for name in RIVER], 4e4)
        return
    examples([*PUBLISHED, "oracle", *BASELINES], 1e5)
    thesis()
    families()


if __name__ == "__main__":
    main()
