"""How a command finds the running daemon, and asks it."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click

from streams.cli.options import config_option, setting, settings_from
from streams.errors import FatalError, UsageError
from streams.text import printable

_Command = TypeVar("_Command", bound=Callable[..., Any])

_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}
_SECONDS = 300  # a reload may have to compile a policy's kernels


def daemon_options(command: _Command) -> _Command:
    listen = setting("--listen", "listen", "Where the daemon listens.", metavar="HOST:PORT")
    return config_option(listen(command))


def ask(method: str, path: str, flags: Mapping[str, Any], **parameters: Any) -> Any:
    """Parameters that are None are left out."""
    import httpx

    ways = "in REARM_TOKEN or by --config FILE"
    try:
        address, token = _address_and_token(flags)
    except UsageError as error:
        # A mistake in the file must not keep anyone from the daemon, which runs on without it.
        if not flags["config"]:
            raise
        if not flags["listen"]:
            raise UsageError(
                f"{error}. To reach the daemon without this file, give --listen HOST:PORT, and "
                "REARM_TOKEN if it has a token"
            ) from None
        address, token = _address_and_token({**flags, "config": None})
        ways = f"in REARM_TOKEN, since {error}"
    try:
        answer = httpx.request(
            method,
            f"http://{address}{path}",
            params={key: value for key, value in parameters.items() if value is not None},
            headers={b"authorization": f"Bearer {token}".encode()} if token else {},
            timeout=httpx.Timeout(_SECONDS, connect=10),
            trust_env=False,
        )
    except httpx.TransportError as error:
        raise FatalError(f"no daemon answers at {address} ({type(error).__name__})") from None
    try:
        body = answer.json()
        problem = None if answer.is_success else body["error"]
    except (ValueError, LookupError, TypeError):
        raise FatalError(f"{address} answered {answer.status_code}, and is not rearm") from None
    if answer.status_code == 401:
        problem = f"give its token, {ways}"
    if problem:
        kind = FatalError if answer.is_server_error else UsageError
        raise kind(f"the daemon answered {answer.status_code}: {problem}")
    return body


def note_other_owners(what: str, flags: Mapping[str, Any]) -> None:
    """An instance lists only what belongs to its own shards."""
    for owner in ask("GET", "/v1/status", flags)["owners"]:
        note = f"The {what} of shard {owner['shard']} are at {owner['url']}."
        click.echo(printable(note), err=True)


def _address_and_token(flags: Mapping[str, Any]) -> tuple[str, str | None]:
    settings = settings_from(flags, only=("listen", "token"))
    host, _, port = settings.listen.rpartition(":")
    token = settings.token.reveal() if settings.token else None
    return f"{_ANY_ADDRESS.get(host, host)}:{port}", token
