"""The routes for supervisors and load balancers."""

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request

from streams.daemon.daemon import Daemon
from streams.web.endpoint import Endpoint


class Health(msgspec.Struct):
    status: str = "ok"


def endpoints(daemon: Daemon) -> list[Endpoint]:
    async def healthy(request: Request, query: None) -> Health:
        return _unless(daemon.unhealthy())

    async def ready(request: Request, query: None) -> Health:
        return _unless(daemon.unready())

    return [
        Endpoint(path, summary, handler, Health, query=None, errors={503: failure}, public=True)
        for path, summary, handler, failure in (
            ("/healthz", "Liveness.", healthy, "Ingest is stuck, and a restart would help."),
            ("/readyz", "Readiness.", ready, "It should not be asked for decisions yet."),
        )
    ]


def _unless(problem: str | None) -> Health:
    if problem:
        raise HTTPException(503, problem)
    return Health()
