"""What settling keeps. Times are by the experiment's clock, in seconds."""

from typing import NamedTuple

import numpy as np

from detector.compiled import Bools, Floats, Ints, Table
from detector.schema import Schema
from streams.experiments.units import UNITS
from streams.incidents.tables import CLOCK

NONE = 0  # in place of an entry's slot; slot 0 is not used

# The states of an entry. One that waits, is held or is void is in its experiment's `order`. One
# that is counted or has timed out stays in its `memory`, so that a repeat is known.
FREE, WAITING, HELD, COUNTED, TIMED_OUT, EARLY, VOID = range(7)

# A decision, an outcome, or both. EARLY is an outcome without an arm, whose decision may yet come.
ENTRY = np.dtype(
    [
        ("id", "i8"),  # a hash; 0 without one
        ("time", "f8"),  # of the decision
        ("trials", "f8"),
        ("total", "f8"),  # while EARLY, in the user's units
        ("arm", "i4"),  # while EARLY, the outcome's scope
        ("number", "u4"),  # in order of arrival; it wraps round, and only breaks ties
        ("next", "i4"),  # in a queue or among the free; in a heap, the next sibling
        ("child", "i4"),
        ("chain", "i4"),  # the next entry in the same bucket of the index
        ("state", "u1"),
        ("decided", "?"),  # its decision has come as an event
        ("timed", "?"),  # otherwise its time is only when it came
    ],
    align=True,
)

QUEUE = np.dtype([("first", "i4"), ("last", "i4"), ("heap", "i4")])

LATENESS = np.dtype(
    [
        ("hold", "f8"),  # how long outcomes wait for those of earlier decisions
        ("longest", "f8"),  # since the last review, and in the period before that
        ("longest_before", "f8"),
        ("reviewed_at", "f8"),
        ("rows", "f8"),  # since then
        # Fading sums of each outcome's lateness and of its reward's residual.
        ("count", "f8"),
        ("lateness", "f8"),
        ("lateness_squared", "f8"),
        ("residual", "f8"),
        ("residual_squared", "f8"),
        ("product", "f8"),
        ("reach", "f8"),  # how late an outcome may be and still be held for, if beyond the wait
        # Of the outcomes beyond the reach, while they are a real share of all.
        ("far_since", "f8"),
        ("far", "f4"),
        ("far_others", "f4"),  # the outcomes within it since then
        ("far_residual", "f4"),
        ("far_nearest", "f4"),
        ("stragglers", "i4"),  # in a row
        # All that has settled lacks the outcomes that straggle, and so looks better than it was.
        ("started_unfairly", "?"),
    ],
    align=True,
)

# Arms are dealt into groups as they first come, so that the size does not depend on their number.
GROUPS, RUNGS = 4, 22
START = np.dtype(
    [
        ("lasted", "f4"),  # seconds to the first failure
        ("before", "f4"),  # outcomes before it
        ("after", "f4"),  # and from it on
        ("successes", "f4"),  # among those
        ("over", "?"),
        ("failing", "u1"),  # a bit for each group that has had a failure
    ],
    align=True,
)
LAG = np.dtype(
    [
        ("block_began", "f8"),
        ("covered_to", "f8"),  # failures up to then had come when the lag last changed
        ("doubt_until", "f8"),
        ("draws", "u4"),  # of the dither
        ("rung", "u1"),  # of the lag in use
        ("next_group", "u1"),
        ("rows", "u1"),  # in the block
        ("block", "u1", (2, GROUPS)),  # its successes and failures
        ("surge", "f4", GROUPS),
        ("trials", "f4", GROUPS),
        ("total", "f4", GROUPS),
        ("successes", "f4", (GROUPS, RUNGS)),  # on the ladder
        ("faults", "f4", RUNGS),  # the surplus, on its way down the ladder
        # The CUSUMs that the module `lag` describes.
        ("explains", "f4", RUNGS),
        ("lasts", "f4", RUNGS),
        ("follows", "f4", RUNGS),
        ("start", START),
    ],
    align=True,
)

# The lowest outcomes under 0, in periods of some outcomes. A timeout is worth the second lowest,
# since one may be wild.
WORST = np.dtype(
    [("lowest", "f8"), ("second", "f8"), ("second_before", "f8"), ("rows", "i4")], align=True
)

