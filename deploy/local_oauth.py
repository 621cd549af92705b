"""A small OAuth server on loopback, for trials and tests of a broker that checks signed tokens."""

import base64
import json
import math
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs

AUDIENCE, ISSUER = "kafka", "local-oauth"


class LocalOAuth:
    """Issues RS256 tokens to one client at `token_url`, and serves its public key at `keys_url`."""

    def __init__(self, host: str, ports: list[int], client: str, secret: str) -> None:
        self.token_url = f"https://{host}:{ports[0]}/token"
        self.keys_url = f"http://{host}:{ports[1]}/keys"
        self.lifetime = 3600  # of a token, in seconds
        self.is_down = False  # the token endpoint then answers 503
        self.issued = 0
        self._addresses = [(host, port) for port in ports]
        self._client = client
        self._authorization = "Basic " + base64.b64encode(f"{client}:{secret}".encode()).decode()
        self._servers: list[ThreadingHTTPServer] = []

    def start(self, certificate: Path, key: Path) -> None:
        """`key` is an RSA key, which serves both for TLS and for signing."""
        self._key, owner = key, self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self.answer(200, owner._keys())

            def do_POST(self) -> None:
                form = parse_qs(self.rfile.read(int(self.headers["content-length"])).decode())
                self.answer(*owner._grant(self.headers["authorization"], form))

            def answer(self, status: int, body: object) -> None:
                self.send_response(status)
                self.send_header("content-type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            def log_message(self, *_: object) -> None:
                pass

        self._servers = [ThreadingHTTPServer(address, Handler) for address in self._addresses]
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        self._servers[0].socket = tls.wrap_socket(self._servers[0].socket, server_side=True)
        for server in self._servers:
            threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()

    def stop(self) -> None:
        while self._servers:
            server = self._servers.pop()
            server.shutdown()
            server.server_close()

    def _grant(self, authorization: str, form: dict[str, list[str]]) -> tuple[int, object]:
        if self.is_down:
            return 503, {}
        if authorization != self._authorization:
            return 401, {"error": "invalid_client"}
        if form.get("grant_type") != ["client_credentials"]:
            return 400, {"error": "unsupported_grant_type"}
        claims = {
            "iss": ISSUER,
            "sub": self._client,
            "aud": form.get("scope", [AUDIENCE]),  # so the broker refuses any other scope
            "iat": int(time.time()),
            "exp": math.ceil(time.time() + self.lifetime),
        }
        parts = {"alg": "RS256", "kid": "1"}, claims
        signed = ".".join(_base64(json.dumps(part).encode()) for part in parts)
        signature = _openssl("dgst", "-sha256", "-sign", self._key, given=signed.encode())
        self.issued += 1
        token = f"{signed}.{_base64(signature)}"
        return 200, {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime}

    def _keys(self) -> object:
        printed = _openssl("rsa", "-in", self._key, "-noout", "-modulus").decode()
        modulus = _base64(bytes.fromhex(printed.removeprefix("Modulus=")))
        return {"keys": [{"kty": "RSA", "kid": "1", "use": "sig", "n": modulus, "e": "AQAB"}]}


def _base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _openssl(*arguments: str | Path, given: bytes = b"") -> bytes:
    return subprocess.check_output(["openssl", *arguments], input=given)
