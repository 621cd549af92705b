"""Limits on what a client may send, which uvicorn's quick parser leaves open."""

import asyncio

import msgspec
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from streams.web.endpoint import Problem

REQUEST_BYTES = 65_000  # the line, the headers and any body
REQUEST_SECONDS = 30.0

_BODY = msgspec.json.encode(Problem(f"a request may have up to {REQUEST_BYTES:,} bytes"))
_TOO_LARGE = (
    b"HTTP/1.1 413 Content Too Large\r\ncontent-type: application/json\r\n"
    b"content-length: %d\r\nconnection: close\r\n\r\n%s" % (len(_BODY), _BODY)
)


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
            if self._received >= REQUEST_BYTES:
                # Closing with data unread would reset the connection, and lose this answer.
                self.transport.write(_TOO_LARGE)
                self.transport.write_eof()
        if self._received:
            self._start_timeout()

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
