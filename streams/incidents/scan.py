"""The compiled pass over a batch. It stops after any row that has something to tell.

Most rows are only added to their arm's block and to the pool's. A block is judged once it is
large, old or disappointing, which costs a fall a few events of delay and saves the logarithms.
"""

import math
from typing import NamedTuple

import numpy as np

from detector.compiled import Bools, Floats, Ints, Record, Table, inline, kernel, subroutine
from streams.incidents import (
    evidence,
    expectation,
    frame,
    season,
    silence,
    spell,
    threshold,
    trouble,
    weight,
    wild,
)
from streams.incidents.clock import believed, day_of, tick
from streams.incidents.tables import (
    ACCEPTED,
    DAY,
    FALLEN,
    FELL,
    FINE,
    POOL,
    RECOVERED,
    STREAM,
    WENT_SILENT,
)
from streams.incidents.trouble import NOTHING, is_watched

_BLOCK_TRIALS, _BLOCK_SECONDS, _BLOCK_SHORTFALL = 32, 300.0, 1.5
_INCIDENT_BLOCK_TRIALS = 4  # so that a recovery or a relapse is told from what came before it
NOTHING_TO_TELL, OUTGROWN = -1, -2


class Tables(NamedTuple):
    arms: Table
    experiments: Table
    past: Table
    catalog_arms: Table
    catalog_experiments: Table
    dirty_arms: Bools
    dirty_past: Bools
    notices: Table


@subroutine
def scan(
    tables: Tables,
    slots: Ints,
    owners: Ints,
    trials: Floats,
    total: Floats,
    times: Floats,
    measures: Table,
    expected: Floats,
    start: int,
    stop: int,
) -> tuple[int, int]:
    """Go on from a row, and write down what was `expected` of each.

    Return the next row, and how many notices the one before it raised. In place of that number
    there may be `NOTHING_TO_TELL`, or `OUTGROWN` if the next row needs another frame first.
    """
    for row in range(start, stop):
        slot, owner, count = slots[row], owners[row], 0
        arm, experiment = tables.arms[slot], tables.experiments[owner]
        continuous = len(measures) > 0 and measures[row]["continuous"]
        measured = continuous and measures[row]["variance"] < math.inf
        if measured and frame.is_outgrown(experiment, measures[row], trials[row]):
            return row, OUTGROWN
        clock, traffic = experiment["clock"], experiment["traffic"]
        origin, before = clock["origin"], clock["now"]
        resumed = tick(clock, times[row], trials[row])
        if clock["origin"] != origin:  # the clock has just been started
            traffic["first_heard_at"] = traffic["heard_at"] = traffic["swept_at"] = clock["now"]
            experiment["today"]["number"] = 0
        if clock["now"] < before:  # it was set back, so times that were to come may be wrong
            experiment["wake"], traffic["sweep_at"] = -math.inf, clock["now"]
        if traffic["stopped"] or resumed - traffic["heard_at"] > traffic["habit"]["longest"]:
            count = _after_gap(tables, owner, trials[row], resumed, times[row])
        if day_of(clock) != experiment["today"]["number"]:
            _end_day(tables, owner)
        if trials[row] > 0.0:
            silence.hear(arm["traffic"], traffic, trials[row], total[row], clock["now"])
            time = believed(clock, times[row])
            counted, successes = trials[row], total[row]
            if continuous:
                counted, successes = _take_measure(
                    arm, experiment, measures[row], counted, successes
                )
            if counted > 0.0 and not time <= arm["counted_to"] <= time + DAY:
                single = trials[row] == 1.0
                count = _take(tables, count, slot, owner, counted, successes, single, time)
            if silence.is_sweep_due(traffic, clock["now"]):
                count = _sweep(tables, count, owner)
        expected[row] = share = arm["series"]["expected"]
        if continuous:
            expected[row] = frame.reward_of(experiment["frame"], share) if share else math.nan
        if count > 0 or clock["now"] >= experiment["wake"]:
            return row + 1, count
    return stop, NOTHING_TO_TELL


