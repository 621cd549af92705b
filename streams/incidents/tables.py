"""The rows that the watch keeps. All zeros is a fresh row, but for an experiment's clock.

Fields called an age are on the scale of `CLOCK.age`, in seconds.
"""

import numpy as np

HOUR = 3_600.0
DAY = 24 * HOUR
WEEK = 7 * DAY
DAYS = 21  # of history

# What is wrong with an arm or a pool. The first three are states, and all four are notices.
FINE, FALLEN, SILENT, ACCEPTED = range(4)
POOL = -1  # in place of an arm's slot

NOTICE = np.dtype([("slot", "i4"), ("kind", "i4")])

CLOCK = np.dtype(
    [
        ("age", "f8"),  # seconds of activity since the first event
        ("latest", "f8"),  # the last timestamp, wild or not
        ("stride", "f8"),  # the clock's last step
        ("strays", "i8"),  # events in a row with no time, or one far in the past
    ],
    align=True,
)

NOISE = np.dtype(
    [
        ("stray", "f8"),  # the current run's sum, less what was expected
        ("variance", "f8"),  # of that, by chance alone
        ("runs", "f8"),
        ("excess", "f8"),  # dispersion, less 1
        ("adopted", "f8"),  # the excess that is in force today
        ("run_variance", "f8"),  # the mean `variance` of a run
    ]
)

# `IncidentRules`, for kernels.
RULES = np.dtype(
    [
        ("drop", "f8"),
        ("failure_factor", "f8"),
        ("broken_drop", "f8"),
        ("broken_failure_factor", "f8"),
        ("accept_after_seconds", "f8"),
        ("silence_trials", "f8"),
        ("silence_seconds", "f8"),
        ("enabled", "?"),
        ("silence", "?"),
    ],
    align=True,
)

# The mean reward of an arm, or of a pool, now and in the past. What every event needs comes first.
LEVEL = np.dtype(
    [
        ("trials", "f8"),  # of the current segment
        ("total", "f8"),
        ("bar", "f8"),  # a mean under it is materially worse; 0 before the first change
        ("trouble", "i4"),
        ("changes", "i4"),
        ("past_trials", "f8"),  # of all earlier segments
        ("typical", "f8"),  # the mean of about a week of them, outside trouble
        ("before", "f8"),  # the mean of the previous one
        ("before_trials", "f8"),
        ("born", "f8"),  # the age at its first trial
        ("started", "f8"),  # the age at which the current segment began
        ("started_at", "f8"),  # the same in event time
        ("broken", "f8"),  # the last age at which it was too bad to accept
        ("settles", "f8"),  # the age until which `best` only follows `usual`
        ("usual", "f8"),  # the usual low
        ("best", "f8"),  # the highest usual low
        ("day", "i8"),  # the latest of `lows`
        ("lows", "f4", (DAYS,)),  # a ring of each day's lowest segment mean; NaN without one
        ("unusual", "i4"),  # a bit for each of them that was under the bar
        ("dip_week", "i4"),
        ("dip_hours", "i4", (2,)),  # a bit for each hour of the day: that week, and the one before
        ("incident", "i4"),  # the number of the incident that it is in, or was in last
    ],
    align=True,
)

# A gap is counted in the experiment's rows.
ARM = np.dtype(
    [
        ("first_row", "i8"),
        ("lapse", "f4"),  # the last gap that was reported
        ("lapsed", "f4"),  # the age at which that ended
        ("recent", "f4"),  # trials, fading with each sweep
        ("lasting", "f4"),  # the same, fading slowly
        ("usual_share", "f4"),  # of the traffic, when it was last heard and fine; 0 if withdrawn
        ("usual_wait", "f4"),  # seconds for each of its trials, at that time
        ("least_share", "f4"),  # the latest recent share, or the least since trouble began
        ("slow_sweeps", "i4"),  # that the clock has called since it was heard
        ("rows", "i8"),
        ("heard_row", "i8"),
        ("heard", "f8"),  # an age
        ("fresh", "f8"),  # trials since the last sweep
        ("longest_gap", "f4"),
        ("muted", "?"),
        ("level", LEVEL),
    ],
    align=True,
)

EXPERIMENT = np.dtype(
    [
        ("clock", "f8"),  # event time; NaN without timestamps
        ("timing", CLOCK),
        ("wake", "f8"),  # the age at which an incident is due to resolve
        ("rows", "i8"),
        ("block_trials", "f8"),  # not yet given to the pool's detector
        ("block_total", "f8"),
        ("block_forecast", "f8"),  # the block's sum, going by each arm's current segment
        ("expected", "f8"),  # the sum of all rows so far, going by what each arm usually earns
        ("expected_at_block", "f8"),
        ("expected_at_change", "f8"),
        ("sweep_row", "i8"),  # the next sweep is due at this row, or after this age
        ("sweep_age", "f8"),
        ("newcomer_row", "i8"),  # when an arm last appeared
        ("trials", "f8"),
        ("fresh", "f8"),  # these three are the sums over the arms
        ("recent", "f8"),
        ("lasting", "f8"),
        ("lasting_seconds", "f8"),  # that those trials took
        ("lasting_sweeps", "f8"),
        ("swept", "f8"),  # an age
        ("top_share", "f8"),
        ("top_sure", "f8"),  # the highest `traffic.bounds` of the arms that have traffic
        ("top_hope", "f8"),
        ("day", "i8"),  # of the last sweep
        ("size", "i8"),  # arms that have been heard
        ("incidents", "i8"),  # opened so far
        ("noise", NOISE),
        ("rules", RULES),
        ("pool", LEVEL),
    ],
    align=True,
)
