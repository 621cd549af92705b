"""The experiments and their arms."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta
from starlette.requests import Request

from detector.compiled import Ints
from streams.daemon.daemon import Daemon
from streams.engine.detail import Detail, Outline
from streams.events import moment
from streams.names import spelled
from streams.web.answers import Arm, Experiment, Experiments, Incident, Overview, PastChange
from streams.web.endpoint import Endpoint, NoQuery
from streams.web.fleet import Fleet
from streams.web.routes.controls import described
from streams.web.routes.naming import MISSING, NamedQuery, experiment_name, not_here, restoring

_PIECE = 500  # entries that are encoded at a time, during which no other thread runs

Search = Annotated[str, Meta(description="Only names that contain this, in any case.")]
Offset = Annotated[int, Meta(ge=0, le=10**9, description="Skip this many.")]
Limit = Annotated[int, Meta(ge=0, le=10**9, description="Give at most this many; 0 is all.")]


class ListQuery(NoQuery):
    search: Search = ""
    offset: Offset = 0
    limit: Limit = 0


class ArmsQuery(NamedQuery):
    search: Search = ""
    offset: Offset = 0
    limit: Limit = 0


def endpoints(daemon: Daemon) -> list[Endpoint]:
    def list_experiments(request: Request, query: ListQuery) -> Experiments:
        fleet = Fleet(daemon)
        if not fleet.owners and daemon.restoring():
            raise restoring()
        troubled = set(fleet.troubled)
        names = [*sorted(troubled), *sorted(n for n in fleet.owners if n not in troubled)]
        found = _search(names, range(len(names)), query.search)
        outlines = fleet.outlines([names[i] for i in _page(found, query)])
        return Experiments(len(found), _encoded((o.name, _overview(o)) for o in outlines))

    def get_experiment(request: Request, query: ArmsQuery) -> Experiment:
        name = experiment_name(request, query)
        shard = daemon.owner(name)
        outline = shard.view.outline(name) if shard else None
        if not shard or not outline or not (detail := shard.view.detail(name)):
            raise not_here(daemon, name)
        found = _search(detail.arms.names, _by_importance(detail).tolist(), query.search)
        positions = np.array(_page(found, query), np.int64)
        return Experiment(
            **msgspec.structs.asdict(_overview(outline)),
            name=outline.name,
            range=(detail.scale.low, detail.scale.high) if detail.scale.bounded else None,
            lower_is_better=detail.scale.lower_is_better,
            verdict_summary=shard.view.verdict_summary(name),
            report=dict(outline.report),
            shares=shard.view.shares(name),
            overrides=[*map(described, shard.view.overrides(name))],
            total=len(found),
            arms=_encoded(_arms(detail, positions)),
            history=_history(detail, positions),
        )

    return [
        Endpoint(
            "/v1/experiments",
            "List the experiments that this instance owns.",
            list_experiments,
            Experiments,
            query=ListQuery,
            errors={503: MISSING[503]},
        ),
        Endpoint(
            "/v1/experiments/{name}",
            "Describe an experiment and its arms: those in an incident first, then the busiest.",
            get_experiment,
            Experiment,
            query=ArmsQuery,
            errors=MISSING,
        ),
    ]


def _search(names: Sequence[str], order: Sequence[int], text: str) -> Sequence[int]:
    text = spelled(text).casefold()
    return [i for i in order if text in spelled(names[i]).casefold()] if text else order


def _page(found: Sequence[int], query: ListQuery | ArmsQuery) -> Sequence[int]:
    return found[query.offset :][: query.limit or None]


def _by_importance(detail: Detail) -> Ints:
    importance = detail.arms.rows["count"].copy()
    importance[detail.in_incident] = np.inf
    return np.argsort(-importance, kind="stable")


def _encoded(entries: Iterable[tuple[str, Any]]) -> Any:
    """Return a JSON object that stands in for the dict of these entries."""
    pieces, rest = [], iter(entries)
    while piece := dict(islice(rest, _PIECE)):
        pieces.append(msgspec.json.encode(piece)[1:-1])
    return msgspec.Raw(b"{%s}" % b",".join(pieces))


def _overview(outline: Outline) -> Overview:
    return Overview(
        labels=outline.labels or msgspec.UNSET,
        policy=outline.policy,
        arm_count=outline.arms,
        events=outline.events,
        changes=outline.changes,
        incidents=outline.incidents,
        open_incidents=[
            Incident(each.id, each.arms, moment(each.opened), each.summary)
            for each in outline.open_incidents
        ],
        verdict=outline.verdict,
        backend_error=outline.backend_error,
        last_event_at=moment(outline.last_event_at),
    )


def _arms(detail: Detail, positions: Ints) -> Iterator[tuple[str, Arm]]:
    for start in range(0, len(positions), _PIECE):
        piece = positions[start : start + _PIECE]
        figures = detail.figures(piece)
        columns = (_column(field, figures[field].tolist()) for field in Arm.__struct_fields__)
        for position, *row in zip(piece.tolist(), *columns, strict=True):
            yield detail.arms.names[position], Arm(*row)


def _column(field: str, values: list[float]) -> Iterable[Any]:
    if field.endswith("_at"):
        return map(moment, values)
    return map(round, values) if field in ("count", "trials") else values


def _history(detail: Detail, positions: Ints) -> list[PastChange]:
    return [
        PastChange(
            arm=detail.arms.names[change["arm"]],
            started_at=moment(change["started_at"]),
            detected_at=moment(change["detected_at"]),
            started_index=int(change["started_index"]),
            detected_index=int(change["detected_index"]),
            mean_before=detail.scale.to_units(float(change["mean_before"])),
            mean_after=detail.scale.to_units(float(change["mean_after"])),
        )
        for change in detail.changes[np.isin(detail.changes["arm"], positions)]
    ]
