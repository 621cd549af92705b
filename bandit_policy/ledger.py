"""The GLR-klUCB statistics of every arm of every experiment, kept beside their detectors.

An arm has the Bernoulli detector for as long as its rows are zeros and ones, or counts of them.
With its first other row the continuous detector takes over, and the policy of its experiment goes
by means and variances from then on. With no range, a whole sum of several trials may be made of any
numbers, so it is not taken for a count.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bandit_policy import belief, gaussian
from bandit_policy.backend import MEASURE, Arms, Scale
from detector import continuous, glr
from detector.bank import ContinuousBank, DetectorBank
from detector.compiled import Floats, Ints, Record, Table, grown, inline, kernel, subroutine
from detector.schema import Schema
from detector.walk import DOWN, UP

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
        _restart_quietly(self.arms, self.experiments, self.bank.states, slots)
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
            row, changes = _observe(
                *tables, other.states, other.hull, arm, trials, total, time, row, found, measures
            )
            parts.append(found[:changes])
            if row < len(arm) and changes < len(found):
                measures, other = np.zeros(len(arm), MEASURE), self.continuous
        return parts[0] if len(parts) == 1 else np.concatenate(parts), measures

    def catch_up(self) -> None:
        """Apply global restarts now, for the owner of a single experiment who takes no view."""
        if self.experiments["epoch"][0]:
            _catch_up_all(self.arms, self.experiments, self.bank.states)

    def view(self, experiment: int, slots: Ints, names: Sequence[str]) -> Arms:
        """Copy what a backend may read."""
        rows, own = self.arms.take(slots), self.experiments.take(experiment)
        if own["epoch"]:
            _empty_outdated(rows, own)
        return Arms(names, rows, own)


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
    """Take one row. If it raises a change, restart and describe it in `change`.

    It is for an experiment that is not continuous, and takes any reward in [0, 1] as a coin's.
    """
    arm = arms[slot]
    experiment = experiments[arm["experiment"]]
    _catch_up(arm, experiment, states[slot])
    if arm["count"] == 0.0:
        _note_first_reward(arm, experiment)
    if not experiment["published"]:
        belief.revise(arm, experiment, trials, total)
    _count(arm, experiment, trials, total)
    changed = glr.step(states[slot], hull, slot, trials, total, time)
    if changed:
        glr.split(states[slot], hull, slot, change)
        change["arm"] = slot
        arm["changed_at"] = time
        belief.note_change(arm, change)
        _restart(arm, experiment, states[slot])
    if not experiment["published"]:
        belief.follow_leader(experiment, slot, belief.expected_mean(arm))
    return changed


@subroutine
def _record_continuous(
    arm: Record,
    experiment: Record,
    coin: Record,
    coin_hull: Table,
    state: Record,
    hull: Table,
    slot: int,
    trials: float,
    total: float,
    time: float,
    change: Record,
    measure: Record,
) -> bool:
    """`record`, for an experiment that is continuous or becomes so with this row."""
    _catch_up(arm, experiment, coin)
    if arm["count"] == 0.0:
        _note_first_reward(arm, experiment)
    if not experiment["continuous"]:
        experiment["continuous"], experiment["leader"] = True, -1
    if not arm["continuous"] and not _is_count(experiment, trials, total):
        continuous.take_over(state, hull, slot, coin, coin_hull)
        arm["continuous"], arm["variance"], arm["repeats"] = True, math.inf, 1.0
        arm["unmeasured"] = arm["trials"] if continuous.leaves_out(coin) else 0.0
    reach = state["walks"][continuous.PLAIN]["reach"]
    widest = max(reach[UP], reach[DOWN]) if arm["continuous"] else 1.0
    gaussian.revise(arm, experiment, trials, total / trials, widest)
    _count(arm, experiment, trials, total)
    changed = False
    if arm["continuous"]:
        gaussian.note_value(arm, trials, total / trials)
        changed = continuous.step(state, hull, slot, trials, total, time)
        if changed:
            continuous.split(state, hull, slot, change)
    # Only the coin's detector can test against unmeasured trials, as it needs just their range.
    has_coin = not arm["continuous"] or (arm["unmeasured"] > 0.0 and not experiment["unbounded"])
    if has_coin and not changed:
        changed = glr.step(coin, coin_hull, slot, trials, total, time)
        if changed:
            glr.split(coin, coin_hull, slot, change)
            if arm["continuous"]:
                continuous.keep_last(state, hull, slot, change["trials_after"])
    if changed:
        change["arm"], arm["changed_at"] = slot, time
        gaussian.note_change(arm, change)
        _restart(arm, experiment, coin)
        arm["trials"] = change["trials_after"]
        arm["total"] = change["trials_after"] * change["mean_after"]
    _measure(arm, state, total / trials, measure)
    if arm["continuous"]:
        arm["level"], arm["variance"] = measure["level"], measure["variance"]
        # The level may rest on fewer trials than the arm has had since its change started.
        behind = state["walks"][continuous.PLAIN]["trials"]
        arm["variance"] *= max(gaussian.measured(arm) / behind, 1.0)
    if gaussian.variance(arm) < math.inf:
        belief.follow_leader(experiment, slot, gaussian.expected_mean(arm))
    return changed


@inline
def _measure(arm: Record, state: Record, value: float, measure: Record) -> None:
    measure["continuous"], measure["fell"] = True, arm["fell_from"] != 0.0
    if arm["continuous"]:
        plain = state["walks"][continuous.PLAIN]
        measure["value"] = state["origin"] + plain["last_value"] if plain["rows"] else value
        measure["level"], measure["variance"] = continuous.mean(state), continuous.variance(state)
        measure["rise"], measure["fall"] = plain["reach"][UP], plain["reach"][DOWN]
        measure["best"], measure["inflation"] = state["runs"][UP]["edge"], plain["inflation"]
    else:
        measure["value"], measure["variance"] = value, gaussian.variance(arm)
        measure["level"] = measure["fall"] = arm["total"] / arm["trials"]
        measure["rise"], measure["best"], measure["inflation"] = 1.0 - measure["level"], 1.0, 1.0


@inline
def _is_count(experiment: Record, trials: float, total: float) -> bool:
    if experiment["unbounded"] and trials != 1.0:
        return False
    return 0.0 <= total <= trials and total == np.floor(total)


@inline
def _count(arm: Record, experiment: Record, trials: float, total: float) -> None:
    experiment["rounds"] += trials
    arm["count"] += trials
    arm["earned"] += total
    arm["trials"] += trials
    arm["total"] += total


@inline
def record_alone(
    arms: Table,
    experiments: Table,
    states: Table,
    hull: Table,
    slot: int,
    reward: float,
    change: Record,
) -> None:
    """`record`, for the owner of a single experiment who reads the rows without taking a view."""
    if record(arms, experiments, states, hull, slot, 1.0, reward, np.nan, change):
        _catch_up_all(arms, experiments, states)


@subroutine
def _catch_up_all(arms: Table, experiments: Table, states: Table) -> None:
    for slot in range(len(arms)):
        _catch_up(arms[slot], experiments[0], states[slot])


@inline
def _note_first_reward(arm: Record, experiment: Record) -> None:
    """Forget when the arm's slot was opened, which depends on how the batches were cut."""
    experiment["heard"] += 1
    if not experiment["published"]:
        arm["restarted"], arm["seen"] = 0.0, experiment["rounds"]


