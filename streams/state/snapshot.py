"""An engine's state as records, and back."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import msgspec
import numpy as np

from bandit_policy.backend import Scale
from detector.bank import DetectorBank
from detector.compiled import Ints, Table
from streams.engine.engine import Engine
from streams.engine.roster import FREE
from streams.errors import FatalError, UsageError
from streams.events import Event
from streams.state import learners
from streams.state.base import Changed
from streams.state.pages import PAGE_ROWS, Pages

# Raise this, and migrate in `restore`, whenever a record or a table's columns change.
FORMAT = 1


class _Version(msgspec.Struct):
    format: int


class _Head(_Version):
    """Plain JSON, so that any release can tell the format."""

    arms: int
    experiments: int
    pages: dict[str, list[int]]


class Snapshots:
    """For the thread that writes to the engine."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._roster = engine, engine.roster
        # While restoring, the latest entry for each experiment; later pages replace earlier ones.
        self._notes: dict[int, Any] = {}
        self._learners: dict[int, Any] = {}
        kinds: list[tuple[str, Any, Any]] = [
            ("experiments", self._dump_experiments, self._load_experiments),
            ("arms", self._dump_arms, self._load_arms),
            ("notes", self._dump_notes, _collector(self._notes)),
            ("backends", partial(learners.dump, engine), _collector(self._learners)),
        ]
        self._pages = {name: Pages(name, dump, load) for name, dump, load in kinds}

    def changed(self) -> Changed:
        """Return the records that differ from those of the last call or restore."""
        engine, roster = self._engine, self._roster
        dirty = {
            "experiments": _take_dirty(len(roster.experiments), roster.experiment_rows),
            "arms": _take_dirty(
                len(roster.arms), roster.arm_rows, roster.ledger.arms, roster.watch.arms
            ),
            "notes": _take_touched(engine.history.touched, roster.watch.touched),
            "backends": _take_touched(engine.steering.touched),
        }
        records: Changed = {}
        for name, pages in self._pages.items():
            records |= pages.write(dirty[name])
        numbers = {name: pages.numbers for name, pages in self._pages.items()}
        head = _Head(FORMAT, len(roster.arms), len(roster.experiments), numbers)
        return records | {"head": msgspec.json.encode(head)}

    def restore(self, records: Mapping[str, bytes]) -> list[Event]:
        """Fill a new engine from a store's records. Return the events that new settings raise."""
        try:
            return self._read(records)
        except (ValueError, TypeError, LookupError, AttributeError, msgspec.DecodeError) as error:
            raise FatalError(f"the saved state is damaged: {error}") from error
        finally:
            self._notes.clear()
            self._learners.clear()

    def _read(self, records: Mapping[str, bytes]) -> list[Event]:
        if "head" not in records:
            raise ValueError("its head record is missing")
        if (version := msgspec.json.decode(records["head"], type=_Version).format) != FORMAT:
            raise FatalError(
                f"the saved state has format {version}, but this release reads format {FORMAT}; "
                "upgrade rearm"
            )
        head, roster = msgspec.json.decode(records["head"], type=_Head), self._roster
        if not 0 <= max(head.arms, head.experiments) <= PAGE_ROWS * len(records):
            raise ValueError("its head record counts more rows than there are")
        roster.reserve(head.arms, head.experiments)
        roster.arms, roster.experiments = [FREE] * head.arms, [FREE] * head.experiments
        for name, pages in self._pages.items():
            pages.read(head.pages[name], records)
        roster.index()
        events: list[Event] = []
        for experiment in roster.members:
            self._check_units(experiment)
            self._load_notes(experiment)
            if saved := self._learners.get(experiment):
                events += learners.load(self._engine, experiment, saved)
        roster.apply_settings()
        for experiment in roster.members:
            self._engine.steering.apply_settings(experiment)
        return events

    def _check_units(self, experiment: int) -> None:
        row = self._roster.experiment_rows[experiment]
        scale = self._roster.profile(experiment).scale
        if not row["events"]:  # nothing was recorded, perhaps for want of the right units
            row["units"] = scale
        low, high, flipped = row["units"]
        if Scale(low, high, bool(flipped)) != scale:
            raise UsageError(
                f"the state of {self._roster.experiments[experiment]!r} was recorded with range "
                f"[{low:g}, {high:g}] and lower_is_better = {str(bool(flipped)).lower()}, and "
                "means nothing in other units; restore those settings, send the rewards under a "
                "new experiment name, or start from new state"
            )

    def _arm_tables(self) -> dict[str, Table]:
        roster = self._roster
        return {"roster": roster.arm_rows, "ledger": roster.ledger.arms, "watch": roster.watch.arms}

    def _experiment_tables(self) -> dict[str, Table]:
        roster = self._roster
        return {
            "roster": roster.experiment_rows,
            "ledger": roster.ledger.experiments,
            "watch": roster.watch.experiments,
        }

    def _dump_arms(self, rows: Ints) -> Any:
        return _dump(rows, self._roster.arms, self._arm_tables(), self._roster.ledger.bank)

    def _load_arms(self, rows: Ints, page: Any) -> None:
        _load(rows, page, self._roster.arms, self._arm_tables(), self._roster.ledger.bank)

    def _dump_experiments(self, rows: Ints) -> Any:
        roster = self._roster
        return _dump(rows, roster.experiments, self._experiment_tables(), roster.watch.bank)

    def _load_experiments(self, rows: Ints, page: Any) -> None:
        roster = self._roster
        _load(rows, page, roster.experiments, self._experiment_tables(), roster.watch.bank)

    def _dump_notes(self, rows: Ints) -> Any:
        history, watch = self._engine.history, self._roster.watch
        return [[history.entries.get(row), watch.save(row)] for row in rows.tolist()]

    def _load_notes(self, experiment: int) -> None:
        history, incidents = self._notes.get(experiment, (None, None))
        if history is not None:
            self._engine.history.entries[experiment] = history
        if incidents is not None:
            self._roster.watch.load(experiment, incidents)


def _dump(rows: Ints, names: list[str], tables: Mapping[str, Table], bank: DetectorBank) -> Any:
    return {
        "names": [names[row] for row in rows.tolist()],
        "detectors": bank.states.take(rows),
        "vertices": bank.vertices(rows),
        **{name: table.take(rows) for name, table in tables.items()},
    }


def _load(
    rows: Ints, page: Any, names: list[str], tables: Mapping[str, Table], bank: DetectorBank
) -> None:
    for row, name in zip(rows.tolist(), page["names"], strict=True):
        names[row] = name
    for part, table in {**tables, "detectors": bank.states}.items():
        if page[part].dtype.names != table.dtype.names or page[part].shape != rows.shape:
            raise ValueError(f"the {part} table has other columns or rows than it should")
        table[rows] = page[part]
    bank.restore_vertices(rows, page["vertices"])


def _collector(entries: dict[int, Any]) -> Any:
    return lambda rows, page: entries.update(zip(rows.tolist(), page, strict=True))


def _take_dirty(size: int, *tables: Table) -> Ints:
    rows = np.flatnonzero(np.any([table["dirty"][:size] for table in tables], axis=0))
    for table in tables:
        table["dirty"][rows] = False
    return rows


def _take_touched(*sets: set[int]) -> Ints:
    rows = np.array(sorted(set().union(*sets)), np.int64)
    for touched in sets:
        touched.clear()
    return rows
