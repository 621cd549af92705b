import base64
import logging
import ssl
import time
from contextlib import closing
from email.utils import formatdate

import msgspec
import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from deploy.local_kafka import PemFiles
from streams.config.hooks import WebhookHook
from streams.errors import UsageError
from streams.hooks.senders.base import DeliveryError
from streams.hooks.senders.webhook import WebhookSender
from tests.support.outbox import AWKWARD, Shard, opened
from tests.support.receiver import Receiver

OLD, NEW, OTHER = (f"whsec_{base64.b64encode(bytes([n]) * 32).decode()}" for n in range(3))


def test_the_body_is_the_event_signed_with_every_key(tmp_path, monkeypatch):
    (tmp_path / "keys").write_text(f"{OLD}\n{NEW}\n")
    monkeypatch.setenv("TOKEN", "Bearer abc")
    event = opened(arm=AWKWARD)
    with Receiver() as receiver:
        hook = {"type": "webhook", "url": receiver.url, "secret": {"file": str(tmp_path / "keys")}}
        with Shard({"main": hook | {"headers": {"Authorization": {"env": "TOKEN"}}}}) as shard:
            shard.send(event)
            shard.drain()
    (request,) = receiver.requests
    for key in (OLD, NEW):
        assert Webhook(key).verify(request.body, request.headers)["arms"] == [AWKWARD]
    with pytest.raises(WebhookVerificationError):
        Webhook(OTHER).verify(request.body, request.headers)
    assert request.body == msgspec.json.encode(event)
    assert request.headers["authorization"] == "Bearer abc"


def test_https_trusts_an_authority_made_with_openssl(tmp_path, monkeypatch, strict_python):
    pem = PemFiles.within(tmp_path)
    pem.create()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem.certificate, pem.key)
    with Receiver(tls=tls) as receiver:
        hook = WebhookHook(url=receiver.url)
        with closing(WebhookSender(hook)) as sender, pytest.raises(DeliveryError, match="verify"):
            sender.send([opened()])
        monkeypatch.setenv("SSL_CERT_FILE", str(pem.ca))
        with closing(WebhookSender(hook)) as sender:
            sender.send([opened()])
    assert len(receiver.accepted()) == 1


def test_a_burst_shares_a_connection_and_an_unfinished_answer_counts():
    with (
        Receiver(200, 200, (200, {"content-length": "9"})) as receiver,
        Shard({"main": {"type": "webhook", "url": receiver.url, "timeout_seconds": 2}}) as shard,
    ):
        shard.send(opened("i1"), opened("i2"), opened("i3"))
        assert shard.drain().delivered == len(receiver.requests) == 3
    assert len({request.client for request in receiver.requests}) == 1


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_heeded(as_date):
    until = int(time.time()) + 2
    header = {"retry-after": formatdate(until, usegmt=True) if as_date else "1"}
    with (
        Receiver((429, header), (503, {"retry-after": "soon"})) as receiver,
        Shard({"main": {"type": "webhook", "url": receiver.url}}) as shard,
    ):
        shard.send(opened())
        shard.drain()
    first, second, _ = receiver.requests
    assert second.time >= (until if as_date else first.time + 1)


def test_a_secret_url_stays_out_of_logs_and_state(monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, logger="streams")
    with Receiver(500, 400) as receiver:
        monkeypatch.setenv("URL", f"{receiver.url}/hunter2?key=hunter2")
        with Shard({"main": {"type": "webhook", "url": {"env": "URL"}}}) as shard:
            shard.send(opened())
            shard.drain()
    assert receiver.requests[0].path == "/hunter2?key=hunter2"
    assert "HTTP 500" in caplog.text and "hunter2" not in caplog.text + str(shard.records)


@pytest.mark.parametrize(
    ("keys", "value", "complaint"),
    [
        ({"secret": {"env": "VALUE"}}, "", r"hook 'main': the secret in \$VALUE is empty"),
        ({"secret": {"env": "VALUE"}}, "hunter2", "at least 24 bytes in base64"),
        ({"url": {"env": "VALUE"}}, "hunter2", "not an http or https URL"),
        ({"headers": {"Token": {"env": "VALUE"}}}, "hunter2\nmore", "one line of ASCII"),
    ],
)
def test_bad_secrets_are_refused_at_the_start_and_not_quoted(keys, value, complaint, monkeypatch):
    monkeypatch.setenv("VALUE", value)
    with Receiver() as receiver, pytest.raises(UsageError, match=complaint) as caught:
        Shard({"main": {"type": "webhook", "url": receiver.url} | keys})
    assert "hunter2" not in str(caught.value)
