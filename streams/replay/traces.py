"""What a plot shows of each arm: a second pass, made once the changes and the span are known."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeAlias

import numpy as np

from bandit_policy.backend import Scale
from detector.compiled import Floats, Ints, Table
from detector.far import APART
from streams.engine.engine import Engine
from streams.events import Change, IncidentEvent, IncidentResolved
from streams.replay.run import Progress, Replay, results

BINS = 360
Name: TypeAlias = tuple[str, str]  # (experiment, arm)
_ROW = np.dtype([(name, "f8") for name in ("value", "trials", "expected", "position", "segment")])
_LEAST_TRIALS = 16  # among fewer, no value counts as wild


@dataclass
class Trace:
    """Positions are epoch seconds, or in a log without times the arm's own trials."""

    name: Name
    scale: Scale
    changes: list[Change]
    troubles: list[tuple[float, float]]  # its incidents; the end of an open one is infinite
    span: tuple[float, float]
    timed: bool
    first: float = math.inf  # the position of the arm's first reward, and of its last
    last: float = -math.inf
    continuous: bool = False  # it has had a reward other than 0 or 1
    bins: Floats = field(default_factory=lambda: np.zeros((3, BINS)))  # trials, totals, expected

    def __post_init__(self) -> None:
        self._starts = np.maximum.accumulate([0, *(c.started_index for c in self.changes)])[1:]
        self._segments = np.zeros((2, len(self.changes) + 1))
        self._extremes = np.zeros(0, _ROW)  # the two lowest rows and the two highest, in order

    def add(self, trials: Floats, totals: Floats, expected: Floats, times: Floats) -> None:
        self.continuous |= bool((totals != totals.clip(0.0, trials).round()).any())
        index = self._segments[0].sum() + np.cumsum(trials)
        position = times if self.timed else index
        segments = np.searchsorted(self._starts, index, side="right")
        self._count(trials, totals, expected, position, segments)
        placed = ~np.isnan(position)
        self.first = position[placed].min(initial=self.first)
        self.last = position[placed].max(initial=self.last)
        rows = np.flatnonzero(trials > 0)
        rows = rows[_ends(totals[rows] / trials[rows])]
        columns = (trials[rows], expected[rows], position[rows], segments[rows])
        new = np.array(list(zip(totals[rows] / trials[rows], *columns, strict=True)), _ROW)
        both = np.append(self._extremes, new)
        self._extremes = both[_ends(both["value"])]

    def take_out_wild(self) -> Table:
        """Remove and return the highest and the lowest row, if they lie far beyond all others."""
        if (
            not self.continuous
            or len(self._extremes) < 4
            or self._segments[0].sum() < _LEAST_TRIALS
        ):
            return self._extremes[:0]
        below, width, above = np.diff(self._extremes["value"])
        wild: Table = self._extremes[[0, -1]][np.array([below, above]) > APART * width]
        self._extremes, trials = self._extremes[:0], -wild["trials"]
        segments = wild["segment"].astype(np.int64)
        self._count(trials, trials * wild["value"], wild["expected"], wild["position"], segments)
        return wild

    def _count(
        self, trials: Floats, totals: Floats, expected: Floats, position: Floats, segments: Ints
    ) -> None:
        placed = ~np.isnan(position)
        start, end = self.span
        bins = np.minimum((position[placed] - start) / (end - start) * BINS, BINS - 1).astype(int)
        for row, values in enumerate((trials, totals, trials * expected)):
            self.bins[row] += np.bincount(bins, values[placed], BINS)
        for row, values in enumerate((trials, totals)):
            self._segments[row] += np.bincount(segments, values, len(self.changes) + 1)

    def levels(self) -> tuple[Floats, Floats]:
        """Return the edges of the stretches between changes, and the mean of each."""
        starts = [_position(self.timed, c.started_at, c.started_index) for c in self.changes]
        trials, totals = self._segments
        means = totals / np.where(trials > 0, trials, np.nan)
        return np.fmax.accumulate([self.first, *starts, self.last]), self.scale.to_units(means)

    def detections(self) -> Floats:
        return np.array(
            [_position(self.timed, c.detected_at, c.detected_index) for c in self.changes]
        )


def _ends(values: Floats) -> Ints:
    """Return the places of the two lowest values and the two highest, in order."""
    if len(values) <= 4:
        return np.argsort(values)
    return np.argpartition(values, [0, 1, -2, -1])[[0, 1, -2, -1]]


def trace_arms(replay: Replay, most: int, progress: Progress) -> list[Trace]:
    """Trace the arms with the most incidents, then the most changes, then the most trials."""
    catalog, timed = replay.engine.catalog, replay.last_time > replay.first_time
    changes: dict[Name, list[Change]] = defaultdict(list)
    for change in replay.changes:
        changes[change.experiment, change.arm].append(change)
    troubles = _troubles(replay, timed)
    slots = {
        (experiment, arm): slot
        for experiment, number in catalog.slot_of.items()
        for arm, slot in catalog.members[number].items()
    }
    trials = replay.engine.statistics.counts(np.array(list(slots.values())))
    trials_of = dict(zip(slots, trials.tolist(), strict=True))
    ranked = sorted(slots, key=lambda n: (-len(troubles[n]), -len(changes[n]), -trials_of[n], n))
    traces = {}
    for name in ranked[:most]:
        span = (replay.first_time, replay.last_time) if timed else (0, max(trials_of[name], 1))
        scale = catalog.profiles.of(name[0]).scale
        traces[slots[name]] = Trace(name, scale, changes[name], troubles[name], span, timed)
    # The engine is deterministic, so each arm gets the same slot again.
    for result in results(Engine(replay.engine.settings, charted=False), replay.chunks(), progress):
        for rows, expected in result.settled:
            for slot, trace in traces.items():
                own = np.flatnonzero(rows.arm == slot)
                trace.add(rows.trials[own], rows.total[own], expected[own], rows.time[own])
    return list(traces.values())


def _troubles(replay: Replay, timed: bool) -> dict[Name, list[tuple[float, float]]]:
    """Without times, an incident begins and ends at the arm's last change before it did."""
    spans: dict[Name, dict[str, tuple[float, float]]] = defaultdict(dict)
    reached: Counter[Name] = Counter()
    for event in replay.events:
        if isinstance(event, Change):
            reached[event.experiment, event.arm] = event.detected_index
        elif isinstance(event, IncidentEvent):
            for name in ((event.experiment, arm) for arm in event.arms):
                start = _position(timed, event.at, reached[name])
                start, end = spans[name].get(event.incident, (start, math.inf))
                if isinstance(event, IncidentResolved):
                    end = _position(timed, event.at, reached[name])
                spans[name][event.incident] = start, end
    return defaultdict(list, {name: list(found.values()) for name, found in spans.items()})


def _position(timed: bool, time: datetime | None, index: int) -> float:
    if not timed:
        return index
    return time.timestamp() if time else math.nan
