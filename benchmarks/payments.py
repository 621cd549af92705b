"""Five payment routes, whose leader is out for ten minutes: what that costs, and who is told."""

from typing import NamedTuple

import click
import numpy as np

from benchmarks.closed_loop import STEP, Rearm, RecentBest, World, play

MEANS = np.array([0.90, 0.88, 0.87, 0.85, 0.82])
BEGINS, ENDS, SECONDS = 1_200.0, 1_800.0, 2_400.0


class Outage(NamedTuple):
    mean: float  # the leader's
    delay: float | None = None  # of all its outcomes, if not the usual one


OUTAGES = {
    "Falls to 0%": Outage(0.0),
    "Falls to 60%": Outage(0.6),
    "Falls to 80%": Outage(0.8),
    "Hangs; a zero comes after 30 s": Outage(0.0, 30.0),
    "Hangs; no event comes": Outage(0.0, np.inf),
}


class Run(NamedTuple):
    extra_failures: float  # the leader's pulls in the outage, times its gap to the next route
    paged_after: float  # seconds; infinite if never
    back_after: float  # seconds from its recovery to the first minute with half of the weight
    flaps: int  # times that it went from under a tenth of the weight to over half, while out
    pages: int


def world(outage: Outage) -> World:
    """Outcomes take about 2 s, and 15% of them about 45 s."""

    def outcomes(random, second, arms):
        out = (arms == 0) & (BEGINS <= second < ENDS)
        rewards = random.random(len(arms)) < np.where(out, outage.mean, MEANS[arms])
        usual = np.where(random.random(len(arms)) < 0.15, 45.0, 2.0)
        delays = usual * random.lognormal(0.0, 0.25, len(arms))
        return rewards, delays if outage.delay is None else np.where(out, outage.delay, delays)

    return outcomes


def run(router, outage: Outage, seed: int, stamp: str = "decision") -> Run:
    seconds, weights, pulls = play(router, world(outage), SECONDS, seed, stamp)
    out, leader = (seconds >= BEGINS) & (seconds < ENDS), weights[:, 0]
    high = leader[out & ((leader < 0.1) | (leader > 0.5))] > 0.5
    minute = np.convolve(leader, np.full(round(60 / STEP), STEP / 60))[round(60 / STEP) - 1 :]
    back = seconds[(seconds >= ENDS) & (leader >= 0.5) & (minute >= 0.5)] - ENDS
    pages = [second - BEGINS for second in getattr(router, "pages", ())]
    return Run(
        pulls[out, 0].sum() * (MEANS[1] - outage.mean),
        min((after for after in pages if 0 <= after < ENDS - BEGINS), default=np.inf),
        back.min(initial=np.inf),
        np.count_nonzero(high[1:] & ~high[:-1]),
        len(pages),
    )


def _seconds(value: float) -> str:
    return f"{value:,.0f} s" if np.isfinite(value) else "never"


@click.command()
@click.option("--seeds", default=15, show_default=True)
@click.option("--stamp", type=click.Choice(["decision", "joined", "arrival"]), default="decision")
def main(seeds: int, stamp: str) -> None:
    print("| The leader | Extra failures | The peer's | Paged | After | Flapped | Back after |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, outage in OUTAGES.items():
        ours, peers = (
            Run(*np.transpose([run(router(len(MEANS)), outage, s, stamp) for s in range(seeds)]))
            for router in (Rearm, RecentBest)
        )
        cells = [
            *(f"{np.median(runs.extra_failures):,.0f}" for runs in (ours, peers)),
            f"{np.isfinite(ours.paged_after).sum()} of {seeds}",
            _seconds(np.median(ours.paged_after)),
            f"{np.count_nonzero(ours.flaps)} of {seeds}",
            _seconds(np.median(ours.back_after)),
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
