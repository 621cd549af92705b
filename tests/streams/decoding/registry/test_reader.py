import json
from datetime import UTC, datetime

import pytest
from confluent_kafka.schema_registry import header_schema_id_serializer
from confluent_kafka.serialization import MessageField

from streams.config.limits import Limits
from streams.decoding.registry.reader import Message, whole_messages
from tests.support.registry import REAL, decode, proto_class, record, records_of, resolved

AVRO = record("Event", arm="string", reward="int")
JSON = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Event", "type": "object"}


@pytest.fixture(scope="module")
def event():
    text = 'syntax = "proto3"; message Other {} message Event { string arm = 1; int32 reward = 2; }'
    return proto_class(text, "Event")


def serializers(registry, event, **options):
    return [
        registry.avro(AVRO, **options),
        registry.protobuf(event, **options),
        registry.json(JSON, **options),
        lambda value, **_: json.dumps(value).encode(),
    ]


def test_formats_mix_in_their_order_and_each_is_named(registry, event):
    events = [{"arm": f"arm-{n}", "reward": n} for n in range(12)]
    writers = serializers(registry, event) * 3
    values = [write(each) for write, each in zip(writers, events, strict=True)]
    records = resolved(registry, [*values, None, b"\0\0", values[0][:-1], b"\0\x70abc, unknown"])

    rows, batch, rejects = decode(records)
    assert rows == [("default", each["arm"], each["reward"]) for each in events]
    assert list(batch.origin) == list(range(12))
    assert [r.reason for r in rejects] == ["empty", "malformed", "malformed", "unknown_schema"]

    messages = whole_messages(records, range(16), Limits())
    formats = ["Avro", "Protobuf", "JSON Schema", "JSON"] * 3
    assert messages[:12] == list(map(Message, formats, events))
    assert [m.format for m in messages[12:] if m.problem] == [None, None, "Avro", None]


@pytest.mark.skipif(bool(REAL), reason="only the newest registries have GUIDs")
def test_the_schema_id_may_be_in_a_header(registry, event):
    values, ids = [], []
    for write in serializers(registry, event, schema_id_serializer=header_schema_id_serializer):
        values.append(write({"arm": "a", "reward": 1}, headers=(headers := {})))
        ids.append(headers.get("__value_schema_id"))
    assert all(ids[:3])
    assert decode(resolved(registry, values, value_id=ids))[0] == [("default", "a", 1)] * 4


def test_keys_have_schemas_too(registry):
    def key(serialize, value):
        return serialize(value, field=MessageField.KEY)

    value = registry.avro(AVRO)({"arm": "a", "reward": 1})
    text = [
        key(registry.avro({"type": "string"}), "m1"),
        key(registry.json(JSON | {"type": "string"}), "m2"),
    ]
    records = resolved(registry, [value, value, b'{"arm":"a","reward":1}'], key=[*text, b"m3"])
    assert [row[0] for row in decode(records, experiment="@key")[0]] == ["m1", "m2", "m3"]

    odd = [text[1][:5] + payload for payload in (b"9" * 30, b'"\\ud800"')]
    rows, _, (reject,) = decode(resolved(registry, [value] * 2, key=odd), experiment="@key")
    assert (rows[0][0], reject.reason) == ("9" * 30, "malformed")

    nested = key(registry.avro(record("Key", merchant="long")), {"merchant": 4})
    keys = [nested, key(registry.json(JSON), {"merchant": 5}), b'{"merchant": 6}', nested[:-1]]
    records = resolved(registry, [value] * 4, key=keys)
    rows, _, (reject,) = decode(records, experiment="@key.merchant")
    assert [row[0] for row in rows] == ["4", "5", "6"]
    assert reject.detail.startswith("the key: not valid Avro")
    assert whole_messages(records, [0], Limits(), keys=True) == [Message("Avro", {"merchant": 4})]


def test_a_whole_message_has_its_times_as_datetimes(registry):
    value = {"at": datetime(2024, 3, 13, tzinfo=UTC), "note": "text"}
    schema = record("Timed", at={"type": "long", "logicalType": "timestamp-millis"}, note="string")
    records = resolved(registry, [registry.avro(schema)(value)])
    assert whole_messages(records, [0], Limits()) == [Message("Avro", value)]


def test_without_a_registry_the_reject_says_what_to_do(registry):
    records = records_of([registry.avro(AVRO)({"arm": "a", "reward": 1})])
    assert "--registry URL" in decode(records)[2][0].detail
    assert "--registry URL" in whole_messages(records, [0], Limits())[0].problem
