"""The incident watch of format 1, which went by rules, as that of format 2, which has a model.

Levels, traffic and open incidents are carried over. Format 1 knew no season, so that starts afresh.
Its times were ages: seconds since the experiment's first event.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from detector.compiled import Ints, Table
from streams.state.pages import Page

_FINE, _FALLEN, _SILENT = range(3)  # in both formats
_POOL = -1
_LONGEST_WAIT = 3 * 3_600.0  # for a relapse, in format 2
_MOST_TRIALS = 1e5  # that a level is taken to rest on, since it may be months old


class OldWatch:
    def __init__(
        self, experiments: Iterable[Page], arms: Iterable[Page], notes: Iterable[Page]
    ) -> None:
        self._experiments = _latest((rows, page["watch"]) for rows, page in experiments)
        self._open: dict[int, list[Any]] = {}
        for rows, page in notes:
            for experiment, (_, incidents) in zip(rows.tolist(), page, strict=True):
                self._open[experiment] = incidents["open"] if incidents else []
        # By experiment and incident: each member's slot, and whether it is still in trouble.
        self._members: dict[tuple[int, int], dict[int, bool]] = defaultdict(dict)
        latest = _latest((rows, _membership(page)) for rows, page in arms)
        self._silent = {slot for slot, row in enumerate(latest.tolist()) if row[2] == _SILENT}
        for slot, (experiment, number, trouble) in enumerate(latest.tolist()):
            if number:
                self._members[experiment, number][slot] = trouble != _FINE

    def experiments(self, page: Any) -> Any:
        old = page["watch"]
        now, age = _now(old), old["timing"]["age"]
        rows_a_trial = old["rows"] / np.maximum(old["trials"] + old["fresh"], 1.0)
        clock = {"now": now, "origin": now - now % 3_600, "stride": old["timing"]["stride"]}
        traffic = {
            "rows": old["rows"],
            "trials": old["trials"] + old["fresh"],
            **{key: old[key] * rows_a_trial for key in ("fresh", "recent", "lasting")},
            "lasting_seconds": old["lasting_seconds"],
            "arms": old["size"],
            "newcomer_row": old["newcomer_row"],
            "swept_at": now,
            "first_heard_at": now - age,
            "heard_at": now,
        }
        fields = {
            "clock": clock | {"timed": ~np.isnan(old["clock"])},
            "wake": np.where(np.isinf(old["wake"]), np.inf, -np.inf),
            "traffic": traffic,
            "pool": self._series(old["pool"], old, _is_waiting(old["pool"], old)),
            "incidents": old["incidents"],
        }
        return {"rows": _table(fields)}

    def arms(self, page: Any) -> Any:
        old, owners = page["watch"], page["roster"]["experiment"]
        experiment = self._experiments[owners]
        now, trials = _now(experiment), experiment["trials"] + experiment["fresh"]
        rows_a_trial = experiment["rows"] / np.maximum(trials, 1.0)
        heard_at = now - (experiment["timing"]["age"] - old["heard"])
        silent = old["level"]["trouble"] == _SILENT
        traffic = {
            **{key: old[key] * rows_a_trial for key in ("fresh", "recent", "lasting")},
            "share": old["usual_share"],
            "deficit": np.where(silent, 150.0, 0.0),
            "rows": old["rows"],
            "rows_at_mark": old["rows"],
            "first_row": old["first_row"],
            "heard_at": heard_at,
            "mark": {"time": heard_at, "rows": old["heard_row"], "trials": trials},
            "habit": {"longest": old["longest_gap"] * old["usual_share"]},
        }
        series = self._series(old["level"], experiment, self._is_member(old["level"], owners))
        series["began"] = np.where(silent, heard_at, series["began"])
        return {"rows": _table({"series": series, "traffic": traffic})}

    def _is_member(self, level: Table, owners: Ints) -> Any:
        open_ones = {(e, each["number"]) for e, own in self._open.items() for each in own}
        pairs = zip(owners.tolist(), level["incident"].tolist(), strict=True)
        return np.array([pair in open_ones for pair in pairs])

    def _series(self, level: Table, experiment: Table, member: Any) -> dict[str, Any]:
        now, fallen = _now(experiment), level["trouble"] == _FALLEN
        trials = level["past_trials"] + np.where(fallen, 0.0, level["trials"])
        total = level["past_trials"] * level["typical"] + np.where(fallen, 0.0, level["total"])
        mean, kept = total / np.maximum(trials, 1.0), np.minimum(trials, _MOST_TRIALS)
        bad_trials = np.where(fallen, level["trials"], level["before_trials"])
        bad_total = np.where(fallen, level["total"], level["before_trials"] * level["before"])
        return {
            "state": level["trouble"],
            "level": {"successes": kept * mean, "failures": kept * (1.0 - mean)},
            "trouble": {"trials": bad_trials, "total": bad_total, "expected": bad_trials * mean},
            "began": now - (experiment["timing"]["age"] - level["started"]),
            "depth": np.where(fallen, np.nan, level["before"]),
            "reviewed_at": now,
            "cost": np.where(member, np.maximum(bad_trials * mean - bad_total, 0.0), 0.0),
            "rebound": {"trials": level["trials"], "total": level["total"]},
            "recovering": member & (level["trouble"] == _FINE) & (level["before"] < level["bar"]),
        }

    def incidents(self, experiment: int) -> list[dict[str, Any]]:
        row, incidents = self._experiments[experiment], []
        offset = float(_now(row) - row["timing"]["age"])
        for old in self._open.get(experiment, ()):
            members = dict(self._members[experiment, old["number"]])
            if row["pool"]["incident"] == old["number"]:
                members[_POOL] = bool(row["pool"]["trouble"] != _FINE)
            age = row["timing"]["age"]
            due = offset + min(age if old["due"] is None else old["due"], age + _LONGEST_WAIT)
            opened = {"at": old["opened"], "step": "opened", "summary": old["summary"]}
            incidents.append(
                {
                    **{key: old[key] for key in ("id", "opened", "summary", "arms")},
                    "joined": offset + old["joined"],
                    "members": {slot: None if bad else float(due) for slot, bad in members.items()},
                    "silent": [slot for slot in members if slot in self._silent],
                    "affected": dict.fromkeys(old["arms"]),
                    "endings": {"": old["accepted"]} if old["accepted"] else {},
                    "reason": "accepted" if old["accepted"] else "recovered",
                    "notices": 1,
                    "opening": {"summary": old["summary"], "arms": old["arms"], "cost": None},
                    "timeline": {"entries": [opened] if old["opened"] is not None else []},
                }
            )
        return incidents


def _is_waiting(pool: Table, experiment: Table) -> Any:
    latest = (pool["incident"] == experiment["incidents"]) & np.isfinite(experiment["wake"])
    return (pool["incident"] > 0) & ((pool["trouble"] != _FINE) | latest)


def _now(experiment: Table) -> Any:
    return np.where(np.isnan(experiment["clock"]), experiment["timing"]["age"], experiment["clock"])


def _membership(page: Any) -> Table:
    level = page["watch"]["level"]
    owners = page["roster"]["experiment"]
    return _table(
        {"experiment": owners, "incident": level["incident"], "trouble": level["trouble"]}
    )


def _latest(pages: Iterable[tuple[Ints, Table]]) -> Table:
    """Return one table with each slot's last row."""
    parts = list(pages)
    if not parts:
        return np.zeros(0)
    table = np.zeros(max(int(rows.max()) for rows, _ in parts) + 1, parts[0][1].dtype)
    for rows, part in parts:
        table[rows] = part
    return table


def _table(fields: Mapping[str, Any]) -> Table:
    """Join columns, or mappings of them, into a structured array."""
    columns = {k: _table(v) if isinstance(v, Mapping) else np.asarray(v) for k, v in fields.items()}
    table = np.zeros(len(next(iter(columns.values()))), [(k, v.dtype) for k, v in columns.items()])
    for name, column in columns.items():
        table[name] = column
    return table
