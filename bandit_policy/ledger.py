"""The GLR-klUCB statistics of every arm of every experiment, kept beside their detectors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bandit_policy import belief
from bandit_policy.backend import Arms
from detector import glr
from detector.bank import DetectorBank
from detector.compiled import Floats, Ints, Record, Table, grown, inline, kernel

ARM = np.dtype(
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
        ("seen", "f8"),  # the experiment's `rounds` up to which the odds have grown
        ("fell_from", "f8"),  # the mean before the last change, if that was a fall; else 0
        ("experiment", "i4"),
        ("next", "i4"),  # the slot of the experiment's next arm, or -1
        ("previous", "i4"),
        ("changes", "i4"),
        ("dirty", "?"),  # written to on another arm's account; the owner clears it
    ],
    align=True,
)

EXPERIMENT = np.dtype(
    [
        ("rounds", "f8"),  # all trials of all arms
        ("lead", "f8"),  # about the best mean
        ("leader", "i4"),  # the slot of the arm that has it, or -1
        ("first", "i4"),  # the slot of an arm, or -1
        ("size", "i4"),
        ("heard", "i4"),  # how many of those arms have had a reward
        ("changes", "i4"),
        ("delta", "f8"),
        ("proven", "?"),
        ("everywhere", "?"),
        ("published", "?"),
    ],
    align=True,
)


class Ledger:
    """Arms and experiments by slot. The owner chooses the slots, and may save and restore rows."""

    def __init__(self) -> None:
        self.bank = DetectorBank()
        self.arms: Table = np.zeros(1, ARM)
        self.experiments: Table = np.zeros(1, EXPERIMENT)

    @classmethod
    def single(cls, **tuning: Any) -> "Ledger":
        """Return a ledger of one experiment, in slot 0, tuned as the daemon's are by default."""
        ledger = cls()
        ledger.open_experiment(0)
        defaults: dict[str, Any] = {"delta": 0.01, "proven": False, "everywhere": False}
        ledger.tune(0, **defaults | tuning)
        return ledger

    def reserve(self, arms: int, experiments: int) -> None:
        """Make room for that many slots. The arrays may be replaced."""
        self.bank.reserve(arms)
        self.arms = grown(self.arms, arms)
        self.experiments = grown(self.experiments, experiments)

    def open_experiment(self, experiment: int) -> None:
        self.reserve(0, experiment + 1)
        self.experiments[experiment] = 0
        row = self.experiments[experiment]
        row["first"], row["leader"], row["lead"] = -1, -1, 0.5

    def tune(
        self,
        experiment: int,
        *,
        delta: float,
        proven: bool,
        everywhere: bool,
        published: bool = False,
    ) -> None:
        """Set the detectors' threshold, and whether a change restarts the other arms too.

        A `published` restart keeps nothing, and clears the detectors of the arms that it empties.
        """
        row = self.experiments[experiment]
        row["delta"], row["proven"] = delta, proven
        row["everywhere"], row["published"] = everywhere, published
        if row["size"]:
            self.bank.tune(_slots(self.arms, row["first"], row["size"]), delta, proven)

    def open_arm(self, slot: int, experiment: int) -> None:
        self.reserve(slot + 1, 0)
        row = self.experiments[experiment]
        self.bank.open(slot, row["delta"], row["proven"])
        self.arms[slot] = 0
        arm = self.arms[slot]
        arm["experiment"], arm["next"], arm["previous"] = experiment, row["first"], -1
        if row["first"] >= 0:
            neighbour = self.arms[row["first"]]
            neighbour["previous"], neighbour["dirty"] = slot, True
        arm["changed_at"] = np.nan
        row["first"] = slot
        row["size"] += 1

    def close_arm(self, slot: int) -> None:
        _unlink(self.arms, self.experiments, slot)

    def observe(self, arm: Ints, trials: Floats, total: Floats, time: Floats) -> Table:
        """Take rows of any experiments in order. Return the changes, as `glr.CHANGE`."""
        tables = self.arms, self.experiments, self.bank.states, self.bank.hull
        row, parts = 0, list[Table]()
        while row < len(arm) or not parts:
            found = np.empty(16 << len(parts), glr.CHANGE)
            row, changes = _observe(*tables, arm, trials, total, time, row, found)
            parts.append(found[:changes])
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def view(self, experiment: int, slots: Ints, names: Sequence[str]) -> Arms:
        """Copy what a backend may read."""
        return Arms(names, self.arms.take(slots), self.experiments.take(experiment))


