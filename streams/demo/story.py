"""What happens to the shop: a route works, breaks and is repaired."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from streams.demo.channels import Send
from streams.demo.screen import Screen
from streams.demo.shop import BREAKS, BROKEN, HEALTHY, Shop
from streams.errors import FatalError
from streams.events import Event

_STEP_SECONDS = 0.1
_PAYMENTS_A_STEP = 200
_SHORTEST_ACT, _LONGEST_ACT = 40, 4_000  # steps
_PATIENCE_SECONDS = 60.0

# The endless story is slow enough for dashboards and for Alertmanager's grouping.
_SLOW_PAYMENTS_A_STEP = 20
_SLOW_ACT, _LONGEST_CALM = 1_200, 480_000  # steps: 2 minutes and over 13 hours


class StoppedError(Exception):
    """A signal has asked for the end."""


@dataclass
class Story:
    shop: Shop
    send: Send
    screen: Screen
    stopping: threading.Event
    speed: float
    _told: list[str] = field(default_factory=list)
    _next_step: float = 0.0
    # The short story keeps its own time, which no speed compresses. By the real clock, a pause of
    # a busy machine would make the first outcomes so late that the daemon starts afresh.
    _clock: float = field(default_factory=time.time)

    def once(self, news: Callable[[], list[Event]]) -> None:
        """Play to a daemon of the demo's own, whose new events `news` returns."""
        shop = self.shop
        self._act(HEALTHY, news, lambda: shop.share(BREAKS) > 0.9)

        payments, successes = shop.payments, shop.successes
        self._act(BROKEN, news, self._outage_is_handled)
        success = (shop.successes - successes) / (shop.payments - payments)

        self._act(HEALTHY, news, self._all_is_well)
        self.screen.say(
            "result",
            f"During the outage {success:.0%} of payments succeeded, "
            f"where staying on {BREAKS} would have given {BROKEN[BREAKS]:.0%}.",
        )

    def for_ever(self) -> None:
        """Play to a separate daemon, which may come and go."""
        problem = None
        for rates, steps in _slow_acts():
            self._say_rates(rates)
            for _ in range(steps):
                before, problem = problem, self.shop.refresh()
                if problem != before:
                    words = f"No new weights: {problem}." if problem else "Weights are coming in."
                    self.screen.say("daemon", words)
                self._step(rates, [time.time() for _ in range(_SLOW_PAYMENTS_A_STEP)])
            self.screen.say_traffic(self.shop)

    def _outage_is_handled(self) -> bool:
        return "incident.opened" in self._told and self.shop.share(BREAKS) < 0.05

    def _all_is_well(self) -> bool:
        return "incident.resolved" in self._told and self.shop.share(BREAKS) > 0.9

    def _say_rates(self, rates: Mapping[str, float]) -> None:
        listed = ", ".join(f"{name} {rate:.0%}" for name, rate in rates.items())
        state = "works" if rates is HEALTHY else "breaks"
        self.screen.say("simulation", f"{BREAKS} {state}. True success rates: {listed}.")

    def _act(
        self,
        rates: Mapping[str, float],
        news: Callable[[], list[Event]],
        done: Callable[[], bool],
    ) -> None:
        self._say_rates(rates)
        for step in range(_LONGEST_ACT):
            self._step(rates, self._next_times())
            self._let_daemon_catch_up(news)
            if step >= _SHORTEST_ACT and done():
                break
        self.screen.say_traffic(self.shop)

    def _next_times(self) -> list[float]:
        began, gap = self._clock, _STEP_SECONDS / min(self.speed, 1.0) / _PAYMENTS_A_STEP
        self._clock += gap * _PAYMENTS_A_STEP
        return [began + gap * number for number in range(_PAYMENTS_A_STEP)]

    def _step(self, rates: Mapping[str, float], times: list[float]) -> None:
        self.send(self.shop.pay(times, rates))
        self.screen.draw(self.shop, rates)
        now = time.monotonic()
        self._next_step = max(self._next_step + _STEP_SECONDS / self.speed, now)
        self._pause(self._next_step - now)

    def _let_daemon_catch_up(self, news: Callable[[], list[Event]]) -> None:
        """On a busy machine the story slows down, rather than running ahead of the daemon."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            for event in news():
                self._told.append(event.type)
                self.screen.announce(event)
            problem = self.shop.refresh()
            counted = sum(route.count for route in self.shop.routes.values())
            if counted >= self.shop.reported - 3 * _PAYMENTS_A_STEP:
                return
            if time.monotonic() > deadline:
                raise FatalError(f"the daemon has stopped counting: {problem or 'no events'}")
            self._pause(0.02)

    def _pause(self, seconds: float) -> None:
        if self.stopping.wait(seconds):
            raise StoppedError


def _slow_acts() -> Iterator[tuple[Mapping[str, float], int]]:
    """Outages grow further apart, since those of a route that flaps would share one incident."""
    yield HEALTHY, _SLOW_ACT
    calm = 4 * _SLOW_ACT
    while True:
        yield BROKEN, _SLOW_ACT
        yield HEALTHY, calm
        calm = min(2 * calm, _LONGEST_CALM)
