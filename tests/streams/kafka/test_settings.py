import msgspec
import pytest

from streams.cli.options import settings_from
from streams.cli.run import run
from streams.config.kafka import Kafka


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
