"""The rows that the watch keeps. Times are by the experiment's clock, in seconds."""

import numpy as np

from detector.schema import Schema

HOUR = 3_600.0
DAY = 24 * HOUR
SEASON_DAYS = 14  # two of each weekday
PEAK_DAYS = 60
# Rarer failures than this are as good as none, or a spotless arm would have no room at all.
HIGHEST_MEAN = 1.0 - 1e-4

# The tests of `evidence`, by the fall that each looks for.
SLIGHT, CLEAR, HALF, DEAD, FLOOR = range(5)
TESTS = 5
# Surprises are kept for each of the arms' first four tests, and here for all of the pool's.
OF_POOL = 4

FINE, FALLEN, SILENT = range(3)  # the states of a series
FELL, WENT_SILENT, WORSENED, RECOVERED, ACCEPTED = range(5)  # the kinds of notice
# In place of an arm's slot: the rewards of all arms, and their traffic.
POOL, STREAM = -1, -2

NOTICE = np.dtype([("slot", "i4"), ("kind", "i4")])

# What the watch tells of an arm. NaN stands where there is no value.
OUTLOOK = np.dtype(
    [
        ("expected", "f8"),
        ("baseline", "f8"),  # the least that is usual, given the other arms
        ("pages_in_an_hour", "f8"),  # the highest mean that would, at its present traffic
        ("pages_in_a_day", "f8"),
        ("share", "f8"),  # of the experiment's latest events: about 64 for each arm
    ]
)

# `IncidentRules`, for kernels.
RULES = np.dtype(
    [
        ("pages_a_month", "f8"),
        ("drop", "f8"),
        ("failure_factor", "f8"),
        ("worse_share", "f8"),  # `worse_by` is this or the next, and both are 0 without it
        ("worse_amount", "f8"),
        ("zero", "f8"),  # the user's, as a reward
        ("floor_reward", "f8"),  # NaN without one
        ("floor", "f8"),  # as a share of successes; 0 without one
        ("floor_odds", "f8"),  # its test sets this much over it against this much under
        ("broken_drop", "f8"),
        ("broken_failure_factor", "f8"),
        ("accept_after_seconds", "f8"),
        ("silence_trials", "f8"),
        ("silence_seconds", "f8"),
        ("enabled", "?"),
        ("silence", "?"),
        ("lower_is_better", "?"),
        ("bounded", "?"),
    ],
    align=True,
)

# How rewards count as successes and failures: see `frame`.
FRAME = np.dtype(
    [
        ("zero", "f8"),
        ("unit", "f8"),  # negative if lower is better, and 0 without a frame
        ("variance", "f8"),  # of the arm that it was fitted to
        ("trials", "f8"),  # all that have been counted in it, and the trials that they stood for
        ("counted", "f8"),
        ("least_gap", "f8"),  # no smaller rise is material, where lower is better
        ("gains", "f8"),  # the sums of those rewards that were better than the user's zero
        ("losses", "f8"),  # and worse
        ("rise", "f8"),  # the furthest that a row has been over its level, if there is a floor
        ("continuous", "?"),  # some reward was not 0 or 1
    ],
    align=True,
)

# Some trials, the sum of their rewards, and the sum that was expected.
COUNTS = np.dtype([("trials", "f8"), ("total", "f8"), ("expected", "f8")])
# Weighted successes and failures, whose ratio estimates odds or a ratio of odds.
ODDS = np.dtype([("successes", "f8"), ("failures", "f8")])

# An arm's run of continuous rewards that are all bad: see `spell`.
SPELL = np.dtype(
    [
        ("bar", "f8"),  # the reward under which they are
        ("began", "f8"),
        ("amount", "f8"),  # their sum, with a wild one tamed, and as they came
        ("raw_amount", "f8"),
        ("trials", "f4"),
        ("length", "f4"),  # the rows, of which small ones and those in slow hours count less
        ("row_trials", "f4"),  # as is usual
        ("rows", "f4"),  # all that the arm has had outside incidents, and those in no spell
        ("good_rows", "f4"),
        ("typical", "f4"),  # most recent amounts that are not zero are at most this; or 0
        ("over", "?"),  # the bar is over that
        ("scatter", "f4"),  # the recent mean square of how far sums were from the expected
        ("lengths", "f4"),  # of past spells: their sum, and that of the ages at each row
        ("ages", "f8"),
        ("ended", "f8"),  # the last of them
    ],
    align=True,
)

