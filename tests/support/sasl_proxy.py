"""Shows what a client sends when it logs in, also by a mechanism that Apache Kafka lacks."""

import socket
import socketserver
import ssl
import struct
import threading
from contextlib import contextmanager, suppress

from kafka.protocol.sasl import (
    SaslAuthenticateRequest,
    SaslAuthenticateResponse,
    SaslHandshakeRequest,
)


@contextmanager
def sasl_proxy(broker):
    """Yield a TLS address and the list of its logins. It accepts any, and passes on the rest."""
    tls, logins = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    tls.load_cert_chain(broker.pem.certificate, broker.pem.key)
    host, port = broker.address.split(":")

    def answer(request, upstream):
        key, version, correlation, client_id_size = struct.unpack_from(">hhih", request)
        body = request[10 + client_id_size :]
        if key == SaslHandshakeRequest.API_KEY:  # the mechanism asked for is the one on offer
            return struct.pack(">ihi", correlation, 0, 1) + body
        if key == SaslAuthenticateRequest.API_KEY:
            # From version 2 on, each header ends with a byte that counts its tags.
            logins.append(
                bytes(SaslAuthenticateRequest.decode(body[version >= 2 :], version).auth_bytes)
            )
            reply = b"{}" if logins[-1].startswith(b"{") else b""  # MSK answers with JSON
            accepted = SaslAuthenticateResponse(error_code=0, auth_bytes=reply, version=version)
            return struct.pack(">i", correlation) + bytes(version >= 2) + accepted.encode()
        _write(upstream, request)
        return _read(upstream)

    def serve(connection, *_):
        with (
            suppress(OSError),
            tls.wrap_socket(connection, server_side=True) as secure,
            secure.makefile("rwb") as client,
            socket.create_connection((host, port)) as plain,
            plain.makefile("rwb") as upstream,
        ):
            while request := _read(client):
                _write(client, answer(request, upstream))

    with socketserver.ThreadingTCPServer((host, 0), serve) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{host}:{server.server_address[1]}", logins
        finally:
            server.shutdown()


def _read(stream):
    return stream.read(int.from_bytes(stream.read(4)))


def _write(stream, frame):
    stream.write(len(frame).to_bytes(4) + frame)
    stream.flush()
