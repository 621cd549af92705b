"""Events that a hook could not deliver."""

from collections.abc import Callable
from functools import partial

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request

from streams.daemon.commands import UnavailableError
from streams.daemon.daemon import Daemon
from streams.daemon.shard import Shard
from streams.hooks.outbox import Outbox
from streams.hooks.status import DeadLetter
from streams.web.endpoint import Endpoint, NoQuery

_ERRORS = {
    404: "There is no such hook.",
    503: "This instance does not have the state, or cannot save it.",
}
_COMMAND_SECONDS = 25.0


class HookQuery(NoQuery):
    hook: str | None = None


class DeadLetters(msgspec.Struct):
    dead_letters: list[DeadLetter]


class Resent(msgspec.Struct):
    queued: int


class Discarded(msgspec.Struct):
    deleted: int


def endpoints(daemon: Daemon) -> list[Endpoint]:
    def shards(hook: str | None) -> list[Shard]:
        if daemon.restoring():
            raise HTTPException(503, "this instance is restoring the state, or does not own it")
        found = daemon.shards
        # A hook that has left the settings may still have dead letters.
        known = set(daemon.settings.hooks).union(*(shard.outbox.status() for shard in found))
        if hook is not None and hook not in known:
            raise HTTPException(404, f"no hook is named {hook!r}")
        return found

    def command(action: Callable[[Outbox, str | None], int], hook: str | None) -> int:
        try:
            answers = [s.commands.submit(partial(action, s.outbox, hook)) for s in shards(hook)]
            return sum(answer.result(_COMMAND_SECONDS) for answer in answers)
        except UnavailableError as error:
            raise HTTPException(503, str(error)) from None
        except TimeoutError:
            raise HTTPException(503, "the change is not saved yet, and may still be") from None

    def listing(request: Request, query: HookQuery) -> DeadLetters:
        lists = (shard.outbox.dead_letters(query.hook) for shard in shards(query.hook))
        return DeadLetters([letter for letters in lists for letter in letters])

    def resend(request: Request, query: HookQuery) -> Resent:
        return Resent(command(Outbox.resend, query.hook))

    def discard(request: Request, query: HookQuery) -> Discarded:
        return Discarded(command(Outbox.discard, query.hook))

    routes = (
        ("GET", "/v1/dead-letters", "List what hooks could not deliver.", listing, DeadLetters),
        ("POST", "/v1/dead-letters/resend", "Queue the dead letters again.", resend, Resent),
        ("DELETE", "/v1/dead-letters", "Delete the dead letters.", discard, Discarded),
    )
    return [
        Endpoint(path, summary, handler, answer, method=method, query=HookQuery, errors=_ERRORS)
        for method, path, summary, handler, answer in routes
    ]
