import base64
import random
import ssl
import subprocess
import sys
from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import pytest

from deploy.local_kafka import PemFiles
from streams.config.kafka import Tls
from streams.config.limits import Limits
from streams.config.loading import load_settings
from streams.config.registry import Registry as Settings
from streams.config.section import Secret
from streams.decoding.registry import protoc
from streams.decoding.registry.client import UnavailableError
from streams.decoding.registry.records import FramedRecords
from streams.decoding.registry.schemas import Schemas
from streams.errors import UsageError
from streams.kafka.registry import RegistrySource
from streams.sources.base import SourceStatus
from tests.support.registry import REAL, Registry, decode, new_name, record, records_of, resolved
from tests.support.servers import free_port, require, wait_for

EVENT = record("Event", arm="string", reward="int")
PROTO = 'syntax = "proto3"; message Event { string arm = 1; }'
BODY = b"\x02a\x02"


class Polls:
    """A source whose position is the number of polls that it has returned."""

    def __init__(self, *polls):
        self.status = SourceStatus(connected=True, caught_up=True)
        self._polls, self._read, self.produced = polls, 0, 0

    def poll(self, timeout):
        self._read += 1
        return records_of(self._polls[self._read - 1])

    def update_lag(self):
        self.status.lag_events = self.produced

    def position(self):
        return b"%d" % self._read

    def close(self):
        pass


def source_of(url, *polls, **settings):
    return closing(RegistrySource(Polls(*polls), Settings(url=url, **settings), Limits()))


def problem_of(source):
    def problem():
        assert source.poll(0.01) is None
        assert not source.status.caught_up
        return source.status.problem

    return wait_for(problem)


@pytest.fixture
def cache(registry):
    """Decodes polls through one `Schemas`, with a clock that the test sets."""
    cache = SimpleNamespace(now=0.0)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    schemas = Schemas(Settings(url=registry.url), Limits(schemas=3), tls, lambda: cache.now)

    def read(values):
        schemas.resolve(records := FramedRecords.of(records_of(values)))
        rows, _, rejects = decode(records)
        return Counter({"events": len(rows)}) + Counter(reject.reason for reject in rejects)

    cache.read = read
    yield cache
    schemas.close()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ((503, b""), "503 Service Unavailable"),
        ((429, b""), "429"),
        ((401, b"echo of a secret"), "check the login"),
        ((403, b'{"error_code": 40301}'), "rights"),
        ((404, b"<html>"), "check `url`"),
        ((404, b'{"error_code": 40403}'), "check `url`"),
        ((200, b"<html>"), "does not answer as a registry"),
        (1.0, "no answer in 0.5 s"),
    ],
)
def test_a_failing_registry_holds_the_position_back(registry, caplog, fault, cause):
    value = registry.register(EVENT) + BODY
    polls, timeout = ([b"{}"], [value, b"{}"], [value]), 0.5 if "no answer" in cause else 60
    with source_of(registry.url, *polls, timeout_seconds=timeout) as source:
        registry.fault = fault
        assert source.poll(0.01).values == [b"{}"]
        assert cause in problem_of(source)
        assert (source.position(), source.status.connected) == (b"1", False)
        assert source.status.lag_events == 2
        assert cause in caplog.text and "secret" not in caplog.text

        registry.fault = None
        assert decode(wait_for(lambda: source.poll(0.1)))[0] == [("default", "a", 1)]
        assert (source.position(), source.status.problem) == (b"2", None)

        registry.fault = fault  # a schema that is known needs no registry
        assert source.poll(0.01).values == [value]
        assert source.status.connected and source.status.caught_up


def test_a_closed_port_and_a_wrong_path_hold_it_back_too(registry):
    value = registry.register(EVENT) + BODY
    for url, cause in [
        (f"http://127.0.0.1:{free_port()}", "refused"),
        (f"{registry.url}/x", "404"),
    ]:
        with source_of(url, [value]) as source:
            assert cause in problem_of(source)
            assert source.position() == b"0"


def test_a_login_that_may_not_see_subjects_can_still_read(registry, monkeypatch):
    value, answer = registry.register(EVENT) + BODY, registry.answer

    def by_id_only(method, target, body):
        return (403, b"") if "versions" in target else answer(method, target, body)

    monkeypatch.setattr(registry, "answer", by_id_only)
    assert decode(resolved(registry, [value]))[0] == [("default", "a", 1)]


def test_the_lag_grows_while_events_are_held(registry):
    polls = Polls([registry.register(EVENT) + BODY])
    registry.fault = (503, b"")
    with closing(RegistrySource(polls, Settings(url=registry.url), Limits())) as source:
        problem_of(source)
        polls.produced = 40
        assert source.poll(0.01) is None
        assert source.status.lag_events == 41


def failing(registry, monkeypatch, part, status):
    answer = registry.answer
    monkeypatch.setattr(
        registry, "answer", lambda *asked: (status, b"") if part in asked[1] else answer(*asked)
    )


@pytest.mark.parametrize("part", ["serialized", "versions"])
@pytest.mark.parametrize("status", [429, 503])
def test_a_passing_refusal_is_waited_out_and_not_worked_around(
    registry, cache, monkeypatch, part, status
):
    value = registry.register(PROTO, "PROTOBUF") + b"\0"
    failing(registry, monkeypatch, part, status)
    for _ in range(10):
        with pytest.raises(UnavailableError, match=str(status)):
            cache.read([value])


