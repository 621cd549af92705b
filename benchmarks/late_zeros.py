"""Steady arms whose zeros come after their ones: regret, false changes and false pages."""

import click
import numpy as np

from benchmarks.closed_loop import RATE, Rearm, RecentBest, World, play

PROBLEMS = {"Payments": (0.92, 0.86, 0.80), "Clicks": (0.05, 0.04, 0.03, 0.02)}


def world(means: tuple[float, ...], ones: float, zeros: float) -> World:
    """Delays are in rounds."""

    def outcomes(random, second, arms):
        rewards = random.random(len(arms)) < np.take(means, arms)
        return rewards, np.where(rewards, ones, zeros) / RATE

    return outcomes


def measure(means, ones, zeros, stamp, rounds, seeds, router=Rearm) -> tuple[float, int, int]:
    """Return the median regret, and the changes and pages of all runs together."""
    regrets, changes, pages = [], 0, 0
    for seed in seeds:
        player = router(len(means))
        played = play(player, world(means, ones, zeros), rounds / RATE, seed, stamp)
        regrets.append(played.pulls.sum(0) @ (max(means) - np.array(means)))
        if router is Rearm:
            changes, pages = (
                changes + player.count("change"),
                pages + player.count("incident.opened"),
            )
    return float(np.median(regrets)), changes, pages


@click.command()
@click.option("--rounds", default=200_000, show_default=True)
@click.option("--seeds", default=7, show_default=True)
def main(rounds: int, seeds: int) -> None:
    print("| Arms | Lag | Equal delay | Stamped at the decision | At arrival | The peer |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, means in PROBLEMS.items():
        for lag in (200, 1_000):
            size = rounds, range(seeds)
            equal, _, _ = measure(means, lag, lag, "decision", *size)
            late = [measure(means, 0, lag, stamp, *size) for stamp in ("decision", "arrival")]
            peer, _, _ = measure(means, 0, lag, "arrival", *size, RecentBest)
            cells = " | ".join("{:,.0f} ({} changes, {} pages)".format(*each) for each in late)
            print(f"| {name} | {lag:,} | {equal:,.0f} | {cells} | {peer:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
