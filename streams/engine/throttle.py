"""Bounds on the weights of arms that are silent or failing, whatever the policy.

An arm with weight w that is not heard while the others have n outcomes has a *debt* of
-n log(1 - w) nats against being alive. With enough debt, and once its outcomes have had time to
come, it is limited to a trickle. Each sign of life multiplies that, as in TCP's slow start.

A leader that hangs leaves few outcomes to count, and looks like traffic that has stopped. So when
it misses its usual pace, half of its weight goes to the others, which tells the two apart.

An arm whose `breaker` is open gets only probes. They grow with the evidence that it is back.

Silence depends on the weights that were served and on the caller's clock. So readers work it out,
only the limits are saved, and it opens no incident.
"""

import logging
import math

import numpy as np

from detector.compiled import Bools, Floats, Ints, Record, Table, inline, kernel
from streams.experiments.catalog import Catalog
from streams.incidents.excuses import LeftOut
from streams.outcomes import breaker
from streams.outcomes.arrivals import PROVEN, Arrivals, is_prompt

log = logging.getLogger(__name__)

# With a debt of `_DUE`, an outcome is expected. With `_SILENT`, the arm is limited once that is
# overdue. With `_NEVER_SERVED`, an arm that has hardly ever answered is limited at once.
_DUE, _SILENT, _NEVER_SERVED = 3.0, 40.0, 100.0
# The weight of each silent arm, of all of them together, and of all that have hardly answered.
_TRICKLE, _ALL_TRICKLES, _UNPROVEN_TRICKLES = 0.004, 0.02, 0.001
# Callers may follow the weights for only a part of their traffic, which is learned over such rows.
_LEAST_FOLLOWED, _FOLLOWING_ROWS = 0.1, 5_000.0
_DOUBTED = 0.5  # the most weight of a leader that has missed its pace
_LIVE_SECONDS = 5  # with events while the daemon was caught up, to know a stream's pace by
_SUBSET_SECONDS = 5.0  # for which a choice among some arms counts as served

# Probes of a fallen arm cost one success in so many seconds, and at most this part of the reward.
# They grow as a power of the rebound's likelihood ratio. All were chosen on `benchmarks.payments`.
_PROBE_SECONDS, _MOST_PROBE_COST, _PROBE_GROWTH = 100.0, 0.001, 2.0
# A fall that has lasted is less likely to end soon, so after this they fade as the root of its age.
_FRESH_SECONDS = 900.0
_POLICYS_PROBE_COST = 0.0005  # the policy's own probes may cost this part, however busy the stream
_MOST_LOSS = 2 / 3  # a dead arm is probed as if it lost this much, or its return would take minutes
# The weight of an arm while its fall or its rebound is in doubt, and the nats that end the doubt.
_IN_DOUBT, _SURE_FALL, _SURE_REBOUND = 0.25, 20.0, 6.0
_MOST_PROBES = 0.6  # until its rebound has settled


