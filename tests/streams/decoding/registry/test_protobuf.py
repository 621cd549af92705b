import math

import pytest
from confluent_kafka.schema_registry import SchemaReference

from tests.support.registry import decode, new_name, proto_class, resolved

ROUTE = 'syntax = "proto3"; package shop; message Route { string name = 1; }'
PAYMENT = """
syntax = "proto3";
package shop;
import "shop/route.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";

message First { string arm = 1; bool reward = 2; }
message Payment {
  enum Status { CHARGED = 0; FAILURE = 1; }
  message Attempt { string arm = 1; bool ok = 2; }
  string arm = 1;
  bool ok = 2;
  Status status = 3;
  int32 trials = 4;
  double propensity = 5;
  int64 timestamp = 6;
  google.protobuf.Timestamp at = 7;
  google.protobuf.DoubleValue score = 8;
  optional int32 clicks = 9;
  oneof result { int32 approved = 10; string declined = 11; }
  Route route = 12;
  map<string, Route> routes = 13;
  repeated Attempt attempts = 14;
  google.protobuf.Struct extra = 15;
  google.protobuf.Duration took = 16;
  Payment earlier = 17;
  float share = 18;
  google.protobuf.FloatValue boxed = 19;
}
"""
FULL = {
    "arm": "a",
    "ok": True,
    "status": "FAILURE",
    "trials": 3,
    "propensity": 0.5,
    "timestamp": 1_710_000_000,
    "at": "2024-03-13T12:00:00.250Z",
    "score": 0.0,
    "clicks": 0,
    "approved": 0,
    "route": {"name": "nested"},
    "routes": {"eu.west": {"name": "mapped"}},
    "attempts": [{"arm": "tried"}, {"ok": True}],
    "extra": {"route": {"name": "free"}},
    "took": "1.5s",
    "earlier": {"earlier": {"arm": "oldest"}},
    "share": 0.7,
    "boxed": 0.7,
}


@pytest.fixture(scope="module")
def payment():
    return proto_class(PAYMENT, "shop.Payment", {"shop/route.proto": ROUTE})


def test_fields_of_every_kind_when_set_and_when_not(registry, payment):
    subject = new_name()
    serialize = registry.protobuf(payment, reference_subject_name_strategy=lambda *_: subject)
    records = resolved(registry, [serialize(FULL), serialize({"arm": "b"})])

    def read(**fields):
        return [row[1:] for row in decode(records, **{"reward": "ok", **fields})[0]]

    assert read() == [("a", 1), ("b", 0)]
    assert read(reward="status", success="CHARGED") == [("a", 0), ("b", 1)]
    assert read(reward="score") == read(reward="clicks") == read(reward="approved") == [("a", 0)]
    assert read(reward="result", success="approved", trials="none")[0] == ("a", 1)
    assert read(reward="took") == [("a", 1.5)]
    assert read(each="attempts") == [("tried", 0), ("a", 1), ("b", 0)]
    assert read(reward="share") == [("a", 0.7), ("b", 0)]
    assert read(reward="boxed") == [("a", 0.7)]
    places = {
        "route.name": "nested",
        "routes.eu.west.name": "mapped",
        "attempts.0.arm": "tried",
        "extra.route.name": "free",
        "earlier.earlier.arm": "oldest",
    }
    for place, arm in places.items():
        assert read(arm=place) == [(arm, 1)]

    batch = decode(records, reward="ok")[1]
    assert list(batch.trials) == [3, 1]
    assert (batch.propensity[0], batch.time[0]) == (0.5, 1_710_000_000)
    assert math.isnan(batch.propensity[1]) and math.isnan(batch.time[1])
    assert list(decode(records, reward="ok", trials="trials")[1].trials) == [3, 0]
    assert decode(records, reward="ok", time="at")[1].time[0] == 1_710_331_200.25


def test_message_indexes_and_damage(registry, payment):
    subject = new_name()
    serialize = registry.protobuf(
        payment.Attempt, reference_subject_name_strategy=lambda *_: subject
    )
    good = serialize({"arm": "inner", "ok": True})
    prefix, body = good[:5], good[8:]
    assert good[5:8] == b"\x04\x02\x00"
    bad = [
        prefix,
        prefix + b"\x02\x7e" + body,
        prefix + b"\x02\x01" + body,
        prefix + b"\xfe\xff\xff\xff\x0f" + body,
        good[:-1],
        good[:8] + b"\x0a\xff\xff\xff\xff\x07a",
    ]
    rows, _, rejects = decode(resolved(registry, [*bad, good, prefix + b"\0" + body]), reward="ok")
    assert rows == [("default", "inner", 1)]
    assert [r.reason for r in rejects] == ["malformed"] * len(bad) + ["missing_reward"]


def test_schemas_as_text_with_references_and_a_renamed_field(registry):
    subject, route = new_name(), new_name()
    registry.register(ROUTE, "PROTOBUF", subject=route)
    text = """
        syntax = "proto3"; import "route.proto"; import "confluent/type/decimal.proto";
        import "confluent/meta.proto"; import "google/type/date.proto";
        message Sale {
          shop.Route NAME = 1 [(confluent.field_meta) = { doc: "who took it" }];
          confluent.type.Decimal reward = 2;
          google.type.Date timestamp = 3;
        }
    """
    to_route = [SchemaReference("route.proto", route, 1)]
    old, new = (
        registry.register(text.replace("NAME", name), "PROTOBUF", to_route, subject)
        for name in ("gateway", "route")
    )
    body = b"\0" + b"\x0a\x03\x0a\x01a" + b"\x12\x05\x0a\x01\x7d\x18\x01"
    body += b"\x1a\x07\x08\xe8\x0f\x10\x03\x18\x0d"
    rows, batch, _ = decode(resolved(registry, [old + body, new + body]), arm="route.name")
    assert rows == [("default", "a", 12.5)] * 2
    assert list(batch.time) == [1_710_288_000] * 2
