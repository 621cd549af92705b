"""When each arm and experiment was last heard of, and so which arms have expired."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from detector.compiled import Bools, Floats, Ints, Table, grown, kernel
from detector.schema import Schema
from streams.batch import Rows
from streams.events import Event
from streams.experiments.catalog import Catalog
from streams.experiments.part import Part
from streams.state.pages import Dirty, SavedTable, saved_rows

# `first_time` and `last_time` are event times, and `heard_at` is by the caller's clock.
ARM_ACTIVITY = np.dtype([("first_time", "f8"), ("last_time", "f8"), ("heard_at", "f8")])
EXPERIMENT_ACTIVITY = np.dtype([("last_time", "f8"), ("heard_at", "f8"), ("events", "i8")])
_NEVER = {"last_time": np.nan, "heard_at": np.nan}
_ARM_SCHEMA = Schema(ARM_ACTIVITY, _NEVER | {"first_time": np.nan})
_EXPERIMENT_SCHEMA = Schema(EXPERIMENT_ACTIVITY, _NEVER)


class Activity(Part):
    def __init__(self, catalog: Catalog) -> None:
        self.arms: Table = np.zeros(0, ARM_ACTIVITY)
        self.experiments: Table = np.zeros(0, EXPERIMENT_ACTIVITY)
        self._catalog = catalog
        self._dirty_arms, self._dirty_experiments = Dirty(), Dirty()

    def tables(self) -> Mapping[str, SavedTable]:
        return {
            "activity.experiments": saved_rows(
                self._dirty_experiments, _EXPERIMENT_SCHEMA, lambda: self.experiments
            ),
            "activity.arms": saved_rows(self._dirty_arms, _ARM_SCHEMA, lambda: self.arms),
        }

    def reserve(self, arms: int, experiments: int) -> None:
        self.arms, self.experiments = grown(self.arms, arms), grown(self.experiments, experiments)

    def open_experiment(self, experiment: int) -> None:
        self.experiments[experiment] = _EXPERIMENT_SCHEMA.blank
        self._dirty_experiments.add(experiment)

    def open_arm(self, arm: int, experiment: int) -> None:
        self.arms[arm] = _ARM_SCHEMA.blank
        self._dirty_arms.add(arm)

    def close_arms(self, experiment: int, arms: Sequence[int]) -> Sequence[Event]:
        for arm in arms:  # a free slot is never idle
            self.open_arm(arm, experiment)
        return ()

    def observe(self, rows: Rows, is_new: Ints, now: float) -> None:
        _observe(self.arms, self.experiments, rows.arm, rows.experiment, rows.time, is_new, now)
        self._dirty_arms.add(rows.arm)
        self._dirty_experiments.add(rows.experiment)

    def idle_arms(self, now: float) -> Iterator[tuple[int, list[int]]]:
        """Yield experiments with those of their unlisted arms that have been silent too long."""
        catalog = self._catalog
        expiries = np.array(
            [p.settings.expire_after_seconds or np.inf for p in catalog.profiles.all]
        )
        if np.isinf(expiries).all():
            return
        owners = catalog.arms["experiment"][: len(catalog.arm_names)]
        silence = now - self.arms["heard_at"][: len(owners)]
        overdue: Bools = silence > expiries[catalog.experiments["profile"][owners]]
        for experiment in np.unique(owners[overdue]).tolist():
            listed, members = catalog.profile(experiment).listed, catalog.members[experiment]
            idle = [arm for name, arm in members.items() if overdue[arm] and name not in listed]
            if idle:
                yield experiment, idle


@kernel
def _observe(
    arms: Table,
    experiments: Table,
    slots: Ints,
    owners: Ints,
    times: Floats,
    is_new: Ints,
    now: float,
) -> None:
    for row in range(len(slots)):
        arm, experiment = arms[slots[row]], experiments[owners[row]]
        if np.isnan(arm["first_time"]):
            arm["first_time"] = times[row]
        if is_new[row] and not np.isnan(times[row]):
            arm["last_time"] = experiment["last_time"] = times[row]
        arm["heard_at"] = experiment["heard_at"] = now
        experiment["events"] += is_new[row]
