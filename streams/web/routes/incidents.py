"""Incidents, open and past."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request

from streams.daemon.daemon import Daemon
from streams.engine.past import OpenReference, PastView
from streams.events import Resolution, moment
from streams.incidents import report
from streams.incidents.archive import Archived
from streams.names import folded
from streams.web.answers import note
from streams.web.endpoint import Endpoint, NoQuery
from streams.web.routes.experiments import Limit, Offset
from streams.web.routes.naming import MISSING, restoring


class Trouble(Struct):
    """One arm's part in an incident. Rewards are in the experiment's own units."""

    arm: Annotated[str | None, note("Null for the experiment as a whole.")]
    condition: report.Condition
    since: Annotated[datetime | None, note("When it probably began.")]
    trials: Annotated[int, note("Since then or, if it is recovering, since it came back.")]
    mean: Annotated[float | None, note("Of those trials.")]
    expected: float | None
    share: Annotated[float | None, note("Its share of the latest traffic.")]


class Opening(Struct):
    """What was known when the incident opened."""

    summary: str
    arms: list[str]
    cost: float | None
    troubles: list[Trouble]


class TimelineEntry(Struct):
    at: datetime | None
    step: report.Step
    summary: str


class IncidentReport(Struct):
    """An incident as it stands now, or as it ended."""

    id: str
    experiment: str
    url: Annotated[str, note("Its page.")]
    arms: Annotated[list[str], note("Those in trouble now or, once none is, all that were.")]
    began_at: Annotated[datetime | None, note("When the first trouble probably started.")]
    opened_at: datetime | None
    resolved_at: Annotated[datetime | None, note("Null while it is open.")]
    reason: Resolution | None
    summary: str
    cost: Annotated[float | None, note("How much worse than expected its rewards were, in sum.")]
    cost_unit: Literal["failures", "rewards"]
    troubles: Annotated[list[Trouble], note("Up to 20, the costliest first. None once resolved.")]
    opening: Opening
    timeline: list[TimelineEntry]
    omitted_entries: Annotated[int, note("Left out of the middle of a long timeline.")]


class Incidents(Struct):
    """The open ones come first, and then the latest."""

    total: Annotated[int, note("How many match the query.")]
    open: Annotated[int, note("How many of those are open.")]
    incidents: list[IncidentReport]


class IncidentsQuery(NoQuery):
    experiment: Annotated[str, Meta(description="Only those of this experiment.")] = ""
    state: Literal["all", "open", "resolved"] = "all"
    offset: Offset = 0
    limit: Limit = 0


def endpoints(daemon: Daemon) -> list[Endpoint]:
    def every() -> list[tuple[PastView, OpenReference | Archived]]:
        if not daemon.shards and daemon.restoring():
            raise restoring()
        views = [shard.past for shard in daemon.shards]
        return [(view, each) for view in views for kind in view.incidents() for each in kind]

    def list_incidents(request: Request, query: IncidentsQuery) -> Incidents:
        found = every()
        if query.experiment:
            names, wanted = {each.experiment for _, each in found}, folded(query.experiment)
            names = {name for name in names if folded(name) == wanted}
            found = [pair for pair in found if pair[1].experiment in names]
        if query.state != "all":
            found = [p for p in found if isinstance(p[1], Archived) == (query.state == "resolved")]
        found.sort(key=lambda pair: (isinstance(pair[1], Archived), -pair[1].opened_at))
        reports = (view.report(each) for view, each in found[query.offset :][: query.limit or None])
        # Encoded one by one, so that a long list does not keep other threads waiting.
        encoded = [msgspec.Raw(msgspec.json.encode(_answer(daemon, r))) for r in reports if r]
        opened = sum(isinstance(each, OpenReference) for _, each in found)
        return Incidents(len(found), opened, encoded)  # type: ignore[arg-type]

    def get_incident(request: Request, query: NoQuery) -> IncidentReport:
        for view, each in every():
            if each.id == request.path_params["id"] and (found := view.report(each)):
                return _answer(daemon, found)
        if daemon.restoring():
            raise restoring()
        raise HTTPException(
            404, "this instance has no such incident; a resolved one is kept for half a year"
        )

    return [
        Endpoint(
            "/v1/incidents",
            "List the open and past incidents of the experiments that this instance owns.",
            list_incidents,
            Incidents,
            query=IncidentsQuery,
            errors={503: MISSING[503]},
        ),
        Endpoint(
            "/v1/incidents/{id}",
            "Describe one incident.",
            get_incident,
            IncidentReport,
            errors={404: "There is no such incident.", 503: MISSING[503]},
        ),
    ]


def _answer(daemon: Daemon, found: report.Report) -> IncidentReport:
    opening, latest = found.opening, found.latest
    return IncidentReport(
        id=found.id,
        experiment=found.experiment,
        url=daemon.incident_url(found.id),
        arms=latest.arms,
        began_at=_moment(found.began_at),
        opened_at=_moment(found.opened_at),
        resolved_at=_moment(found.resolved_at),
        reason=found.reason,
        summary=latest.summary,
        cost=latest.cost,
        cost_unit="failures" if latest.counts_failures else "rewards",
        troubles=_troubles(latest),
        opening=Opening(opening.summary, opening.arms, opening.cost, _troubles(opening)),
        timeline=[TimelineEntry(moment(e.at), e.step, e.summary) for e in found.timeline.entries],
        omitted_entries=found.timeline.omitted,
    )


def _troubles(figures: report.Figures) -> list[Trouble]:
    return [
        Trouble(t.arm, t.condition, _moment(t.since), round(t.trials), t.mean, t.expected, t.share)
        for t in figures.troubles
    ]


def _moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else moment(seconds)
