"""One detector, with river's interface."""

from typing import Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from detector import glr, runs
from detector.bank import DetectorBank
from detector.base import Change, Detector, columns
from detector.compiled import Floats, Table, inline, kernel, unchecked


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
        bank = DetectorBank()
        bank.open(0, delta, threshold == "proven")
        self._states, self._hull = bank.states, bank.hull

    def update(self, x: float) -> None:
        """Take one reward, and set `drift_detected`."""
        try:
            self.drift_detected = alarm = _take_unchecked(self._states, self._hull, x)
        except ValueError:
            raise ValueError(f"a reward must lie in [0, 1], not {x!r}") from None
        if alarm:
            self._split()

    def update_many(self, rewards: ArrayLike, trials: ArrayLike | None = None) -> list[Change]:
        """Take rewards in order, and return the changes. `drift_detected` says if there were any.

        With `trials`, each reward is the sum over that many. A bad value raises `ValueError`
        before any is taken.
        """
        totals, counts = _checked(rewards, trials)
        changes, row, alarm = [], 0, True
        while alarm:
            row, alarm = _scan(self._states, self._hull, totals, counts, row)
            if alarm:
                changes.append(self._split())
        self.drift_detected = bool(changes)
        return changes

    def _split(self) -> Change:
        glr.split(self._states[0], self._hull, 0, self._found[0])
        return self._take_change()


def _checked(rewards: ArrayLike, trials: ArrayLike | None) -> tuple[Floats, Floats | None]:
    totals, counts = columns(rewards, trials)
    valid = (totals >= 0) & (totals <= (1 if counts is None else counts))
    if not valid.all():
        at = int(valid.argmin())
        top = 1 if counts is None else int(counts[at])
        raise ValueError(f"a reward must lie in [0, {top}], but rewards[{at}] is {totals[at]}")
    return totals, counts


@kernel
def _scan(
    states: Table, hull: Table, totals: Floats, counts: Floats | None, row: int
) -> tuple[int, bool]:
    """Step to the next alarm or the end. Return the next row, and whether there was an alarm."""
    state = states[0]
    walk, places = np.empty((3, runs.LONGEST + 1)), np.empty(runs.LONGEST + 1, np.int64)
    while row < len(totals):
        if glr.step(state, hull, 0, 1.0 if counts is None else counts[row], totals[row], np.nan):
            return row + 1, True
        row += 1
        if counts is None:
            row += runs.take(state, hull, totals[row:], walk, places)
    return row, False


@inline
def _take(states: Table, hull: Table, reward: float) -> bool:
    if not 0.0 <= reward <= 1.0:
        raise ValueError
    return glr.step(states[0], hull, 0, 1.0, reward, np.nan)


def _take_unchecked(states: Table, hull: Table, reward: float) -> bool:
    """On its first call, this replaces itself with the compiled `_take`.

    One step takes less time than numba's look at the types, or than releasing the GIL.
    """
    cast(Any, _take).targetoptions["nogil"] = False
    compiled = globals()["_take_unchecked"] = unchecked(_take, states, hull, 0.0)
    return bool(compiled(states, hull, reward))
