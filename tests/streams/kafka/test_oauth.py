"""The broker checks each token's signature, audience and expiry, and ends a session with it."""

import time
from contextlib import ExitStack, closing

import pytest
from kafka.errors import KafkaConnectionError

from deploy.local_kafka import PASSWORD, USER
from streams.config.kafka import Kafka, Sasl, Tls
from streams.config.section import Secret
from streams.errors import UsageError
from streams.kafka import clients, oauth, source
from streams.kafka.readers import confluent, reader_class
from streams.kafka.readers.base import Partition
from streams.kafka.store import KafkaStore
from streams.state.base import Checkpoint
from tests.support.receiver import HANG, Receiver
from tests.support.sasl_proxy import sasl_proxy
from tests.support.servers import wait_for

READERS = ("kafka-python", "confluent-kafka")
EXTENSIONS = {"logicalCluster": "lkc-1", "identityPoolId": "pool-2"}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setenv("SECRET", PASSWORD)
    monkeypatch.setattr(oauth, "_shared", {})
    monkeypatch.setattr(oauth, "RETRY_SECONDS", 0.0)
    monkeypatch.setattr(source, "_SURVEY_SECONDS", 0.2)
    monkeypatch.setattr(confluent, "_TOKEN_RETRY_SECONDS", 0.3)


def login(url, **more):
    keys = {"token_url": url, "client_id": USER, "client_secret": Secret(env="SECRET")}
    return Sasl(mechanism="OAUTHBEARER", **keys | more)


def settings(broker, topic="any", reader="auto", address=None, **more):
    ca = str(broker.pem.ca)
    sasl = login(broker.oauth.token_url, **{"token_ca": ca, "extensions": EXTENSIONS} | more)
    return Kafka(address or broker.sasl_address, topic, True, reader, Tls(ca), sasl)


def test_clients_outlive_their_tokens_and_an_outage_of_the_endpoint(broker, monkeypatch):
    monkeypatch.setattr(broker.oauth, "lifetime", 2)
    monkeypatch.setattr(clients, "REQUEST_SECONDS", 1.0)
    monkeypatch.setattr(clients, "CONNECT_SECONDS", 2.0)
    topic, values = broker.topic(), {reader: [] for reader in READERS}
    with ExitStack() as stack:
        sources = [source.KafkaSource(settings(broker, topic, reader)) for reader in READERS]
        for each in sources:
            stack.callback(each.close)

        def until(condition):
            def step():
                for reader, each in zip(READERS, sources, strict=True):
                    if records := each.poll(0.01):
                        values[reader] += map(int, records.values)
                return condition()

            wait_for(step)

        broker.produce(topic, [0])
        producer = stack.enter_context(closing(clients.producer(settings(broker))))
        producer.partitions_for(topic)
        until(lambda: all(values.values()))
        issued = broker.oauth.issued
        until(lambda: broker.oauth.issued >= issued + 2)
        producer.send(topic, b"1").get(30)
        until(lambda: all(own == [0, 1] for own in values.values()))

        with monkeypatch.context() as outage:
            outage.setattr(broker.oauth, "is_down", True)
            until(lambda: all("is down: HTTP 503" in (s.status.problem or "") for s in sources))
        producer.send(topic, b"2").get(30)
        until(lambda: all(own == [0, 1, 2] for own in values.values()))


def test_state_is_kept_with_one_token_for_all_clients(broker):
    issued, kafka = broker.oauth.issued, settings(broker, broker.topic())
    with closing(KafkaStore(kafka)) as store:
        assert dict(store.load()) == {}
        store.commit(Checkpoint({"key": b"value"}))
    assert [record.value for record in broker.read(kafka.state_topic)] == [b"value"]
    assert broker.oauth.issued == issued + 1


@pytest.mark.parametrize("reader", READERS)
def test_extensions_are_sent(broker, reader):
    with sasl_proxy(broker) as (address, logins):
        kafka = settings(broker, reader=reader, address=address)
        with closing(reader_class(kafka)(kafka, {Partition("any", 0): 0}, ())) as reading:
            wait_for(lambda: logins or reading.read(1, 0.01))
    assert {b"logicalCluster=lkc-1", b"identityPoolId=pool-2"} < set(logins[0].split(b"\x01"))


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"client_id": "other"}, "refused the login .HTTP 401, invalid_client"),
        ({"scope": "another-audience"}, "invalid_token.*check `scope`"),
        ({"token_ca": None}, "check `token_ca`.*certificate verify failed"),
        ({"token_ca": "missing.pem"}, r"missing\.pem"),
    ],
)
def test_a_refusal_names_the_cause(broker, wrong, cause):
    with pytest.raises(UsageError, match=cause) as refusal:
        clients.admin(settings(broker, **wrong))
    assert PASSWORD not in str(refusal.value)


def test_the_broker_checks_signatures(broker, monkeypatch):
    monkeypatch.setattr(broker.oauth, "_key", broker.pem.ca.with_suffix(".key"))
    with pytest.raises(UsageError, match="invalid_token"):
        clients.admin(settings(broker))


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (429, KafkaConnectionError),
        (HANG, KafkaConnectionError),
        ((400, {}, b'{"error": "no local-trial here"}'), UsageError),
        ((200, {}, b"<html>local-trial"), UsageError),
        ((200, {}, b'{"access_token": "local-trial\\u0001"}'), UsageError),
    ],
)
def test_a_valid_token_is_used_while_renewal_fails(monkeypatch, caplog, answer, error):
    monkeypatch.setattr(oauth, "_PATIENCE_SECONDS", 0.1)
    now = time.time()
    granted = 200, {}, b'{"access_token": "first", "expires_in": "1000"}'
    with Receiver(granted, answer=answer) as endpoint:
        tokens = oauth.Tokens(login(endpoint.url))
        for later, requests in [(0, 1), (400, 1), (600, 2)]:
            monkeypatch.setattr(time, "time", lambda later=later: now + later)
            assert tokens.token() == "first"
            assert wait_for(lambda requests=requests: len(endpoint.requests) == requests)
        monkeypatch.setattr(time, "time", lambda: now + 1000)
        if answer == HANG:
            monkeypatch.setattr(oauth, "REQUEST_SECONDS", 0.1)
        with pytest.raises(error, match=endpoint.url) as failure:
            tokens.current()
    assert PASSWORD not in f"{failure.value}{caplog.text}"
