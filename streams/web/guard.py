"""Who may use the routes."""

import base64
import hashlib
import hmac
from collections.abc import Callable

from starlette.exceptions import HTTPException
from starlette.requests import Request

# Offering Basic makes a browser ask for the token, as a password.
_CHALLENGE = {"www-authenticate": 'Basic realm="rearm", charset="UTF-8", Bearer realm="rearm"'}


class Guard:
    def __init__(self, token: Callable[[], str | None]) -> None:
        self._token = token  # a reload may change it
        self.is_local = False  # the server listens on loopback alone

    def admit(self, request: Request) -> None:
        token = self._token()
        if token and not hmac.compare_digest(_digest(token.encode()), _digest(_offered(request))):
            raise HTTPException(
                401, "this route needs the token: send `Authorization: Bearer TOKEN`", _CHALLENGE
            )
        request.state.trusted = bool(token or self.is_local)
        if request.method in ("GET", "HEAD"):
            return
        # Only browsers send `Origin`, and they would add a remembered password for any site.
        if "origin" in request.headers:
            raise HTTPException(403, "a web page may not change anything")
        if not request.state.trusted:
            raise HTTPException(
                403,
                "this daemon listens beyond loopback and has no token, so nothing may be changed "
                "over HTTP; start it with REARM_TOKEN, or set `token` in its file and send SIGHUP",
            )


def _digest(token: bytes) -> bytes:
    """Comparing digests does not even give away the token's length."""
    return hashlib.sha256(token).digest()


def _offered(request: Request) -> bytes:
    scheme, _, value = request.headers.get("authorization", "").encode("latin-1").partition(b" ")
    if scheme.lower() == b"bearer":
        return value.strip()
    if scheme.lower() == b"basic":
        try:
            return base64.b64decode(value).partition(b":")[2]
        except ValueError:
            pass
    return b""
