"""The status page: one document, which may load nothing but this daemon's answers."""

import base64
import hashlib
from datetime import UTC, datetime
from importlib.resources import files
from string import Template
from typing import Annotated

from msgspec import Struct
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import HTMLResponse

from streams.daemon.daemon import Daemon
from streams.daemon.troubles import DaemonTrouble, troubles
from streams.web.answers import note
from streams.web.endpoint import Endpoint, NoQuery

# They are joined into one module, and only the last does anything as it loads.
_SCRIPTS = "elements wording address plot chart overview experiment incident main"


class Owner(Struct):
    shard: int
    url: str


class Status(Struct):
    """This instance, as opposed to its experiments."""

    now: datetime
    source: str
    events: Annotated[int, note("Accepted by its shards so far.")]
    shards: Annotated[list[int], note("Those that it runs.")]
    owners: Annotated[list[Owner], note("Where the other shards last published weights from.")]
    standby: bool
    troubles: list[DaemonTrouble]


def endpoints(daemon: Daemon) -> list[Endpoint]:
    style, script = _read("page.css"), "\n".join(_read(f"{n}.js") for n in _SCRIPTS.split())
    page = Template(_read("page.html")).substitute(style=style, script=script)
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    )

    async def status_page(request: Request, query: None) -> HTMLResponse:
        return HTMLResponse(page, headers={"content-security-policy": policy})

    def get_status(request: Request, query: NoQuery) -> Status:
        settings, shards = daemon.settings, daemon.shards
        topics = ", ".join(settings.kafka.topics) if settings.kafka else ""
        return Status(
            now=datetime.now(UTC),
            source=f"the file {settings.follow}"
            if settings.follow
            else topics and f"the topic {topics}",
            events=sum(shard.tally.events for shard in shards),
            shards=[shard.number for shard in shards],
            owners=[Owner(*each) for each in sorted(daemon.other_owners().items())],
            standby=not shards and not daemon.restoring(),
            # A rejected event may hold personal data, which is not for anyone who reaches the port.
            troubles=[
                each if request.state.trusted else replace(each, sample=None)
                for each in troubles(daemon)
            ],
        )

    return [
        Endpoint("/", "The status page.", status_page, media_type="text/html", query=None),
        Endpoint("/v1/status", "Say what is wrong with the daemon itself.", get_status, Status),
    ]


def _read(name: str) -> str:
    return files("streams.web").joinpath("page", name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
