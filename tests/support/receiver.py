"""An HTTP server on loopback that records what is posted to it, and can hang or fail."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

HANG = "hang"


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes
    status: int | str
    time: float
    client: tuple

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """Answers with each of `script` in turn, then with `answer`.

    An answer is a status, a status and headers, those and a body, or HANG. With an SSL context
    in `tls` it speaks HTTPS.
    """

    def __init__(self, *script, answer=200, port=0, tls=None):
        self.script = list(script)
        self.answer = answer
        self.requests = []
        self.closed = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", port), _Handler)
        self._server.receiver = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def accepted(self):
        """Return the bodies that were answered with 200."""
        return [request.json for request in self.requests if request.status == 200]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        receiver = self.server.receiver
        if receiver.closed.is_set():
            self.close_connection = True
            return
        body = self.rfile.read(size := int(self.headers["content-length"]))
        if len(body) < size:  # the sender was killed after its headers
            self.close_connection = True
            return
        answer = receiver.script.pop(0) if receiver.script else receiver.answer
        status, headers, *text = answer if isinstance(answer, tuple) else (answer, {})
        reply = b"".join(text)
        seen = {name.lower(): value for name, value in self.headers.items()}
        receiver.requests.append(
            Request(self.path, seen, body, status, time.time(), self.client_address)
        )
        if status == HANG:
            receiver.closed.wait()
            self.close_connection = True
            return
        self.send_response(status)
        for name, value in {"content-length": str(len(reply)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass
