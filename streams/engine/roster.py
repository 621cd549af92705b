"""Which experiments and arms exist, and the slot that each has in every table."""

from collections.abc import Collection, Iterator

import numpy as np

from bandit_policy.ledger import Ledger
from detector.compiled import Ints, Table, grown
from streams.batch import Reason
from streams.config.limits import Limits
from streams.engine.profiles import Profile, Profiles
from streams.events import Event
from streams.incidents.watch import IncidentWatch

ARM = np.dtype(
    [
        ("experiment", "i4"),
        ("position", "i4"),  # among the experiment's arms, in order of appearance
        ("first_time", "f8"),  # event time, as is `last_time`
        ("last_time", "f8"),
        ("heard_at", "f8"),  # the caller's clock, for expiry
        ("retired", "?"),
        ("dirty", "?"),
    ],
    align=True,
)
EXPERIMENT = np.dtype(
    [
        ("last_time", "f8"),
        ("heard_at", "f8"),
        ("events", "i8"),
        ("units", "f8", (3,)),  # the `Scale` in which its state was recorded
        ("profile", "i4"),
        ("dirty", "?"),
    ],
    align=True,
)

FREE = ""  # the name in a slot that is not in use
# The last fifth of the room for arms is kept for experiments this small, so that a flood of names
# in some experiments cannot lock out the others.
_SMALL_EXPERIMENT = 100


