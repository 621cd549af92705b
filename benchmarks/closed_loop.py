"""A caller that follows the weights of the real engine, or of a peer, and reports late."""

import heapq
import logging
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from streams.batch import Batch
from streams.config.experiment import ExperimentSettings
from streams.config.settings import Settings
from streams.engine.engine import Engine
from streams.engine.view import EngineView

logging.getLogger("streams.engine.throttle").setLevel(logging.ERROR)  # arms hang on purpose

START = 1.7e9
RATE = 20  # decisions a second
STEP = 0.5  # seconds between two looks at the weights

# Takes a generator, the second and the chosen arms. Returns the rewards and their delays in
# seconds. An infinite delay never reports.
World = Callable[[np.random.Generator, float, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Router(Protocol):
    def weights(self, now: float) -> np.ndarray: ...

    def report(self, now: float, arms, rewards, times, ids=None) -> None:
        """Take columns of events. The reward of a decision is NaN."""


class Rearm:
    def __init__(self, arms: int, **settings) -> None:
        self._names = [("e", str(arm)) for arm in range(arms)]
        listed = ExperimentSettings(arms=tuple(arm for _, arm in self._names), **settings)
        self.engine = Engine(Settings(experiments={"e": listed}))
        self.events = self.engine.configure()
        self.pages: list[float] = []  # the seconds at which incidents were opened
        self._view = EngineView(self.engine)

    def weights(self, now):
        weights = self._view.allocation("e").weights
        return np.array([weights[arm] for _, arm in self._names])

    def report(self, now, arms, rewards, times, ids=None):
        known = len(self.events)
        if count := len(arms):
            batch = Batch(
                self._names, arms, np.ones(count), rewards, times, np.arange(count), id=ids
            )
            self.events += self.engine.process(batch, now).events
        if now % 1 == 0:
            self.events += self.engine.pass_time(now, START).events
        self.pages += [now - START for e in self.events[known:] if e.type == "incident.opened"]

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

    def report(self, now, arms, rewards, times, ids=None):
        for arm, reward in zip(arms.tolist(), rewards.tolist(), strict=True):
            if not np.isnan(reward):
                self._windows[arm].append(reward)


class Played(NamedTuple):
    seconds: np.ndarray  # of each step
    weights: np.ndarray  # [step, arm]
    pulls: np.ndarray


def play(
    router: Router,
    world: World,
    seconds: float,
    seed: int,
    stamp: str = "decision",
    rate: Callable[[float], float] = lambda second: RATE,
) -> Played:
    """Outcomes are stamped with the time of their "decision", or of their "arrival".

    With "joined", each decision is an event of its own too, and shares an id with its outcome.
    """
    random, coming, steps, decided = np.random.default_rng(seed), [], [], 0
    for second in np.arange(0, seconds, STEP).tolist():
        weights = router.weights(START + second)
        times = second + np.sort(random.uniform(0, STEP, random.poisson(rate(second) * STEP)))
        arms = random.choice(len(weights), len(times), p=weights / weights.sum())
        rewards, delays = world(random, second, arms)
        for delay, arm, reward, time in zip(
            *(column.tolist() for column in (delays, arms, rewards, times)), strict=True
        ):
            decided += 1
            heapq.heappush(coming, (time + delay, arm, reward, time, decided))
            if stamp == "joined":
                heapq.heappush(coming, (time - 1e-9, arm, np.nan, time, decided))
        due = []
        while coming and coming[0][0] < second + STEP:
            due.append(heapq.heappop(coming))
        arrived, arm, reward, time, ids = np.array(due, float).reshape(-1, 5).T.copy()
        stamps = START + (time if stamp == "decision" else arrived)
        ids = ids.astype(np.int64) if stamp == "joined" else None
        router.report(START + second + STEP, arm.astype(np.int64), reward, stamps, ids)
        steps.append((second, weights, np.bincount(arms, minlength=len(weights))))
    return Played(*map(np.array, zip(*steps, strict=True)))
