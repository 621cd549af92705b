"""Every route. To add some, write a module with `endpoints(daemon)` and list it here."""

from typing import Any

from starlette.requests import Request

from streams.daemon.daemon import Daemon
from streams.daemon.reload import Reloader
from streams.web.endpoint import Endpoint, NoQuery
from streams.web.openapi import describe
from streams.web.routes import (
    controls,
    dead_letters,
    decisions,
    experiments,
    health,
    history,
    incidents,
    metrics,
    status,
)

# The first match wins, so a decision's path comes before the experiment's, which would take it.
_MODULES = (decisions, history, experiments, incidents, dead_letters, health, metrics, status)


def endpoints(daemon: Daemon, reloader: Reloader) -> list[Endpoint]:
    def openapi(request: Request, query: NoQuery) -> dict[str, Any]:
        return describe(every)

    every = controls.endpoints(daemon, reloader)
    every += [endpoint for module in _MODULES for endpoint in module.endpoints(daemon)]
    every.append(Endpoint("/openapi.json", "This description.", openapi, dict[str, Any]))
    return every
