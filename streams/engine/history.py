"""Each experiment's latest changes, from which the status page draws its levels."""

from collections.abc import Sequence

import numpy as np

from detector.compiled import Record, Table

_COPIED = ("started_at", "started_index", "detected_index", "mean_before", "mean_after")
ENTRY = np.dtype([("arm", "i8"), ("detected_at", "f8"), *((name, "f8") for name in _COPIED)])
KEPT = 200


class History:
    def __init__(self) -> None:
        self.entries: dict[int, Table] = {}
        self.touched: set[int] = set()  # since the last checkpoint

    def of(self, experiment: int) -> Table:
        return self.entries.get(experiment, np.zeros(0, ENTRY))

    def add(self, experiment: int, change: Record, time: float) -> None:
        earlier = self.of(experiment)[1 - KEPT :]
        entries = np.empty(len(earlier) + 1, ENTRY)
        entries[:-1] = earlier
        entries[-1] = (change["arm"], time, *(change[name] for name in _COPIED))
        self.entries[experiment] = entries
        self.touched.add(experiment)

    def remove_arms(self, experiment: int, arms: Sequence[int]) -> None:
        if (entries := self.entries.get(experiment)) is not None:
            self.entries[experiment] = entries[~np.isin(entries["arm"], arms)]
            self.touched.add(experiment)
