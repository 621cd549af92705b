import re

import pytest
from starlette.exceptions import HTTPException
from starlette.requests import Request

from streams.errors import UsageError
from streams.web.guard import Guard
from streams.web.routes import endpoints

CONFIG = 'token = { env = "TEST_TOKEN" }'
TOKEN = "s3cret:päss"


@pytest.fixture
def served(serve, monkeypatch):
    monkeypatch.setenv("TEST_TOKEN", TOKEN)
    return serve(CONFIG)


def test_the_token_guards_all_but_the_health_routes(served):
    unguarded = set()
    for endpoint in endpoints(served.daemon, served.web.reloader):
        path = re.sub(r"{\w+}", "x", endpoint.path)
        if served.http.request(endpoint.method, path).status_code != 401:
            unguarded.add(path)
    assert unguarded == {"/healthz", "/readyz"}


def test_it_is_a_bearer_token_or_any_user_s_password(served):
    for scheme in ("Bearer", "bearer"):
        header = f"{scheme} {TOKEN}".encode()
        assert served.http.get("/metrics", headers={"authorization": header}).is_success
    assert served.http.get("/metrics", auth=("anyone", TOKEN)).is_success


@pytest.mark.parametrize(
    "header", [b"Bearer", b"Bearer s3cret", b"Bearer \xff", b"Basic !", b"Basic a", TOKEN.encode()]
)
def test_anything_else_is_refused(served, header):
    answer = served.http.get("/v1/experiments", headers={"authorization": header})
    assert answer.status_code == 401
    assert answer.headers["www-authenticate"].startswith("Basic")
    assert "token" in answer.json()["error"]


def test_a_token_that_is_not_set_stops_the_start(serve):
    with pytest.raises(UsageError, match="TEST_TOKEN"):
        serve(CONFIG)


def test_a_web_page_may_read_but_not_write():
    def request(method):
        return Request({"type": "http", "method": method, "headers": [(b"origin", b"http://x")]})

    guard = Guard(lambda: None)
    guard.is_local = True
    guard.admit(request("GET"))
    with pytest.raises(HTTPException, match="403"):
        guard.admit(request("POST"))
