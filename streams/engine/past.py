"""What other threads may know of an engine's past: its incidents, and its trends."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bandit_policy.backend import Scale
from streams.engine.engine import Engine
from streams.incidents.archive import Archived
from streams.incidents.report import Report
from streams.trends.reading import Window, kept_times, window
from streams.trends.rings import TRIALS

_CANDIDATES = 400  # the arms among which the busiest of a span are looked for
_RANKING_STEPS = 20


class OpenReference(NamedTuple):
    id: str
    experiment: str
    opened_at: float


class Span(NamedTuple):
    """Without `start`, it goes back `last` seconds from `now`, or else to the first event."""

    start: float | None = None
    end: float | None = None
    last: float | None = None
    step: float | None = None
    now: float = 0.0


class Chart(NamedTuple):
    scale: Scale
    first: float  # the times between which the experiment has a history, or NaN
    last: float
    window: Window | None  # the overall series, and then those of `arms`
    arms: dict[str, float]  # each with the first time that it has
    unrecorded: list[str]  # of the arms that were asked for


class PastView:
    def __init__(self, engine: Engine) -> None:
        self._lock, self._catalog, self._statistics = engine.lock, engine.catalog, engine.statistics
        self._watch, self._archive, self._trends = engine.watch, engine.archive, engine.trends

    def incidents(self) -> tuple[list[OpenReference], list[Archived]]:
        """Return the open incidents and the resolved ones, to be described by `report`."""
        with self._lock:
            names = self._catalog.experiment_names
            opened = [
                OpenReference(each.id, names[slot], 0.0 if math.isnan(each.opened) else each.opened)
                for slot in self._watch.open_experiments()
                for each in self._watch.open_incidents(slot)
            ]
            return opened, list(self._archive)

    def report(self, incident: OpenReference | Archived) -> Report | None:
        if isinstance(incident, Archived):
            return incident.report
        with self._lock:
            slot = self._catalog.slot_of.get(incident.experiment)
            if slot is not None and (report := self._watch.report(slot, incident.id)):
                return report
            # It has been resolved since it was listed.
            return next((each.report for each in self._archive if each.id == incident.id), None)

    def chart(self, name: str, span: Span, named: Sequence[str], most: int) -> Chart | None:
        """Read the `named` arms, and then the busiest of the span until there are `most`."""
        catalog, trends = self._catalog, self._trends
        with self._lock:
            if (experiment := catalog.slot_of.get(name, catalog.find(name))) is None:
                return None
            scale, whole = catalog.profile(experiment).scale, int(trends.of_experiment[experiment])
            slots = {arm: catalog.find_arm(experiment, arm) for arm in named}
            series = {arm: -1 if s is None else int(trends.of_arm[s]) for arm, s in slots.items()}
            unrecorded = [arm for arm, own in series.items() if own < 0]
            first, last = kept_times(trends, whole) if whole >= 0 else (math.nan, math.nan)
            if math.isnan(first):
                return Chart(scale, first, last, None, {}, unrecorded)
            start, end = _bounds(span, first, last)
            chosen = [own for own in series.values() if own >= 0]
            if len(chosen) < most:
                busiest = self._busiest(experiment, whole, start, end, most + len(chosen))
                chosen = list(dict.fromkeys([*chosen, *busiest]))[:most]
            chosen = list(dict.fromkeys(chosen))
            arms = {
                catalog.arm_names[trends.heads["arm"][own]]: kept_times(trends, own)[0]
                for own in chosen
            }
            read = window(trends, np.array([whole, *chosen]), start, end, span.step)
        return Chart(scale, first, last, read, arms, unrecorded)

    def _busiest(
        self, experiment: int, whole: int, start: float, end: float, most: int
    ) -> list[int]:
        heads = self._trends.heads
        own = np.flatnonzero((heads["experiment"] == experiment) & (heads["arm"] >= 0))
        own = own[np.argsort(-self._statistics.counts(heads["arm"][own]), kind="stable")]
        own = own[:_CANDIDATES]
        step = (end - start) / _RANKING_STEPS
        trials = window(self._trends, np.append(whole, own), start, end, step).sums[1:, :, TRIALS]
        return list(own[np.argsort(-trials.sum(axis=1), kind="stable")][:most].tolist())


def _bounds(span: Span, first: float, last: float) -> tuple[float, float]:
    end = span.end
    if end is None:  # an end is not in its span, and the last event should be
        end = max(last, span.now if span.last or span.start is not None else last) + 0.001
    start = span.start
    if start is None:
        start = max(first, end - (span.last or math.inf))
    return min(start, end - 0.001), end
