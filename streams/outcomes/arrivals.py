"""The quick path's pass over outcomes as they arrive, before they settle.

It feeds each arm's `breaker`, counts the decisions that an arm leaves unanswered, and notes when
each arm was last *heard*: when an outcome came that was prompt, or of its newest decision. Late
outcomes of older decisions still come while an arm hangs, so they do not count as that.

All that can page goes by event time. The caller's clock serves only `streams.engine.throttle`,
which reads these tables and keeps its accounts in them.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from detector.compiled import (
    Floats,
    Ints,
    Record,
    Table,
    grown,
    inline,
    kernel,
    prefetch,
    subroutine,
)
from detector.schema import Schema
from streams.events import Event
from streams.experiments.catalog import Catalog
from streams.experiments.part import Part
from streams.incidents.clock import tick
from streams.incidents.early import ALARM
from streams.incidents.tables import CLOCK, HOUR
from streams.outcomes import breaker
from streams.outcomes.ahead import AHEAD, prefetch_row
from streams.outcomes.settling import Step
from streams.state.pages import Dirty, SavedTable, saved_rows

# An arm with fewer trials than this has no usual pace or lateness to go by.
PROVEN = 20.0
_GROWTH = 4.0  # of a silent arm's limit, for each sign of life
_OVERDUE_NATS = 30.0
_BUSY_SPACING = 4.0  # a quarter of the traffic
# Where times show no lateness, they may be those of arrival. Then an outcome may be this many
# seconds older than its time says, and no sign of a rebound.
_HIDDEN_LATENESS = 90.0
_MOST_DECISIONS = 100_000.0  # after which those and their answers are halved

# The trials of outcomes, those of decisions that came as events, and the outcomes' median lateness.
_ANSWERS = np.dtype([("count", "f4"), ("decisions", "f4"), ("lateness", "f4")])

_ACCOUNT = np.dtype(
    [
        ("served", "f4"),  # the arm's last weight; NaN before the first
        ("in_subset", "?"),  # that weight was among some arms only
        ("debt", "f4"),
        ("due_at", "f8"),  # when the debt became large enough to expect an outcome
        ("reviewed_at", "f8"),
        ("rows", "f8"),  # the experiment's, at that review
        ("heard", "f4"),  # the times that it was heard, lately
        ("promised", "f4"),  # those that its weights would have led to, until it was last heard
        ("pending", "f4"),  # and since
    ],
    align=True,
)

ARM_ARRIVALS = np.dtype(
    [
        ("newest", "f8"),  # the time of its latest decision with an outcome
        ("succeeded_to", "f8"),  # of its latest with a success
        ("settled_to", "f8"),  # of its latest that has settled
        ("held", "?"),  # earlier outcomes had yet to settle when its last one came
        ("heard_row", "f8"),  # the experiment's `rows` when it was last heard
        ("heard_at", "f8"),  # that moment, by the caller's clock
        ("gap", "f4"),  # the longest recent wait between two such moments
        ("spacing", "f4"),  # the mean rows between them, and so one over its share
        ("limit", "f4"),  # on its weight; under 1 once it has been found silent
        ("answers", _ANSWERS),
        ("unanswered", "f4"),  # decisions since it was last heard
        ("overdue_from", "f8"),  # when those became too many for chance
        ("breaker", breaker.BREAKER),
        ("account", _ACCOUNT),
    ],
    align=True,
)

EXPERIMENT_ARRIVALS = np.dtype(
    [
        ("clock", CLOCK),
        ("rows", "f8"),  # outcomes by which an arm was heard
        ("newest", "f8"),
        ("began", "f8"),  # the clock's first time
        ("caught_up_to", "f8"),  # before this time, the clock may have followed late outcomes
        ("seconds_a_row", "f8"),
        ("answers", _ANSWERS),
        ("unbounded", "?"),  # it has had a reward outside [0, 1], which no breaker can judge
        ("heard_at", "f8"),  # by the caller's clock
        ("live_seconds", "f8"),  # with outcomes, while the caller was caught up
        ("silence_seconds", "f8"),  # infinite if silence is not to page
    ],
    align=True,
)

_ARM_SCHEMA = Schema(
    ARM_ARRIVALS,
    {
        **dict.fromkeys(("newest", "succeeded_to", "settled_to"), -np.inf),
        "limit": 1.0,
        "overdue_from": np.inf,
        "breaker": {"closes_at": np.inf},
        "account": {"served": np.nan},
    },
    unsaved=["heard_at", "gap", "account"],
)
_EXPERIMENT_SCHEMA = Schema(
    EXPERIMENT_ARRIVALS,
    {"newest": -np.inf, "caught_up_to": -np.inf},
    unsaved=["heard_at", "live_seconds", "silence_seconds"],
)


class Arrivals(Part):
    def __init__(self, catalog: Catalog) -> None:
        self.arms: Table = np.zeros(0, ARM_ARRIVALS)
        self.experiments: Table = np.zeros(0, EXPERIMENT_ARRIVALS)
        # By the caller's clock: its latest call, and the latest with no event waiting.
        self.now = self.caught_up_at = 0.0
        self._catalog = catalog
        self._dirty_arms, self._dirty_experiments = Dirty(), Dirty()

    @property
    def is_live(self) -> bool:
        """Whether weights steer the events. A replay and the warm-up have no clock to give."""
        return self.now > 0.0

    def observe(self, step: Step, now: float) -> Table:
        """Return the `ALARM`s that the incident watch is to judge."""
        self.now = now
        new, old = step.arrivals, step.settled
        for slots in (new.arm, old.arm):
            self._dirty_arms.add(slots)
        self._dirty_experiments.add(new.experiment)
        arrived = new.arm, new.experiment, new.trials, new.total, new.time
        settled = old.arm, old.experiment, old.total, old.time, step.after
        return _observe(self.arms, self.experiments, *arrived, *settled, now)

    def pass_time(self, now: float) -> None:
        self.experiments["live_seconds"] += self.experiments["heard_at"] > self.caught_up_at
        self.now = self.caught_up_at = now

    def set_limit(self, arm: int, limit: float) -> None:
        """For any thread that holds the engine's lock."""
        self.arms["limit"][arm] = limit
        self._dirty_arms.add(arm)  # second, so that a checkpoint under way cannot miss it

    def tables(self) -> Mapping[str, SavedTable]:
        return {
            "arrivals.experiments": saved_rows(
                self._dirty_experiments, _EXPERIMENT_SCHEMA, lambda: self.experiments
            ),
            "arrivals.arms": saved_rows(self._dirty_arms, _ARM_SCHEMA, lambda: self.arms),
        }

    def reserve(self, arms: int, experiments: int) -> None:
        known = len(self.arms), len(self.experiments)
        self.arms, self.experiments = grown(self.arms, arms), grown(self.experiments, experiments)
        self.arms[known[0] :] = _ARM_SCHEMA.blank  # older state has no rows to load here
        self.experiments[known[1] :] = _EXPERIMENT_SCHEMA.blank

    def open_experiment(self, experiment: int) -> None:
        self.experiments[experiment] = _EXPERIMENT_SCHEMA.blank
        self._dirty_experiments.add(experiment)

    def open_arm(self, arm: int, experiment: int) -> None:
        self.arms[arm] = _ARM_SCHEMA.blank
        self.arms["account"]["rows"][arm] = self.experiments["rows"][experiment]
        self._dirty_arms.add(arm)

    def forget(self, experiment: int) -> Sequence[Event]:
        slots = self._catalog.slots(experiment)
        self.arms["breaker"][slots] = _ARM_SCHEMA.blank["breaker"]
        self._dirty_arms.add(slots)
        return ()

    def configure(self, experiment: int) -> Sequence[Event]:
        rules = self._catalog.profile(experiment).settings.incidents
        seconds = rules.silence_seconds if rules.silence else np.inf
        self.experiments["silence_seconds"][experiment] = seconds
        return ()


