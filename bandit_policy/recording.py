"""The kernels that enter rewards in the `ledger`, and restart its arms at a change.

An arm has the Bernoulli detector for as long as its rows are zeros and ones, or counts of them.
With its first other row the continuous detector takes over, and the policy of its experiment goes
by means and variances from then on. With no range, a whole sum of several trials may be made of any
numbers, so it is not taken for a count.
"""

import math

import numpy as np

from bandit_policy import belief, gaussian
from detector import continuous, glr
from detector.compiled import Floats, Ints, Record, Table, inline, kernel, subroutine
from detector.walk import DOWN, UP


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
    _prepare(arm, experiment, states[slot])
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
    _prepare(arm, experiment, coin)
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
        if experiment["leader"] == slot:
            experiment["lead_variance"] = gaussian.variance(arm)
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
        measure["held_rise"] = state["held_trials"][UP] * (state["highest"] - measure["level"])
        measure["held_fall"] = state["held_trials"][DOWN] * (measure["level"] - state["lowest"])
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
        catch_up_all(arms, experiments, states)


@subroutine
def catch_up_all(arms: Table, experiments: Table, states: Table) -> None:
    for slot in range(len(arms)):
        _catch_up(arms[slot], experiments[0], states[slot])


@inline
def _prepare(arm: Record, experiment: Record, state: Record) -> None:
    """Bring an arm up to date before its next row."""
    _catch_up(arm, experiment, state)
    if arm["count"] == 0.0:
        experiment["heard"] += 1
        # Forget when the arm's slot was opened, which depends on how the batches were cut.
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
def restart_quietly(arms: Table, experiments: Table, states: Table, slots: Ints) -> None:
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
def empty_outdated(rows: Table, experiment: Record) -> None:
    for row in rows:
        if row["epoch"] != experiment["epoch"]:
            _empty(row, experiment["restarted"], experiment["epoch"])


@inline
def _empty(arm: Record, rounds: float, epoch: int) -> None:
    arm["trials"] = arm["total"] = arm["unmeasured"] = arm["odds"] = 0.0
    arm["restarted"] = arm["seen"] = rounds
    arm["epoch"] = epoch


@kernel
def observe(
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