@inline
def _take_measure(
    arm: Record, experiment: Record, measure: Record, trials: float, total: float
) -> tuple[float, float]:
    """Weigh a continuous row. Return its trials and successes: none while it could be wild."""
    own, series, pool = experiment["frame"], arm["series"], experiment["pool"]
    own["continuous"] = True
    measured = measure["variance"] < math.inf
    like_a_coin = measured or (trials == 1.0 and experiment["rules"]["bounded"])
    if own["unit"] == 0.0 and like_a_coin and 0.0 <= total <= trials:
        return trials, total
    # Just after a fall, the usual variance stands in for that of the new segment.
    if own["unit"] == 0.0 or not (measured or (measure["fell"] and series["usual_variance"])):
        return 0.0, 0.0
    ceiling = wild.ceiling(series, own, trials)
    weight.update(series, experiment, measure, trials, arm["traffic"]["rows"], ceiling)
    tamed = wild.tame(series, own, measure["value"], ceiling)
    counted, successes = frame.counts(series, own, tamed, trials)
    frame.tally(experiment, tamed, trials, counted)
    spell.take(arm, own, measure, total / trials, tamed, trials, experiment["clock"]["now"])
    if series["state"] == FINE:
        weight.weigh_pool(series, pool, counted)
    return counted, successes


@subroutine
def _after_gap(tables: Tables, owner: int, trials: float, resumed: float, time: float) -> int:
    experiment, count = tables.experiments[owner], 0
    clock, traffic = experiment["clock"], experiment["traffic"]
    if silence.has_stopped(experiment, tables.past[owner], resumed):
        count = _notice(tables, count, STREAM, WENT_SILENT)
    if trials > 0.0:
        if traffic["stopped"]:
            count = _notice(tables, count, STREAM, RECOVERED)
            if time > clock["now"]:  # after a stop, one event is enough to move the clock
                clock["now"], clock["ahead"] = time, 0
        silence.end_gap(traffic, clock["now"] if math.isnan(resumed) else resumed)
    return count


@inline
def _take(
    tables: Tables,
    count: int,
    slot: int,
    owner: int,
    trials: float,
    total: float,
    single: bool,
    time: float,
) -> int:
    arm, experiment = tables.arms[slot], tables.experiments[owner]
    series, pool, now = arm["series"], experiment["pool"], experiment["clock"]["now"]
    stale = abs(time - series["judged_at"]) > _BLOCK_SECONDS
    if stale or _is_startling(series, trials * arm["given_others"] - total):
        if series["block"]["trials"] > 0.0:
            count = _judge_arm(tables, count, slot, owner, series["judged_at"])
        expectation.refresh(arm, experiment, time)
    # A fallen arm has been told of, and the pool is not to tell of it again.
    pooled = series["state"] == FINE and not arm["muted"] and arm["pool_baseline"] > 0.0
    if pooled:
        _add(pool, trials, total, series["expected"], arm["pool_baseline"])
    _add(series, trials, total, series["expected"], arm["given_others"])
    # One arm's row of counts is not the mean of them all.
    mixed = single or pool["block_rows"] >= min(experiment["traffic"]["arms"], _BLOCK_TRIALS)
    pool_due = pooled and mixed and _is_due(pool, now)
    # One continuous arm can outweigh all others, so it goes first and its fall has its name.
    if stale or _is_due(series, time) or (pool_due and series["weight"] > 0.0):
        count = _judge_arm(tables, count, slot, owner, time)
        if count > 0 or not stale:
            expectation.refresh(arm, experiment, time)
    if pool_due and pool["block"]["trials"] > 0.0:
        count = _judge_pool(tables, count, owner)
    return count


@inline
def _add(series: Record, trials: float, total: float, expected: float, baseline: float) -> None:
    block = series["block"]
    block["trials"] += trials
    block["total"] += total
    block["expected"] += trials * expected
    series["block_baseline"] += trials * baseline
    series["block_rows"] += 1


@inline
def _is_startling(series: Record, shortfall: float) -> bool:
    """Whether a continuous row starts a block, so that good ones before it do not dilute it."""
    return bool(series["weight"] and shortfall > _BLOCK_SHORTFALL * math.sqrt(series["grain"]))


@inline
def _is_due(series: Record, time: float) -> bool:
    block, in_incident = series["block"], series["state"] == FALLEN or series["recovering"]
    shortfall, grain = series["block_baseline"] - block["total"], series["grain"]
    return bool(
        (shortfall >= _BLOCK_SHORTFALL and shortfall**2 >= _BLOCK_SHORTFALL**2 * grain)
        or block["trials"] >= (_INCIDENT_BLOCK_TRIALS if in_incident else _BLOCK_TRIALS) * grain
        or abs(time - series["judged_at"]) > _BLOCK_SECONDS
    )


@inline
def clear_block(series: Record, time: float) -> None:
    block = series["block"]
    block["trials"] = block["total"] = block["expected"] = series["block_baseline"] = 0.0
    series["block_rows"], series["judged_at"] = 0, time