@kernel
def _observe(
    arms: Table,
    experiments: Table,
    slots: Ints,
    owners: Ints,
    trials: Floats,
    total: Floats,
    times: Floats,
    settled_slots: Ints,
    settled_owners: Ints,
    settled_total: Floats,
    settled_times: Floats,
    after: Ints,
    now: float,
) -> Table:
    """Take the arrivals and the settled rows in the order in which they happened."""
    alarms, count, done = np.empty(len(slots), ALARM), 0, 0
    for row in range(len(slots) + 1):
        if row + AHEAD < len(slots):  # with many arms, most of the time would go on cache misses
            prefetch_row(arms, slots[row + AHEAD])
            prefetch(experiments, owners[row + AHEAD])
        while done < len(after) and after[done] <= row:
            clock = experiments[settled_owners[done]]["clock"]
            _settle(arms[settled_slots[done]], clock, settled_total[done], settled_times[done])
            done += 1
        if row < len(slots) and trials[row] > 0.0:
            arm, experiment, alarm = arms[slots[row]], experiments[owners[row]], alarms[count]
            if _arrive(arm, experiment, trials[row], total[row], times[row], now, alarm):
                alarm["slot"], alarm["experiment"] = slots[row], owners[row]
                alarm["after"], alarm["now"] = done, experiment["clock"]["now"]
                count += 1
    return alarms[:count]


