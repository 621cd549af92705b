import socket

import httpx
import pytest

from streams.config.loading import load_settings
from streams.config.settings import Settings, host_and_port
from streams.daemon.daemon import Daemon
from streams.errors import UsageError
from streams.web import connection
from streams.web.server import WebServer
from tests.support.served import rewards


def connect(served):
    return socket.create_connection(host_and_port(served.address), timeout=60)


def test_it_listens_on_loopback_by_default():
    assert host_and_port(Settings().listen) == ("127.0.0.1", 9788)


@pytest.mark.parametrize(
    "address", ["9788", ":9788", "localhost", "a:70000", "http://a:1", "::1:9788", "a:-1", "a b:1"]
)
def test_a_bad_address_is_found_in_the_settings(address):
    with pytest.raises(UsageError, match="`listen` must be HOST:PORT"):
        load_settings(overrides={"listen": address})


def test_an_ipv6_address_goes_in_brackets():
    assert host_and_port("[::1]:80") == ("::1", 80)


def test_a_taken_port_is_a_usage_error(serve):
    taken = serve(shards=0).address
    with pytest.raises(UsageError, match=f"cannot listen on {taken}: address already in use"):
        WebServer(Daemon(Settings(listen=taken))).start()


def test_the_port_is_free_again_after_closing(serve):
    first = serve(shards=0)
    assert first.http.get("/healthz").is_success
    first.web.close()
    second = WebServer(Daemon(Settings(listen=first.address)))
    second.start()
    try:
        assert httpx.get(f"{second.url}/healthz", trust_env=False).is_success
    finally:
        second.close()


def test_nothing_is_called_unknown_until_the_state_is_restored(serve):
    served = serve(shards=0)
    assert served.http.get("/healthz").json() == {"status": "ok"}
    assert served.http.get("/metrics").is_success
    assert served.http.get("/readyz").status_code == 503
    for path in ("", "/x", "/x/decision"):
        answer = served.http.get(f"/v1/experiments{path}")
        assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")
    served.start_shard()
    assert served.http.get("/readyz").is_success
    assert served.decide("x").status_code == 404


def test_a_stuck_shard_fails_the_health_check(serve, monkeypatch):
    served = serve()
    monkeypatch.setattr("streams.daemon.daemon._STALLED_SECONDS", -60)
    answer = served.http.get("/healthz")
    assert answer.status_code == 503
    assert "no progress" in answer.json()["error"]


@pytest.mark.parametrize(
    ("method", "path", "status", "words"),
    [
        ("GET", "/v2", 404, "no such route"),
        ("POST", "/v1/experiments", 405, "method"),
        ("GET", "/v1/experiments/x", 404, "no experiment 'x'"),
        ("GET", "/v1/experiments/%ff/decision", 400, "UTF-8"),
        ("GET", "/v1/experiments/default/decision?arms=a", 400, "unknown parameter 'arms'"),
        ("GET", "/v1/experiments/default/decision?arm=z", 400, "no arm 'z'"),
        ("GET", "/v1/experiments/default/decision?arm=", 400, "no arm ''"),
        ("GET", "/v1/experiments?limit=many", 400, "limit"),
        ("GET", "/v1/experiments?offset=-1", 400, "offset"),
        ("GET", "/v1/experiments?limit=1&limit=2", 400, "only once"),
    ],
)
def test_a_bad_request_is_told_why(serve, method, path, status, words):
    served = serve()
    served.feed(rewards("a", [1]))
    answer = served.http.request(method, path)
    assert answer.status_code == status
    assert words in answer.json()["error"]


def test_a_request_may_be_large_but_not_endless(serve):
    served = serve(shards=0)
    for _ in range(3):  # the limit is for each request, not for the connection
        assert served.http.get("/healthz", headers={"x": "a" * 60_000}).is_success
    answer = served.http.get("/healthz", headers={"x": "a" * 2_000_000})
    assert answer.status_code == 413
    assert "65,000 bytes" in answer.json()["error"]
    assert served.http.get("/healthz").is_success


@pytest.mark.parametrize("name", ["a b", "größe"])
def test_a_name_that_is_not_encoded_is_told_so(serve, name):
    with connect(serve(shards=0)) as client:
        client.sendall(f"GET /v1/experiments/{name} HTTP/1.1\r\n\r\n".encode())
        answer = client.makefile().read()
    assert answer.startswith("HTTP/1.1 400")
    assert answer.endswith('percent-encoded?"}')


@pytest.mark.parametrize("sent", [b"", b"GET /healthz HTTP/1.1\r\nhost: "])
def test_a_request_that_never_ends_is_dropped(serve, monkeypatch, sent):
    monkeypatch.setattr(connection, "REQUEST_SECONDS", 0.1)
    with connect(serve(shards=0)) as client:
        client.sendall(sent)
        assert client.recv(1) == b""