class Throttle:
    """For readers of the engine, under its lock."""

    def __init__(self, catalog: Catalog, arrivals: Arrivals, left_out: LeftOut | None) -> None:
        self._catalog, self._arrivals, self._left_out = catalog, arrivals, left_out

    def falling_silent(self) -> Ints:
        """Return the live experiments that have had no outcome for a few seconds."""
        rows = self._arrivals.experiments[: len(self._catalog.experiment_names)]
        quiet = self._arrivals.now - rows["heard_at"]
        return np.flatnonzero((rows["live_seconds"] >= _LIVE_SECONDS) & (quiet > 1) & (quiet < 15))

    def bounds(
        self, experiment: int, slots: Ints, rows: Table, allowed: Bools
    ) -> tuple[Floats, Floats]:
        """Return the least and the most weight of each arm. Some allowed arm may have all."""
        catalog, arrivals = self._catalog, self._arrivals
        # A stream that is later than this, though the daemon is caught up, is stamped in the past.
        caught_up = arrivals.now - arrivals.caught_up_at < _LIVE_SECONDS
        latest = catalog.profile(experiment).settings.wait_seconds if caught_up else math.inf
        own = arrivals.arms, arrivals.experiments, experiment, slots, arrivals.now, latest
        name = catalog.experiment_names[experiment]
        silent = []
        for slot in _review(*own, len(catalog.members[experiment])).tolist():
            if not (self._left_out and self._left_out(name, catalog.arm_names[slot])):
                silent += [catalog.arm_names[slot]] * int(arrivals.arms["limit"][slot] == 1.0)
                arrivals.set_limit(slot, _TRICKLE)
        if silent and arrivals.is_live:
            log.warning(
                "in %r, arms that had weight but no outcome get only probes: %r", name, silent[:5]
            )
        return _bounds(*own, rows, allowed)

    def is_silent(self, arm: int) -> bool | None:
        """Whether it was given weight and did not answer, or None while an answer may yet come."""
        own = self._arrivals.arms[arm]
        if own["limit"] < 1.0:
            return True
        return None if own["account"]["debt"] >= _DUE else False

    def is_followed(self, arm: int) -> bool:
        """Whether the weights that it was served explain a fair part of its outcomes."""
        own = self._arrivals.arms[arm]["account"]
        explained = own["promised"] + own["pending"] + PROVEN >= own["heard"] / 4.0
        return bool(explained and not math.isnan(own["served"]))

    def start_afresh(self, experiment: int) -> None:
        """For when bounds or settings move the weights at once: no arm owes for those before."""
        arms, slots = self._arrivals.arms, self._catalog.slots(experiment)
        for column in ("served", "debt", "pending", "promised", "heard"):
            arms["account"][column][slots] = 0.0
        arms["account"]["rows"][slots] = self._arrivals.experiments["rows"][experiment]
        # No arm is the leader, with a pace to miss, until it is heard again.
        arms["spacing"][slots] = np.maximum(arms["spacing"][slots], 1.0 / _DOUBTED)

    def note_served(self, slots: Ints, weights: Floats, allowed: Bools, of_all: bool) -> None:
        """It needs no lock: a note that is lost is made again with the next weights."""
        _note_served(self._arrivals.arms, slots, weights, allowed, of_all)


@kernel
def _note_served(arms: Table, slots: Ints, weights: Floats, allowed: Bools, of_all: bool) -> None:
    for i, slot in enumerate(slots):
        if allowed[i] or of_all:
            own = arms[slot]["account"]
            own["served"], own["in_subset"] = weights[i], not of_all


@inline
def _delay(arm: Record, experiment: Record, latest: float) -> float:
    """Return how long after its decision an outcome is usually read, as far as stamps tell."""
    lag = experiment["heard_at"] - experiment["clock"]["now"]
    lag = lag if experiment["clock"]["timed"] and 0.0 < lag <= latest else 0.0
    return float(lag + max(arm["answers"]["lateness"], experiment["answers"]["lateness"]))


@inline
def _clear_debt(own: Record) -> None:
    promised = own["promised"] + own["pending"]
    kept = min(_FOLLOWING_ROWS / max(promised, own["heard"], 1.0), 1.0)
    own["promised"], own["heard"] = kept * promised, kept * own["heard"]
    own["debt"] = own["pending"] = 0.0


@kernel
def _review(
    arms: Table,
    experiments: Table,
    owner: int,
    slots: Ints,
    now: float,
    latest: float,
    members: int,
) -> Ints:
    """Bring the accounts up to date. Return the slots that are newly found silent."""
    experiment, silent = experiments[owner], np.zeros(len(slots), np.bool_)
    for i, slot in enumerate(slots):
        arm, own = arms[slot], arms[slot]["account"]
        proven, weight = arm["answers"]["count"] >= PROVEN, own["served"]
        if math.isnan(weight):  # any policy would have tried an arm that is all but unknown
            weight = 0.0 if proven else 1.0 / members
        elif own["in_subset"] and proven:  # nobody knows how many decisions those weights served
            weight = min(weight, 1.0 / arm["spacing"])
            weight *= _SUBSET_SECONDS / max(now - own["reviewed_at"], _SUBSET_SECONDS)
        own["pending"] += weight * (experiment["rows"] - own["rows"])
        if arm["heard_row"] > own["rows"]:
            _clear_debt(own)
        if own["promised"] > own["heard"]:
            weight *= max(own["heard"] / own["promised"], _LEAST_FOLLOWED)
        if own["debt"] < _DUE:
            own["due_at"] = now
        missed = experiment["rows"] - max(own["rows"], arm["heard_row"])
        if missed > 0.0:
            own["debt"] -= missed * math.log1p(-min(weight, 0.99))
        own["reviewed_at"], own["rows"] = now, experiment["rows"]
        patience = 1.0 + 2.0 * max(_delay(arm, experiment, latest), arm["gap"])
        waited = now - own["due_at"] >= patience or (not proven and own["debt"] >= _NEVER_SERVED)
        if waited and own["debt"] >= _SILENT:
            silent[i], own["debt"] = True, 0.0
    return slots[silent]


