import json
import random
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import SchemaReference

from streams.config.limits import Limits
from streams.decoding.registry.reader import whole_messages
from tests.support.registry import decode, new_name, record, resolved

NOON = datetime(2024, 3, 13, 12, 0, 0, 250_000, UTC)
PLAIN = record("Plain", arm="string", reward="double")
HUGE = b"\xfe" + b"\xff" * 7 + b"\x3f"  # about 2^61, as a zigzag varint


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


def array(items):
    return {"type": "array", "items": items}


def test_unions_enums_and_logical_types(registry):
    schema = record(
        "Payment",
        id=logical("string", "uuid"),
        route=["null", "string", "long"],
        status={"type": "enum", "name": "Status", "symbols": ["FAILURE", "CHARGED"]},
        amount=["null", logical("bytes", "decimal", precision=9, scale=2)],
        fee=logical("fixed", "decimal", name="Fee", size=4, precision=9, scale=3),
    )
    common = {"id": uuid.UUID(int=7), "fee": Decimal("-0.125")}
    events = [
        {"route": "a", "status": "CHARGED", "amount": Decimal("12.50"), **common},
        {"route": 7, "status": "FAILURE", "amount": Decimal("3"), **common},
        {"route": None, "status": "CHARGED", "amount": None, **common},
    ]
    records = resolved(registry, list(map(registry.avro(schema), events)))

    rows, _, rejects = decode(
        records, experiment="id", arm="route", reward="status", success="CHARGED"
    )
    assert rows == [(str(common["id"]), "a", 1), (str(common["id"]), "7", 0)]
    assert [(origin, reason) for origin, reason, _ in rejects] == [(2, "missing_arm")]
    assert list(decode(records, arm="route", reward="amount")[1].reward) == [12.5, 3]
    assert list(decode(records, arm="route", reward="fee")[1].reward) == [-0.125] * 2


def test_a_single_precision_number_is_read_as_it_was_written(registry):
    value = registry.avro(record("Score", arm="string", reward="float"))(
        {"arm": "a", "reward": 0.7}
    )
    assert decode(resolved(registry, [value]))[0] == [("default", "a", 0.7)]


def test_times_and_dates(registry):
    seconds, midnight = NOON.timestamp(), NOON.timestamp() - 43_200.25
    cases = [
        (logical("long", "timestamp-millis"), NOON, seconds),
        (logical("long", "timestamp-micros"), NOON, seconds),
        (logical("long", "timestamp-nanos"), int(seconds * 4) * 250_000_000, seconds),
        (logical("long", "local-timestamp-millis"), int(seconds * 1000), seconds),
        (logical("int", "date"), date(2024, 3, 13), midnight),
    ]
    values = [
        registry.avro(record("Timed", arm="string", reward="int", timestamp=kind))(
            {"arm": "a", "reward": 1, "timestamp": value}
        )
        for kind, value, _ in cases
    ]
    assert list(decode(resolved(registry, values))[1].time) == [case[2] for case in cases]


def test_a_time_beyond_all_calendars_is_a_bad_time(registry):
    schema = record(
        "Far", arm="string", reward="int", timestamp=logical("long", "timestamp-millis")
    )
    value = registry.avro(schema)({"arm": "a", "reward": 1, "timestamp": 2**62})
    assert [reject.reason for reject in decode(resolved(registry, [value]))[2]] == ["bad_time"]


def test_the_deepest_message_that_can_be_read_can_also_be_shown(registry):
    chain = registry.register(record("Chain", arm=["null", "Chain"]))
    values = [chain + b"\x02" * depth + b"\0" for depth in range(1, 1100, 7)]
    records = resolved(registry, values)
    assert len(decode(records)[2]) == len(values)
    messages = whole_messages(records, range(len(values)), Limits())
    assert messages[0].value == {"arm": {"arm": None}} and messages[-1].problem


def test_old_and_new_versions_are_read_by_either_name_and_with_defaults(registry):
    topic = new_name()
    old = registry.avro(record("Payment", gateway="string", reward="int", gone="string"), topic)
    new = record(
        "Payment",
        reward="double",
        route=("string", {"aliases": ["gateway"]}),
        experiment=("string", {"default": "web"}),
        trials=("int", {"default": 0}),
    )
    values = [
        old({"gateway": "a", "reward": 1, "gone": "x"}),
        registry.avro(new, topic)({"route": "b", "reward": 2.0, "experiment": "app", "trials": 3}),
    ]
    records = resolved(registry, values)
    for name in ("route", "gateway"):
        rows, batch, _ = decode(records, arm=name)
        assert rows == [("web", "a", 1), ("app", "b", 2)]
        assert list(batch.trials) == [1, 3]


