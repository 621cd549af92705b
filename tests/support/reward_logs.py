"""Reward logs with known trouble in them, and what the engine makes of each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from detector.compiled import Floats, Ints
from streams.batch import Batch
from streams.config.experiment import ExperimentSettings
from streams.config.settings import Settings
from streams.engine.engine import Engine
from streams.events import Event

START = 1_798_416_000.0  # a Monday, at midnight
FLIGHTS = Path(__file__).parents[2] / "examples" / "flights-2013-h1.csv.gz"


@dataclass(frozen=True)
class Log:
    names: list[tuple[str, str]]
    arm: Ints
    trials: Floats
    reward: Floats
    time: Floats

    def __getitem__(self, rows: Any) -> "Log":
        columns = self.arm, self.trials, self.reward, self.time
        return Log(self.names, *(column[rows] for column in columns))

    def untimed(self) -> "Log":
        return replace(self, time=np.full(len(self.time), np.nan))

    def batches(self, size: int) -> Iterator[Batch]:
        for start in range(0, len(self.arm), size):
            part = self[start : start + size]
            origin = start + np.arange(len(part.arm))
            yield Batch(self.names, part.arm, part.trials, part.reward, part.time, origin)


def hours(days: float, rate: float = 1_000) -> Floats:
    """Return the hour of each event, at `rate` events an hour."""
    return np.arange(round(days * 24 * rate)) / rate


def cycle(hour: Floats, low: float = 0.60, high: float = 0.94, period: float = 24) -> Floats:
    """Return a wave that has its peak at hour 0."""
    return (high + low) / 2 + (high - low) / 2 * np.cos(2 * np.pi * hour / period)


def during(hour: Floats, start: float, length: float = np.inf) -> Any:
    return (start <= hour) & (hour < start + length)


def pick(seed: int, hour: Floats, shares: Any) -> Ints:
    """Draw an arm for each event."""
    shares = np.asarray(shares, float)
    return np.random.default_rng([seed, 1]).choice(len(shares), len(hour), p=shares / shares.sum())


def draw(seed: int, hour: Floats, mean: Any, arm: Ints | None = None, trials: int = 1) -> Log:
    """Draw each event's reward from its own mean."""
    arm = np.zeros(len(hour), np.int64) if arm is None else arm
    reward = np.random.default_rng(seed).binomial(trials, mean, len(hour))
    names = [("checkout", f"arm-{number}") for number in range(arm.max() + 1)]
    return Log(names, arm, np.full(len(hour), float(trials)), reward * 1.0, START + hour * 3_600)


def flights() -> Log:
    table = pl.read_csv(FLIGHTS, try_parse_dates=True)
    carriers, arm = np.unique(table["carrier"].to_numpy().astype(str), return_inverse=True)
    reward, time = table["on_time"].to_numpy(), table["timestamp"].dt.epoch("s").to_numpy()
    names = [("flights", str(carrier)) for carrier in carriers]
    return Log(names, arm, np.ones(len(arm)), reward * 1.0, time * 1.0)


def replay(log: Log, **settings: Any) -> list[Event]:
    engine = Engine(Settings(defaults=ExperimentSettings(**settings)))
    return [event for batch in log.batches(100_000) for event in engine.process(batch).events]


def spans(events: list[Event]) -> Floats:
    """Return the hours at which each incident opened and resolved (or infinity), one a row."""
    found: dict[str, list[float]] = {}
    for event in events:
        if event.type in ("incident.opened", "incident.resolved"):
            hour = (event.at.timestamp() - START) / 3_600 if event.at else np.nan
            found.setdefault(event.incident, [hour, np.inf])[event.type.endswith("resolved")] = hour
    return np.array(list(found.values())).reshape(-1, 2)


def open_share(log: Log, incidents: Floats) -> float:
    """Return the part of the log's time during which an incident is open."""
    hour = (np.linspace(log.time[0], log.time[-1], 10_000)[:, None] - START) / 3_600
    return float(((incidents[:, 0] <= hour) & (hour < incidents[:, 1])).any(axis=1).mean())
