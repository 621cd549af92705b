"""A run of single rewards in which no alarm is possible, taken at once.

It gives the same results as `glr.step` on each, in about a third of the time. Take the walk of the
rewards less the anchor q, and let f(k, d) = k kl(q + d / k, q) for a stretch of k steps that rises
by d. A split's statistic is at most the sum of f over its two parts.

- f is subadditive, and at most |d| times a constant for each sign of d. So an earlier split gains
  no more than that constant times the walk's rise or fall within the run.
- For a split within the run, the same bounds its second part. Its first part has the whole segment
  in it, and so stays under d^2 / (k q (1 - q)).

The run thus lasts until the walk has risen or fallen too far, which takes hundreds of rewards where
the bound of `glr.step` lasts tens. And only a split that is lower than all before it or all after
it can be on the lower hull, which leaves about the square root of them to push.
"""

import math

import numpy as np

from detector.compiled import Floats, Ints, Record, Table, inline
from detector.hull import LOWER, UPPER, push

LONGEST = 2048
_TIE = 1e-9  # heights this close may differ by rounding alone


@inline
def take(state: Record, hull: Table, rewards: Floats, walk: Floats, places: Ints) -> int:
    """Take the first rewards, as many as are sure to raise no alarm, and return their number.

    `walk` has three rows of `LONGEST + 1` numbers and `places` has one, to work in.
    """
    most_rise, most_fall = _room(state)
    means, totals, heights = walk[0], walk[1], walk[2]
    anchor, total, size = state["anchor"], state["total"], 0
    height = low = high = 0.0
    means[0], totals[0], heights[0] = state["last_mean"], total, height
    for reward in rewards[:LONGEST]:
        height += reward - anchor
        low, high = min(low, height), max(high, height)
        if height - low >= most_rise or high - height >= most_fall:
            break
        total += reward
        size += 1
        means[size], totals[size], heights[size] = reward, total, height
    if size > 0:
        _push_extremes(state, hull, LOWER, walk, size, places)
        _push_extremes(state, hull, UPPER, walk, size, places)
        state["trials"] += size
        state["total"], state["last_mean"], state["slack"] = total, means[size], 0.0
    return size


@inline
def _room(state: Record) -> tuple[float, float]:
    """Return how far the walk may rise, and fall, before the slack could be spent."""
    slack, anchor = state["slack"], state["anchor"]
    if slack <= 0.0:
        return 0.0, 0.0
    rise_cost, fall_cost = state["success_cost"] / (1.0 - anchor), state["failure_cost"] / anchor
    spread = state["trials"] / state["precision"]
    offset = abs(state["total"] - state["trials"] * anchor)
    # The first part of a split within the run gets what it can need, up to a quarter of the slack.
    reserved = min((slack / min(rise_cost, fall_cost) + offset) ** 2 / spread, slack / 4.0)
    furthest = math.sqrt(reserved * spread) - offset
    left = slack - reserved
    return min(left / rise_cost, furthest), min(left / fall_cost, furthest)


@inline
def _push_extremes(
    state: Record, hull: Table, side: int, walk: Floats, size: int, places: Ints
) -> None:
    """Push the turns of the walk that no earlier point, or no later point, lies beyond."""
    means, totals, heights, sign = walk[0], walk[1], walk[2], 1.0 - 2.0 * side
    # Each place is written, and kept only if it counts: a branch here could not be predicted.
    late, lowest = size, sign * heights[size]
    for place in range(size - 1, -1, -1):
        height = sign * heights[place]
        places[late] = place
        late -= height <= lowest + _TIE
        lowest = min(lowest, height)
    early, lowest = 0, math.inf
    for place in range(places[late + 1] if late < size else size):
        height = sign * heights[place]
        places[early] = place
        early += height <= lowest + _TIE
        lowest = min(lowest, height)
    length = state["lengths"][side]
    for index in range(early + size - late):
        place = places[index if index < early else index - early + late + 1]
        if sign * (means[place + 1] - means[place]) > 0.0:
            length = push(hull, 0, side, length, state["trials"] + place, totals[place], np.nan)
    state["lengths"][side] = length
