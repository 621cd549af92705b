"""One detector for any finite numbers, with river's interface."""

import functools
import math
from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from detector import continuous, glr
from detector.bank import ContinuousBank
from detector.base import Change, Detector, columns
from detector.compiled import Floats, Table, inline, unchecked


class ContinuousGLR(Detector):
    """A generalised likelihood ratio test for a change in the mean of any finite numbers.

    It learns their variance, tails and correlation in time, so it needs no range, no window and no
    size of change. One wild value is no change, and a few percent of them are one.

    Parameters
    ----------
    delta
        The chance of any false alarm in one stationary stretch of independent values. This is
        measured, not proven.
    threshold
        `proven` takes the much higher threshold of `BernoulliGLR`, though not its proof.

    Examples
    --------
    >>> [change] = ContinuousGLR().update_many([99, 101] * 250 + [129, 131] * 250)
    >>> change.started_index, change.detected_index
    (501, 503)
    """

    def __init__(
        self, delta: float = 0.01, threshold: Literal["practical", "proven"] = "practical"
    ) -> None:
        super().__init__(delta, threshold)
        bank = ContinuousBank()
        self._states, self._hull = bank.states, bank.hull
        continuous.clear(self._states[0])
        continuous.tune(self._states[0], delta, threshold == "proven")

    def update(self, x: float) -> None:
        """Take one value, and set `drift_detected`."""
        if not math.isfinite(x):
            raise ValueError(f"a reward must be a finite number, not {x!r}")
        self.drift_detected = _stepper()(self._states, self._hull, self._found, 1.0, float(x))
        if self.drift_detected:
            self._take_change()

    def update_many(self, rewards: ArrayLike, trials: ArrayLike | None = None) -> list[Change]:
        """Take values in order, and return the changes. `drift_detected` says if there were any.

        With `trials`, each value is the sum over that many. A bad value raises `ValueError`
        before any is taken.
        """
        totals, counts = columns(rewards, trials)
        if not (finite := np.isfinite(totals)).all():
            at = int(finite.argmin())
            raise ValueError(f"a reward must be a finite number, but rewards[{at}] is {totals[at]}")
        changes, row, alarm = [], 0, True
        while alarm:
            row, alarm = _scan(self._states, self._hull, self._found, totals, counts, row)
            if alarm:
                changes.append(self._take_change())
        self.drift_detected = bool(changes)
        return changes


@inline
def _step(states: Table, hull: Table, found: Table, trials: float, total: float) -> bool:
    alarm = continuous.step(states[0], hull, 0, trials, total, np.nan)
    if alarm:
        continuous.split(states[0], hull, 0, found[0])
    return alarm


@inline
def _scan(
    states: Table, hull: Table, found: Table, totals: Floats, counts: Floats | None, start: int
) -> tuple[int, bool]:
    """Step to the next alarm or the end. Return the next row, and whether there was an alarm."""
    for row in range(start, len(totals)):
        if _step(states, hull, found, 1.0 if counts is None else counts[row], totals[row]):
            return row + 1, True
    return len(totals), False


@functools.cache
def _stepper() -> Callable[..., bool]:
    """`_step` without numba's look at the types, which costs more than the work."""
    bank = ContinuousBank()
    return unchecked(_step, bank.states, bank.hull, np.zeros(1, glr.CHANGE), 1.0, 0.0)
