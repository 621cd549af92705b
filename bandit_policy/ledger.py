"""The GLR-klUCB statistics of every arm of every experiment, kept beside their detectors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bandit_policy import recording
from bandit_policy.backend import MEASURE, Arms, Scale
from detector import continuous, glr
from detector.bank import ContinuousBank, DetectorBank
from detector.compiled import Floats, Ints, Table, grown
from detector.schema import Schema

ARM_STATISTICS = np.dtype(
    [
        ("trials", "f8"),  # since the last restart
        ("total", "f8"),
        ("count", "f8"),  # all trials ever
        ("earned", "f8"),  # all reward ever
        ("changed_at", "f8"),  # when the last change was detected; NaN before one
        ("restarted", "f8"),  # the experiment's `rounds` at the last restart
        # The suspicion that the mean has moved unnoticed: see `belief`.
        ("odds", "f8"),
        ("new_mean", "f8"),
        ("new_trials", "f8"),
        ("new_variance", "f8"),  # in place of that, once the experiment is continuous
        ("seen", "f8"),  # the experiment's `rounds` up to which the odds have grown
        ("fell_from", "f8"),  # the mean before the last change, if that was a fall; else 0
        ("variance_before", "f8"),  # of its rewards before that fall, if they are continuous
        ("level", "f8"),  # for a continuous arm, these two are as in `MEASURE`
        ("variance", "f8"),
        ("unmeasured", "f8"),  # the `trials` that the continuous detector did not take over
        ("last_value", "f8"),
        ("repeats", "f8"),  # the share of its trials whose row had the value of the one before
        ("experiment", "i4"),
        ("changes", "i4"),
        ("epoch", "i4"),  # the experiment's `epoch` that this row has caught up with
        ("continuous", "?"),
    ],
    align=True,
)

EXPERIMENT_STATISTICS = np.dtype(
    [
        ("rounds", "f8"),  # all trials of all arms
        ("lead", "f8"),  # about the best mean
        ("lead_variance", "f8"),  # of that arm's rewards, once the experiment is continuous
        ("leader", "i4"),  # the slot of the arm that has it, or -1
        ("heard", "i4"),  # how many arms have had a reward
        ("epoch", "i4"),  # how many global restarts there have been
        ("restarted", "f8"),  # `rounds` at the last of them
        ("changes", "i4"),
        ("delta", "f8"),
        ("ceiling", "f8"),  # the best reward that there can be
        ("unbounded", "?"),  # rewards have no range
        ("proven", "?"),
        ("everywhere", "?"),
        ("published", "?"),
        ("adapts", "?"),  # its arms may become continuous
        ("continuous", "?"),  # one of them has
    ],
    align=True,
)

ARM_SCHEMA = Schema(ARM_STATISTICS, {"changed_at": np.nan}, unsaved=["experiment"])
EXPERIMENT_SCHEMA = Schema(
    EXPERIMENT_STATISTICS,
    {"lead": 0.5, "leader": -1},
    unsaved=["delta", "ceiling", "unbounded", "proven", "everywhere", "published", "adapts"],
)

_NO_MEASURES = np.zeros(0, MEASURE)
_SHARES = Scale()


class Ledger:
    """Arms and experiments by slot. The owner chooses the slots, and may save and restore rows.

    A global restart only starts a new epoch. Each other arm is emptied at its next reward, and in
    every view until then, so the restart's cost does not grow with the number of arms.
    """

    def __init__(self) -> None:
        self.bank = DetectorBank()
        self._continuous = ContinuousBank()
        self.arms: Table = np.zeros(1, ARM_STATISTICS)
        self.experiments: Table = np.zeros(1, EXPERIMENT_STATISTICS)

    @classmethod
    def single(cls, **tuning: Any) -> "Ledger":
        """Return a ledger of one experiment, in slot 0, tuned as the daemon's are by default."""
        ledger = cls()
        ledger.open_experiment(0)
        defaults: dict[str, Any] = {"delta": 0.01, "proven": False, "everywhere": False}
        ledger.tune(0, **defaults | tuning)
        return ledger

    @property
    def continuous(self) -> ContinuousBank:
        """The continuous detectors. They get room for every slot only once some arm needs one."""
        if len(self.arms) > (known := len(self._continuous.states)):
            used = np.flatnonzero(self.arms["continuous"][:known])
            self._continuous = self._continuous.enlarged(len(self.arms), used)
        return self._continuous

    def reserve(self, arms: int, experiments: int) -> None:
        """Make room for that many slots. The arrays may be replaced."""
        self.bank.reserve(arms)
        self.arms = grown(self.arms, arms)
        self.experiments = grown(self.experiments, experiments)

    def open_experiment(self, experiment: int) -> None:
        self.reserve(0, experiment + 1)
        self.experiments[experiment] = EXPERIMENT_SCHEMA.blank

    def tune(
        self,
        experiment: int,
        *,
        delta: float,
        proven: bool,
        everywhere: bool,
        published: bool = False,
        scale: Scale = _SHARES,
    ) -> None:
        """Set the threshold of arms to be opened, and whether a change restarts the other arms.

        A `published` restart keeps nothing, and clears the detectors of the arms that it empties.
        The published form also keeps the Bernoulli detector, whatever the rewards.
        """
        row = self.experiments[experiment]
        row["delta"], row["proven"] = delta, proven
        row["everywhere"], row["published"] = everywhere, published
        row["adapts"], row["unbounded"] = not published, not scale.bounded
        # A cost or a delay is taken to be zero at best, which is a reward of 1.
        row["ceiling"] = 1.0 if scale.bounded or scale.lower_is_better else math.inf

    def tune_arms(self, slots: Ints, delta: float, proven: bool) -> None:
        """Change the threshold of arms that are open."""
        self.bank.tune(slots, delta, proven)
        if len(slots := self.continuous_among(slots)):
            self.continuous.tune(slots, delta, proven)

    def continuous_among(self, slots: Ints) -> Ints:
        return slots.compress(self.arms["continuous"][slots])

    def open_arm(self, slot: int, experiment: int) -> None:
        self.reserve(slot + 1, 0)
        row = self.experiments[experiment]
        self.bank.open(slot, row["delta"], row["proven"])
        self.arms[slot] = ARM_SCHEMA.blank
        arm = self.arms[slot]
        arm["experiment"], arm["epoch"] = experiment, row["epoch"]

    def close_arm(self, slot: int) -> None:
        arm = self.arms[slot]
        experiment = self.experiments[arm["experiment"]]
        experiment["heard"] -= arm["count"] > 0.0
        if experiment["leader"] == slot:
            experiment["leader"] = -1

    def restart(self, slots: Ints) -> None:
        """Empty these arms and their detectors, without a change."""
        recording.restart_quietly(self.arms, self.experiments, self.bank.states, slots)
        for slot in self.continuous_among(slots):
            continuous.clear(self.continuous.states[slot])

    def observe(self, arm: Ints, trials: Floats, total: Floats, time: Floats) -> Table:
        """Take rows of any experiments in order. Return the changes, as `glr.CHANGE`."""
        return self.measure(arm, trials, total, time)[0]

    def measure(
        self, arm: Ints, trials: Floats, total: Floats, time: Floats
    ) -> tuple[Table, Table]:
        """`observe`, with each row's `MEASURE`, or none if no row's experiment is continuous."""
        tables, other = (
            (self.arms, self.experiments, self.bank.states, self.bank.hull),
            self._continuous,
        )
        row, parts, measures = 0, list[Table](), _NO_MEASURES
        while row < len(arm) or not parts:
            found = np.empty(16 << len(parts), glr.CHANGE)
            row, changes = recording.observe(
                *tables, other.states, other.hull, arm, trials, total, time, row, found, measures
            )
            parts.append(found[:changes])
            if row < len(arm) and changes < len(found):
                measures, other = np.zeros(len(arm), MEASURE), self.continuous
        return parts[0] if len(parts) == 1 else np.concatenate(parts), measures

    def catch_up(self) -> None:
        """Apply global restarts now, for the owner of a single experiment who takes no view."""
        if self.experiments["epoch"][0]:
            recording.catch_up_all(self.arms, self.experiments, self.bank.states)

    def view(self, experiment: int, slots: Ints, names: Sequence[str]) -> Arms:
        """Copy what a backend may read."""
        rows, own = self.arms.take(slots), self.experiments.take(experiment)
        if own["epoch"]:
            recording.empty_outdated(rows, own)
        return Arms(names, rows, own)
