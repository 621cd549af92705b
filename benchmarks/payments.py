"""Payment routes whose leader is out for ten minutes: what that costs, and who is told."""

from typing import NamedTuple

import click
import numpy as np

from benchmarks.closed_loop import STEP, Rearm, RecentBest, World, play

BEGINS, ENDS, SECONDS = 1_200.0, 1_800.0, 2_400.0


class Shop(NamedTuple):
    means: tuple[float, ...]  # the best first
    rate: float  # payments a second
    usual: float  # seconds until an outcome
    slow: float
    slow_successes: float  # the part of them that takes `slow` seconds
    slow_failures: float


SHOPS = {
    "usual": Shop((0.90, 0.88, 0.87, 0.85, 0.82), 20, 2.0, 45.0, 0.15, 0.15),
    "busy": Shop((0.97, 0.95, 0.90), 100, 0.3, 30.0, 0.0, 0.5),
    "quiet": Shop((0.75, 0.68, 0.65, 0.50), 4, 6.0, 120.0, 0.05, 0.05),
}


class Outage(NamedTuple):
    left: float  # the part of the leader's mean
    delay: float | None = None  # of all its outcomes, if not the usual one

    def name(self, shop: Shop) -> str:
        if self.delay is None:
            return f"Falls to {self.left * shop.means[0]:.0%}"
        if np.isinf(self.delay):
            return "Hangs; no event comes"
        return f"Hangs; a zero comes after {self.delay:.0f} s"


OUTAGES = Outage(0.0), Outage(6 / 9), Outage(8 / 9), Outage(0.0, 30.0), Outage(0.0, np.inf)


class Run(NamedTuple):
    extra_failures: float  # the leader's pulls in the outage, times its gap to the next route
    paged_after: float  # seconds; infinite if never
    back_after: float  # seconds from its recovery to the first minute with half of the weight
    flaps: int  # times that it went from under a tenth of the weight to over half, while out


def world(shop: Shop, outage: Outage) -> World:
    def outcomes(random, second, arms):
        out, size = (arms == 0) & (BEGINS <= second < ENDS), len(arms)
        rewards = random.random(size) < np.take(shop.means, arms) * np.where(out, outage.left, 1.0)
        slow = random.random(size) < np.where(rewards, shop.slow_successes, shop.slow_failures)
        delays = np.where(slow, shop.slow, shop.usual) * random.lognormal(0.0, 0.25, size)
        return rewards, delays if outage.delay is None else np.where(out, outage.delay, delays)

    return outcomes


def run(router, shop: Shop, outage: Outage, seed: int, stamp: str) -> Run:
    seconds, weights, pulls = play(
        router, world(shop, outage), SECONDS, seed, stamp, lambda second: shop.rate
    )
    out, leader = (seconds >= BEGINS) & (seconds < ENDS), weights[:, 0]
    high = leader[out & ((leader < 0.1) | (leader > 0.5))] > 0.5
    minute = np.convolve(leader, np.full(round(60 / STEP), STEP / 60))[round(60 / STEP) - 1 :]
    back = seconds[(seconds >= ENDS) & (leader >= 0.5) & (minute >= 0.5)] - ENDS
    pages = [second - BEGINS for second in getattr(router, "pages", ())]
    return Run(
        pulls[out, 0].sum() * (shop.means[1] - outage.left * shop.means[0]),
        min((after for after in pages if 0 <= after < ENDS - BEGINS), default=np.inf),
        back.min(initial=np.inf),
        np.count_nonzero(high[1:] & ~high[:-1]),
    )


def _seconds(values: np.ndarray) -> str:
    return f"{median:,.0f} s" if np.isfinite(median := np.median(values)) else "never"


@click.command()
@click.option("--seeds", default=21, show_default=True)
@click.option("--first-seed", default=2_000, help="The constants were chosen on lower ones.")
@click.option("--shop", "name", type=click.Choice(list(SHOPS)), default="usual")
@click.option("--stamp", type=click.Choice(["decision", "joined", "arrival"]), default="decision")
def main(seeds: int, first_seed: int, name: str, stamp: str) -> None:
    shop, chosen = SHOPS[name], range(first_seed, first_seed + seeds)
    print(
        "| The leader | Extra failures | The peer's | Paged | After | Flapped "
        "| Back after | Within 2 minutes |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    )
    for outage in OUTAGES:
        ours, peers = (
            Run(*np.transpose([run(each(len(shop.means)), shop, outage, s, stamp) for s in chosen]))
            for each in (Rearm, RecentBest)
        )
        cells = [
            *(f"{np.median(runs.extra_failures):,.0f}" for runs in (ours, peers)),
            np.isfinite(ours.paged_after).sum(),
            _seconds(ours.paged_after),
            np.count_nonzero(ours.flaps),
            _seconds(ours.back_after),
            np.count_nonzero(ours.back_after <= 120),
        ]
        print(f"| {outage.name(shop)} | {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
