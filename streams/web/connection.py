"""Limits that uvicorn does not set: on a request's size and time, and on open connections."""

import asyncio
import time
from collections import OrderedDict
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

import msgspec
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from streams.web.endpoint import JSON, Problem

REQUEST_BYTES = 65_000  # the line, the headers and any body
REQUEST_SECONDS = 30.0


def _refusal(status: HTTPStatus, reason: str) -> bytes:
    body = msgspec.json.encode(Problem(reason))
    return (
        f"HTTP/1.1 {status.value} {status.phrase}\r\ncontent-type: {JSON}\r\n"
        f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
    ).encode() + body


_TOO_LARGE = _refusal(HTTPStatus(413), f"a request must be under {REQUEST_BYTES:,} bytes")
_MALFORMED = _refusal(HTTPStatus(400), "this is not valid HTTP; are the names percent-encoded?")


@dataclass
class ConnectionPool:
    """One server's connections, for its event loop."""

    limit: int
    draining: bool = False  # every answer now tells its client to close the connection
    # When each was opened or last sent a request, the longest idle first.
    used_at: OrderedDict["LimitedConnection", float] = field(default_factory=OrderedDict)

    async def drain(self, seconds: float) -> None:
        """Wait, at most this long, until the connections used in as long a time have closed.

        Closing one from this side could cross with its client's next request, which would fail.
        """
        self.draining = True
        now = time.monotonic()
        busy = [connection for connection, used in self.used_at.items() if used > now - seconds]
        while time.monotonic() < now + seconds and any(c in self.used_at for c in busy):
            await asyncio.sleep(0.02)


class LimitedConnection(HttpToolsProtocol):
    def __init__(self, pool: ConnectionPool, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._pool = pool

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._received = 0  # of the request under way
        self._timeout: asyncio.TimerHandle | None = None
        self._start_timeout()
        # Turning the newcomer away instead would let idle clients lock out the health checks.
        self._pool.used_at[self] = time.monotonic()
        if len(self._pool.used_at) > self._pool.limit:
            longest_idle, _ = self._pool.used_at.popitem(last=False)
            longest_idle.transport.abort()

    def data_received(self, data: bytes | memoryview) -> None:
        while data and self._received < REQUEST_BYTES and not self.transport.is_closing():
            room = REQUEST_BYTES - self._received
            piece, data = data[:room], data[room:]
            self._received += len(piece)
            super().data_received(piece)
            if self._received >= REQUEST_BYTES and not self.transport.is_closing():
                # Closing with data unread would reset the connection, and lose this answer.
                self.transport.write(_TOO_LARGE)
                self.transport.write_eof()
        if self._received:
            self._start_timeout()

    def send_400_response(self, msg: str) -> None:
        self.transport.write(_MALFORMED)
        self.transport.close()

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self._pool.used_at[self] = time.monotonic()
        self._pool.used_at.move_to_end(self)
        if self._pool.draining and self.cycle:
            self.cycle.keep_alive = False

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._received = 0
        self._stop_timeout()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._pool.used_at.pop(self, None)
        self._stop_timeout()

    def _start_timeout(self) -> None:
        self._timeout = self._timeout or self.loop.call_later(REQUEST_SECONDS, self.transport.close)

    def _stop_timeout(self) -> None:
        if self._timeout:
            self._timeout.cancel()
            self._timeout = None
