"""The test for rewards that are not zeros and ones, one step at a time. It needs no range.

A segment is tested in three ways, and the first alarm counts.

- The *plain* `walk` is of the values themselves, so it sees whatever moves the mean. The highest
  and the lowest value so far are held out of it, so that one wild value does nothing. When a value
  takes the place of one of them, the one that it displaces goes in.
- The *central* walk is of the values clipped near the median of the segment's first rows. It sees
  the bulk move where a heavy tail would drown that. Clipping biases the means of small rows and
  of large ones differently, so this walk ends once the rows of the segment differ in size.
- A run of `far` values is a change long before it shows in a mean.

The plain walk is also all that is known of the arm's mean and spread: see `variance`.
"""

import math

import numpy as np

from detector import far, walk
from detector.compiled import Record, Table, inline, subroutine
from detector.walk import DOWN, UP

PLAIN, CENTRAL = 0, 1
LARGEST = 1e100  # values are clipped to this size, so that sums of their squares stay finite
RECENT = 16  # rows that are kept, to find the median and to start the next segment

_CENTRAL_WIDTH = 2.5  # in median distances from the median
_LIKE_SIZE = 1.25  # rows within this factor of the segment's first count as being of its size
# Splits cost more time than all else. So a walk has one every so many rows, and the plain one also
# before each row that lies so many standard deviations out.
_SPACING, _UNUSUAL = 4, 2.0
_PLAIN_LEASH, _CENTRAL_LEASH = 3.5, 6.0  # longer ones save tests, and delay alarms by a few rows
# The variance allows for one value that has yet to be seen, at so many deviations or reaches.
_UNSEEN_DEVIATIONS, _UNSEEN_REACHES = 10.0, 2.0
_LEAST_ROWS = 3.0  # of the plain walk, for a variance

STATE = np.dtype(
    [
        ("index", "f8"),  # all trials ever
        ("rows", "i8"),  # that this segment has put in `recent`, which is a ring
        ("origin", "f8"),  # is taken off each value of the plain walk, for precision
        ("lowest", "f8"),
        ("highest", "f8"),
        ("held_trials", "f8", (2,)),  # of the rows of those two, by side
        ("centre", "f8"),
        ("width", "f8"),  # 0 until a value has differed from the centre
        ("size", "f8"),  # the trials of the first row, or 0 once a row has had another size
        ("delta", "f8"),
        ("proven", "?"),
        ("least", "f8"),  # no threshold of a walk is lower
        ("walks", walk.WALK, (2,)),
        ("runs", far.RUN, (2,)),
        (
            "alarm",
            [
                ("walk", "i2"),
                ("side", "i2"),
                ("by_run", "?"),
                ("statistic", "f8"),
                ("threshold", "f8"),
            ],
        ),
        ("recent", [("trials", "f8"), ("value", "f8"), ("time", "f8")], (RECENT,)),
    ],
    align=True,
)


@inline
def step(state: Record, hull: Table, arm: int, trials: float, total: float, time: float) -> bool:
    """Add `trials` rewards that sum to `total`. On True, the caller must `split`.

    The hull has two places for each arm, one for each walk.
    """
    state["index"] += trials
    return _take(state, hull, arm, trials, min(max(total / trials, -LARGEST), LARGEST), time)


