"""Who may use the routes."""

import base64
import hashlib
import hmac

from starlette.exceptions import HTTPException
from starlette.requests import Request

# Offering Basic makes a browser ask for the token, as a password.
_CHALLENGE = {"www-authenticate": 'Basic realm="rearm", charset="UTF-8", Bearer realm="rearm"'}


class Guard:
    def __init__(self, token: str | None) -> None:
        self._digest = None if token is None else _digest(token.encode())

    def admit(self, request: Request) -> None:
        if self._digest and not hmac.compare_digest(self._digest, _digest(_offered(request))):
            raise HTTPException(
                401, "this route needs the token: send `Authorization: Bearer TOKEN`", _CHALLENGE
            )
        # Only browsers send `Origin`, and they would add a remembered password for any site.
        if request.method not in ("GET", "HEAD") and "origin" in request.headers:
            raise HTTPException(403, "a web page may not change anything")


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
