import msgspec
import pytest

from streams.config.hooks import Hook

URL = "https://example.com"


@pytest.mark.parametrize(
    ("section", "complaint"),
    [
        ({"url": URL}, "missing required field `type`"),
        ({"type": "slack"}, "Invalid value 'slack'"),
        ({"type": "webhook", "url": "example.com"}, "`url` must look like"),
        ({"type": "webhook", "url": "http://example.com:port"}, "`url` must look like"),
        ({"type": "webhook", "url": URL, "secret": "whsec_abc"}, r"\$.secret"),
        ({"type": "webhook", "url": URL, "events": ["incident"]}, r"\$.events"),
        ({"type": "webhook", "url": URL, "topic": "a"}, "unknown field `topic`"),
        ({"type": "alertmanager", "url": URL, "events": ["incident.opened"]}, "never end"),
        ({"type": "alertmanager", "url": URL, "events": ["incident.updated"]}, "never end"),
        ({"type": "alertmanager", "url": URL, "labels": {"incident": "a"}}, "identifies"),
        ({"type": "alertmanager", "url": URL, "labels": {"a-b": "a"}}, r"\$.labels"),
        ({"type": "command", "command": "notify --all"}, "Expected `array`"),
        ({"type": "kafka", "topic": "two words"}, r"\$.topic"),
        ({"type": "kafka", "topic": "a", "catch_up_seconds": 5}, "gets every event"),
    ],
)
def test_a_bad_section_is_refused_with_its_cause(section, complaint):
    with pytest.raises(msgspec.ValidationError, match=complaint):
        msgspec.convert(section, Hook)