@inline
def _take(state: Record, hull: Table, arm: int, trials: float, value: float, time: float) -> bool:
    rows, plain, central = state["rows"], state["walks"][PLAIN], state["walks"][CENTRAL]
    latest = state["recent"][rows & (RECENT - 1)]
    latest["trials"], latest["value"], latest["time"] = trials, value, time
    state["rows"] += 1
    lowest, highest, alarm = state["lowest"], state["highest"], False
    state["lowest"], state["highest"] = min(lowest, value), max(highest, value)
    tame = min(max(value, lowest), highest)
    if value > highest:
        state["held_trials"][UP] = trials
    if value < lowest:
        state["held_trials"][DOWN] = trials
    if rows == 0:
        state["size"] = trials
    elif trials > _LIKE_SIZE * state["size"] or _LIKE_SIZE * trials < state["size"]:
        state["size"] = 0.0
    if plain["rows"] == 0.0:
        if rows < 2:
            return False
        state["origin"] = tame

    if value > state["runs"][UP]["beyond"]:
        alarm = _take_far(state, UP, trials, value, highest, time)
    if -value > state["runs"][DOWN]["beyond"]:
        alarm = _take_far(state, DOWN, trials, value, lowest, time) or alarm
    far.widen(state["runs"][UP], tame)
    far.widen(state["runs"][DOWN], -tame)

    mark, offset = plain["total"], tame - state["origin"]
    unusual = (trials * (offset - plain["mean"])) ** 2 * plain["rows"] > _UNUSUAL**2 * plain[
        "squares"
    ]
    if (unusual or rows % _SPACING == 0) and plain["rows"] > 0.0:
        walk.add_split(plain, hull, 2 * arm + PLAIN, int(offset < plain["mean"]), time, mark)
    if walk.add(plain, trials, offset, _PLAIN_LEASH):
        alarm = _test(state, hull, arm, PLAIN) or alarm
    if rows >= RECENT and state["size"] > 0.0:
        offset = value - state["centre"]
        if state["width"] == 0.0:
            state["width"] = _CENTRAL_WIDTH * abs(offset)
        offset = min(max(offset, -state["width"]), state["width"])
        if rows % _SPACING == 0 and central["rows"] > 0.0:
            central["inflation"] = max(central["inflation"], plain["inflation"])
            side = int(offset < central["mean"])
            walk.add_split(central, hull, 2 * arm + CENTRAL, side, time, mark)
        if walk.add(central, trials, offset, _CENTRAL_LEASH) and not alarm:
            alarm = _test(state, hull, arm, CENTRAL)
    elif rows == RECENT - 1:
        state["centre"] = _median(state["recent"], math.nan)
        state["width"] = _CENTRAL_WIDTH * _median(state["recent"], state["centre"])
    return alarm


@subroutine
def _take_far(
    state: Record, side: int, trials: float, value: float, extreme: float, time: float
) -> bool:
    outward, plain = 1.0 - 2.0 * side, state["walks"][PLAIN]
    deviation = trials * outward * (value - state["origin"] - plain["mean"])
    extreme = trials * abs(extreme - state["origin"] - plain["mean"])
    nats = far.take(state["runs"][side], plain, side, outward * value, deviation, extreme, time)
    if nats <= 0.0 or state["proven"]:
        return False
    return _raise(state, PLAIN, side, nats, far.level(state["delta"]), True)


@inline
def _test(state: Record, hull: Table, arm: int, which: int) -> bool:
    own = state["walks"][which]
    side, own["strayed"] = int(own["strayed"] < 0.0), 0.0
    _, statistic, level = walk.best_split(
        own, hull, 2 * arm + which, side, state["delta"], state["proven"], state["least"]
    )
    return _raise(state, which, side, statistic, level, False)


@inline
def _raise(
    state: Record, which: int, side: int, statistic: float, level: float, by_run: bool
) -> bool:
    if not statistic >= level:
        return False
    alarm = state["alarm"]
    alarm["walk"], alarm["side"], alarm["by_run"] = which, side, by_run
    alarm["statistic"], alarm["threshold"] = statistic, level
    return True


@subroutine
def _median(recent: Table, centre: float) -> float:
    """Return the lower median of the values or, given a centre, of their distances from it.

    Distances of zero are left out, as most values may be the same.
    """
    median, of_values = math.inf, math.isnan(centre)
    for i in range(RECENT):
        own, balance = recent[i]["value"] if of_values else abs(recent[i]["value"] - centre), 0
        for j in range(RECENT):
            other = recent[j]["value"] if of_values else abs(recent[j]["value"] - centre)
            if of_values or other > 0.0:
                balance += 1 if other <= own else -1
        if balance >= 0:
            median = min(median, own)
    return median


