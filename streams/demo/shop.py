"""A shop that routes payments by the daemon's weights, as any client would."""

import random
import time
from collections import deque
from collections.abc import Mapping

import httpx
import msgspec

EXPERIMENT = "checkout"
HEALTHY = {"gateway-a": 0.95, "gateway-b": 0.88, "gateway-c": 0.80}
BREAKS = "gateway-a"
BROKEN = HEALTHY | {BREAKS: 0.41}


class Route(msgspec.Struct, frozen=True):
    """What the daemon says of an arm."""

    count: float = 0
    mean: float | None = None
    changes: int = 0
    weight: float = 1 / len(HEALTHY)


class _Experiment(msgspec.Struct):
    arms: dict[str, Route]


class Shop:
    def __init__(self, daemon: httpx.Client, seed: int | None) -> None:
        self.routes = dict.fromkeys(HEALTHY, Route())
        self.payments = self.successes = 0
        self._latest: deque[str] = deque(maxlen=1_500)
        self._daemon = daemon
        self._random = random.Random(seed)

    def share(self, route: str) -> float:
        """Return the route's part of the latest payments."""
        return self._latest.count(route) / max(len(self._latest), 1)

    def refresh(self) -> str | None:
        """Fetch the weights. If that fails, keep the last ones and say why."""
        try:
            answer = self._daemon.get(f"/v1/experiments/{EXPERIMENT}").raise_for_status()
            arms = msgspec.json.decode(answer.content, type=_Experiment).arms
        except httpx.HTTPStatusError as error:
            return f"HTTP {error.response.status_code}"
        except (httpx.TransportError, msgspec.DecodeError) as error:
            return type(error).__name__
        self.routes = {name: arms.get(name, Route()) for name in HEALTHY}
        return None

    def pay(self, count: int, rates: Mapping[str, float]) -> list[bytes]:
        """Make payments that succeed at these rates, and return their reward events."""
        weights = [route.weight for route in self.routes.values()]
        events = []
        for arm in self._random.choices(
            list(self.routes), weights if any(weights) else None, k=count
        ):
            reward = int(self._random.random() < rates[arm])
            self.successes += reward
            self._latest.append(arm)
            event = {
                "experiment": EXPERIMENT,
                "arm": arm,
                "reward": reward,
                "timestamp": time.time(),
            }
            events.append(msgspec.json.encode(event))
        self.payments += count
        return events
