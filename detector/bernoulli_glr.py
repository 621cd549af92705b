"""One detector, with river's interface."""

import functools
import struct
from array import array
from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from detector import glr
from detector.bank import DetectorBank
from detector.base import Change, Detector, columns
from detector.compiled import Floats, Table, inline, unchecked

_MAX_PENDING = 4096


class BernoulliGLR(Detector):
    """The exact Bernoulli generalised likelihood ratio test for a change in the mean.

    After every reward in [0, 1] it asks whether any split of the rewards since the last change
    explains them much better than one mean does. It needs no window and no size of change.

    Parameters
    ----------
    delta
        The chance of any false alarm in one stationary stretch.
    threshold
        `practical` is ln(3 n^1.5 / delta). `proven` is about three times that, and makes `delta`
        a theorem.

    Examples
    --------
    >>> glr = BernoulliGLR()
    >>> [change] = glr.update_many([1] * 500 + [0] * 500)
    >>> change.started_index, change.detected_index
    (501, 503)

    References
    ----------
    Besson, Kaufmann, Maillard and Seznec, "Efficient Change-Point Detection for Tackling
    Piecewise-Stationary Bandits", JMLR 2022.
    """

    def __init__(
        self, delta: float = 0.01, threshold: Literal["practical", "proven"] = "practical"
    ) -> None:
        super().__init__(delta, threshold)
        self._bank = DetectorBank()
        self._bank.open(0, delta, threshold == "proven")
        self._pending: list[float] = []
        self._slack = self._base_cost = self._reward_cost = 0.0

    def update(self, x: float) -> None:
        """Take one reward, and set `drift_detected`."""
        x = x * 1.0  # so that all that follows is arithmetic on floats, which CPython specialises
        if not (x >= 0.0 and x <= 1.0):
            raise ValueError(f"a reward must lie in [0, 1], not {x!r}")
        # No alarm is possible while slack remains, so until then the kernel need not be called.
        self._pending.append(x)
        self._slack -= self._base_cost + self._reward_cost * x
        if self._slack <= 0.0:
            self._flush()

    def update_many(self, rewards: ArrayLike, trials: ArrayLike | None = None) -> list[Change]:
        """Take rewards in order, and return the changes. `drift_detected` says if there were any.

        With `trials`, each reward is the sum over that many. A bad value raises `ValueError`
        before any is taken.
        """
        totals, counts = _checked(rewards, trials)
        if self._pending:
            self._flush()
        changes, row, alarm = [], 0, True
        while alarm:
            row, alarm, *_ = _scan(self._bank.states, self._bank.hull, totals, counts, row)
            if alarm:
                changes.append(self._split())
        self.drift_detected = bool(changes)
        self._slack = 0.0  # the next `update` asks the kernel
        return changes

    def _flush(self) -> None:
        """Hand over the pending rewards. Only the last of them can raise an alarm."""
        bank, pending = self._bank, self._pending
        packed = array("d", struct.pack(f"{len(pending)}d", *pending))  # quicker than from a list
        _, self.drift_detected, self._slack, self._base_cost, self._reward_cost = _scan_pending()(
            bank.states, bank.hull, packed, None, 0
        )
        pending.clear()
        if self.drift_detected:
            self._split()

    def _split(self) -> Change:
        glr.split(self._bank.states[0], self._bank.hull, 0, self._found[0])
        return self._take_change()


def _checked(rewards: ArrayLike, trials: ArrayLike | None) -> tuple[Floats, Floats | None]:
    totals, counts = columns(rewards, trials)
    valid = (totals >= 0) & (totals <= (1 if counts is None else counts))
    if not valid.all():
        at = int(valid.argmin())
        top = 1 if counts is None else int(counts[at])
        raise ValueError(f"a reward must lie in [0, {top}], but rewards[{at}] is {totals[at]}")
    return totals, counts


@inline
def _scan(
    states: Table, hull: Table, totals: Floats, counts: Floats | None, start: int
) -> tuple[int, bool, float, float, float]:
    """Step to the next alarm or the end. Return the next row, the alarm and the bound's terms."""
    state = states[0]
    for row in range(start, len(totals)):
        if glr.step(state, hull, 0, 1.0 if counts is None else counts[row], totals[row], np.nan):
            return row + 1, True, 0.0, 0.0, 0.0
    if state["trials"] > 0.0:
        glr.evaluate(state, hull, 0)
    # A small toll on every reward keeps the caller's buffer short.
    base_cost = state["failure_cost"] + abs(state["slack"]) / _MAX_PENDING
    reward_cost = state["success_cost"] - state["failure_cost"]
    return len(totals), False, state["slack"], base_cost, reward_cost


@functools.cache
def _scan_pending() -> Callable[..., tuple[int, bool, float, float, float]]:
    """`_scan` for a buffer, without numba's look at the types, which costs more than the work."""
    bank = DetectorBank()
    return unchecked(_scan, bank.states, bank.hull, array("d"), None, 0)