@kernel
def _restart(arm: Record, experiment: Record, state: Record) -> None:
    arm["changes"] += 1
    experiment["changes"] += 1
    if experiment["everywhere"]:
        experiment["epoch"] += 1
        experiment["restarted"] = experiment["rounds"]
    _empty(arm, experiment["rounds"], experiment["epoch"])
    if experiment["published"]:
        glr.clear(state)
    arm["trials"], arm["total"] = state["trials"], state["total"]


@kernel
def _restart_quietly(arms: Table, experiments: Table, states: Table, slots: Ints) -> None:
    for slot in slots:
        if arms[slot]["count"] > 0.0:
            experiment = experiments[arms[slot]["experiment"]]
            _empty(arms[slot], experiment["rounds"], experiment["epoch"])
            glr.clear(states[slot])
            experiment["leader"] = -1


@inline
def _catch_up(arm: Record, experiment: Record, state: Record) -> None:
    """Apply a global restart that another arm has caused since this one's last reward."""
    if arm["epoch"] != experiment["epoch"]:
        _empty(arm, experiment["restarted"], experiment["epoch"])
        # Otherwise the detector goes on watching, or an arm that fell at the same moment is missed.
        if experiment["published"]:
            glr.clear(state)


@kernel
def _empty_outdated(rows: Table, experiment: Record) -> None:
    for row in rows:
        if row["epoch"] != experiment["epoch"]:
            _empty(row, experiment["restarted"], experiment["epoch"])


@inline
def _empty(arm: Record, rounds: float, epoch: int) -> None:
    arm["trials"] = arm["total"] = arm["unmeasured"] = arm["odds"] = 0.0
    arm["restarted"] = arm["seen"] = rounds
    arm["epoch"] = epoch


@kernel
def _observe(
    arms: Table,
    experiments: Table,
    states: Table,
    hull: Table,
    continuous_states: Table,
    continuous_hull: Table,
    arm: Ints,
    trials: Floats,
    total: Floats,
    time: Floats,
    start: int,
    found: Table,
    measures: Table,
) -> tuple[int, int]:
    """Go on to the end, until `found` is full, or up to a row that needs `measures` and has none.

    Return the next row and the changes found.
    """
    changes = 0
    for row in range(start, len(arm)):
        slot, count, own, change = arm[row], trials[row], total[row], found[changes]
        if not count > 0.0:
            continue
        experiment = experiments[arms[slot]["experiment"]]
        is_coin = _is_count(experiment, count, own) or not experiment["adapts"]
        if is_coin and not experiment["continuous"]:
            changed = record(arms, experiments, states, hull, slot, count, own, time[row], change)
        elif len(measures):
            changed = _record_continuous(
                arms[slot],
                experiment,
                states[slot],
                hull,
                continuous_states[slot],
                continuous_hull,
                slot,
                count,
                own,
                time[row],
                change,
                measures[row],
            )
        else:
            return row, changes
        if changed:
            change["row"] = row
            changes += 1
            if changes == len(found):
                return row + 1, changes
    return len(arm), changes
