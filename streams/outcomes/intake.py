"""What every event goes through as it comes: its time, and its row among the arrivals."""

import math
from typing import NamedTuple

from detector.compiled import Floats, Ints, Record, inline, subroutine
from streams.experiments.units import NO_PROPENSITY
from streams.incidents.clock import tick
from streams.outcomes.release import ARRIVED
from streams.outcomes.tables import DELAY_SECONDS, Output

NO_ARM = 2**31 - 1  # in place of the slot of an outcome that names none
ANY_SCOPE = 0
# How much of its wait an event may have used up when it comes, and a step of the clock may use.
_SLACK = 0.1
_WORST_OF = 1_000  # outcomes


class Input(NamedTuple):
    """A decision's total is NaN. With `NO_ARM` it is unscaled, and the experiment is a scope."""

    arm: Ints
    experiment: Ints
    trials: Floats
    total: Floats
    time: Floats
    id: Ints  # empty if no row has one
    extras: Floats
    codes: Ints  # why a row is refused, as in `units`


@inline
def stamp_of(experiment: Record, time: float, now: float) -> float:
    """Return an event's time, or else the experiment's, or else that of the caller's clock."""
    if not math.isnan(time):
        return time
    return float(experiment["clock"]["now"]) if experiment["clock"]["timed"] else now


@inline
def start_of_wait(experiment: Record, stamp: float) -> float:
    """An event from a lagging topic or a slow clock still gets nearly all of its wait."""
    return float(max(stamp, experiment["clock"]["now"] - _SLACK * experiment["wait"]))


@inline
def advance(experiment: Record, time: float, now: float) -> float:
    """Move the experiment's clock, and return the event's stamp."""
    clock = experiment["clock"]
    before, stride = clock["now"], clock["stride"]
    if not math.isnan(time):
        tick(clock, time, 0.0)
        if not experiment["began"] <= clock["now"]:  # it is the first time, or that one was wild
            experiment["began"] = experiment["lateness"]["reviewed_at"] = clock["now"]
    elif not clock["timed"]:
        clock["now"] = now
    if clock["now"] > before:
        experiment["usual_trailing"] += (experiment["trailing"] - experiment["usual_trailing"]) / 16
        experiment["trailing"] = 0.0
    if clock["now"] - before > max(_SLACK * experiment["wait"], 4.0 * stride) and before:
        experiment["jumped_from"], experiment["jumped_to"] = before, clock["now"]
    return stamp_of(experiment, time, now)


@inline
def arrive(
    output: Output, arm: int, owner: int, trials: float, total: float, time: float, new: bool
) -> None:
    row, slots, values = output.sizes[ARRIVED], output.arrived_slots, output.arrived_values
    slots[0, row], slots[1, row], slots[2, row] = arm, owner, new
    values[0, row], values[1, row], values[2, row] = trials, total, time
    output.sizes[ARRIVED] += 1


@inline
def note_delay(
    output: Output, experiment: Record, trials: float, total: float, seconds: float
) -> None:
    succeeded, bin = int(2.0 * total >= trials), 0
    while bin < len(DELAY_SECONDS) and seconds > DELAY_SECONDS[bin]:
        bin += 1
    output.delays[succeeded, bin] += 1.0
    output.delays[succeeded, len(DELAY_SECONDS) + 1] += seconds
    experiment["trailing"] += 1.0
    experiment["has_failures"] |= total == 0.0
    if total < 0.0 < trials:
        _note_worst(experiment["worst"], total / trials)


@subroutine
def _note_worst(own: Record, reward: float) -> None:
    if own["rows"] == _WORST_OF:
        own["second_before"], own["lowest"], own["second"], own["rows"] = own["second"], 0.0, 0.0, 0
    own["rows"] += 1
    own["second"] = min(own["second"], max(own["lowest"], reward))
    own["lowest"] = min(own["lowest"], reward)


@inline
def lacks_propensity(experiment: Record, rows: Input, row: int) -> bool:
    if not experiment["units"]["needs_propensity"]:
        return False
    if rows.extras.shape[1] == 0 or math.isnan(rows.extras[row, 0]):
        rows.codes[row] = NO_PROPENSITY
    return bool(rows.codes[row] == NO_PROPENSITY)