@inline
def _settle(arm: Record, clock: Record, total: float, time: float) -> None:
    stamp = time if time < clock["now"] else clock["now"]
    arm["settled_to"] = max(min(arm["settled_to"], clock["now"]), stamp)
    # A failure is a sign of life only once the policy knows of it, and if it is no surprise.
    failed = total <= 0.0 and stamp >= arm["succeeded_to"]
    if arm["limit"] < 1.0 and failed and _is_used_to_failing(arm["breaker"]):
        _raise_limit(arm, 1.0)
    closes_at = arm["breaker"]["closes_at"]
    if closes_at < math.inf and stamp >= min(closes_at, clock["now"]):
        breaker.close(arm["breaker"])


@subroutine
def _is_used_to_failing(own: Record) -> bool:
    return bool(own["evidence"] == 0.0 or (not own["open"] and breaker.means(own)[0] < 0.5))


@inline
def _arrive(
    arm: Record,
    experiment: Record,
    trials: float,
    total: float,
    time: float,
    now: float,
    alarm: Record,
) -> bool:
    """Return whether it has filled in `alarm`."""
    clock, timed, own = experiment["clock"], not math.isnan(time), arm["breaker"]
    if timed:
        _advance(experiment, time)
    stamp = time if time < clock["now"] else clock["now"]  # a wild time is not believed
    if arm["newest"] > clock["now"]:  # the clock has been set back
        arm["newest"] = arm["succeeded_to"] = experiment["newest"] = stamp
        own["run_after"] = own["began"] = own["paused_to"] = stamp
    if math.isnan(total):
        return timed and _decide(arm, experiment, trials, alarm)

    if arm["newest"] < experiment["caught_up_to"]:  # so its lateness was underrated
        breaker.close(own)
    late, arm["held"] = clock["now"] - stamp, arm["settled_to"] < arm["newest"]
    prompt_from = clock["now"] - 1.0 - 2.0 * experiment["answers"]["lateness"]
    if stamp >= min(arm["newest"], prompt_from):
        _hear(arm, experiment, now)
    _count_answer(arm["answers"], trials, late)
    _count_answer(experiment["answers"], trials, late)
    if not 0.0 <= total <= trials:
        experiment["unbounded"] = True
    # With no range there is no worst reward, so any answer is a sign of life.
    if (total > 0.0 or experiment["unbounded"]) and stamp >= arm["succeeded_to"]:
        arm["succeeded_to"] = stamp
        if arm["limit"] < 1.0:
            _raise_limit(arm, max(min(total, trials), 1.0))
    arm["newest"] = max(arm["newest"], stamp)
    experiment["newest"] = max(experiment["newest"], stamp)
    if experiment["unbounded"] or not timed:
        return False

    breaker.take(own, trials, total, late, stamp)
    if own["evidence"] == 0.0:
        own["run_after"], own["began"] = min(arm["newest"], prompt_from), arm["newest"]
        return False
    if breaker.is_due_to_open(own, experiment["seconds_a_row"]):
        own["open"], own["was_busy"] = True, arm["spacing"] < _BUSY_SPACING
        own["paused_to"] = stamp + _HIDDEN_LATENESS if is_prompt(arm, experiment) else -math.inf
    # Prompt outcomes reach the incident watch at once, and so need no alarm. A run raises another
    # alarm only when its evidence has grown, since each alarm cuts the batch.
    has_grown = own["evidence"] > 1.05 * own["told"] + 1.0
    if not (own["open"] and has_grown) or is_prompt(arm, experiment):
        return False
    own["told"] = alarm["evidence"] = own["evidence"]
    alarm["trials"], alarm["total"] = own["run_trials"], own["run_total"]
    alarm["began"], alarm["overdue"] = own["began"], False
    return True


