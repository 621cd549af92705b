"""The base of the senders that post JSON."""

import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from itertools import islice
from urllib.parse import unquote

import httpx

from streams.config.hooks import HttpHook, is_http_url, revealed
from streams.errors import UsageError
from streams.hooks.senders.base import DeliveryError, Sender
from streams.hooks.senders.redaction import redacted
from streams.hooks.status import Failure
from streams.tls import without_strict_profile

_ANSWER_CHUNKS = 3
_ANSWER_BYTES = 4096
_PUBLIC_HEADERS = (
    "accept",
    "accept-encoding",
    "connection",
    "content-length",
    "content-type",
    "host",
    "user-agent",
)


class HttpSender(Sender):
    def __init__(self, hook: HttpHook) -> None:
        url = revealed(hook.url)
        if not is_http_url(url):
            raise UsageError("the secret in `url` is not an http or https URL")
        headers = httpx.Headers({"content-type": "application/json", "user-agent": "rearm"})
        headers["accept-encoding"] = "identity"
        for name, source in hook.headers.items():
            value = revealed(source).strip()
            if not (value.isascii() and value.isprintable()):
                raise UsageError(f"the header {name} must be one line of ASCII")
            headers[name] = value
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL:
            raise UsageError("`url` has an invalid host") from None
        self._timeout = hook.timeout_seconds
        tls = without_strict_profile(httpx.create_ssl_context())
        self._client = httpx.Client(headers=headers, timeout=self._timeout, verify=tls)

    def _post(self, url: httpx.URL, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        try:
            with self._client.stream("POST", url, content=body, headers=headers) as answer:
                # A short answer is read whole, so the connection is reused. A long one is cut off.
                text = b""
                with suppress(httpx.TransportError):
                    for chunk in islice(answer.iter_raw(), _ANSWER_CHUNKS):
                        text += chunk
                if not answer.is_success:
                    raise _error(answer, text[:_ANSWER_BYTES].decode(errors="replace"))
        except httpx.TimeoutException:
            raise DeliveryError(Failure.TIMEOUT, f"no answer in {self._timeout:g} s") from None
        except httpx.NetworkError as error:
            raise DeliveryError(Failure.UNREACHABLE, f"the connection failed: {error}") from None
        except httpx.TransportError as error:  # its text may quote the request
            raise DeliveryError(Failure.UNREACHABLE, type(error).__name__) from None

    def close(self) -> None:
        self._client.close()


def _error(answer: httpx.Response, text: str) -> DeliveryError:
    wait = _seconds(answer.headers.get("retry-after", ""))
    error = DeliveryError.from_status(answer.status_code, wait)
    request = answer.request
    url = str(request.url).partition("://")[2]
    values = [value for name, value in request.headers.items() if name not in _PUBLIC_HEADERS]
    error.answer = redacted(text, [url, unquote(url), *values])
    return error


def _seconds(retry_after: str) -> float:
    """Read a Retry-After header, which is either seconds or a date."""
    try:
        if retry_after.isdigit():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0
