"""Which arm to use next."""

import secrets
from collections.abc import Iterator
from datetime import UTC, datetime
from random import Random
from typing import Annotated, Any, NotRequired, TypedDict

from msgspec import Meta
from starlette.exceptions import HTTPException
from starlette.requests import Request

from streams.daemon.daemon import Daemon
from streams.engine.allocation import NoSuchArmError
from streams.names import folded
from streams.web.allocations import Allocations
from streams.web.endpoint import Endpoint
from streams.web.routes.naming import MISSING, NamedQuery, experiment_name, missing

_ID_LENGTH = 20  # characters of base64, so 120 random bits


class DecisionQuery(NamedQuery):
    arm: Annotated[
        tuple[str, ...], Meta(description="An eligible arm. Repeat it; without any, all are.")
    ] = ()


class Decision(TypedDict):
    arm: str
    propensity: Annotated[float, Meta(gt=0, le=1, description="The chance that this arm had.")]
    point: NotRequired[
        Annotated[float | list[float], Meta(description="The setting to try, if it is tuned.")]
    ]
    decision_id: Annotated[str, Meta(description="Unique and random. Echo it in the reward event.")]
    timestamp: Annotated[
        datetime, Meta(tz=True, description="When it was decided. Echo it in the reward event.")
    ]


def _decision_ids() -> Iterator[str]:
    # Asking the system for random bytes hands the interpreter lock to ingest, so ask seldom.
    while True:
        text = secrets.token_urlsafe(768 * _ID_LENGTH)
        for start in range(0, len(text), _ID_LENGTH):
            yield text[start : start + _ID_LENGTH]


def endpoints(daemon: Daemon) -> list[Endpoint]:
    allocations = Allocations(
        daemon.allocation, lambda: any(s.view.busy for s in daemon.shards), daemon.revision
    )
    random, ids = Random(), _decision_ids()

    async def decide(request: Request, query: DecisionQuery) -> dict[str, Any]:
        name = experiment_name(request, query)
        try:
            allocation = await allocations.get(name, frozenset(query.arm) or None)
        except NoSuchArmError as error:
            raise HTTPException(400, f"in {name!r}, {error}") from None
        if allocation is None:
            raise missing(daemon, name)
        eligible = allocation.weights if query.arm else ()  # in the engine's spelling
        daemon.exclusions.note(allocation.experiment or name, eligible)
        decision = allocation.draw(random)
        if query.arm and decision["arm"] not in query.arm:  # answer in the caller's spelling
            decision["arm"] = {folded(arm): arm for arm in query.arm}[folded(decision["arm"])]
        now = datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
        decision["decision_id"], decision["timestamp"] = next(ids), now
        return decision

    return [
        Endpoint(
            "/v1/experiments/{name}/decision",
            "Draw an arm from the policy's current weights.",
            decide,
            Decision,
            query=DecisionQuery,
            errors=MISSING | {400: "A parameter or an arm is unknown, or no arm is in service."},
        )
    ]
