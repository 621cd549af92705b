"""CPU time from Avro and Protobuf to detectors, beside a loop on Confluent's deserializers.

Both sides begin with the same bytes in memory and with the schema already fetched, and both read
the experiment, the arm, the status and the time. rearm also runs its policy and its incident model.
"""

import random
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext
from river.drift import ADWIN

from streams.config.fields import Fields
from streams.config.registry import Registry as RegistrySettings
from streams.config.settings import Settings
from streams.decoding.messages import Decoder
from streams.decoding.registry.records import FramedRecords
from streams.engine.engine import Engine
from streams.kafka.registry import schemas_from
from tests.support.registry import Registry, proto_class, record, records_of

EVENTS, POLL, ROUNDS = 30_000, 2_000, 3
TOPIC = "payments"
FIELDS = Fields(
    experiment="merchant", arm="route", reward="status", time="created_at", success="CHARGED"
)
TIME = {"type": "long", "logicalType": "timestamp-millis"}
AVRO = record(
    "Payment",
    id="string",
    order_id="string",
    merchant="string",
    customer_id=["null", "string"],
    amount="long",
    currency="string",
    country="string",
    card=record("Card", brand="string", bin="string", last4="string", prepaid="boolean"),
    route="string",
    attempt="int",
    status={"type": "enum", "name": "Status", "symbols": ["FAILURE", "CHARGED"]},
    error_code=["null", "string"],
    latency_ms="double",
    three_ds="boolean",
    tags={"type": "map", "values": "string"},
    created_at=TIME,
    updated_at=TIME,
)
PROTOBUF = """
syntax = "proto3";
import "google/protobuf/timestamp.proto";
message Payment {
  enum Status { FAILURE = 0; CHARGED = 1; }
  message Card { string brand = 1; string bin = 2; string last4 = 3; bool prepaid = 4; }
  string id = 1; string order_id = 2; string merchant = 3; optional string customer_id = 4;
  int64 amount = 5; string currency = 6; string country = 7; Card card = 8; string route = 9;
  int32 attempt = 10; Status status = 11; optional string error_code = 12; double latency_ms = 13;
  bool three_ds = 14; map<string, string> tags = 15;
  google.protobuf.Timestamp created_at = 16; google.protobuf.Timestamp updated_at = 17;
}
"""


def payment(rng: random.Random, number: int, spell: Callable[[datetime], Any]) -> dict[str, Any]:
    charged, when = rng.random() < 0.9, spell(datetime.fromtimestamp(1.7e9 + number / 100, UTC))
    return {
        "id": rng.randbytes(16).hex(),
        "order_id": f"order-{number}",
        "merchant": f"merchant-{rng.randrange(100)}",
        "customer_id": f"customer-{rng.randrange(10**6)}",
        "amount": rng.randrange(100_000),
        "currency": "EUR",
        "country": "DE",
        "card": {"brand": "visa", "bin": "411111", "last4": "1111", "prepaid": False},
        "route": f"gateway-{rng.randrange(10)}",
        "attempt": 1,
        "status": "CHARGED" if charged else "FAILURE",
        "error_code": None if charged else "do_not_honor",
        "latency_ms": rng.expovariate(1 / 300),
        "three_ds": rng.random() < 0.3,
        "tags": {"channel": "web", "sdk": "4.2"},
        "created_at": when,
        "updated_at": when,
    }


def with_rearm(url: str, values: list[bytes]) -> float:
    settings = Settings(fields=FIELDS)
    polls = [records_of(values[at : at + POLL]) for at in range(0, EVENTS, POLL)]
    schemas = schemas_from(RegistrySettings(url=url), settings.limits)
    decoder = Decoder(FIELDS, settings.limits)
    with closing(schemas), closing(Engine(settings)) as engine:
        schemas.resolve(FramedRecords.of(polls[0]))
        start, accepted = time.process_time(), 0
        for poll in polls:
            schemas.recall(records := FramedRecords.of(poll))
            accepted += engine.process(decoder.decode(records)[0]).accepted
        assert accepted == EVENTS
        return time.process_time() - start


def with_confluent(deserialize: Any, parts: Callable[[Any], Any], values: list[bytes]) -> float:
    context, detectors = SerializationContext(TOPIC, MessageField.VALUE), defaultdict(ADWIN)
    deserialize(values[0], context)
    start = time.process_time()
    for value in values:
        arm, reward, _ = parts(deserialize(value, context))
        detectors[arm].update(reward)
    return time.process_time() - start


def main() -> None:
    print("| Format | rearm | The peer | Ratio |\n|---|--:|--:|--:|")
    kind, conf = proto_class(PROTOBUF, "Payment"), {"subject.name.strategy.type": "TOPIC"}
    with closing(Registry()) as registry, SchemaRegistryClient({"url": registry.url}) as client:
        cases = {
            "Avro": (
                registry.avro(AVRO, TOPIC),
                lambda when: when,
                AvroDeserializer(client, conf=conf),
                lambda e: ((e["merchant"], e["route"]), e["status"] == "CHARGED", e["created_at"]),
            ),
            "Protobuf": (
                registry.protobuf(kind),
                datetime.isoformat,
                ProtobufDeserializer(kind, conf),
                lambda e: ((e.merchant, e.route), e.status == 1, e.created_at.seconds),
            ),
        }
        for name, (serialize, spell, deserialize, parts) in cases.items():
            rng = random.Random(1)
            values = [serialize(payment(rng, number, spell)) for number in range(EVENTS)]
            ours = min(with_rearm(registry.url, values) for _ in range(ROUNDS))
            theirs = min(with_confluent(deserialize, parts, values) for _ in range(ROUNDS))
            print(
                f"| {name} | {EVENTS / ours:,.0f} | {EVENTS / theirs:,.0f} | {theirs / ours:.1f} |"
            )


if __name__ == "__main__":
    main()