def test_references_and_a_union_of_kinds_of_event(registry):
    route, payment = new_name(), new_name()
    registry.register(record("shop.Route", name="string"), subject=route)
    to_route = [SchemaReference("shop.Route", route, 1)]
    paid = record("shop.Paid", route="Route", reward="boolean")
    registry.register(paid, references=to_route, subject=payment)
    serialize = registry.avro(
        record("shop.Envelope", event=["shop.Paid", record("Refund", amount="int")]),
        references=[SchemaReference("shop.Paid", payment, 1)],
    )
    values = [
        serialize({"event": {"route": {"name": "a"}, "reward": True}}),
        serialize({"event": {"amount": 3}}),
    ]
    rows, _, rejects = decode(
        resolved(registry, values), arm="event.route.name", reward="event.reward"
    )
    assert rows == [("default", "a", 1)]
    assert [reject.origin for reject in rejects] == [1]


ITEM = record("Item", arm=["null", "string"], reward="int", note="string")
NESTED = record(
    "Nested",
    arm="string",
    reward="int",
    attributes={"type": "map", "values": ["string", {"type": "map", "values": "string"}]},
    records=["null", array(ITEM), "string"],
    payload="string",
)
NOTE = '{"route": "noted"}'
ITEMS = [{"arm": "first", "reward": 0, "note": NOTE}, {"arm": None, "reward": 1, "note": NOTE}]
MESSAGES = [
    {"attributes": {"route.name": "dotted"}, "records": ITEMS, "payload": '{"arm": "inner"}'},
    {"attributes": {"route": {"name": "deep"}}, "records": [], "payload": "no JSON"},
    {"attributes": {"route": '{"name": "text"}'}, "records": None, "payload": '{"arm": 7}'},
    {"attributes": {}, "records": json.dumps(ITEMS), "payload": json.dumps({"list": ITEMS})},
    {"attributes": {}, "records": ITEMS * 2, "payload": ""},
]


@pytest.mark.parametrize(
    ("fields", "arms"),
    [
        ({"arm": "attributes.route.name"}, "dotted deep text"),
        ({"arm": "records.0.arm"}, "first first first"),
        ({"arm": "payload.arm"}, "inner 7"),
        ({"each": "records"}, "first outer first"),
        ({"each": "records", "arm": "records.arm"}, "first first"),
        ({"each": "records", "arm": "note.route"}, "noted noted noted noted"),
        ({"each": "records", "arm": "payload.arm"}, "inner inner 7"),
        ({"each": "payload.list"}, "outer outer outer first outer"),
    ],
)
def test_places_and_lists_are_read_as_in_json(registry, fields, arms):
    messages = [{"arm": "outer", "reward": 1, **message} for message in MESSAGES]
    as_avro = list(map(registry.avro(NESTED), messages))
    as_json = [json.dumps(message).encode() for message in messages]
    results = []
    for values in (as_avro, as_json):
        rows, batch, rejects = decode(resolved(registry, values), Limits(list_length=3), **fields)
        results.append((rows, list(batch.origin), [(*r[:2], r.detail[:50]) for r in rejects]))
    assert results[0] == results[1]
    assert [arm for _, arm, _ in results[0][0]] == arms.split()


def test_a_message_that_is_a_list_needs_no_flag(registry):
    serialize = registry.avro(array(["null", ITEM]))
    rows, _, rejects = decode(resolved(registry, [serialize([*ITEMS, None]), serialize([])]))
    assert rows == [("default", "first", 0)]
    assert [detail[:7] for _, _, detail in rejects] == ["item 3:", "item 2:"]


def test_damage_costs_only_the_event(registry):
    good = registry.avro(PLAIN)({"arm": "a", "reward": 1.0})
    nulls = registry.register(record("Nulls", it=array("null"), arm="string", reward="int"))
    numbers = registry.register(record("Numbers", it=array("long")))
    chain = registry.register(record("Chain", next=["null", "Chain"]))
    money = registry.register(record("Money", reward=logical("bytes", "decimal", precision=9)))
    bad = [
        good[:-1],
        good + b"more",
        good[:5] + HUGE + b"a",
        good[:5] + b"\x01",
        good[:5] + b"\x02\xff" + good[-8:],
        nulls + HUGE,
        numbers + HUGE + b"\0" * 9,
        chain + b"\x02" * 900_000,
        money + b"\x80\x80\x40" + b"\x7f" * 2**19,
    ]
    values = [*bad, good + bytes(10**6), good, nulls + b"\0\x02b\x02"]
    rows, _, rejects = decode(resolved(registry, values))
    assert rows == [("default", "a", 1), ("default", "b", 1)]
    assert [reject.reason for reject in rejects] == ["malformed"] * len(bad) + ["too_large"]


def test_every_mutated_message_is_an_event_or_a_reject(registry):
    chance, serialize = random.Random(1), registry.avro(NESTED)
    sound = [serialize({"arm": "outer", "reward": 1, **message}) for message in MESSAGES]
    values = []
    for value in map(bytearray, sound * 600):
        value[chance.randrange(5, len(value))] = chance.randrange(256)
        values.append(bytes(value))
    _, batch, rejects = decode(resolved(registry, values), arm="attributes.route.name")
    assert sorted([*batch.origin, *(reject.origin for reject in rejects)]) == list(range(3000))