class Roster:
    def __init__(self, profiles: Profiles, limits: Limits) -> None:
        self.profiles = profiles
        self.ledger = Ledger()
        self.watch = IncidentWatch(self.ledger)
        self.experiments: list[str] = []  # names by slot
        self.arms: list[str] = []
        self.experiment_rows: Table = np.zeros(0, EXPERIMENT)
        self.arm_rows: Table = np.zeros(0, ARM)
        self.slot_of: dict[str, int] = {}
        self.members: dict[int, dict[str, int]] = {}  # each experiment's arms, by position
        self._free_experiments: list[int] = []
        self._free_arms: list[int] = []
        self._limits = limits

    @property
    def arm_count(self) -> int:
        return len(self.arms) - len(self._free_arms)

    def profile(self, experiment: int) -> Profile:
        return self.profiles.of(self.experiments[experiment])

    def slots(self, experiment: int) -> Ints:
        members = self.members[experiment]
        return np.fromiter(members.values(), np.int64, len(members))

    def reserve(self, arms: int, experiments: int) -> None:
        if arms > len(self.arm_rows) or experiments > len(self.experiment_rows):
            self.arm_rows = grown(self.arm_rows, arms)
            self.experiment_rows = grown(self.experiment_rows, experiments)
            self.ledger.reserve(len(self.arm_rows), len(self.experiment_rows))
            self.watch.reserve(len(self.arm_rows), len(self.experiment_rows))

    def admit(self, experiment_name: str, arm_name: str) -> int | Reason:
        """Return the arm's slot, opening it if need be, or the limit that stands in the way."""
        experiment = self.slot_of.get(experiment_name)
        members = {} if experiment is None else self.members[experiment]
        if arm_name in members:
            return members[arm_name]
        room = self._limits.arms * (1.0 if len(members) < _SMALL_EXPERIMENT else 0.8)
        if len(members) >= self._limits.arms_per_experiment or self.arm_count >= room:
            return Reason.TOO_MANY_ARMS
        if experiment is None:
            configured = self.profiles.of(experiment_name).number > 0  # no flood locks these out
            if len(self.slot_of) >= self._limits.experiments and not configured:
                return Reason.TOO_MANY_EXPERIMENTS
            experiment = self.open_experiment(experiment_name)
            if arm_name in self.members[experiment]:  # the settings list it
                return self.members[experiment][arm_name]
        return self._open_arm(experiment, arm_name)

    def open_experiment(self, name: str) -> int:
        experiment = _take_slot(self.experiments, self._free_experiments, name)
        self.reserve(0, experiment + 1)
        self.slot_of[name] = experiment
        self.members[experiment] = {}
        self.experiment_rows[experiment] = (
            np.nan,
            np.nan,
            0,
            self.profiles.of(name).scale,
            0,
            True,
        )
        self.ledger.open_experiment(experiment)
        self.watch.open_experiment(experiment)
        self._tune(experiment)
        return experiment

    def _tune(self, experiment: int) -> None:
        profile = self.profile(experiment)
        settings = profile.settings
        self.experiment_rows["profile"][experiment] = profile.number
        self.ledger.tune(
            experiment,
            delta=settings.delta,
            proven=settings.threshold == "proven",
            everywhere=settings.restart == "global",
        )
        self.watch.tune(experiment, settings.incidents, profile.scale, settings.delta)
        for name in profile.listed:
            if name not in self.members[experiment]:
                self._open_arm(experiment, name)
        for arm in map(self.members[experiment].__getitem__, profile.prototype.probe_arms):
            self.ledger.bank.tune(arm, delta=0.0, proven=False)  # an infinite threshold
            self.watch.mute(arm, True)

    def _open_arm(self, experiment: int, name: str) -> int:
        arm = _take_slot(self.arms, self._free_arms, name)
        self.reserve(arm + 1, 0)
        members = self.members[experiment]
        retired = self.profile(experiment).retires(name)
        self.arm_rows[arm] = (experiment, len(members), np.nan, np.nan, np.nan, retired, True)
        self.experiment_rows["dirty"][experiment] = True
        members[name] = arm
        self.ledger.open_arm(arm, experiment)
        self.watch.open_arm(arm)
        if retired:
            self.watch.mute(arm, True)
        return arm

    def idle_arms(self, now: float) -> Iterator[tuple[int, list[int]]]:
        """Yield experiments with those of their unlisted arms that have been silent too long."""
        expiries = np.array([p.settings.expire_after_seconds or np.inf for p in self.profiles.all])
        if np.isinf(expiries).all():
            return
        rows = self.arm_rows[: len(self.arms)]
        expiry = expiries[self.experiment_rows["profile"][rows["experiment"]]]
        overdue = now - rows["heard_at"] > expiry
        for experiment in np.unique(rows["experiment"][overdue]).tolist():
            listed = self.profile(experiment).listed
            members = self.members[experiment].items()
            if idle := [arm for name, arm in members if overdue[arm] and name not in listed]:
                yield experiment, idle

    def close_arms(self, experiment: int, arms: Collection[int]) -> list[Event]:
        """Free the arms' slots, and the experiment's if it has no other arms."""
        members, events = self.members[experiment], []
        for arm in arms:
            events += self.watch.close_arm(arm, self)
            self.ledger.close_arm(arm)
            del members[self.arms[arm]]
            self.arms[arm] = FREE
            self.arm_rows[arm] = (-1, -1, np.nan, np.nan, np.nan, False, True)
            self._free_arms.append(arm)
        left = self.slots(experiment)
        self.arm_rows["position"][left] = np.arange(len(left))
        self.arm_rows["dirty"][left] = self.experiment_rows["dirty"][experiment] = True
        if not members:
            del self.members[experiment], self.slot_of[self.experiments[experiment]]
            self.experiments[experiment] = FREE
            self._free_experiments.append(experiment)
        return events

    def index(self) -> None:
        """Rebuild the look-ups from restored names and rows."""
        self.slot_of = {name: slot for slot, name in enumerate(self.experiments) if name != FREE}
        self.members = {slot: {} for slot in self.slot_of.values()}
        self._free_experiments = [s for s, name in enumerate(self.experiments) if name == FREE]
        self._free_arms = [s for s, name in enumerate(self.arms) if name == FREE]
        rows = self.arm_rows[: len(self.arms)]
        owners = rows["experiment"].tolist()
        for arm in np.argsort(rows["position"]).tolist():
            if self.arms[arm] != FREE:
                self.members[owners[arm]][self.arms[arm]] = arm

    def apply_settings(self) -> None:
        """Bring restored experiments in line with today's settings."""
        was_retired = self.arm_rows["retired"].tolist()
        for experiment, members in self.members.items():
            retires = self.profile(experiment).retires
            for name, arm in members.items():
                if (retired := retires(name)) != was_retired[arm]:
                    self.arm_rows["retired"][arm] = retired
                    self.arm_rows["dirty"][arm] = True
                    self.watch.mute(arm, retired)
            self._tune(experiment)


def _take_slot(names: list[str], free: list[int], name: str) -> int:
    if free:
        names[slot := free.pop()] = name
        return slot
    names.append(name)
    return len(names) - 1
