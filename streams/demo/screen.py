"""The demo as people see it: a live table on a terminal, and plain lines anywhere else."""

import time
from collections import deque
from collections.abc import Mapping
from typing import Self

from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from streams.demo.shop import HEALTHY, Shop
from streams.events import Change, Event, sentence

_STYLES = {
    "change": "yellow",
    "incident.opened": "bold red",
    "incident.updated": "bold red",
    "incident.resolved": "bold green",
}
_LEVELS = "_▁▂▃▄▅▆▇█"
_COLUMNS = 30
_STEPS_A_COLUMN = 8


class Screen:
    def __init__(self) -> None:
        self._console = Console(highlight=False, markup=False)
        self._live = Live(console=self._console, auto_refresh=False)
        self._shares: dict[str, deque[float]] = {name: deque(maxlen=_COLUMNS) for name in HEALTHY}
        self._steps = 0

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._live.stop()

    def say(self, topic: str, words: str) -> None:
        now = time.strftime("%H:%M:%S", time.gmtime())  # incidents speak of UTC too
        line = Table.grid(padding=(0, 1))
        parts = Text(now, "dim"), Text(f"{topic:<17}", _STYLES.get(topic, "cyan")), Text(words)
        if self._console.is_interactive:
            line.add_row(*parts)
            self._console.print(line)
        else:
            self._console.print(*parts, soft_wrap=True)

    def announce(self, event: Event) -> None:
        if isinstance(event, Change):
            means = f"from {event.mean_before:.1%} to {event.mean_after:.1%}"
            delay = event.detected_index - event.started_index + 1
            self.say(event.type, f"{event.arm} went {means}, seen in {delay:,} of its payments.")
        else:
            self.say(event.type, sentence(event))

    def say_traffic(self, shop: Shop) -> None:
        shares = (f"{name} {shop.share(name):.0%}" for name in shop.routes)
        self.say("traffic", ", ".join(shares))

    def draw(self, shop: Shop, rates: Mapping[str, float]) -> None:
        """Call once for each step."""
        if self._steps % _STEPS_A_COLUMN == 0:
            for name, shares in self._shares.items():
                shares.append(shop.share(name))
        self._steps += 1
        if self._console.is_interactive:
            self._live.update(self._table(shop, rates), refresh=True)

    def _table(self, shop: Shop, rates: Mapping[str, float]) -> Table:
        table = Table(
            "route", box=box.SIMPLE, caption=f"{shop.payments:,} payments", padding=(0, 1, 0, 0)
        )
        for title in ("true", "seen", "changes", "traffic"):
            table.add_column(title, justify="right", min_width=5)
        plottable = not self._console.options.ascii_only
        table.add_column("over time" if plottable else "", width=_COLUMNS, no_wrap=True)
        for name, route in shop.routes.items():
            levels = (_LEVELS[round(share * (len(_LEVELS) - 1))] for share in self._shares[name])
            table.add_row(
                name,
                Text(f"{rates[name]:.0%}", "green" if rates[name] == HEALTHY[name] else "bold red"),
                "" if route.mean is None else f"{route.mean:.1%}",
                str(route.changes),
                f"{shop.share(name):.0%}",
                Text("".join(levels) if plottable else "", "cyan"),
            )
        return table
