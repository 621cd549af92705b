"""Limits on what a client may send, which uvicorn's quick parser leaves open."""

import asyncio
from http import HTTPStatus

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


class LimitedConnection(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._received = 0  # of the request under way
        self._timeout: asyncio.TimerHandle | None = None
        self._start_timeout()

    def data_received(self, data: bytes) -> None:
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

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._received = 0
        self._stop_timeout()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_timeout()

    def _start_timeout(self) -> None:
        self._timeout = self._timeout or self.loop.call_later(REQUEST_SECONDS, self.transport.close)

    def _stop_timeout(self) -> None:
        if self._timeout:
            self._timeout.cancel()
            self._timeout = None
