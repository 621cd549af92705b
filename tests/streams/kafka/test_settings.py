import msgspec
import pytest

from streams.config.kafka import Kafka


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"brokers": "http://kafka:9092"}, "HOST:PORT"),
        ({"brokers": "kafka:9092,"}, "HOST:PORT"),
        ({"brokers": "kafka:99999"}, "HOST:PORT"),
        ({"topic": "my rewards"}, "no topic name"),
        ({"weights_topic": "rewards"}, "of their own"),
        ({"shards": 2}, 'state = "kafka"'),
        ({"tls": {"key": "key.pem"}}, "go together"),
        ({"sasl": {"username": "me", "password": "in the open"}}, "password"),
    ],
)
def test_bad_settings_name_the_cause(settings, cause):
    with pytest.raises(msgspec.ValidationError, match=cause):
        msgspec.convert({"brokers": "a:1, [::1]:2", "topic": "rewards"} | settings, Kafka)
