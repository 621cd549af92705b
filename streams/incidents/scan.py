"""The compiled pass over a batch. It stops after any row that has something to tell."""

from detector.compiled import Bools, Floats, Ints, Record, Table, inline, kernel
from streams.incidents import pool, traffic
from streams.incidents.bar import revise
from streams.incidents.clock import tick
from streams.incidents.level import crossed, fall, is_under, recover, turn
from streams.incidents.sweep import is_due, is_watched, notice, sweep
from streams.incidents.tables import FALLEN, FINE, POOL, SILENT


@kernel
def scan(
    arms: Table,
    experiments: Table,
    arm_links: Table,
    experiment_links: Table,
    dirty: Bools,
    detectors: Table,
    hull: Table,
    scratch: Table,
    notices: Table,
    slots: Ints,
    trials: Floats,
    total: Floats,
    time: Floats,
    changes: Table,
    start: int,
    change: int,
) -> tuple[int, int, int]:
    """Go on from a row and a change. Return the row that it stopped at (the batch's length at its
    end), the next change, and how many `notices` that row raised.
    """
    for row in range(start, len(slots)):
        slot, count = slots[row], 0
        owner = arm_links[slot]["experiment"]
        arm, experiment = arms[slot], experiments[owner]
        level, timing = arm["level"], experiment["timing"]
        tick(experiment, time[row], trials[row])
        if _hear(arm, experiment, trials[row], total[row]):
            count = notice(notices, count, slot, FINE)
        if change < len(changes) and changes[change]["row"] == row:
            turn(level, changes[change], experiment)
            change += 1
        if crossed(level) and is_watched(arm, experiment) and _judge(level, experiment):
            count = notice(notices, count, slot, level["trouble"])
        if is_due(experiment):
            first = experiment_links[owner]["last_arm"]
            count = sweep(arms, arm_links, dirty, first, experiment, notices, count)
        block_ends = experiment["rows"] % pool.BLOCK == 0
        if block_ends and pool.step(experiment, detectors[owner], hull, owner, scratch[0]):
            count = notice(notices, count, POOL, experiment["pool"]["trouble"])
        if count > 0 or timing["age"] >= experiment["wake"]:
            return row, change, count
    return len(slots), change, 0


@inline
def _hear(arm: Record, experiment: Record, trials: float, total: float) -> bool:
    """Count a row. Return whether it ends a silence."""
    level = arm["level"]
    experiment["rows"] += 1
    gap = experiment["rows"] - arm["heard_row"]
    unusual = gap > arm["longest_gap"] or level["trouble"] == SILENT
    back = unusual and traffic.end_gap(arm, experiment)
    arm["rows"] += 1
    arm["heard_row"], arm["heard"] = experiment["rows"], experiment["timing"]["age"]
    arm["fresh"] += trials
    experiment["fresh"] += trials
    if not arm["muted"]:
        pool.add(experiment, level, trials, total)
    level["trials"] += trials
    level["total"] += total
    return back


@kernel
def _judge(level: Record, experiment: Record) -> bool:
    """Change the state of an arm that has crossed its bar, if the evidence is enough."""
    if level["trouble"] == FALLEN:
        return recover(level, experiment)
    if not is_under(level, level["bar"], experiment, experiment["size"]):
        return False
    revise(level, experiment)  # the pool may have learned a dip since the bar was set
    if not is_under(level, level["bar"], experiment, experiment["size"]):
        return False
    fall(level, experiment)
    return True