@kernel
def _bounds(
    arms: Table,
    experiments: Table,
    owner: int,
    slots: Ints,
    now: float,
    latest: float,
    rows: Table,
    allowed: Bools,
) -> tuple[Floats, Floats]:
    experiment, least, most = experiments[owner], np.zeros(len(slots)), np.ones(len(slots))
    silent, unproven, best = 0, 0, 0.0
    for i, slot in enumerate(slots):
        if allowed[i] and arms[slot]["limit"] < 1.0:
            silent += 1
            unproven += arms[slot]["answers"]["count"] < PROVEN
        elif allowed[i] and arms[slot]["breaker"]["open"]:
            best = max(best, breaker.means(arms[slot]["breaker"])[1])
        elif allowed[i]:
            trials = rows[i]["trials"] + 1.0
            mean = rows[i]["total"] / trials
            best = max(best, mean - math.sqrt(mean * (1.0 - mean) / trials))
    highest = 0.0
    for i, slot in enumerate(slots):
        arm, limit = arms[slot], float(arms[slot]["limit"])
        if not allowed[i]:
            continue
        if limit < 1.0 and arm["answers"]["count"] < PROVEN:
            most[i] = limit * _UNPROVEN_TRICKLES / (_TRICKLE * unproven)
        elif limit < 1.0:
            most[i] = limit * min(_ALL_TRICKLES / (_TRICKLE * (silent - unproven)), 1.0)
        elif _has_missed_its_pace(arm, experiment, now, latest):
            most[i] = _DOUBTED
        if arm["breaker"]["open"] and not experiment["unbounded"]:
            least[i], probes = _probes(arm, experiment, best)
            most[i] = min(most[i], probes)
        highest = max(highest, most[i])
    for i in range(len(slots)):
        most[i] = 1.0 if most[i] == highest else most[i]  # traffic must go somewhere
    return least, most


@inline
def _has_missed_its_pace(arm: Record, experiment: Record, now: float, latest: float) -> bool:
    """Whether a leader is silent, unless all arms have been for so long that traffic has ended."""
    leads = arm["spacing"] < 1.0 / _DOUBTED and arm["answers"]["count"] >= PROVEN
    left = arm["account"]["served"] < _DOUBTED / 2.0  # by the policy, which explains its silence
    if left or not leads or experiment["live_seconds"] < _LIVE_SECONDS:
        return False
    pause = 1.5 + 3.0 * arm["gap"]
    ended = now - experiment["heard_at"] > 3.0 * pause + 2.0 * _delay(arm, experiment, latest)
    return bool(now - arm["heard_at"] > pause and not ended)


@inline
def _probes(arm: Record, experiment: Record, best: float) -> tuple[float, float]:
    """Return the least and the most weight of an arm whose breaker is open."""
    own = arm["breaker"]
    usual, fallen = breaker.means(own)
    if fallen >= best:
        return 0.0, 1.0
    loss, back = min(1.0 - fallen / best, _MOST_LOSS), own["rebound"] >= _SURE_REBOUND
    cost = min(_MOST_PROBE_COST, experiment["seconds_a_row"] / _PROBE_SECONDS)
    cost /= math.sqrt(max((experiment["clock"]["now"] - own["run_after"]) / _FRESH_SECONDS, 1.0))
    least = _MOST_PROBES if back else _probe_weight(arm, experiment, cost / loss)
    if experiment["clock"]["now"] < own["paused_to"]:  # probes would tell the breaker nothing yet
        least = 0.0
    elif usual < best:  # even its return would cost something
        least = min(least, cost / (1.0 - usual / best)) if own["was_busy"] else 0.0
    # Where outcomes settle at once and in order, the policy knows as much.
    if back or is_prompt(arm, experiment):
        return least, 1.0
    if own["evidence"] < _SURE_FALL:
        return least, _IN_DOUBT
    return least, _probe_weight(arm, experiment, max(cost, _POLICYS_PROBE_COST) / loss)


@inline
def _probe_weight(arm: Record, experiment: Record, mean: float) -> float:
    """A weight that climbs after each probe spaces them evenly, and so shortens the worst waits."""
    due = (experiment["rows"] - arm["heard_row"]) * mean
    growth = min(2.0 * due**2, 4.0) + math.expm1(_PROBE_GROWTH * arm["breaker"]["rebound"])
    return float(min(mean * max(growth, 0.1), _IN_DOUBT))
