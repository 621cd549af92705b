"""A replay's result as polars frames and a figure."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any

import msgspec
import polars as pl

from streams.events import Event, IncidentUpdated, VerdictReached, VerdictWithdrawn
from streams.notebook.keywords import in_keywords
from streams.replay import report
from streams.replay.explanations import arm_outlooks, large_falls, undecided
from streams.replay.rejects import Rejects
from streams.replay.run import Replay

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN = 20
_TIME = pl.Datetime("us", "UTC")
_PICKLED = ("changes", "incidents", "verdicts", "arms", "rejects", "summary", "events")


class ReplayResult:
    """Times are in UTC, and rewards in the data's own units."""

    def __init__(self, played: Replay, rejects: Rejects) -> None:
        self._played, self._rejects = played, rejects

    @cached_property
    def changes(self) -> pl.DataFrame:
        """A row for each change. For a large fall, `not_paged` says why it did not page."""
        falls = large_falls(self._played)
        return _frame(
            (_fields(each) | {"not_paged": falls.get(each.id)} for each in self._played.changes),
            {"experiment": str, "arm": str, "detected_at": _TIME, "started_at": _TIME},
            dict.fromkeys(["mean_before", "mean_after"], float),
            dict.fromkeys(["detected_index", "started_index"], int),
            {"statistic": float, "threshold": float, "restart": str, "not_paged": str, "id": str},
        )

    @cached_property
    def incidents(self) -> pl.DataFrame:
        """A row for each incident. One that is still open has no `reason`."""
        updates: dict[str, list[IncidentUpdated]] = {}
        for event in self._played.events:
            if isinstance(event, IncidentUpdated):
                updates.setdefault(event.incident, []).append(event)
        rows = []
        for opened, resolved in self._played.incidents:
            later = updates.get(opened.incident, [])
            arms = dict.fromkeys([*opened.arms, *(arm for each in later for arm in each.arms)])
            own = {"id": opened.incident, "arms": list(arms), "opened_at": opened.at}
            rows.append(_fields(opened) | own | {"updates": [each.summary for each in later]})
            if resolved:
                rows[-1] |= {"resolved_at": resolved.at, "reason": resolved.reason}
                rows[-1]["resolution"] = resolved.summary
        return _frame(
            rows,
            {"experiment": str, "arms": list[str], "opened_at": _TIME, "resolved_at": _TIME},
            {"summary": str, "updates": list[str], "reason": str, "resolution": str, "id": str},
        )

    @cached_property
    def verdicts(self) -> pl.DataFrame:
        """A row for each verdict of an identification policy, and for each withdrawal.

        Last come the questions that are undecided at the end. They have no `verdict`, and their
        `summary` says what they still need.
        """
        rows = [
            _fields(each) | {"withdrawn": isinstance(each, VerdictWithdrawn)}
            for each in self._played.events
            if isinstance(each, VerdictReached | VerdictWithdrawn)
        ]
        for each in undecided(self._played, len(self._played.engine.catalog.slot_of)):
            rows.append(each._asdict() | {"withdrawn": False, "summary": each.summary})
        return _frame(
            rows,
            {"experiment": str, "policy": str, "verdict": str, "samples": int, "withdrawn": bool},
            {"summary": str},
        )

    @cached_property
    def arms(self) -> pl.DataFrame:
        """What is expected of each arm at the end, and the smallest fall that pages in an hour."""
        outlooks = arm_outlooks(self._played, len(self._played.engine.catalog.arm_names))
        return _frame(
            (each._asdict() for each in outlooks),
            {"experiment": str, "arm": str, "expected": float, "smallest_fall": float},
        ).fill_nan(None)

    @cached_property
    def rejects(self) -> pl.DataFrame:
        """The first rejected rows for each reason. In a frame, `line` counts rows from 1."""
        return _frame(
            (each | {"detail": in_keywords(each["detail"])} for each in self._rejects.examples()),
            {"file": str, "line": int, "reason": str, "detail": str},
        )

    @cached_property
    def summary(self) -> dict[str, int]:
        """The counts of events, rejects, repeats, changes and so on."""
        return report.counts(self._played, self._rejects.counts.total())

    @cached_property
    def events(self) -> list[dict[str, Any]]:
        """All that hooks would get, in order, as in JSON."""
        return list(msgspec.to_builtins(self._played.events))

    def plot(self) -> "Figure":
        """Draw the rates, levels, changes and incidents. It reads the data again."""
        from streams.replay.plot import draw_replay

        if not hasattr(self, "_played"):
            raise ValueError("a pickled or copied result has no data to plot: plot the original")
        return draw_replay(self._played, lambda done: None)

    def __getstate__(self) -> dict[str, Any]:
        """Keep the results, but neither the engine nor the data, which may be large."""
        return {name: getattr(self, name) for name in (*_PICKLED, "_text", "_html")}

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return self._html

    @cached_property
    def _text(self) -> str:
        conclusion = report.conclusion(self._played, self._rejects.counts.total())
        latest = self.verdicts.unique("experiment", keep="last", maintain_order=True)
        return "\n".join([*map(in_keywords, conclusion), *latest["summary"].head(_SHOWN)])

    @cached_property
    def _html(self) -> str:
        rows = list(report.incident_rows(self._played))
        lines = [*repr(self).splitlines()]
        if len(rows) > _SHOWN:
            lines.append(f"The first {_SHOWN} notices follow; `incidents` has them all.")
        table = [_html_row("th", ("opened", "ended", "what happened"))] if rows else []
        table += [_html_row("td", row) for row in rows[:_SHOWN]]
        text = "<br>".join(map(escape, lines))
        # The class stops Jupyter from reading dollar signs in names as mathematics.
        return f'<div class="mathjax_ignore"><p>{text}</p><table>{"".join(table)}</table></div>'


def _fields(event: Event) -> dict[str, Any]:
    return msgspec.structs.asdict(event)


def _frame(rows: Iterable[Mapping[str, Any]], *columns: Mapping[str, Any]) -> pl.DataFrame:
    """The columns keep their types when there is no row."""
    schema = {name: kind for part in columns for name, kind in part.items()}
    return pl.DataFrame([[row.get(name) for name in schema] for row in rows], schema, orient="row")


def _html_row(tag: str, cells: Iterable[str]) -> str:
    shown = (f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in cells)
    return f"<tr>{''.join(shown)}</tr>"
