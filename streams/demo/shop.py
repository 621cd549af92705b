"""A shop that routes payments by the daemon's weights, as any client would."""

import heapq
import random
import uuid
from collections import deque
from collections.abc import Mapping, Sequence

import httpx
import msgspec

EXPERIMENT = "checkout"
HEALTHY = {"gateway-a": 0.95, "gateway-b": 0.88, "gateway-c": 0.80}
BREAKS = "gateway-a"
BROKEN = HEALTHY | {BREAKS: 0.41}
# Most outcomes take a few steps of the story. Some failures are timeouts, which take far longer.
_USUAL_STEPS, _TIMEOUT_STEPS, _TIMEOUT_SHARE = 2.0, 20, 0.3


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
        self.reported = self._steps = 0
        self._coming: list[tuple[float, bytes]] = []  # events, by the step at which they are sent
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

    def pay(self, times: Sequence[float], rates: Mapping[str, float]) -> list[bytes]:
        """Make a payment at each of these times, and return the outcomes that are now known."""
        weights = [route.weight for route in self.routes.values()]
        self._steps += 1
        arms = self._random.choices(
            list(self.routes), weights if any(weights) else None, k=len(times)
        )
        for arm, time in zip(arms, times, strict=True):
            reward = int(self._random.random() < rates[arm])
            self.successes += reward
            self._latest.append(arm)
            event = {
                "experiment": EXPERIMENT,
                "arm": arm,
                "reward": reward,
                "timestamp": time,
                "decision_id": uuid.uuid4().hex,
            }
            timed_out = not reward and self._random.random() < _TIMEOUT_SHARE
            delay = _TIMEOUT_STEPS if timed_out else self._random.uniform(0, 2 * _USUAL_STEPS)
            heapq.heappush(self._coming, (self._steps + delay, msgspec.json.encode(event)))
        self.payments += len(times)
        events = []
        while self._coming and self._coming[0][0] <= self._steps:
            events.append(heapq.heappop(self._coming)[1])
        self.reported += len(events)
        return events
