"""The same payments in every format, through a real broker and the real daemon."""

import json
import random
import time
from datetime import UTC, datetime

from confluent_kafka.schema_registry import header_schema_id_serializer

from tests.support.daemon import RunningDaemon
from tests.support.receiver import Receiver
from tests.support.registry import REAL, new_name, proto_class, record, registry  # noqa: F401

AVRO = record(
    "Payment",
    type="string",
    route=record("Route", name="string"),
    status={"type": "enum", "name": "Status", "symbols": ["FAILURE", "CHARGED"]},
    at={"type": "long", "logicalType": "timestamp-millis"},
)
PROTOBUF = """
syntax = "proto3";
import "google/protobuf/timestamp.proto";
message Route { string name = 1; }
message Payment {
  enum Status { FAILURE = 0; CHARGED = 1; }
  string type = 1;
  Route route = 2;
  Status status = 3;
  google.protobuf.Timestamp at = 4;
}
"""
FORMATS = ("as-json", "as-avro", "as-protobuf")
FLAGS = "--experiment @key --arm route.name --reward status --success CHARGED --time at"


def payments(start):
    """Two routes in turn, ten payments a second. Late on, gateway-a breaks."""
    chance = random.Random(1)
    routes = [("gateway-a", 0.95), ("gateway-b", 0.88)] * 1000
    routes += [("gateway-a", 0.4), ("gateway-b", 0.88)] * 300
    return [
        {
            "type": "payment",
            "route": {"name": name},
            "status": "CHARGED" if chance.random() < rate else "FAILURE",
            "at": datetime.fromtimestamp(start + number / 10, UTC),
        }
        for number, (name, rate) in enumerate(routes)
    ]


def fill(broker, registry, topic, events):  # noqa: F811
    """Write the events once in each format, with the format's name as their key."""
    spelled = [event | {"at": event["at"].isoformat()} for event in events]
    refund = {"type": "refund", "route": {"name": "gateway-b"}, "status": "FAILURE"}
    subject = new_name()
    written = {
        b"as-json": [each for event in spelled for each in (event, refund)],
        b"as-protobuf": list(map(registry.protobuf(proto_class(PROTOBUF, "Payment")), spelled)),
        b"as-avro": list(map(registry.avro(AVRO, subject), events[:-10])),
    }
    for key, values in written.items():
        broker.produce(topic, values, keys=[key] * len(values))
    # The last payments have their schema's GUID in a header, if the registry has such ids.
    in_header = {} if REAL else {"schema_id_serializer": header_schema_id_serializer}
    to_avro = registry.avro(AVRO, subject, **in_header)
    with broker.producer() as producer:
        for event in events[-10:]:
            value = to_avro(event, headers=(headers := []))
            producer.send(topic, value, key=b"as-avro", headers=headers)
        producer.flush()


def test_json_avro_and_protobuf_give_the_same_results_with_both_readers(
    broker,
    registry,  # noqa: F811
    tmp_path,
):
    topic = broker.topic()
    fill(broker, registry, topic, payments(int(time.time()) - 260))
    arguments = [*FLAGS.split(), "--where", "type=payment", "--registry", registry.url]
    arguments += ["--kafka", broker.address, "--topic", topic, "--from-beginning"]

    results = []
    for reader in ("kafka-python", "confluent-kafka"):
        registry.fault = (503, b"")
        with Receiver() as webhook:
            config = f"""
                kafka.reader = "{reader}"
                [hooks.all]
                type = "webhook"
                url = "{webhook.url}"
                events = ["change", "incident.opened"]
            """
            with RunningDaemon(tmp_path / reader, *arguments, config=config) as daemon:
                daemon.wait_for(lambda: "answers 503" in daemon.http.get("/metrics").text)
                if reader == "confluent-kafka":  # a stop while events are held loses none
                    assert daemon.stop() == 0
                    daemon.start()
                registry.fault = None
                results += [outcome(daemon, webhook, name) for name in FORMATS]
                assert "rejected" not in daemon.log

    counts, events = results[0]
    assert counts == {"gateway-a": 1300, "gateway-b": 1300}
    assert [event["type"] for event in events] == ["change", "incident.opened"]
    assert results == [results[0]] * 6


def outcome(daemon, webhook, name):
    """The counts and the events of an experiment, without its name."""

    def sent():
        return [event for event in webhook.accepted() if name in json.dumps(event)]

    daemon.wait_for_count(2600, name)
    daemon.wait_for(lambda: len(sent()) >= 2, "a change and an incident")
    events = [json.loads(json.dumps(event).replace(name, "")) for event in sent()]
    for event in events:  # these are made of the experiment's name
        event["id"] = event["incident"] = event["url"] = None
    return daemon.counts(name), sorted(events, key=lambda event: event["type"])