@inline
def is_prompt(arm: Record, experiment: Record) -> bool:
    """Whether outcomes come in order and settle at once, as far as their times tell."""
    return bool(experiment["answers"]["lateness"] == 0.0 and not arm["held"])


@inline
def _advance(experiment: Record, time: float) -> None:
    clock = experiment["clock"]
    before = clock["now"] if clock["timed"] else time
    if not clock["timed"]:
        experiment["began"] = time
    tick(clock, time, 0.0)
    step = clock["now"] - before
    experiment["seconds_a_row"] += (min(max(step, 0.0), HOUR) - experiment["seconds_a_row"]) / 256.0
    # A step longer than the whole stream so far shows that it may have begun with late outcomes.
    if step > before - experiment["began"] or step < 0.0:
        experiment["caught_up_to"] = clock["now"] if step > 0.0 else -math.inf
        experiment["began"] = min(experiment["began"], clock["now"])


@subroutine
def _raise_limit(arm: Record, signs_of_life: float) -> None:
    arm["limit"] = min(arm["limit"] * _GROWTH ** min(signs_of_life, 20.0), 1.0)


@inline
def _hear(arm: Record, experiment: Record, now: float) -> None:
    if now != arm["heard_at"]:
        waited = now - arm["heard_at"] if arm["heard_at"] > 0.0 else 0.0
        # The gaps of an arm with little traffic overstate those that it would have with more.
        gap = waited * min(10.0 / (arm["spacing"] + 1e-9), 1.0)
        gap = min(gap, 4.0 * arm["gap"] + 30.0)  # so that one hang does not become usual
        arm["gap"] = max(arm["gap"] - waited / 10.0, gap, 0.0)
    arm["heard_at"] = experiment["heard_at"] = now
    experiment["rows"] += 1.0
    rows = experiment["rows"] - arm["heard_row"] if arm["heard_row"] > 0.0 else 1.0
    arm["spacing"] += (rows - arm["spacing"]) / 16.0
    arm["heard_row"] = experiment["rows"]
    arm["account"]["heard"] += 1.0
    arm["unanswered"], arm["overdue_from"] = 0.0, math.inf


@inline
def _count_answer(answers: Record, trials: float, late: float) -> None:
    """A step toward each value follows the median. The first steps are long."""
    median = answers["lateness"] if answers["count"] > 0.0 else late
    answers["count"] += trials
    if late != answers["lateness"]:
        step = max(2.0 / (answers["count"] + 3.0), 0.01) * (median + 0.1)
        answers["lateness"] = min(max(late, median - step), median + step)


@inline
def _count_decision(answers: Record, trials: float) -> None:
    answers["decisions"] += trials
    if answers["decisions"] >= _MOST_DECISIONS:
        answers["decisions"] /= 2.0
        answers["count"] /= 2.0


@subroutine
def _decide(arm: Record, experiment: Record, trials: float, alarm: Record) -> bool:
    """An arm is overdue if it leaves many decisions unanswered, while others answer later ones."""
    own, pooled, now = arm["answers"], experiment["answers"], experiment["clock"]["now"]
    _count_decision(own, trials)
    _count_decision(pooled, trials)
    arm["unanswered"] += trials
    answered = min(own["count"] / own["decisions"], 1.0)
    evidence = 0.5 * answered * arm["unanswered"]  # at least half of all answers are prompt
    if own["count"] < PROVEN or evidence < _OVERDUE_NATS:
        return False
    arm["overdue_from"] = min(arm["overdue_from"], now)
    patience = 1.0 + 4.0 * max(own["lateness"], pooled["lateness"])
    if experiment["newest"] - arm["overdue_from"] < patience:
        return False
    # These decisions will settle as failures long after the arm may be back. An open breaker keeps
    # it in play then. It cannot tell a rebound where most decisions never have an outcome.
    if answered > 0.5 and not arm["breaker"]["open"]:
        arm["breaker"]["was_busy"] = arm["spacing"] < _BUSY_SPACING
        breaker.open_for_silence(arm["breaker"], arm["unanswered"], evidence, arm["newest"])
    if now - arm["newest"] < experiment["silence_seconds"]:
        return False
    alarm["trials"], alarm["total"], alarm["evidence"] = arm["unanswered"], 0.0, evidence
    alarm["began"], alarm["overdue"] = arm["newest"], True
    arm["overdue_from"] = now  # the next alarm takes as long again
    return True