@inline
def record(
    arms: Table,
    experiments: Table,
    states: Table,
    hull: Table,
    slot: int,
    trials: float,
    total: float,
    time: float,
    change: Record,
) -> bool:
    """Take one row. If it raises a change, restart and describe it in `change`."""
    arm = arms[slot]
    experiment = experiments[arm["experiment"]]
    if arm["count"] == 0.0:
        _welcome(arm, experiment)
    if not experiment["published"]:
        belief.revise(arm, experiment, trials, total)
    experiment["rounds"] += trials
    arm["count"] += trials
    arm["earned"] += total
    arm["trials"] += trials
    arm["total"] += total
    changed = glr.step(states[slot], hull, slot, trials, total, time)
    if changed:
        glr.split(states[slot], hull, slot, change)
        change["arm"] = slot
        arm["changed_at"] = time
        belief.note_change(arm, change)
        _restart(arms, experiment, states, slot)
    if not experiment["published"]:
        belief.follow_leader(arm, experiment, slot)
    return changed


@inline
def _welcome(arm: Record, experiment: Record) -> None:
    """Forget when the arm's slot was opened, which depends on how the batches were cut."""
    experiment["heard"] += 1
    if not experiment["published"]:
        arm["restarted"], arm["seen"] = 0.0, experiment["rounds"]


@kernel
def _restart(arms: Table, experiment: Record, states: Table, slot: int) -> None:
    arm = arms[slot]
    arm["changes"] += 1
    experiment["changes"] += 1
    _empty(arm, experiment, states[slot])
    arm["trials"], arm["total"] = states[slot]["trials"], states[slot]["total"]
    other = experiment["first"] if experiment["everywhere"] else -1
    while other >= 0:
        if other != slot:
            _empty(arms[other], experiment, states[other])
            arms[other]["dirty"] = True
        other = arms[other]["next"]


@inline
def _empty(arm: Record, experiment: Record, state: Record) -> None:
    arm["trials"] = arm["total"] = arm["odds"] = 0.0
    arm["restarted"] = arm["seen"] = experiment["rounds"]
    # Otherwise the detector goes on watching, or an arm that fell at the same moment is missed.
    if experiment["published"]:
        glr.clear(state)


@kernel
def _observe(
    arms: Table,
    experiments: Table,
    states: Table,
    hull: Table,
    arm: Ints,
    trials: Floats,
    total: Floats,
    time: Floats,
    start: int,
    found: Table,
) -> tuple[int, int]:
    """Go on to the end, or until `found` is full. Return the next row and the changes found."""
    changes = 0
    for row in range(start, len(arm)):
        change = found[changes]
        if record(
            arms, experiments, states, hull, arm[row], trials[row], total[row], time[row], change
        ):
            change["row"] = row
            changes += 1
            if changes == len(found):
                return row + 1, changes
    return len(arm), changes


@kernel
def _slots(arms: Table, slot: int, size: int) -> Ints:
    slots = np.empty(size, np.int64)
    for i in range(size):
        slots[i] = slot
        slot = arms[slot]["next"]
    return slots


@kernel
def _unlink(arms: Table, experiments: Table, slot: int) -> None:
    experiment = experiments[arms[slot]["experiment"]]
    experiment["size"] -= 1
    experiment["heard"] -= arms[slot]["count"] > 0.0
    if experiment["leader"] == slot:
        experiment["leader"] = -1
    before, after = arms[slot]["previous"], arms[slot]["next"]
    if before >= 0:
        arms[before]["next"], arms[before]["dirty"] = after, True
    else:
        experiment["first"] = after
    if after >= 0:
        arms[after]["previous"], arms[after]["dirty"] = before, True
