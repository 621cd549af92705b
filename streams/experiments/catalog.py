"""Which experiments and arms exist, and the slot that each has in every table."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from detector.compiled import Floats, Ints, Table, grown
from detector.schema import Schema
from streams.batch import Reason
from streams.config.limits import Limits
from streams.events import Event
from streams.experiments.part import Part
from streams.experiments.profiles import Profile, Profiles
from streams.experiments.segments import labels_of
from streams.experiments.spellings import Spellings
from streams.state.pages import Dirty, SavedTable

ARM_ENTRY = np.dtype(
    [
        ("experiment", "i4"),
        ("position", "i4"),  # among the experiment's arms, in order of appearance
        ("previous", "i4"),  # the slot of the arm before it, or -1; for kernels to walk
        ("retired", "?"),
    ],
    align=True,
)
EXPERIMENT_ENTRY = np.dtype([("last_arm", "i4"), ("profile", "i4")])
_ARM_SCHEMA = Schema(ARM_ENTRY, unsaved=["previous", "retired"])

_FREE = ""  # the name in a slot that is not in use
# The last fifth of the room for arms is kept for experiments this small, so that a flood of names
# in some experiments cannot lock out the others.
_SMALL_EXPERIMENT = 100


class Catalog(Part):
    """The only record of which arm belongs to which experiment. Only the engine changes it.

    `find`, `find_arm` and the methods that give a spelling take a name in any spelling. All else
    has it in the one that is shown.
    """

    def __init__(self, profiles: Profiles, limits: Limits) -> None:
        self.profiles = profiles
        self.experiment_names: list[str] = []  # by slot
        self.arm_names: list[str] = []
        self.experiments: Table = np.zeros(0, EXPERIMENT_ENTRY)
        self.arms: Table = np.zeros(0, ARM_ENTRY)
        self.slot_of: dict[str, int] = {}  # of each experiment
        self.members: dict[int, dict[str, int]] = {}  # the slots of its arms, by position
        self._limits = limits
        self._profiles: dict[int, Profile] = {}  # by experiment
        self._spellings = Spellings(self.slot_of, profiles.spellings)
        self._arm_spellings: dict[int, Spellings] = {}
        self._free_experiments: list[int] = []
        self._free_arms: list[int] = []
        self._dirty_experiments, self._dirty_arms = Dirty(), Dirty()

    @property
    def arm_count(self) -> int:
        return len(self.arm_names) - len(self._free_arms)

    def profile(self, experiment: int) -> Profile:
        return self._profiles[experiment]

    def labels(self, name: str) -> dict[str, str]:
        return labels_of(name, self.profiles.fields)

    def slots(self, experiment: int) -> Ints:
        members = self.members[experiment]
        return np.fromiter(members.values(), np.int64, len(members))

    def spelling(self, name: str) -> str:
        return self._spellings.of(name)

    def arm_spelling(self, experiment: int, name: str) -> str:
        return self._arm_spellings[experiment].of(name)

    def is_superseded(self, name: str) -> bool:
        return self._spellings.is_superseded(name)

    def find(self, name: str) -> int | None:
        """Return the experiment that takes the events of this name."""
        return self.slot_of.get(self.spelling(name))

    def find_arm(self, experiment: int, name: str) -> int | None:
        return self.members[experiment].get(self.arm_spelling(experiment, name))

    def no_such_arm(self, experiment: int, name: str) -> str:
        close = get_close_matches(name, list(islice(self.members[experiment], 1_000)), n=1)
        return f"there is no arm {name!r}" + (f"; did you mean {close[0]!r}?" if close else "")

    def limit_reached(self, experiment_name: str) -> Reason | None:
        """Name the limit that leaves no room for another arm of this experiment."""
        experiment = self.slot_of.get(experiment_name)
        size = 0 if experiment is None else len(self.members[experiment])
        room = self._limits.arms * (1.0 if size < _SMALL_EXPERIMENT else 0.8)
        if size >= self._limits.arms_per_experiment or self.arm_count >= room:
            return Reason.TOO_MANY_ARMS
        # An experiment that the settings name gets in even after a flood of other names.
        unexpected = experiment is None and self.profiles.of(experiment_name).number == 0
        if unexpected and len(self.slot_of) >= self._limits.experiments:
            return Reason.TOO_MANY_EXPERIMENTS
        return None

    def add_experiment(self, name: str) -> int:
        experiment = _take_slot(self.experiment_names, self._free_experiments, name)
        self.experiments = grown(self.experiments, experiment + 1)
        self._spellings.add(name, experiment)
        self.members[experiment] = {}
        self._assign(experiment, self.profiles.of(name))
        self.experiments[experiment] = (-1, self.profile(experiment).number)
        self._dirty_experiments.add(experiment)
        return experiment

    def _assign(self, experiment: int, profile: Profile) -> None:
        self._profiles[experiment] = profile
        self._arm_spellings[experiment] = Spellings(self.members[experiment], profile.spellings)

    def add_arm(self, experiment: int, name: str) -> int:
        arm = _take_slot(self.arm_names, self._free_arms, name)
        self.arms = grown(self.arms, arm + 1)
        members, last = self.members[experiment], self.experiments["last_arm"]
        retired = self.profile(experiment).retires(name)
        self.arms[arm] = (experiment, len(members), last[experiment], retired)
        self._arm_spellings[experiment].add(name, arm)
        last[experiment] = arm
        self._dirty_arms.add(arm)
        return arm

    def configure(self, experiment: int) -> Sequence[Event]:
        profile, members = self.profile(experiment), self.members[experiment]
        self.experiments["profile"][experiment] = profile.number
        is_superseded = self._arm_spellings[experiment].is_superseded
        retired = [profile.retires(arm) or is_superseded(arm) for arm in members]
        self.arms["retired"][self.slots(experiment)] = retired
        return ()

    def close_arms(self, experiment: int, arms: Sequence[int]) -> Sequence[Event]:
        members = self.members[experiment]
        self._dirty_arms.add(self.slots(experiment))  # positions change too
        for arm in arms:
            self._arm_spellings[experiment].remove(self.arm_names[arm])
            self.arm_names[arm] = _FREE
            self._free_arms.append(arm)
        self._number_arms(experiment)
        if not members:
            self._spellings.remove(self.experiment_names[experiment])
            for by_experiment in (self.members, self._profiles, self._arm_spellings):
                del by_experiment[experiment]
            self.experiment_names[experiment] = _FREE
            self._free_experiments.append(experiment)
            self._dirty_experiments.add(experiment)
        return ()

    def _number_arms(self, experiment: int) -> None:
        chain = np.append(-1, self.slots(experiment))
        self.arms["position"][chain[1:]] = np.arange(len(chain) - 1)
        self.arms["previous"][chain[1:]] = chain[:-1]
        self.experiments["last_arm"][experiment] = chain[-1]

    def tables(self) -> Mapping[str, SavedTable]:
        return {
            "catalog.experiments": SavedTable(
                self._dirty_experiments,
                partial(_dump_names, self.experiment_names),
                partial(_load_names, self.experiment_names),
            ),
            "catalog.arms": SavedTable(self._dirty_arms, self._dump_arms, self._load_arms),
        }

    def _dump_arms(self, rows: Ints) -> Any:
        return _dump_names(self.arm_names, rows) | {"rows": _ARM_SCHEMA.dump(self.arms, rows)}

    def _load_arms(self, rows: Ints, saved: Any) -> None:
        _load_names(self.arm_names, rows, saved)
        self.arms = grown(self.arms, len(self.arm_names))
        _ARM_SCHEMA.load(self.arms, rows, saved["rows"])

    def index(self) -> None:
        """Build the look-ups, once the tables are loaded."""
        names = self.experiment_names
        self.experiments = grown(self.experiments, len(names))
        self.slot_of.update((name, slot) for slot, name in enumerate(names) if name != _FREE)
        self.members = {slot: {} for slot in self.slot_of.values()}
        self._free_experiments = [slot for slot, name in enumerate(names) if name == _FREE]
        self._free_arms = [slot for slot, name in enumerate(self.arm_names) if name == _FREE]
        rows = self.arms[: len(self.arm_names)]
        owners = rows["experiment"].tolist()
        for arm in np.argsort(rows["position"]).tolist():
            if self.arm_names[arm] != _FREE:
                self.members[owners[arm]][self.arm_names[arm]] = arm
        for experiment in self.members:
            self._number_arms(experiment)

    def adopt_names(self, trials: Floats) -> None:
        """Match restored names with the settings and with each other. `trials` is by arm."""
        self.take_profiles(self.profiles, trials)
        for experiment in self.members:
            self._adopt_arms(experiment, trials)

    def take_profiles(self, profiles: Profiles, trials: Floats) -> None:
        """An experiment keeps the profile that it has until `renew`."""
        self.profiles, self._spellings = profiles, Spellings(self.slot_of, profiles.spellings)
        renamed = self._spellings.choose(lambda experiment: trials[self.slots(experiment)].sum())
        _rename(self.experiment_names, renamed, self._dirty_experiments)

    def is_outdated(self, experiment: int) -> bool:
        profile = self._restored_profile(self.experiment_names[experiment])
        return profile.settings != self._profiles[experiment].settings

    def renew(self, experiment: int, trials: Floats) -> bool:
        """Give an experiment its new profile, and say whether `configure` must follow."""
        if outdated := self.is_outdated(experiment):
            self._adopt_arms(experiment, trials)
        else:
            self._profiles[experiment] = self._restored_profile(self.experiment_names[experiment])
        self.experiments["profile"][experiment] = self._profiles[experiment].number
        return outdated

    def _adopt_arms(self, experiment: int, trials: Floats) -> None:
        self._assign(experiment, self._restored_profile(self.experiment_names[experiment]))
        renamed = self._arm_spellings[experiment].choose(trials.item)
        _rename(self.arm_names, renamed, self._dirty_arms)

    def _restored_profile(self, name: str) -> Profile:
        """An experiment that no event can reach would page for silence, and never recover."""
        if self.is_superseded(name):
            return self.profiles.default.unwatched  # a section belongs to the other spelling
        profile = self.profiles.of(name)
        return profile if len(self.profiles.fields) == 1 or self.labels(name) else profile.unwatched


def _rename(names: list[str], renamed: Mapping[int, str], dirty: Dirty) -> None:
    for slot, name in renamed.items():
        names[slot] = name
        dirty.add(slot)


def _take_slot(names: list[str], free: list[int], name: str) -> int:
    if free:
        names[slot := free.pop()] = name
        return slot
    names.append(name)
    return len(names) - 1


def _dump_names(names: list[str], rows: Ints) -> dict[str, Any]:
    return {"names": [names[row] for row in rows.tolist()]}


def _load_names(names: list[str], rows: Ints, saved: Any) -> None:
    names += [_FREE] * (int(rows.max()) + 1 - len(names))
    for row, name in zip(rows.tolist(), saved["names"], strict=True):
        names[row] = name
