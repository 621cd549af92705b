"""Events that a hook could not deliver."""

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request

from streams.daemon.daemon import Daemon
from streams.hooks.outbox import Outbox
from streams.hooks.status import DeadLetter
from streams.web.endpoint import Endpoint, NoQuery

_ERRORS = {404: "There is no such hook.", 503: "This instance does not have the state."}


class HookQuery(NoQuery):
    hook: str | None = None


class DeadLetters(msgspec.Struct):
    dead_letters: list[DeadLetter]


class Resent(msgspec.Struct):
    queued: int


class Discarded(msgspec.Struct):
    deleted: int


def endpoints(daemon: Daemon) -> list[Endpoint]:
    def outboxes(hook: str | None) -> list[Outbox]:
        if daemon.restoring():
            raise HTTPException(503, "this instance is restoring the state, or does not own it")
        found = [shard.outbox for shard in daemon.shards]
        # A hook that has left the settings may still have dead letters.
        known = set(daemon.settings.hooks).union(*(outbox.status() for outbox in found))
        if hook is not None and hook not in known:
            raise HTTPException(404, f"no hook is named {hook!r}")
        return found

    def listing(request: Request, query: HookQuery) -> DeadLetters:
        lists = (outbox.dead_letters(query.hook) for outbox in outboxes(query.hook))
        return DeadLetters([letter for letters in lists for letter in letters])

    def resend(request: Request, query: HookQuery) -> Resent:
        return Resent(sum(outbox.resend(query.hook) for outbox in outboxes(query.hook)))

    def discard(request: Request, query: HookQuery) -> Discarded:
        return Discarded(sum(outbox.discard(query.hook) for outbox in outboxes(query.hook)))

    routes = (
        ("GET", "/v1/dead-letters", "List what hooks could not deliver.", listing, DeadLetters),
        ("POST", "/v1/dead-letters/resend", "Queue the dead letters again.", resend, Resent),
        ("DELETE", "/v1/dead-letters", "Delete the dead letters.", discard, Discarded),
    )
    return [
        Endpoint(path, summary, handler, answer, method=method, query=HookQuery, errors=_ERRORS)
        for method, path, summary, handler, answer in routes
    ]
