"""The ledger as a part of the engine: every arm's statistics and detector, and their changes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bandit_policy.backend import Arms
from bandit_policy.ledger import ARM_SCHEMA, EXPERIMENT_SCHEMA, Ledger
from detector.compiled import Floats, Ints, Record, Table, grown
from streams.batch import Rows
from streams.errors import UsageError
from streams.events import Change, Event, event_id, moment
from streams.experiments.catalog import Catalog
from streams.experiments.part import Part
from streams.experiments.profiles import Profile
from streams.state.pages import Dirty, SavedTable


class Statistics(Part):
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._ledger = catalog, Ledger()
        self._units: Floats = np.zeros((0, 4))  # as `_units_of` gave them when each was recorded
        self._dirty_arms, self._dirty_experiments = Dirty(), Dirty()

    def view(self, experiment: int, slots: Ints, names: Sequence[str]) -> Arms:
        return self._ledger.view(experiment, slots, names)

    def has_earned(self) -> bool:
        return bool(self._ledger.arms["earned"].any())

    def changes(self, experiment: int) -> int:
        return int(self._ledger.experiments["changes"][experiment])

    def counts(self, slots: Ints) -> Floats:
        """Return all trials ever of these arms."""
        return self._ledger.arms["count"][slots]

    def observe(self, rows: Rows) -> tuple[Table, Table]:
        """Return the changes and the measures, as `Ledger.measure` does."""
        self._dirty_arms.add(rows.arm)
        self._dirty_experiments.add(rows.experiment)
        return self._ledger.measure(rows.arm, rows.trials, rows.total, rows.time)

    def describe(self, change: Record, rows: Rows) -> Change:
        experiment, catalog = int(rows.experiment[change["row"]]), self._catalog
        profile = catalog.profile(experiment)
        name, arm = catalog.experiment_names[experiment], catalog.arm_names[change["arm"]]
        time, index = float(rows.time[change["row"]]), int(change["detected_index"])
        return Change(
            id=event_id("change", name, arm, index, int(change["started_index"]), time),
            experiment=name,
            arm=arm,
            detected_at=moment(time),
            started_at=moment(change["started_at"]),
            detected_index=index,
            started_index=int(change["started_index"]),
            mean_before=profile.scale.to_units(float(change["mean_before"])),
            mean_after=profile.scale.to_units(float(change["mean_after"])),
            statistic=float(change["statistic"]),
            threshold=float(change["threshold"]),
            restart=profile.settings.restart,
        )

    def reserve(self, arms: int, experiments: int) -> None:
        self._ledger.reserve(arms, experiments)
        self._units = grown(self._units, experiments)

    def open_experiment(self, experiment: int) -> None:
        self._ledger.open_experiment(experiment)
        self._dirty_experiments.add(experiment)

    def open_arm(self, arm: int, experiment: int) -> None:
        self._ledger.open_arm(arm, experiment)
        self._dirty_arms.add(arm)

    def configure(self, experiment: int) -> Sequence[Event]:
        profile, slots = self._catalog.profile(experiment), self._catalog.slots(experiment)
        if problem := self.check(experiment, profile):
            raise UsageError(problem)
        is_new = tuple(self._units[experiment]) != _units_of(profile)
        if is_new and self._fits(experiment, profile):
            self._units[experiment] = _units_of(profile)
            self._dirty_experiments.add(experiment)
        settings, ledger = profile.settings, self._ledger
        proven, everywhere = settings.threshold == "proven", settings.restart == "global"
        restarts = {"everywhere": everywhere, "published": profile.published}
        ledger.tune(
            experiment, delta=settings.delta, proven=proven, scale=profile.scale, **restarts
        )
        ledger.arms["experiment"][slots] = experiment
        ledger.tune_arms(slots, settings.delta, proven)
        for name in profile.prototype.probe_arms:
            # A delta of zero makes the threshold infinite.
            ledger.tune_arms(np.array([self._catalog.members[experiment][name]]), 0.0, False)
        return ()

    def _fits(self, experiment: int, profile: Profile) -> bool:
        """Whether what has been recorded means the same in the units of this profile."""
        if not self._ledger.experiments["rounds"][experiment]:
            return True  # nothing is recorded, perhaps for want of a range
        low, high, flipped, bad_side = self._units[experiment].tolist()
        new = _units_of(profile)
        # Rewards in [0, 1] are on the same scale as those with no range.
        widened = (-math.inf, math.inf, flipped) if (low, high) == (0.0, 1.0) else None
        return new[:3] in ((low, high, flipped), widened) and new[3] * bad_side >= 0

    def check(self, experiment: int, profile: Profile) -> str | None:
        low, high, flipped, bad_side = self._units[experiment].tolist()
        name = self._catalog.experiment_names[experiment]
        # A superseded spelling records nothing more, and can have no settings of its own.
        if not self._fits(experiment, profile) and not self._catalog.is_superseded(name):
            span = "continuous = true" if math.isinf(low) else f"range [{low:g}, {high:g}]"
            units = f"{span} and lower_is_better = {str(bool(flipped)).lower()}"
            if bad_side:
                units = "bad_above" if bad_side > 0 else "bad_below"
            return (
                f"the state of {name!r} was recorded with {units}, "
                "and means nothing in other units; restore those settings, send the rewards under "
                "a new experiment name, or start from new state"
            )
        return None

    def forget(self, experiment: int) -> Sequence[Event]:
        slots = self._catalog.slots(experiment)
        self._ledger.restart(slots)
        self._dirty_arms.add(slots)
        return ()

    def close_arms(self, experiment: int, arms: Sequence[int]) -> Sequence[Event]:
        for arm in arms:
            self._ledger.close_arm(arm)
        self._dirty_experiments.add(experiment)
        return ()

    def tables(self) -> Mapping[str, SavedTable]:
        return {
            "ledger.experiments": SavedTable(
                self._dirty_experiments, self._dump_experiments, self._load_experiments
            ),
            "ledger.arms": SavedTable(self._dirty_arms, self._dump_arms, self._load_arms),
        }

    def _dump_experiments(self, rows: Ints) -> Any:
        table = EXPERIMENT_SCHEMA.dump(self._ledger.experiments, rows)
        return {"rows": table, "units": self._units[rows]}

    def _load_experiments(self, rows: Ints, saved: Any) -> None:
        EXPERIMENT_SCHEMA.load(self._ledger.experiments, rows, saved["rows"])
        self._units[rows] = saved["units"]

    def _dump_arms(self, rows: Ints) -> Any:
        ledger = self._ledger
        page = {"rows": ARM_SCHEMA.dump(ledger.arms, rows), "detectors": ledger.bank.dump(rows)}
        if len(continuous := ledger.continuous_among(rows)):
            page["continuous"] = ledger.continuous.dump(continuous)
        return page

    def _load_arms(self, rows: Ints, saved: Any) -> None:
        ARM_SCHEMA.load(self._ledger.arms, rows, saved["rows"])
        self._ledger.bank.load(rows, saved["detectors"])
        if len(continuous := self._ledger.continuous_among(rows)):
            self._ledger.continuous.load(continuous, saved["continuous"])


def _units_of(profile: Profile) -> tuple[float, float, bool, int]:
    """The last is 1 if only high measurements are failures, -1 if only low ones, and else 0."""
    settings = profile.settings
    bad_side = (settings.bad_above is not None) - (settings.bad_below is not None)
    return *(settings.bounds or (-math.inf, math.inf)), profile.scale.lower_is_better, bad_side
