"""How commands find the running daemon, and ask it."""

from collections.abc import Mapping
from typing import Any

from streams.cli.options import setting, settings_from
from streams.errors import FatalError, UsageError

listen_option = setting("--listen", "listen", "Where the daemon listens.", metavar="HOST:PORT")


def ask(flags: Mapping[str, Any], method: str, path: str, **request: Any) -> Any:
    """Return the JSON of the answer. `request` has further arguments for httpx."""
    import httpx

    settings = settings_from(flags)
    try:
        answer = httpx.request(
            method,
            f"http://{settings.listen}{path}",
            headers={"authorization": f"Bearer {settings.token.reveal()}"}
            if settings.token
            else {},
            timeout=60,
            trust_env=False,
            **request,
        )
    except httpx.TransportError as error:
        raise FatalError(
            f"no daemon answers at {settings.listen} ({type(error).__name__})"
        ) from None
    if not answer.is_success:
        raise UsageError(f"the daemon answered {answer.status_code}: {answer.text.strip()[:500]}")
    return answer.json()