@subroutine
def _judge_arm(tables: Tables, count: int, slot: int, owner: int, time: float) -> int:
    """Judge the arm's block, which came at about `time`, and learn from it."""
    arm, experiment = tables.arms[slot], tables.experiments[owner]
    series, cost = arm["series"], arm["series"]["cost"]
    kind = trouble.judge(series, experiment, is_watched(arm, experiment))
    if kind == FELL:
        leave_pool(series, experiment, cost)
    expectation.learn(arm, experiment, time, evidence.holds_level(series, experiment))
    if kind == ACCEPTED:
        expectation.accept(series, series["trouble"])
    if series["under_floor"] and series["state"] == FINE and not series["recovering"]:
        expectation.leave_floor(series, experiment)
    clear_block(series, time)
    return _notice(tables, count, slot, kind)


@subroutine
def leave_pool(series: Record, experiment: Record, cost: float) -> None:
    """For an arm that has just fallen, with its `cost` before that."""
    pool = experiment["pool"]
    expectation.set_aside(series, pool)
    if pool["state"] == FALLEN:
        series["cost"] = cost  # the pool has counted it so far
    else:
        evidence.discount(pool, 0.0)
        clear_block(pool, experiment["clock"]["now"])


@subroutine
def _judge_pool(tables: Tables, count: int, owner: int) -> int:
    experiment = tables.experiments[owner]
    pool = experiment["pool"]
    pool["expected"] = pool["block"]["expected"] / pool["block"]["trials"]
    pool["baseline"] = pool["block_baseline"] / pool["block"]["trials"]
    watched = experiment["rules"]["enabled"] and experiment["traffic"]["arms"] > 1.0
    kind = trouble.judge(pool, experiment, watched)
    clear_block(pool, experiment["clock"]["now"])
    ended = kind in (RECOVERED, ACCEPTED)
    slot = tables.catalog_experiments[owner]["last_arm"] if ended else -1
    while slot >= 0:
        arm = tables.arms[slot]
        if arm["series"]["state"] != FALLEN:  # what it has shown so far was the pool's trouble
            evidence.discount(arm["series"], trouble.part_left(pool["trouble"]))
            if kind == ACCEPTED:
                expectation.accept(arm["series"], pool["trouble"])
                expectation.refresh(arm, experiment, experiment["clock"]["now"])
            tables.dirty_arms[slot] = True
        slot = tables.catalog_arms[slot]["previous"]
    return _notice(tables, count, POOL, kind)


@subroutine
def _sweep(tables: Tables, count: int, owner: int) -> int:
    """Visit every arm, for what happens without an event of its own."""
    experiment = tables.experiments[owner]
    traffic, now = experiment["traffic"], experiment["clock"]["now"]
    new_day = now // DAY != traffic["swept_at"] // DAY
    silence.begin_sweep(traffic, now)
    slot = tables.catalog_experiments[owner]["last_arm"]
    while slot >= 0:
        arm = tables.arms[slot]
        # The catalog runs ahead of the rows: it has arms whose first event is yet to come.
        if arm["traffic"]["rows"] > 0.0 or arm["listed"]:
            tables.dirty_arms[slot] = True
            if new_day:
                silence.fade(arm["traffic"]["habit"])
            kind = silence.visit(arm, experiment, is_watched(arm, experiment))
            count = _notice(tables, count, slot, kind)
        slot = tables.catalog_arms[slot]["previous"]
    traffic["fresh"] = 0.0
    return count


@subroutine
def _end_day(tables: Tables, owner: int) -> None:
    experiment, past = tables.experiments[owner], tables.past[owner]
    season.end_day(experiment, past, day_of(experiment["clock"]))
    threshold.end_day(experiment, past, season.dispersion(past))
    expectation.end_day(experiment)
    silence.fade(experiment["traffic"]["habit"])
    tables.dirty_past[owner] = True


@inline
def _notice(tables: Tables, count: int, slot: int, kind: int) -> int:
    if kind == NOTHING:
        return count
    tables.notices[count]["slot"], tables.notices[count]["kind"] = slot, kind
    return count + 1


@kernel
def find_stops(tables: Tables, experiments: Ints, until: Floats) -> Ints:
    """Return those of the experiments for which no event `until` their given time is a stop."""
    stopped = np.zeros(len(experiments), np.bool_)
    for i, owner in enumerate(experiments):
        stopped[i] = silence.has_stopped(
            tables.experiments[owner], tables.past[owner], until[owner]
        )
    return experiments[stopped]
