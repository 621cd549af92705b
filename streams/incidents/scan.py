"""The compiled pass over a batch. It stops after any row that has something to tell."""

from detector.compiled import Floats, Ints, Record, Table, inline, kernel
from streams.incidents import pool, traffic
from streams.incidents.clock import tick
from streams.incidents.level import accept, crossed, judge, review, turn
from streams.incidents.tables import ACCEPTED, DAY, FALLEN, FINE, POOL, SILENT

# A sweep visits every arm of an experiment, once in so many rows for each of them.
_ROWS_AN_ARM, _LEAST_ROWS = 8, 32


@kernel
def scan(
    arms: Table,
    experiments: Table,
    arm_links: Table,
    experiment_links: Table,
    detectors: Table,
    hull: Table,
    slots: Ints,
    trials: Floats,
    total: Floats,
    time: Floats,
    changes: Table,
    scratch: Table,
    notices: Table,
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
            count = _notice(notices, count, slot, FINE)
        if change < len(changes) and changes[change]["row"] == row:
            turn(level, changes[change], experiment["rules"], timing["age"])
            change += 1
        if (
            crossed(level)
            and _watched(arm, experiment)
            and judge(level, timing["age"], experiment["size"])
        ):
            count = _notice(notices, count, slot, level["trouble"])
        if experiment["rows"] % pool.BLOCK == 0:
            if experiment["rows"] >= experiment["sweep_row"]:
                first = experiment_links[owner]["first"]
                count = _sweep(arms, arm_links, first, experiment, notices, count)
            if pool.step(experiment, detectors[owner], hull, owner, scratch[0]):
                count = _notice(notices, count, POOL, experiment["pool"]["trouble"])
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


@inline
def _sweep(
    arms: Table, links: Table, slot: int, experiment: Record, notices: Table, count: int
) -> int:
    """Do what time alone brings about, for every arm and for the pool."""
    rules, age = experiment["rules"], experiment["timing"]["age"]
    new_day = age // DAY > experiment["day"]
    if new_day:
        experiment["day"] = age // DAY
        review(experiment["pool"], rules, age)
    experiment["sweep_row"] = experiment["rows"] + max(
        _ROWS_AN_ARM * experiment["size"], _LEAST_ROWS
    )
    experiment["trials"] += experiment["fresh"]
    traffic.fade(experiment)
    top_mean = top_recent = 0.0
    while slot >= 0:
        arm = arms[slot]
        # The links run ahead of the rows: they have arms whose first event is yet to come.
        if arm["rows"] > 0:
            arm["dirty"] = True
            if arm["fresh"] > 0.0:
                top_mean = max(top_mean, traffic.sure_mean(arm["level"]))
            traffic.update_shares(arm, experiment, new_day)
            top_recent = max(top_recent, arm["recent"])
            if new_day:
                review(arm["level"], rules, age)
            if arm["level"]["trouble"] != FINE:
                if _give_up(arm, experiment):
                    count = _notice(notices, count, slot, ACCEPTED)
            elif traffic.is_missed(arm, experiment) and _watched(arm, experiment):
                arm["level"]["trouble"] = SILENT
                count = _notice(notices, count, slot, SILENT)
        slot = links[slot]["next"]
    experiment["top_mean"], experiment["top_share"] = top_mean, top_recent / experiment["recent"]
    pooled = experiment["pool"]
    if pooled["trouble"] == FALLEN and (not rules["enabled"] or accept(pooled, rules, age)):
        pooled["trouble"] = FINE
        count = _notice(notices, count, POOL, ACCEPTED)
    return count


@kernel
def _give_up(arm: Record, experiment: Record) -> bool:
    """End an arm's trouble without a recovery, if the time for that has come."""
    level = arm["level"]
    if _watched(arm, experiment):
        if level["trouble"] == FALLEN:
            return accept(level, experiment["rules"], experiment["timing"]["age"])
        if not traffic.is_withdrawn(arm, experiment):
            return False
    level["trouble"], arm["usual_share"] = FINE, 0.0
    return True


@inline
def _watched(arm: Record, experiment: Record) -> bool:
    return experiment["rules"]["enabled"] and not arm["muted"]


@inline
def _notice(notices: Table, count: int, slot: int, kind: int) -> int:
    notices[count]["slot"], notices[count]["kind"] = slot, kind
    return count + 1