# The rewards of one arm, or of the pool. What every event needs comes first.
SERIES = np.dtype(
    [
        ("block", COUNTS),  # not judged yet
        ("block_baseline", "f8"),  # the sum of their baselines
        ("block_rows", "i4"),
        ("state", "i4"),
        ("is_pool", "?"),
        ("shifted", "?"),  # its continuous rewards have changed for materially worse
        ("heavy", "?"),  # they have a heavy tail
        # Of its latest row in a frame: the weight k, the trials that one counts as, the part of the
        # variance that allows for the tail, and the variance that may become usual: see `weight`.
        ("weight", "f4"),
        ("grain", "f4"),
        ("tail", "f4"),
        ("variance", "f4"),
        ("usual_variance", "f4"),
        ("upper_variance", "f4"),  # the mean square of how far its level's amounts were too high
        ("judged_at", "f8"),
        ("expected", "f8"),  # the mean reward that is usual at this time
        ("baseline", "f8"),  # the least that it might be
        ("level", ODDS),
        ("residual", ODDS),  # of the last hours, against `expected`
        ("residual_at", "f8"),
        # For each test: its CUSUM, and the run of rewards since that was last zero.
        ("evidence", "f4", (TESTS,)),
        ("run_trials", "f4", (TESTS,)),
        ("run_total", "f4", (TESTS,)),
        ("run_expected", "f4", (TESTS,)),
        ("run_began", "f8", (TESTS,)),
        # How far its evidence has gone past chance today, and on its ordinary days.
        ("surprise", "f4", (TESTS,)),
        ("past_surprise", "f4", (TESTS,)),
        ("carried", "f4", (TESTS,)),  # the evidence that it began the day with
        ("past_days", "f4"),
        ("day", "i4"),
        # The trouble that it is in, or was in last.
        ("trouble", COUNTS),
        ("began", "f8"),
        ("reviewed_at", "f8"),  # when it was last considered for acceptance
        ("cost", "f8"),  # expected less earned, which its incident has yet to collect
        ("rebound", COUNTS),  # the run that speaks for a recovery, and all since one
        ("depth", "f4"),  # the trouble's mean before its first rebound; NaN until then
        ("recovery", "f4"),  # the CUSUM of that run
        ("worsening", "f4"),  # and that of a further fall, with its run
        ("worse", COUNTS),
        ("worse_began", "f8"),
        ("began_on_day", "i4"),  # how many days the season had seen
        ("test", "i2"),  # the one that found it
        ("under_floor", "?"),  # as far as has been told
        ("overdue", "?"),  # its figures count missing outcomes as failures
        ("recovering", "?"),  # it is fine, but its incident still waits for a relapse
        ("day_weight", "f4"),  # the most at which its rewards stand in the sums of the first day
        ("day_level", "f4"),  # and the level that they are set against there; 0 until it is known
        ("wild", "f4"),  # the count of its recent `wild` earnings
        ("spell", SPELL),
        ("waiting", ODDS),  # continuous rewards that the level has yet to learn, at a weight of 1
        ("waiting_squares", "f8"),
    ],
    align=True,
)

# The usual longest gap in some traffic, and the last one that was reported.
HABIT = np.dtype([("longest", "f4"), ("reported", "f4"), ("reported_at", "f8")])

ARM_TRAFFIC = np.dtype(
    [
        ("fresh", "f4"),  # rows since the last sweep
        ("recent", "f4"),  # rows, fading with each sweep
        ("lasting", "f4"),  # the same, fading slowly
        ("share", "f4"),  # of the lasting rows, when it last had no deficit
        ("deficit", "f4"),  # a CUSUM of the rows that it should have had
        ("worst_deficit", "f4"),
        ("rows", "f8"),
        ("first_row", "f8"),
        ("heard_at", "f8"),
        # The experiment's totals, and its rows a second, when the arm last had no deficit.
        ("mark", [("time", "f8"), ("rows", "f8"), ("trials", "f8"), ("total", "f8")]),
        ("pace", "f8"),
        ("rows_at_mark", "f8"),  # its own
        ("habit", HABIT),  # of deficits
        ("favoured", "f4"),  # the experiment's rows while its share was unusually high, fading
        ("withdrawn", "?"),  # its silence was accepted
        ("dip", "f4"),  # a CUSUM of the stream's lacking this arm's share, until it is back
        ("dip_share", "f4"),
    ],
    align=True,
)

ARM_WATCH = np.dtype(
    [
        ("muted", "?"),
        ("listed", "?"),
        ("season", "f4"),  # the factor in `expected`
        ("given_others", "f8"),  # `baseline`, moved by as much as the other arms explain
        ("pool_baseline", "f8"),  # what the pool counts on from it
        ("others", "f8"),  # their residual, in log-odds
        ("counted_to", "f8"),  # rows until then were judged before they settled: see `early`
        ("series", SERIES),
        ("traffic", ARM_TRAFFIC),
    ],
    align=True,
)

