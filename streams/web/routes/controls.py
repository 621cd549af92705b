"""Overrides, and reloading the settings."""

from typing import Annotated

import msgspec
from msgspec import Meta
from starlette.exceptions import HTTPException
from starlette.requests import Request

from streams.config.shares import Share, Weight
from streams.daemon.commands import UnavailableError
from streams.daemon.daemon import Daemon
from streams.daemon.reload import Reloader
from streams.engine import overrides
from streams.engine.overrides import Command, End, Show, Start
from streams.errors import UsageError
from streams.events import OverrideKind, moment
from streams.web.answers import Override
from streams.web.endpoint import Endpoint, NoQuery
from streams.web.routes.naming import NamedQuery, experiment_name, missing

_PATH = "/v1/experiments/{name}/overrides"
_ERRORS = {
    404: "There is no such experiment, arm or override.",
    503: "No instance has the experiment's state just now, or can save it.",
}

Arm = Annotated[str, Meta(min_length=1, description="Left out for a mute.")]
Reason = Annotated[str, Meta(max_length=500, description="Why, for the record.")]
Seconds = Annotated[float, Meta(gt=0, le=10 * 365 * 86_400, description="How long it lasts.")]


class StartQuery(NamedQuery, kw_only=True):
    kind: OverrideKind
    arm: Arm | None = None
    min: Weight | None = None
    max: Weight | None = None
    seconds: Seconds | None = None
    reason: Reason = ""


class EndQuery(NamedQuery):
    arm: Arm | None = None
    reason: Reason = ""


class Overrides(msgspec.Struct):
    """Those in force and the latest that have ended, the oldest first."""

    overrides: list[Override]


class ActiveOverride(Override):
    """An override that is in force."""

    experiment: str


class ActiveOverrides(msgspec.Struct):
    overrides: list[ActiveOverride]


class Reloaded(msgspec.Struct):
    needs_restart: Annotated[list[str], Meta(description="Changed keys that were not applied.")]
    clustered: Annotated[bool, Meta(description="Other instances must each be reloaded too.")]


def described(override: overrides.Override) -> Override:
    share, until, ended_at = override.share, override.until, override.ended_at
    return Override(
        arm=override.arm,
        kind=override.kind,
        min=share.min if share else None,
        max=share.max if share else None,
        reason=override.reason,
        started_at=moment(override.started_at),
        until=None if until is None else moment(until),
        ended_at=None if ended_at is None else moment(ended_at),
    )


def endpoints(daemon: Daemon, reloader: Reloader) -> list[Endpoint]:
    def obey(command: Command) -> Overrides:
        if (answer := daemon.control(command)) is None:
            raise missing(daemon, command.experiment)
        if answer.problem:
            raise HTTPException(answer.status, f"in {command.experiment!r}, {answer.problem}")
        return Overrides([*map(described, answer.overrides)])

    def list_overrides(request: Request, query: NamedQuery) -> Overrides:
        return obey(Show(experiment_name(request, query)))

    def list_active_overrides(request: Request, query: NoQuery) -> ActiveOverrides:
        found = (pair for shard in daemon.shards for pair in shard.view.overrides_in_force())
        fields = ((msgspec.structs.asdict(described(each)), name) for name, each in found)
        return ActiveOverrides([ActiveOverride(**own, experiment=name) for own, name in fields])

    def start_override(request: Request, query: StartQuery) -> Overrides:
        name, share = experiment_name(request, query), _checked_share(query)
        return obey(Start(name, query.arm, query.kind, share, query.seconds, query.reason))

    def end_override(request: Request, query: EndQuery) -> Overrides:
        return obey(End(experiment_name(request, query), query.arm, query.reason))

    def reload(request: Request, query: NoQuery) -> Reloaded:
        try:
            return Reloaded(reloader.reload(), daemon.clustered)
        except UsageError as error:
            raise HTTPException(422, f"nothing was changed: {error}") from None
        except UnavailableError as error:
            raise HTTPException(503, str(error)) from None

    return [
        Endpoint(
            _PATH,
            "List an experiment's overrides. Any instance answers.",
            list_overrides,
            Overrides,
            query=NamedQuery,
            errors=_ERRORS,
        ),
        Endpoint(
            _PATH,
            "Drain, pin or bound an arm, or mute the experiment.",
            start_override,
            Overrides,
            method="POST",
            query=StartQuery,
            errors=_ERRORS | {409: "The bounds could not all hold."},
        ),
        Endpoint(
            _PATH,
            "End an arm's override, or without an arm the mute.",
            end_override,
            Overrides,
            method="DELETE",
            query=EndQuery,
            errors=_ERRORS,
        ),
        Endpoint(
            "/v1/overrides",
            "List the overrides in force in the experiments that this instance owns.",
            list_active_overrides,
            ActiveOverrides,
        ),
        Endpoint(
            "/v1/reload",
            "Have this instance read its settings again.",
            reload,
            Reloaded,
            method="POST",
            errors={422: "The settings are bad.", 503: "A shard is stuck."},
        ),
    ]


def _checked_share(query: StartQuery) -> Share | None:
    """Refuse parameters that do not go with the kind, and return the share of a bound."""
    is_mute, is_bound = query.kind == "mute", query.kind == "bound"
    if is_mute != (query.arm is None):
        raise HTTPException(400, f"a {query.kind} {'takes no' if is_mute else 'needs an'} `arm`")
    if is_mute and query.seconds is None:
        raise HTTPException(400, "a mute needs `seconds`, so that it cannot be forgotten")
    if is_bound == (query.min is None and query.max is None):
        problem = "needs `min`, `max` or both" if is_bound else "takes no `min` or `max`"
        raise HTTPException(400, f"a {query.kind} {problem}")
    try:
        share = Share(min=query.min or 0.0, max=1.0 if query.max is None else query.max)
    except ValueError as error:
        raise HTTPException(400, str(error)) from None
    return share if is_bound else None