EXPERIMENT_OUTCOMES = np.dtype(
    [
        ("clock", CLOCK),
        ("lateness", LATENESS),
        ("lag", LAG),
        ("order", QUEUE),
        ("memory", QUEUE),
        ("scope", "i4"),  # a hash of its name
        ("wait", "f8"),
        ("units", UNITS),
        ("heard_at", "f8"),  # by the caller's clock
        ("began", "f8"),  # NaN before its first time, and 0 if it began in an older release
        ("jumped_from", "f8"),  # the clock's latest jump
        ("jumped_to", "f8"),
        ("decisions", "i8"),  # that have come as events
        ("undecided", "i8"),  # outcomes with an id that have had none since the first
        ("slowest_answer", "f8"),  # from a decision to its outcome
        ("worst", WORST),
        ("trailing", "f4"),  # outcomes since the clock last moved
        ("usual_trailing", "f4"),
        ("waiting", "i8"),  # decisions
        ("held", "i8"),  # outcomes
        ("has_settled", "?"),  # anything, since its statistics last started
        ("has_failures", "?"),  # that came as events
        ("has_timeouts", "?"),
    ],
    align=True,
)

ARM_OUTCOMES = np.dtype(
    [
        ("settled_to", "f8"),  # the latest decision whose outcome has settled
        ("mean", "f4"),  # of its latest outcomes, as they arrived
        ("arrivals", "f4"),  # that the mean rests on
        # What it has earned beyond the ledger's count: held outcomes, and stragglers.
        ("trials", "f8"),
        ("total", "f8"),
        ("experiment", "i4"),
        ("unsettled", "i4"),  # its entries that wait or are held
        ("group", "i1"),  # in `LAG`, or -1
    ],
    align=True,
)

ENTRY_SCHEMA = Schema(ENTRY, unsaved=["next", "child", "chain"])
EXPERIMENT_SCHEMA = Schema(
    EXPERIMENT_OUTCOMES,
    unsaved=["order", "memory", "scope", "wait", "units", "heard_at", "waiting", "held"],
)
ARM_SCHEMA = Schema(
    ARM_OUTCOMES, {"settled_to": -np.inf, "group": -1}, unsaved=["experiment", "unsettled"]
)

# Of the shard as a whole. `shared` has the clock and the memory of early outcomes.
SHARD = np.dtype(
    [
        ("shared", EXPERIMENT_OUTCOMES),
        ("number", "u4"),  # the next entry's
        ("used", "i4"),  # slots that have ever had an entry
        ("free", "i4"),
        ("entries", "i4"),
        ("remembered", "i4"),  # in the experiments' memories
        ("limit", "i4"),
        ("misfit", "f8", RUNGS),  # room for `lag` to work in
    ],
    align=True,
)

# Running counts, by index. The histogram of delays follows: failures, then successes.
REPEATED, CONFLICTING, TIMEOUTS, TOO_LATE, ORPHANS, STRAGGLERS, FORGOTTEN, CLIPS = range(8)
COUNTS = ("repeated", "conflicting", "timed_out", "too_late", "orphans", "stragglers", "forgotten")
DELAY_SECONDS = (0.0, 0.1, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0)  # its upper edges


class Tables(NamedTuple):
    shard: Table  # one row
    experiments: Table
    arms: Table
    entries: Table
    extras: Floats  # by entry: its propensity and its point, as far as any event has had them
    buckets: Table  # the first entry of each chain; their number is a power of two
    dirty_experiments: Bools
    dirty_arms: Bools
    dirty_entries: Bools


class Output(NamedTuple):
    """Where kernels append. Each is [column, row], with the columns of `Rows` in their order."""

    settled_slots: Ints  # a third column has the number of arrivals before the row settled
    settled_values: Floats  # a fourth column has `doubt_until`
    settled_extras: Floats  # [row, column]
    arrived_slots: Ints  # a third column says whether the row is a decision's first event
    arrived_values: Floats
    sizes: Ints  # of both, and the experiment that must start afresh, or -1
    counts: Ints
    delays: Floats  # [succeeded, bin]; the last column is their sum
