import msgspec
import pytest

from streams.cli.options import settings_from
from streams.cli.run import run
from streams.config.kafka import Kafka

OAUTH = {
    "mechanism": "OAUTHBEARER",
    "token_url": "https://idp/token",
    "client_id": "me",
    "client_secret": {"env": "SECRET"},
}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"brokers": "http://kafka:9092"}, "HOST:PORT"),
        ({"brokers": "kafka:9092,"}, "HOST:PORT"),
        ({"brokers": "kafka:99999"}, "HOST:PORT"),
        ({"topic": "my rewards"}, "no topic name"),
        ({"weights_topic": "rewards"}, "of their own"),
        ({"topic": []}, "length >= 1"),
        ({"topic": "a,"}, "no topic name"),
        ({"topic": ["a", "b"], "weights_topic": "b"}, "of their own"),
        ({"topic": ["b", "a"], "state": "kafka"}, 'needs `group`.*"rearm-a" or "rearm-b"'),
        ({"shards": 2}, 'state = "kafka"'),
        ({"tls": {"key": "key.pem"}}, "go together"),
        ({"sasl": {"username": "me", "password": "in the open"}}, "password"),
        ({"sasl": {"username": "me"}}, "needs `password`"),
        ({"sasl": {"mechanism": "OAUTHBEARER"}}, "needs `token_url` and `client_id`"),
        ({"sasl": OAUTH | {"mechanism": "PLAIN"}}, "`token_url` does not go with"),
        ({"sasl": OAUTH | {"token_url": "https://me:secret@idp/token"}}, "no password in it"),
        ({"sasl": OAUTH | {"extensions": {"pool-id": "1"}}}, "use letters"),
        ({"sasl": OAUTH | {"extensions": {"pool": "1\x01"}}}, "one line of ASCII"),
        ({"sasl": {"mechanism": "AWS_MSK_IAM"}}, "needs TLS"),
        (
            {"sasl": {"mechanism": "AWS_MSK_IAM"}, "tls": {}, "reader": "confluent-kafka"},
            "`reader`",
        ),
    ],
)
def test_bad_settings_name_the_cause(settings, cause):
    with pytest.raises(msgspec.ValidationError, match=cause):
        msgspec.convert({"brokers": "a:1, [::1]:2", "topic": "rewards"} | settings, Kafka)


@pytest.mark.parametrize(
    ("flags", "variable"), [(["--topic", "b", "--topic", "a", "--topic", "b"], "c"), ([], "b, a")]
)
def test_several_topics_come_from_flags_or_the_variable(monkeypatch, flags, variable):
    monkeypatch.setenv("REARM_TOPIC", variable)
    parsed = run.make_context("run", ["--kafka", "a:1", *flags]).params
    assert settings_from(parsed).kafka.topics == ["a", "b"]
