"""An experiment's rewards and traffic over time."""

import time
from datetime import UTC, datetime
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request

from bandit_policy.backend import Scale
from detector.compiled import Floats
from streams.daemon.daemon import Daemon
from streams.engine.past import Span
from streams.events import moment
from streams.trends.rings import CHANGES, EXPECTED, JUDGED, TOTAL, TRIALS
from streams.web.answers import note
from streams.web.endpoint import Endpoint
from streams.web.routes.naming import MISSING, NamedQuery, experiment_name, not_here

_MOST_ARMS = 50
_YEARS = range(1700, 3000)


class Series(Struct):
    """A value for each step. Rewards are in the experiment's own units."""

    first_at: Annotated[datetime | None, note("Nothing is recorded of it before this.")]
    trials: list[int]
    mean: Annotated[list[float | None], note("Null in a step without trials.")]
    expected: Annotated[list[float | None], note("The mean that was usual for those trials.")]
    changes: Annotated[list[int], note("How many started in the step.")]


class History(Struct):
    """Step `i` covers the event times from `start` plus `i` times `step_seconds`."""

    start: Annotated[datetime | None, note("Null if nothing is recorded of the experiment.")]
    step_seconds: float | None
    last_at: Annotated[datetime | None, note("The latest time that is recorded.")]
    overall: Annotated[Series | None, note("Of all arms, with a series of their own or not.")]
    arms: dict[str, Series]
    unrecorded: Annotated[list[str], note("Arms that were asked for, and have no series.")]


class HistoryQuery(NamedQuery):
    start: Annotated[datetime | None, note("RFC 3339. By default, the first event.")] = None
    end: Annotated[datetime | None, note("By default now, or with no start the last event.")] = None
    last: Annotated[
        float, Meta(ge=0, le=1e9, description="In place of `start`: so many seconds ago.")
    ] = 0.0
    step: Annotated[
        float, Meta(ge=0, le=1e9, description="Seconds, rounded up to a step that is kept.")
    ] = 0.0
    arm: Annotated[
        tuple[str, ...], Meta(max_length=_MOST_ARMS, description="An arm to give. Repeatable.")
    ] = ()
    limit: Annotated[
        int, Meta(ge=0, le=_MOST_ARMS, description="The busiest arms are added up to this many.")
    ] = 8


def endpoints(daemon: Daemon) -> list[Endpoint]:
    def get_history(request: Request, query: HistoryQuery) -> History:
        name, start, end = experiment_name(request, query), *map(_seconds, (query.start, query.end))
        if start is not None and end is not None and start >= end:
            raise HTTPException(400, "`start` must be before `end`")
        span = Span(start, end, query.last or None, query.step or None, time.time())
        shard = daemon.owner(name)
        if not shard or not (chart := shard.past.chart(name, span, query.arm, query.limit)):
            raise not_here(daemon, name)
        if chart.window is None:
            return History(None, None, None, None, {}, chart.unrecorded)
        firsts = [chart.first, *chart.arms.values()]
        overall, *arms = (
            _series(first, sums, chart.scale)
            for first, sums in zip(firsts, chart.window.sums, strict=True)
        )
        return History(
            moment(chart.window.start),
            chart.window.step,
            moment(chart.last),
            overall,
            dict(zip(chart.arms, arms, strict=True)),
            chart.unrecorded,
        )

    return [
        Endpoint(
            "/v1/experiments/{name}/history",
            "Give the observed and expected rewards and the traffic over time.",
            get_history,
            History,
            query=HistoryQuery,
            errors=MISSING,
        )
    ]


def _seconds(given: datetime | None) -> float | None:
    """A time without a zone is in UTC, as in events."""
    if given is None:
        return None
    if given.year not in _YEARS:
        raise HTTPException(400, f"a time must lie between the years {_YEARS[0]} and {_YEARS[-1]}")
    return given.replace(tzinfo=given.tzinfo or UTC).timestamp()


def _series(first: float, sums: Floats, scale: Scale) -> Series:
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = scale.to_units(sums[:, TOTAL] / sums[:, TRIALS])
        expected = scale.to_units(sums[:, EXPECTED] / sums[:, JUDGED])
    trials, changes = (
        sums[:, kind].round().astype(np.int64).tolist() for kind in (TRIALS, CHANGES)
    )
    return Series(moment(first), trials, mean.tolist(), expected.tolist(), changes)
