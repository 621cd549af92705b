"""What the quick path costs where nothing hangs: the engine's regret with it, over that without."""

from statistics import geometric_mean

import click
import numpy as np

from bandit_policy.simulation.scenario import Scenario, read_scenario
from benchmarks.closed_loop import Rearm, play
from benchmarks.random_scenarios import KINDS, RATES, random_scenario
from benchmarks.regret import EXAMPLES


class Unthrottled(Rearm):
    def __init__(self, arms: int) -> None:
        super().__init__(arms)
        self.engine.throttle.bounds = lambda *_: (np.zeros(arms), np.ones(arms))


def regret(router, scenario: Scenario, rate: float, delay: int, seed: int) -> float:
    """`rate` is in rounds a second, and `delay` in rounds."""
    starts = np.array([segment.start for segment in scenario.segments]) / rate
    means = np.array([segment.means for segment in scenario.segments])

    def means_at(seconds):
        return means[np.searchsorted(starts, seconds, "right") - 1]

    def outcomes(random, second, arms):
        return random.random(len(arms)) < means_at(second)[arms], np.full(len(arms), delay / rate)

    player = router(means.shape[1])
    played = play(player, outcomes, scenario.horizon / rate, seed, rate=lambda second: rate)
    each = means_at(played.seconds)
    return float(np.sum(played.pulls * (each.max(axis=1, keepdims=True) - each)))


def ratio(scenario: Scenario, rate: float, delay: int, rounds: int) -> float:
    seeds = range(-(-rounds // scenario.horizon))
    ours, without = (
        sum(regret(router, scenario, rate, delay, seed) for seed in seeds)
        for router in (Rearm, Unthrottled)
    )
    return max(ours, 1.0) / max(without, 1.0)


@click.command()
@click.option("--rate", default=20.0, show_default=True, help="Rounds a second.")
@click.option("--rounds", default=20_000, show_default=True, help="The least for each scenario.")
@click.option("--longest", default=100_000, show_default=True, help="Leave out longer scenarios.")
def main(rate: float, rounds: int, longest: int) -> None:
    random = np.random.default_rng(2027)
    groups = {
        "Examples": [read_scenario(path) for path in sorted(EXAMPLES.glob("*.json"))],
        "Random": [random_scenario(kind, rates, random) for kind in KINDS for rates in RATES],
    }
    print("| Scenarios | Delay | Ratio | Highest |\n|---|--:|--:|--:|")
    for name, scenarios in groups.items():
        each = rounds * (8 if name == "Examples" else 1)  # they are too few for luck to even out
        for delay in (0, 200):
            ratios = [
                ratio(scenario, rate, delay, each)
                for scenario in scenarios
                if scenario.horizon <= longest
            ]
            print(f"| {name} | {delay} | {geometric_mean(ratios):.2f} | {max(ratios):.2f} |")


if __name__ == "__main__":
    main()