def test_a_lasting_server_error_costs_only_the_latest_version(registry, cache, monkeypatch, caplog):
    value = registry.register(EVENT) + BODY
    failing(registry, monkeypatch, "versions", 500)
    for _ in range(5):
        with pytest.raises(UnavailableError):
            cache.read([value])
    assert cache.read([value]) == {"events": 1}
    assert "without its latest version" in caplog.text


def test_a_schema_that_crashes_protoc_is_bad_unless_all_do(registry, cache, monkeypatch):
    value, always = registry.register(PROTO, "PROTOBUF") + b"\0", True

    def run(folder, texts):
        if always or any(text != 'syntax = "proto3";' for text in texts.values()):
            raise subprocess.CalledProcessError(-6, "protoc")

    monkeypatch.setattr(protoc, "_run_protoc", run)
    with pytest.raises(UnavailableError, match="protoc"):
        cache.read([value])
    always = False
    assert cache.read([value]) == {"bad_schema": 1}


def test_random_bytes_do_not_flood_the_registry_or_hide_real_schemas(registry, cache):
    chance = random.Random(1)
    for poll in range(3):
        real = registry.register(record(f"Event{poll}", arm="string", reward="int")) + BODY
        noise = [b"\0" + chance.randbytes(20) for _ in range(3000)]
        assert cache.read([*noise, real]) == {"events": 1, "unknown_schema": 3000}
    assert len(registry.asked) < 40


def test_a_schema_that_was_lacking_is_asked_for_again_but_not_at_once(registry, cache):
    first = registry.register(record(new_name().replace("-", "_"), arm="string"))
    coming = (int.from_bytes(first) + 1).to_bytes(5) + BODY
    assert cache.read([coming]) == {"unknown_schema": 1}
    asked = len(registry.asked)
    assert cache.read([coming]) == {"unknown_schema": 1}
    assert len(registry.asked) == asked
    registry.register(EVENT | {"doc": new_name()})
    cache.now += 2
    assert cache.read([coming]) == {"events": 1}


def test_past_the_limit_schemas_are_fetched_again_and_nothing_is_lost(registry, cache, caplog):
    values = [registry.register(EVENT | {"name": f"Kind{n}"}) + BODY for n in range(5)]
    assert cache.read(values) == {"events": 5}
    registry.asked.clear()
    assert cache.read(values) == {"events": 5}
    assert sum(path.split("/")[-2] == "ids" for path, _ in registry.asked) == 2
    assert "limits.schemas" in caplog.text


@pytest.mark.skipif(bool(REAL), reason="a real registry refuses such schemas")
def test_a_schema_that_cannot_be_used_costs_only_its_events(registry):
    subject = new_name()
    good = registry.register(EVENT, subject=subject) + BODY
    values = [
        registry.register(record("Event", arm="Undefined"), subject=subject) + BODY,
        registry.register('syntax = "proto3"; message {', "PROTOBUF") + BODY,
        registry.register("<schema/>", "XSD") + BODY,
    ]
    rows, _, rejects = decode(resolved(registry, [*values, good]))
    assert len(rows) == 1
    assert [reject.reason for reject in rejects] == ["bad_schema"] * 3
    assert "Undefined" in rejects[0].detail and "protoc says" in rejects[1].detail


def test_logins_and_tls(tmp_path):
    require("openssl")
    (pem := PemFiles.within(tmp_path)).create()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem.certificate, pem.key)
    (tmp_path / "secret").write_text("s3cret\n")
    secret, trust = Secret(file=str(tmp_path / "secret")), Tls(ca=str(pem.ca))
    logins = {
        "Bearer s3cret": {"token": secret},
        f"Basic {base64.b64encode(b'me:s3cret').decode()}": {"username": "me", "password": secret},
    }
    with closing(Registry(context)) as registry:
        for header, login in logins.items():
            with source_of(registry.url, [b"\0\x70abcd"], tls=trust, **login) as source:
                wait_for(lambda: source.poll(0.1))
            assert registry.asked[-1][1] == header
        with source_of(registry.url, [b"\0\x70abcd"]) as source:
            assert "CERTIFICATE_VERIFY_FAILED" in problem_of(source)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"url": "registry:8081"}, "must be one URL"),
        ({"url": "http://me:s3cret@registry"}, "give `username` and `password`"),
        ({"url": "http://registry", "username": "me"}, "go together"),
        ({"url": "http://registry", "token": "s3cret"}, "a secret does not belong"),
        ({"url": "http://registry", "tls": {}}, "https://"),
    ],
)
def test_bad_settings_are_explained(table, words):
    with pytest.raises(UsageError, match=words) as error:
        load_settings(None, {"registry": table})
    assert "s3cret" not in str(error.value)


def test_without_the_extra_the_error_says_what_to_install():
    code = (
        "import sys; sys.modules['fastavro'] = sys.modules['google'] = None\n"
        "import streams.decoding.messages; print('JSON works')\n"
        "import streams.decoding.registry.schemas"
    )
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "JSON works" in ended.stdout
    assert 'pip install "rearm[registry]"' in ended.stderr