CLOCK = np.dtype(
    [
        ("now", "f8"),
        ("origin", "f8"),  # the whole hour at which its first day began
        ("stride", "f8"),  # its usual step
        ("jump_to", "f8"),  # the first of the times that are far ahead
        ("left_at", "f8"),  # where it stood before it was last set back
        ("ahead", "i4"),  # events in a row that are far ahead of it
        ("behind", "i4"),  # and those that are far behind, or have no time
        ("timed", "?"),
    ],
    align=True,
)

EXPERIMENT_TRAFFIC = np.dtype(
    [
        ("rows", "f8"),
        ("trials", "f8"),
        ("total", "f8"),
        ("fresh", "f8"),  # these three are the sums over the arms
        ("recent", "f8"),
        ("lasting", "f8"),
        ("lasting_seconds", "f8"),  # that those rows took
        ("arms", "f8"),  # that have been heard
        ("newcomer_row", "f8"),  # when an arm last appeared
        ("swept_at", "f8"),
        ("usual_rows", "f8"),  # in as much time as the last sweep took
        ("dispersion", "f8"),  # the variance of a sweep's rows about those, over their mean
        ("sweep_row", "f8"),  # the next sweep is due at this row, or at this time
        ("sweep_at", "f8"),
        ("first_heard_at", "f8"),
        ("heard_at", "f8"),
        ("stopped_at", "f8"),  # when its last stop began
        ("overdue_at", "f8"),  # and when that had lasted long enough to page
        ("habit", HABIT),  # of gaps, in seconds
        ("stopped", "?"),
    ],
    align=True,
)

# The day that is under way, by the hour.
TODAY = np.dtype(
    [
        ("number", "i8"),
        ("trials", "f8"),
        ("healthy", ODDS),  # of the arms that are not in trouble, against their expectation
        ("overall", ODDS),  # the same of all arms
        ("hour_trials", "f4", (24,)),
        ("hour_total", "f4", (24,)),
        ("hour_successes", "f4", (24,)),  # with the next, odds against the arms' levels
        ("hour_failures", "f4", (24,)),
        ("surprise", "f4", (TESTS,)),  # how far the evidence has gone past chance
    ],
    align=True,
)

EXPERIMENT_WATCH = np.dtype(
    [
        ("clock", CLOCK),
        ("doubt_until", "f8"),  # as in its latest row
        ("wake", "f8"),  # when an incident has something to do
        ("traffic", EXPERIMENT_TRAFFIC),
        ("resolved", [("began", "f8"), ("at", "f8")]),  # its last incident
        ("rules", RULES),
        ("frame", FRAME),
        ("pool", SERIES),
        ("loading", [("covariance", "f8"), ("variance", "f8")]),
        ("days", "i4"),  # that have ended
        ("incidents", "i4"),  # opened so far
        ("daily_trials", "f8"),  # of the last day
        ("season", "f4", (24,)),  # today's factor on the odds, by the hour
        ("season_low", "f4", (24,)),
        ("in_dip", "u1", (24,)),  # whether the hour has a weekly dip, or a deep daily one
        ("usual_surprise", "f4", (TESTS,)),
        ("ordinary_limit", "f4", (TESTS,)),  # the most surprise that is no outage
        ("paged_days", "f4"),  # in about the last month
        ("paged_on_day", "i4"),
        ("today", TODAY),
    ],
    align=True,
)

# An experiment's past days, in rings.
_BY_HOUR = ("f4", (SEASON_DAYS, 24))
PAST_DAYS = np.dtype(
    [
        ("log_trials", "i2", (SEASON_DAYS, 24)),  # of one more than the trials, in 256ths
        ("log_odds", *_BY_HOUR),  # of all rewards
        ("log_factor", *_BY_HOUR),  # against the arms' levels, less the whole day's
        ("information", *_BY_HOUR),  # one over that factor's variance
        ("known", "u1", (SEASON_DAYS,)),
        ("surprise", "f4", (PEAK_DAYS, TESTS)),
    ],
    align=True,
)

ARM_SCHEMA = Schema(
    ARM_WATCH,
    {
        "season": 1.0,
        "counted_to": -np.inf,
        "series": {"grain": 1.0, "judged_at": -np.inf},
    },
    unsaved=["muted", "listed"],
)
EXPERIMENT_SCHEMA = Schema(
    EXPERIMENT_WATCH,
    {
        "wake": np.inf,
        "resolved": {"at": -np.inf},
        "pool": {"grain": 1.0, "is_pool": True},
        "paged_on_day": -1,
        "season": 1.0,
        "season_low": 1.0,
        "clock": {"left_at": -np.inf},
    },
    unsaved=["rules"],
)
PAST_SCHEMA = Schema(PAST_DAYS)
