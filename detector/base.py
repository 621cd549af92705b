"""What the detectors with river's interface share."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from river import base

from detector import glr
from detector.compiled import Floats


class Change(NamedTuple):
    """Indices count the detector's trials from 1, across all calls."""

    detected_index: int
    started_index: int
    mean_before: float
    mean_after: float
    statistic: float
    threshold: float


class Detector(base.DriftDetector):  # type: ignore[misc]
    drift_detected = False  # river's is a property, which takes as long to read as `update` to run

    def __init__(self, delta: float, threshold: Literal["practical", "proven"]) -> None:
        super().__init__()
        if not 0 < delta < 1:
            raise ValueError(f"delta must lie between 0 and 1, not {delta!r}")
        if threshold not in ("practical", "proven"):
            raise ValueError(f"threshold must be 'practical' or 'proven', not {threshold!r}")
        self.delta = delta
        self.threshold = threshold
        self._found = np.zeros(1, glr.CHANGE)
        self._last_change: Change | None = None

    @property
    def last_change(self) -> Change | None:
        return self._last_change

    def _take_change(self) -> Change:
        """Return the change that a kernel has described in `_found`."""
        found = self._found[0]
        indices = int(found["detected_index"]), int(found["started_index"])
        self._last_change = Change(*indices, *(float(found[name]) for name in Change._fields[2:]))
        return self._last_change


def columns(rewards: ArrayLike, trials: ArrayLike | None) -> tuple[Floats, Floats | None]:
    """Return the arguments of `update_many` as kernels take them."""
    totals = np.require(rewards, np.float64, ["C", "W", "E"])
    if totals.ndim != 1:
        raise ValueError(f"rewards must be one-dimensional, not of shape {totals.shape}")
    if trials is None:
        return totals, None
    counts = np.broadcast_to(np.asarray(trials), totals.shape).astype(np.float64)
    if not ((counts >= 1) & (counts < 2**53) & (counts == np.floor(counts))).all():
        raise ValueError("trials must be whole numbers, 1 or more")
    return totals, counts
