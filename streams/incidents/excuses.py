"""When an arm's fall or silence is passed over, because its traffic was moved on purpose."""

import math
from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import msgspec

from detector.compiled import Record, Table
from streams.experiments.catalog import Catalog
from streams.incidents import silence, unwatched
from streams.incidents.unwatched import Unwatched
from streams.state.pages import Dirty, SavedTable, saved_objects

# Takes the names of an experiment and an arm, and says whether callers are leaving that arm out.
LeftOut: TypeAlias = Callable[[str, str], bool]
# Takes an arm's slot and its usual share, and says whether bounds on weights explain its silence.
# None means that it is too soon to tell.
Bounded: TypeAlias = Callable[[int, float], bool | None]


class Excuses:
    """Methods take the watch's rows: all `arms`, or one `arm`, and its experiment's `row`."""

    def __init__(
        self,
        catalog: Catalog,
        left_out: LeftOut | None,
        bounded: Bounded,
        settling_seconds: Callable[[int], float],  # of an experiment's outcomes
    ) -> None:
        self._catalog, self._left_out, self._bounded = catalog, left_out, bounded
        self._settling_seconds = settling_seconds
        self._unwatched: dict[int, list[Unwatched]] = {}  # by experiment
        self._moved_at: dict[int, float] = {}  # by experiment, and by the caller's clock
        self._dirty = Dirty()

    def unwatched(self, experiment: int) -> list[Unwatched]:
        return self._unwatched.get(experiment, [])

    def keep(self, experiment: int, arms: list[Unwatched]) -> None:
        if self._unwatched.pop(experiment, None) or arms:
            self._dirty.add(experiment)
        if arms:
            self._unwatched[experiment] = arms

    def due(self, wall_time: float) -> list[tuple[int, Unwatched]]:
        """Return the arms whose time is up, each with its experiment."""
        return [
            (experiment, each)
            for experiment, arms in self._unwatched.items()
            for each in arms
            if each.until <= wall_time
        ]

    def drain(self, experiment: int, slots: Collection[int], arms: Table) -> None:
        others = {each.arm: each for each in self.unwatched(experiment)}
        for slot in slots:
            usual = others.get(slot) or Unwatched.of(slot, arms[slot])
            others[slot] = usual._replace(until=math.inf)
        self.keep(experiment, list(others.values()))

    def note_move(self, experiment: int, wall_time: float) -> None:
        self._moved_at[experiment] = wall_time

    def covers_fall(
        self, experiment: int, slot: int, arm: Record, row: Record, now: float, wall_time: float
    ) -> bool:
        """Whether a fall is the late failures of traffic that bounds moved. If so it is undone."""
        until = self._moved_at.get(experiment, -math.inf) + unwatched.TRAILING_SECONDS
        if wall_time >= until or not unwatched.is_trailing(arm, row, now):
            return False
        unwatched.undo_fall(arm)
        arm["muted"] = True
        self.keep(experiment, [*self.unwatched(experiment), Unwatched.of(slot, arm, until)])
        return True

    def covers_silence(self, experiment: int, slot: int, arm: Record, row: Record) -> bool:
        """Whether steering, callers or bounds may explain a silence.

        While that is in doubt the silence is not forgotten, so the next sweep notices it again.
        """
        own = arm["traffic"]
        if silence.learn_steering(own, self._settling_seconds(experiment)):
            return True
        names = self._catalog.experiment_names[experiment], self._catalog.arm_names[slot]
        left_out = self._left_out is not None and self._left_out(*names)
        excused = left_out or self._bounded(slot, float(own["share"]))
        if excused:
            silence.excuse(own, row)
        return excused is None or bool(excused)

    def table(self) -> SavedTable:
        return saved_objects(self._dirty, self._unwatched.get, self._load)

    def _load(self, experiment: int, saved: Any) -> None:
        self._unwatched.pop(experiment, None)
        if saved:
            self._unwatched[experiment] = msgspec.convert(saved, list[Unwatched])
