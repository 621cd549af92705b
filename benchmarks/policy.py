"""The speed of the policies and of the simulator, beside river's UCB."""

import random
import time
from collections.abc import Callable, Sequence
from typing import Any

from river import bandit

from bandit_policy import GLRKLUCB
from bandit_policy.simulation.contenders import Contender
from bandit_policy.simulation.regret import measure
from bandit_policy.simulation.scenario import read_scenario
from benchmarks.regret import EXAMPLES, table

ROUNDS = 20_000


def play(policy: Any, stretches: Sequence[Sequence[float]]) -> None:
    """The plain loop: `ROUNDS` pulls and updates, through equally long stretches of means."""
    arms, uniform = list(range(len(stretches[0]))), random.Random(0).random
    for means in stretches:
        for _ in range(ROUNDS // len(stretches)):
            arm = policy.pull(arms)
            policy.update(arm, uniform() < means[arm])


def seconds(work: Callable[[], object]) -> float:
    """Return the least CPU time of a few tries, of which the first may compile."""
    times = []
    for _ in range(5):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def row(work: str, ours: float, peer: float) -> list[str]:
    nanoseconds = (f"{cpu / ROUNDS * 1e9:,.0f}" for cpu in (ours, peer))
    return [work, *nanoseconds, f"{peer / ours:.1f}"]


def main() -> None:
    ten = [[0.3 + 0.05 * arm for arm in range(10)]]
    ours = seconds(lambda: play(GLRKLUCB(seed=1), ten))
    peer = seconds(lambda: play(bandit.UCB(delta=1, seed=1), ten))
    rows = [row("`pull` and `update`", ours, peer)]

    scenario = read_scenario(EXAMPLES / "one-arm-at-a-time.json")
    peer = seconds(lambda: play(bandit.UCB(delta=1, seed=1), scenario.means().tolist()))

    def simulated(policy: str) -> list[str]:
        ours = seconds(lambda: measure(scenario, Contender.parse(policy), runs=100)) / 100
        return row(f"Simulating `{policy}`", ours, peer)

    rows += map(simulated, ("published-local", "published-global", "glr-klucb"))
    table(["Work", "rearm", "river's UCB", "Ratio"], rows)


if __name__ == "__main__":
    main()
