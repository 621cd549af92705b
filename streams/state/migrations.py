"""From each released format of the saved tables to the next.

Adding or reordering a field needs nothing here: see `detector.schema`. A migration may rely on
nothing but the format that it reads and the one that it writes, so it spells out names and layouts.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from detector.compiled import Table
from streams.state.migrate_watch import OldWatch
from streams.state.pages import Page

FORMAT = 2

Tables: TypeAlias = Mapping[str, Iterable[Page]]  # each can be gone through more than once


def migrated(tables: Tables, version: int) -> Tables:
    for start in range(version, FORMAT):
        tables = _MIGRATIONS[start](tables)
    return tables


def _split_into_parts(old: Tables) -> Tables:
    """Format 1 had every part's rows on shared pages, as they lay in memory, settings included."""

    def arms(convert: Callable[[Any], Any]) -> Iterable[Page]:
        return _Converted(old["arms"], convert)

    def experiments(convert: Callable[[Any], Any]) -> Iterable[Page]:
        return _Converted(old["experiments"], convert)

    watch = OldWatch(old["experiments"], old["arms"], old["notes"])
    statistics = ["trials", "total", "count", "earned", "changed_at", "restarted", "changes"]
    statistics += ["odds", "new_mean", "new_trials", "seen", "fell_from"]
    return {
        "catalog.experiments": experiments(lambda page: {"names": page["names"]}),
        "catalog.arms": arms(
            lambda page: {
                "names": page["names"],
                "rows": page["roster"][["experiment", "position"]],
            }
        ),
        "activity.experiments": experiments(
            lambda page: {"rows": page["roster"][["last_time", "heard_at", "events"]]}
        ),
        "activity.arms": arms(
            lambda page: {"rows": page["roster"][["first_time", "last_time", "heard_at"]]}
        ),
        "ledger.experiments": experiments(
            lambda page: {
                "rows": page["ledger"][["rounds", "lead", "leader", "heard", "changes"]],
                "units": np.pad(page["roster"]["units"], ((0, 0), (0, 1))),
            }
        ),
        "ledger.arms": arms(
            lambda page: {
                "rows": page["ledger"][statistics],
                "detectors": _detectors(page["detectors"], page["vertices"]),
            }
        ),
        "history": _Converted(old["notes"], lambda page: [changes for changes, _ in page]),
        "watch.experiments": experiments(watch.experiments),
        "watch.past": [],
        "watch.unwatched": [],
        "overrides": [],
        **{f"outcomes.{table}": [] for table in ("shard", "experiments", "arms", "entries")},
        **{f"arrivals.{table}": [] for table in ("experiments", "arms")},
        **{table: [] for table in ("incidents.past", "trends.heads", "trends.chunks")},
        "watch.arms": arms(watch.arms),
        "incidents": [(rows, [*map(watch.incidents, rows.tolist())]) for rows, _ in old["notes"]],
        "backends": _Converted(old["backends"], lambda page: [*map(_name_tuner_fields, page)]),
    }


def _detectors(states: Table, vertices: Table) -> dict[str, Table]:
    kept = ["trials", "total", "last_mean", "earlier_trials", "lengths"]
    return {"states": states[kept], "vertices": vertices}


def _name_tuner_fields(entry: Any) -> Any:
    """In format 1, StroquOOL saved its detector as rows of bare numbers."""
    if entry is None or entry["policy"] != "stroquool":
        return entry
    [numbers], chains = entry["state"]["detector"]["state"], entry["state"]["detector"]["chains"]
    scalars = [(name, "f8") for name in ("trials", "total", "last_mean", "earlier_trials")]
    states = np.array([(*numbers[[0, 1, 2, 8]], numbers[10:12])], [*scalars, ("lengths", "i2", 2)])
    vertices = np.array([*map(tuple, chains)], [("trials", "f8"), ("total", "f8"), ("time", "f8")])
    entry["state"]["detector"] = {"states": states, "vertices": vertices}
    return entry


class _Converted:
    def __init__(self, pages: Iterable[Page], convert: Callable[[Any], Any]) -> None:
        self._pages, self._convert = pages, convert

    def __iter__(self) -> Iterator[Page]:
        return ((rows, self._convert(content)) for rows, content in self._pages)


_MIGRATIONS: Mapping[int, Callable[[Tables], Tables]] = {1: _split_into_parts}