@subroutine
def split(state: Record, hull: Table, arm: int, change: Record) -> None:
    """Describe an alarm in `change`, and start the next segment with its latest rows."""
    alarm, plain = state["alarm"], state["walks"][PLAIN]
    own, place, side = state["walks"][alarm["walk"]], 2 * arm + alarm["walk"], alarm["side"]
    # The proven threshold is the same for every split, so this is the likeliest start.
    depth, _, _ = walk.best_split(own, hull, place, side, 0.5, True, 0.0)
    after, mean_before, mean_after = 0.0, mean(state), math.nan
    change["started_at"] = math.nan
    run = state["runs"][side]
    if alarm["by_run"] and run["apart"] >= far.APART:
        # The walk lacks one of these values, and so takes the last alone for the change.
        after, change["started_at"] = plain["trials"] - run["trials"], run["time"]
        furthest, next_furthest = run["furthest"], plain["reach"][side]
        furthest = next_furthest if furthest > far.APART * next_furthest else furthest
        held_out = (1.0 - 2.0 * side) * (furthest - run["extreme"])
        mean_before = state["origin"] + run["total"] / run["trials"]
        mean_after = state["origin"] + (plain["total"] - run["total"] + held_out) / after
    elif depth >= 0:
        vertex = hull[depth, place, side]
        after, change["started_at"] = own["trials"] - vertex["trials"], vertex["time"]
        mean_before = state["origin"] + vertex["mark"] / (plain["trials"] - after)
        mean_after = state["origin"] + (plain["total"] - vertex["mark"]) / after

    # The first value of a large step was held out, so the recent rows tell its start and size best.
    rows, kept, trials, latest = state["rows"], 0, 0.0, mean_after
    while kept < min(rows, RECENT):
        row = state["recent"][(rows - 1 - kept) % RECENT]
        if trials >= after:
            if kept and not 0.5 < (row["value"] - mean_before) / (latest - mean_before) < 2:
                break
            change["started_at"] = row["time"]
        kept, trials = kept + 1, trials + row["trials"]
        latest = _latest_mean(state, kept, mean_before, mean_after)
    if trials >= after:
        after, mean_after = trials, latest

    change["detected_index"], change["started_index"] = state["index"], state["index"] - after + 1.0
    change["trials_before"], change["mean_before"] = max(plain["trials"] - after, 1.0), mean_before
    change["trials_after"], change["mean_after"] = after, mean_after
    change["statistic"], change["threshold"] = alarm["statistic"], alarm["threshold"]
    _start_from(state, hull, arm, kept)


@subroutine
def _latest_mean(state: Record, kept: int, before: float, after: float) -> float:
    """Return the mean of the last rows, without one that lies far further out than all the others.

    `before` and `after` are the means of the plain walk around the change. `after` may be NaN.
    """
    recent, last = state["recent"], state["rows"] - 1
    wild, furthest, others = -1, 0.0, 0.0 if math.isnan(after) else abs(after - before)
    for age in range(kept):
        distance = abs(recent[(last - age) % RECENT]["value"] - before)
        others = max(others, min(distance, furthest))
        if distance > furthest:
            wild, furthest = age, distance
    trials = total = 0.0
    for age in range(kept):
        if age != wild or not furthest > far.APART * others > 0.0:
            row = recent[(last - age) % RECENT]
            trials, total = trials + row["trials"], total + row["trials"] * row["value"]
    return total / trials if trials else after


@subroutine
def keep_last(state: Record, hull: Table, arm: int, trials: float) -> None:
    """Take a change that another test has found so many trials ago."""
    rows, kept = state["rows"], 0
    if trials >= state["walks"][PLAIN]["trials"] > 0.0:
        return
    while kept < min(rows, RECENT) and trials > 0.0:
        trials -= state["recent"][(rows - 1 - kept) % RECENT]["trials"]
        kept += 1
    _start_from(state, hull, arm, kept)


