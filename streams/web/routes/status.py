"""The status page: one document, which may load nothing but this daemon's answers."""

import base64
import hashlib
from importlib.resources import files
from string import Template

from starlette.requests import Request
from starlette.responses import HTMLResponse

from streams.daemon.daemon import Daemon
from streams.web.endpoint import Endpoint

_SCRIPTS = ("elements.js", "chart.js", "views.js", "main.js")  # each uses those before it


def endpoints(daemon: Daemon) -> list[Endpoint]:
    style, script = _read("page.css"), "\n".join(map(_read, _SCRIPTS))
    page = Template(_read("page.html")).substitute(style=style, script=script)
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    )

    async def status_page(request: Request, query: None) -> HTMLResponse:
        return HTMLResponse(page, headers={"content-security-policy": policy})

    return [Endpoint("/", "The status page.", status_page, media_type="text/html", query=None)]


def _read(name: str) -> str:
    return files("streams.web").joinpath("page", name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
