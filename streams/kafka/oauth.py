"""Access tokens by OAuth's client credentials grant (RFC 6749, section 4.4)."""

import logging
import re
import ssl
import threading
import time
from concurrent.futures import Future, wait
from typing import Annotated, NamedTuple
from urllib.parse import quote

import httpx
import msgspec
from kafka.errors import KafkaConnectionError, SaslAuthenticationFailedError
from kafka.net.sasl import register_sasl_mechanism
from kafka.net.sasl.oauth import AbstractTokenProvider, SaslMechanismOAuth

from streams.config.kafka import Sasl
from streams.errors import UsageError
from streams.kafka.background import in_background
from streams.tls import without_strict_profile

log = logging.getLogger(__name__)

REQUEST_SECONDS = 5.0
RETRY_SECONDS = 1.0
_PATIENCE_SECONDS = 1.0  # how long a login waits for a new token while the old one still works
# Shares of a token's lifetime. The last twentieth is left unused, as clocks differ.
_RENEW_AFTER, _USE_UNTIL = 0.5, 0.95


class Token(NamedTuple):
    value: str
    renew_at: float  # epoch seconds
    expires_at: float

    def __repr__(self) -> str:
        return "Token(...)"


class _Grant(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"^[!-~]+\Z")]
    expires_in: Annotated[float, msgspec.Meta(gt=0, le=1e9)] = 60.0


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """Holds one login's token for any thread, and renews it when it is asked for."""

    def __init__(self, sasl: Sasl) -> None:
        self._sasl = sasl
        self._endpoint = f"the token endpoint {sasl.token_url}"
        self._token = Token("", 0.0, 0.0)
        self._lock = threading.Lock()
        self._request: Future[None] | None = None
        self._retry_at = 0.0

    def current(self) -> Token:
        """Without a valid one, raise `UsageError` if refused, or `KafkaConnectionError`."""
        if time.time() < self._token.renew_at:
            return self._token
        with self._lock:
            if not self._request or (self._request.done() and time.monotonic() >= self._retry_at):
                self._request = in_background(self._renew)
            request = self._request
        is_valid = time.time() < self._token.expires_at
        wait([request], _PATIENCE_SECONDS if is_valid else REQUEST_SECONDS)
        if time.time() < self._token.expires_at:
            return self._token
        failure = request.exception() if request.done() else None
        if isinstance(failure, UsageError):
            raise UsageError(str(failure))
        raise KafkaConnectionError(f"{self._endpoint} is down: {failure or 'no answer in time'}")

    def token(self) -> str:
        """For kafka-python's network thread, which retries only after errors of its own."""
        try:
            return self.current().value
        except UsageError as error:
            raise KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._sasl.extensions

    def _renew(self) -> None:
        asked_at = time.time()
        try:
            grant = self._grant(self._post())
        except (UsageError, httpx.HTTPError) as error:
            self._retry_at = time.monotonic() + RETRY_SECONDS
            if time.time() < self._token.expires_at:
                log.warning("cannot renew the token, which is still valid: %s", error)
            raise
        ends = (asked_at + share * grant.expires_in for share in (_RENEW_AFTER, _USE_UNTIL))
        self._token = Token(grant.access_token, *ends)

    def _post(self) -> httpx.Response:
        sasl = self._sasl
        assert sasl.token_url and sasl.client_id and sasl.client_secret
        try:
            tls = without_strict_profile(ssl.create_default_context(cafile=sasl.token_ca))
        except OSError as error:
            raise UsageError(f"cannot load `token_ca` ({sasl.token_ca}): {error}") from None
        # The secret is read each time, so that a file can be replaced without a restart.
        login = quote(sasl.client_id, safe=""), quote(sasl.client_secret.reveal(), safe="")
        form = {"grant_type": "client_credentials", **({"scope": sasl.scope} if sasl.scope else {})}
        try:
            return httpx.post(
                sasl.token_url, data=form, auth=login, verify=tls, timeout=REQUEST_SECONDS
            )
        except httpx.InvalidURL:
            raise UsageError("`token_url` has an invalid host") from None
        except httpx.ConnectError as error:
            if "CERTIFICATE" not in str(error):
                raise
            problem = f"TLS with {self._endpoint} failed; check `token_ca`: {error}"
            raise UsageError(problem) from None

    def _grant(self, answer: httpx.Response) -> _Grant:
        """An answer may hold a token or repeat the secret, so only its error code is quoted."""
        status = f"HTTP {answer.status_code}"
        if answer.is_server_error or answer.status_code in (408, 429):
            raise httpx.HTTPError(status)
        if not answer.is_success:
            code = re.search(r'"error"\s*:\s*"([a-z]+_[a-z_]{1,30})"', answer.text)
            raise UsageError(
                f"{self._endpoint} refused the login ({status}{f', {code[1]}' if code else ''}); "
                "check `token_url`, `client_id`, `client_secret` and `scope` in [kafka.sasl]"
            )
        try:
            return msgspec.json.decode(answer.content, type=_Grant, strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise UsageError(f"{self._endpoint} sent no access token; check `token_url`") from None


class _Mechanism(SaslMechanismOAuth):  # type: ignore[misc]
    """The original answers a refusal, and then loses its cause when the broker hangs up."""

    def receive(self, auth_bytes: bytes) -> None:
        if auth_bytes:
            raise SaslAuthenticationFailedError(
                f"{auth_bytes.decode(errors='replace')}; check `scope`, `extensions`, and the "
                "audience and issuer that the broker expects"
            )
        super().receive(auth_bytes)


register_sasl_mechanism("OAUTHBEARER", _Mechanism, overwrite=True)
_shared: dict[bytes, Tokens] = {}


def tokens(sasl: Sasl) -> Tokens:
    """All clients of a process share one token, since providers limit how many they issue."""
    return _shared.setdefault(msgspec.json.encode(sasl), Tokens(sasl))