@subroutine
def _start_from(state: Record, hull: Table, arm: int, kept: int) -> None:
    """Start a segment with so many of the recent rows."""
    recent = state["recent"]
    for _ in range((state["rows"] - kept) % RECENT):  # turn the ring until they are its first
        trials, value, time = recent[0]["trials"], recent[0]["value"], recent[0]["time"]
        for i in range(RECENT - 1):
            recent[i] = recent[i + 1]
        recent[-1]["trials"], recent[-1]["value"], recent[-1]["time"] = trials, value, time
    clear(state)
    for i in range(kept):
        _take(state, hull, arm, recent[i]["trials"], recent[i]["value"], recent[i]["time"])


@subroutine
def clear(state: Record) -> None:
    """Start an empty segment. The arm's count of trials goes on."""
    state["rows"], state["lowest"], state["highest"] = 0, math.inf, -math.inf
    for each in range(2):
        walk.clear(state["walks"][each])
        far.clear(state["runs"][each])


@subroutine
def tune(state: Record, delta: float, proven: bool) -> None:
    state["delta"], state["proven"], state["least"] = delta, proven, walk.least_level(delta)


@inline
def leaves_out(coin: Record) -> bool:
    """Whether a Bernoulli detector holds fractions, whose variance and extremes it does not know.

    Releases before this test gave it any rewards in a range.
    """
    return bool(coin["total"] != np.floor(coin["total"]))


@subroutine
def take_over(state: Record, hull: Table, arm: int, coin: Record, coin_hull: Table) -> None:
    """Go on from the arm's Bernoulli detector, and keep its segment if that is zeros and ones."""
    clear(state)
    tune(state, coin["delta"], coin["proven"])
    trials, total, plain = coin["trials"], coin["total"], state["walks"][PLAIN]
    state["index"] = coin["earlier_trials"] + trials
    if trials < 2.0 or leaves_out(coin):
        return
    state["origin"], state["lowest"], state["highest"] = 0.0, total >= trials, total > 0.0
    far.widen(state["runs"][UP], state["highest"])
    far.widen(state["runs"][DOWN], -state["lowest"])
    plain["rows"], plain["trials"], plain["total"] = trials, trials, total
    plain["mean"], plain["last_value"] = total / trials, coin["last_mean"]
    plain["squares"] = plain["batch_squares"] = total * (1.0 - plain["mean"])
    plain["steps"], plain["batches"] = 2.0 * plain["squares"], math.sqrt(trials)
    plain["reach"][UP] = state["highest"] - plain["mean"]
    plain["reach"][DOWN] = plain["mean"] - state["lowest"]
    for side in (UP, DOWN):
        plain["lengths"][side], state["held_trials"][side] = coin["lengths"][side], 1.0
        for depth in range(coin["lengths"][side]):
            old, new = coin_hull[depth, arm, side], hull[depth, 2 * arm + PLAIN, side]
            new["trials"], new["total"], new["time"] = old["trials"], old["total"], old["time"]
            new["inflation"], new["mark"] = 1.0, old["total"]


@inline
def mean(state: Record) -> float:
    """Return the segment's mean without its two extremes. With no other value, it is theirs."""
    plain = state["walks"][PLAIN]
    if plain["rows"] == 0.0:
        return float((state["lowest"] + state["highest"]) / 2.0)
    return float(state["origin"] + plain["mean"])


@inline
def variance(state: Record) -> float:
    """Return a cautious variance of one trial, as it bears on a mean. It is infinite if unknown.

    It is inflated by the correlation, and allows for one wide value that is yet to be seen.
    """
    plain = state["walks"][PLAIN]
    if plain["rows"] < _LEAST_ROWS:
        return math.inf
    reach = max(plain["reach"][UP], plain["reach"][DOWN])
    unseen = max(
        _UNSEEN_DEVIATIONS**2 * plain["squares"] / plain["rows"], (_UNSEEN_REACHES * reach) ** 2
    )
    return float((plain["squares"] * plain["inflation"] + unseen) / plain["trials"])
