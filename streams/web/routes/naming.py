"""How a request names an experiment, and what it hears when there is none."""

from typing import Annotated
from urllib.parse import unquote

from msgspec import Meta
from starlette.exceptions import HTTPException
from starlette.requests import Request

from streams.daemon.daemon import Daemon
from streams.web.endpoint import NoQuery

MISSING = {404: "There is no such experiment.", 503: "The state is still being restored."}


class NamedQuery(NoQuery):
    experiment: Annotated[
        str, Meta(description="Replaces the name in the path, which some proxies rewrite.")
    ] = ""


def experiment_name(request: Request, query: NamedQuery) -> str:
    try:
        return query.experiment or unquote(request.path_params["name"], errors="strict")
    except UnicodeDecodeError:
        raise HTTPException(400, "the experiment's name is not percent-encoded UTF-8") from None


def restoring() -> HTTPException:
    return HTTPException(503, "the state is still being restored", {"retry-after": "1"})


def not_here(daemon: Daemon, name: str) -> HTTPException:
    if not daemon.restoring() and daemon.allocation(name, None):
        return HTTPException(404, f"another instance owns {name!r}; this one only has its weights")
    return missing(daemon, name)


def missing(daemon: Daemon, name: str) -> HTTPException:
    """An instance that lacks some of its state cannot know that an experiment does not exist."""
    if daemon.restoring():
        return restoring()
    return HTTPException(
        404,
        f"there is no experiment {name!r}; an experiment exists once it has a reward, or lists "
        "its `arms` in the settings",
    )
