"""A caller that follows the weights of the real engine, or of a peer, and reports late."""

import heapq
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from streams.batch import Batch
from streams.config.experiment import ExperimentSettings
from streams.config.settings import Settings
from streams.engine.engine import Engine
from streams.engine.view import EngineView

START = 1.7e9
RATE = 20  # decisions a second
STEP = 0.5  # seconds between two looks at the weights

# Takes a generator, the second and the chosen arms. Returns the rewards and their delays in
# seconds. An infinite delay never reports.
World = Callable[[np.random.Generator, float, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Router(Protocol):
    def weights(self, now: float) -> np.ndarray: ...

    def report(
        self, now: float, arms: np.ndarray, rewards: np.ndarray, times: np.ndarray
    ) -> None: ...


class Rearm:
    def __init__(self, arms: int, **settings) -> None:
        self._names = [("e", str(arm)) for arm in range(arms)]
        listed = ExperimentSettings(arms=tuple(arm for _, arm in self._names), **settings)
        self.engine = Engine(Settings(experiments={"e": listed}))
        self.events = self.engine.configure()
        self._view = EngineView(self.engine)

    def weights(self, now):
        weights = self._view.allocation("e").weights
        return np.array([weights[arm] for _, arm in self._names])

    def report(self, now, arms, rewards, times):
        if len(arms):
            batch = Batch(
                self._names, arms, np.ones(len(arms)), rewards, times, np.arange(len(arms))
            )
            self.events += self.engine.process(batch, now).events
        if now % 1 == 0:
            self.events += self.engine.pass_time(now, START).events

    def count(self, kind: str) -> int:
        return sum(event.type == kind for event in self.events)


class RecentBest:
    """As payment routers do: the best of each arm's last 200 outcomes, and 5% spread evenly."""

    def __init__(self, arms: int) -> None:
        self._windows = [deque(maxlen=200) for _ in range(arms)]

    def weights(self, now):
        means = np.array([sum(window) / len(window) if window else 1.0 for window in self._windows])
        best = means == means.max()
        return 0.95 * best / best.sum() + 0.05 / len(means)

    def report(self, now, arms, rewards, times):
        for arm, reward in zip(arms.tolist(), rewards.tolist(), strict=True):
            self._windows[arm].append(reward)


class Played(NamedTuple):
    seconds: np.ndarray  # of each step
    weights: np.ndarray  # [step, arm]
    pulls: np.ndarray


def play(router: Router, world: World, seconds: float, seed: int, stamp="decision") -> Played:
    """Events are stamped with the time of their "decision", or of their "arrival"."""
    random, coming, steps = np.random.default_rng(seed), [], []
    for second in np.arange(0, seconds, STEP).tolist():
        weights = router.weights(START + second)
        times = second + np.sort(random.uniform(0, STEP, random.poisson(RATE * STEP)))
        arms = random.choice(len(weights), len(times), p=weights / weights.sum())
        rewards, delays = world(random, second, arms)
        for outcome in zip(
            *(c.tolist() for c in (times + delays, arms, rewards, times)), strict=True
        ):
            heapq.heappush(coming, outcome)
        due = []
        while coming and coming[0][0] < second + STEP:
            due.append(heapq.heappop(coming))
        arrived, arm, reward, decided = np.array(due, float).reshape(-1, 4).T.copy()
        stamps = START + (decided if stamp == "decision" else arrived)
        router.report(START + second + STEP, arm.astype(np.int64), reward, stamps)
        steps.append((second, weights, np.bincount(arms, minlength=len(weights))))
    return Played(*map(np.array, zip(*steps, strict=True)))
