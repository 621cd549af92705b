"""When a simulated player learns the outcome of a pull.

Outcomes wait in lanes, which are first in, first out. To count them in the order of their
decisions, all share one lane, where a late one holds up those behind it. To count them as they
arrive, each delay has a lane of its own.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numba.extending import register_jitable

from bandit_policy.simulation.scenario import Scenario
from detector.compiled import Floats, Ints

_HUNG = 2  # the kind of outcome after failure (0) and success (1)
_FREE = 2**62

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _inline(function: _Function) -> _Function:
    """Like `inline`, but Python runs it uncompiled, which costs less than a call of a kernel."""
    register_jitable(_nrt=False, forceinline=True)(function)
    return function


class Pending(NamedTuple):
    """The outcomes that the player has not been told yet."""

    # A row for each outcome. Each lane is a ring of these rows.
    due: Ints  # the round, or `_FREE`
    arm: Ints
    reward: Floats
    propensity: Floats
    following: Ints  # the next row of the ring
    # A row for each lane, the longest delay first.
    to_write: Ints
    to_read: Ints
    # A row for each kind of outcome.
    delay: Ints
    lane: Ints
    hung_reward: float  # NaN if a hung pull is never reported

    @classmethod
    def of(cls, scenario: Scenario) -> "Pending":
        delays = scenario.delays()
        if scenario.outcomes.order == "decisions":
            # The daemon cannot tell which outcomes are still to come, so it holds back all alike.
            delays = [max(delay, scenario.lateness) for delay in delays]
            longest, lane = [max(delays)], [0] * len(delays)
        else:
            longest = sorted(set(delays), reverse=True)
            lane = [longest.index(delay) for delay in delays]
        edges = np.cumsum([0, *(delay + 1 for delay in longest)])
        first, size = edges[:-1], edges[-1]
        following = np.arange(1, size + 1)
        following[edges[1:] - 1] = first
        rows = np.full(size, _FREE), np.zeros(size, np.int64), np.zeros(size), np.zeros(size)
        hung_reward = math.nan if scenario.outcomes.timeout is None else 0.0
        kinds = np.array(delays), np.array(lane)
        return cls(*rows, following, first.copy(), first.copy(), *kinds, hung_reward)


@_inline
def put(pending: Pending, now: int, arm: int, success: bool, hung: bool, propensity: float) -> None:
    """Add the outcome of this round's pull. All that was due before must have been taken."""
    kind = _HUNG if hung else int(success)
    lane = pending.lane[kind]
    row = pending.to_write[lane]
    pending.to_write[lane] = pending.following[row]
    pending.due[row], pending.arm[row] = now + pending.delay[kind], arm
    pending.reward[row] = pending.hung_reward if hung else kind
    pending.propensity[row] = propensity


@_inline
def take(pending: Pending, now: int) -> int:
    """Free the row of the next outcome that is due and return it, or -1 if there is none."""
    for lane in range(len(pending.to_read)):
        row: int = pending.to_read[lane]
        if pending.due[row] <= now:
            pending.due[row], pending.to_read[lane] = _FREE, pending.following[row]
            return row
    return -1
