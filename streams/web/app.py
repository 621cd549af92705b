"""Turns endpoints into an ASGI application."""

import asyncio
import inspect
from collections import Counter
from collections.abc import Sequence

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from streams.web.endpoint import Endpoint, Problem, QueryReader, json_response
from streams.web.guard import Guard

_THREADS_PER_ROUTE = 2  # more would only take the interpreter from ingest
_ROUTER_ERRORS = {
    "Not Found": "there is no such route; /openapi.json lists them",
    "Method Not Allowed": "this route does not take that method",
}


def make_app(endpoints: Sequence[Endpoint], guard: Guard) -> ASGIApp:
    answered: Counter[tuple[str, int]] = Counter()  # by route and status, for the metrics
    app = Starlette(
        routes=[_route(endpoint, guard, answered) for endpoint in endpoints],
        exception_handlers={HTTPException: _problem, Exception: _problem},
    )
    app.router.redirect_slashes = False
    app.state.answered = answered

    async def route_before_decoding(scope: Scope, receive: Receive, send: Send) -> None:
        """Otherwise the %2F in a name would count as a slash."""
        scope["path"] = scope["raw_path"].decode("latin-1")
        await app(scope, receive, send)

    return route_before_decoding


def _route(endpoint: Endpoint, guard: Guard, answered: Counter[tuple[str, int]]) -> Route:
    reader = QueryReader(endpoint.query) if endpoint.query else None
    blocks = not inspect.iscoroutinefunction(endpoint.handler)
    threads = asyncio.Semaphore(_THREADS_PER_ROUTE)

    answered.update({(endpoint.path, status): 0 for status in (200, *endpoint.problems, 500)})

    async def serve(request: Request) -> Response:
        status = 500
        try:
            response = await respond(request)
            status = response.status_code
            return response
        except HTTPException as error:
            status = error.status_code
            raise
        finally:
            answered[endpoint.path, status] += 1

    async def respond(request: Request) -> Response:
        if not endpoint.public:
            guard.admit(request)
        query = reader.read(request) if reader else None
        if blocks:
            async with threads:
                answer = await run_in_threadpool(endpoint.handler, request, query)
        else:
            answer = await endpoint.handler(request, query)
        return answer if isinstance(answer, Response) else json_response(answer)

    return Route(endpoint.path.replace("}", ":path}"), serve, methods=[endpoint.method])


async def _problem(request: Request, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        return json_response(Problem("internal error; the daemon's log has the cause"), 500)
    problem = Problem(_ROUTER_ERRORS.get(error.detail, error.detail))
    return json_response(problem, error.status_code, error.headers or {})
