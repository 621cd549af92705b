"""A visit to every arm of an experiment, for what happens without an event of its own."""

import math

from detector.compiled import Bools, Record, Table, inline, kernel
from streams.incidents import dispersion, traffic
from streams.incidents.bar import revise
from streams.incidents.level import accept
from streams.incidents.tables import ACCEPTED, DAY, FALLEN, FINE, POOL, SILENT

# Sweeps are this far apart, so that each row pays for a fraction of one visit.
_ROWS_AN_ARM, _LEAST_ROWS = 8, 32


@inline
def sweep(
    arms: Table,
    links: Table,
    dirty: Bools,
    slot: int,
    experiment: Record,
    notices: Table,
    count: int,
) -> int:
    """Visit the arms from `slot` on. Add to the `count` notices, and return how many there are."""
    slow = experiment["rows"] < experiment["sweep_row"]
    pool, today = experiment["pool"], math.floor(experiment["timing"]["age"] / DAY)
    new_day, experiment["day"] = today > experiment["day"], today
    if new_day:
        dispersion.adopt(experiment["noise"])
        revise(pool, experiment)
    traffic.begin_sweep(experiment)
    _schedule(experiment)
    top_sure = top_hope = top_recent = 0.0
    while slot >= 0:
        arm = arms[slot]
        # The links run ahead of the rows: they have arms whose first event is yet to come.
        if arm["rows"] > 0:
            dirty[slot] = True
            if arm["fresh"] > 0.0:
                sure, hope = traffic.bounds(arm["level"])
                top_sure, top_hope = max(top_sure, sure), max(top_hope, hope)
            if _visit(arm, experiment, new_day, slow):
                kind = SILENT if arm["level"]["trouble"] == SILENT else ACCEPTED
                count = notice(notices, count, slot, kind)
            top_recent = max(top_recent, arm["recent"])
        slot = links[slot]["previous"]
    experiment["top_sure"], experiment["top_hope"] = top_sure, top_hope
    experiment["top_share"] = top_recent / experiment["recent"]
    if pool["trouble"] == FALLEN and (
        not experiment["rules"]["enabled"] or accept(pool, experiment)
    ):
        pool["trouble"] = FINE
        count = notice(notices, count, POOL, ACCEPTED)
    return count


@inline
def is_due(experiment: Record) -> bool:
    late: bool = experiment["timing"]["age"] > experiment["sweep_age"]
    return late or experiment["rows"] >= experiment["sweep_row"]


@inline
def _schedule(experiment: Record) -> None:
    """Where a favourite may vanish and leave few rows, twice the mean wait calls a sweep too."""
    rows = max(_ROWS_AN_ARM * experiment["size"], _LEAST_ROWS)
    wait = 2.0 * experiment["lasting_seconds"] / experiment["lasting_sweeps"]
    experiment["sweep_row"] = experiment["rows"] + rows
    timed = wait > 0.0 and experiment["top_share"] > traffic.FAVOURITE
    experiment["sweep_age"] = experiment["swept"] + wait if timed else math.inf


@inline
def _visit(arm: Record, experiment: Record, new_day: bool, slow: bool) -> bool:
    """Return whether the arm has gone silent, or its trouble has been accepted."""
    traffic.sweep_arm(arm, experiment, new_day, slow)
    if new_day:
        revise(arm["level"], experiment)
    if arm["level"]["trouble"] != FINE:
        return _give_up(arm, experiment)
    if traffic.is_missed(arm, experiment) and is_watched(arm, experiment):
        arm["level"]["trouble"] = SILENT
        return True
    return False


@kernel
def _give_up(arm: Record, experiment: Record) -> bool:
    """End an arm's trouble without a recovery, if the time for that has come."""
    level = arm["level"]
    if is_watched(arm, experiment):
        if level["trouble"] == FALLEN:
            return accept(level, experiment)
        if experiment["rules"]["silence"] and not traffic.is_withdrawn(arm, experiment):
            return False
    level["trouble"], arm["usual_share"] = FINE, 0.0
    return True


@inline
def is_watched(arm: Record, experiment: Record) -> bool:
    return experiment["rules"]["enabled"] and not arm["muted"]


@inline
def notice(notices: Table, count: int, slot: int, kind: int) -> int:
    notices[count]["slot"], notices[count]["kind"] = slot, kind
    return count + 1
