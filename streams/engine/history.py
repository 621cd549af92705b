"""Each experiment's latest changes, from which the status page draws its levels."""

from collections.abc import Mapping, Sequence

import numpy as np

from detector.compiled import Table
from detector.schema import copy_fields
from streams.batch import Rows
from streams.events import Event
from streams.experiments.part import Part
from streams.state.pages import Dirty, SavedTable, saved_objects

_COPIED = ("started_at", "started_index", "detected_index", "mean_before", "mean_after")
ENTRY = np.dtype([("arm", "i8"), ("detected_at", "f8"), *((name, "f8") for name in _COPIED)])
KEPT = 200


class History(Part):
    def __init__(self) -> None:
        self._entries: dict[int, Table] = {}
        self._dirty = Dirty()

    def of(self, experiment: int) -> Table:
        return self._entries.get(experiment, np.zeros(0, ENTRY))

    def observe(self, rows: Rows, changes: Table) -> None:
        for change in changes:
            experiment, time = int(rows.experiment[change["row"]]), rows.time[change["row"]]
            earlier = self.of(experiment)[1 - KEPT :]
            entries = self._entries[experiment] = np.empty(len(earlier) + 1, ENTRY)
            entries[:-1] = earlier
            entries[-1] = (change["arm"], time, *(change[name] for name in _COPIED))
            self._dirty.add(experiment)

    def close_arms(self, experiment: int, arms: Sequence[int]) -> Sequence[Event]:
        if (entries := self._entries.get(experiment)) is not None:
            self._entries[experiment] = entries[~np.isin(entries["arm"], arms)]
            self._dirty.add(experiment)
        return ()

    def tables(self) -> Mapping[str, SavedTable]:
        return {"history": saved_objects(self._dirty, self._entries.get, self._load)}

    def _load(self, experiment: int, saved: Table | None) -> None:
        self._entries.pop(experiment, None)
        if saved is not None:
            self._entries[experiment] = np.zeros(len(saved), ENTRY)
            copy_fields(self._entries[experiment], saved)
