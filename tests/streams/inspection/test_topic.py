import json
from contextlib import closing

from streams.config.kafka import Kafka
from streams.kafka import clients
from tests.support.registry import proto_class, record, registry  # noqa: F401

START = 1_767_225_600


def test_a_shared_topic_is_read_by_its_keys_and_headers_with_only_read(broker, rearm, tmp_path):
    topic, numbers = broker.topic(2), range(60)
    kinds = [b"payment" if n % 3 else b"refund" for n in numbers]
    broker.produce(
        topic,
        [{"status": "CHARGED" if n % 5 else "FAILURE"} for n in numbers],
        keys=[json.dumps({"gateway": "ab"[n % 2]}).encode() for n in numbers],
        headers=[[("ce_type", kind), ("authorization", b"hunter2")] for kind in kinds],
        times=[START + n for n in numbers],
    )
    broker.allow_only("READ", "TOPIC", topic)
    login = broker.login()
    sasl = login["sasl"]
    (tmp_path / "rearm.toml").write_text(f"""
        [kafka]
        brokers = "{login["brokers"]}"
        topic = "{topic}"
        tls.ca = "{login["tls"].ca}"
        sasl.mechanism = "{sasl.mechanism}"
        sasl.username = "{sasl.username}"
        sasl.password.file = "{sasl.password.file}"
    """)

    output = rearm("inspect", "--config", "rearm.toml", "--json")
    suggestion = json.loads(output)["suggestion"]
    assert suggestion["command"] == (
        "rearm run --config rearm.toml --arm @key.gateway --reward status --success CHARGED "
        "--failure FAILURE --where @header.ce_type=payment"
    )
    reading = suggestion["reading"]
    assert (reading["accepted"], reading["filtered"]) == (40, 20)
    assert reading["last_time"] == "2026-01-01T00:00:59Z"
    assert "hunter2" not in output
    assert [path.name for path in tmp_path.iterdir()] == ["rearm.toml"]
    with closing(clients.admin(Kafka(broker.address, topic))) as admin:
        assert [name for name in admin.list_topics() if topic in name] == [topic]
        assert topic not in str(admin.list_groups())


def test_avro_and_protobuf_need_a_registry(broker, registry, rearm):  # noqa: F811
    events = [{"gateway": "ab"[n % 2], "approved": n % 5 != 0} for n in range(20)]
    schema = 'syntax = "proto3"; message Payment { string gateway = 1; bool approved = 2; }'
    as_avro = registry.avro(record("Payment", gateway="string", approved="boolean"))
    as_protobuf = registry.protobuf(proto_class(schema, "Payment"))
    topic = broker.topic()
    broker.produce(topic, [*map(as_avro, events), *map(as_protobuf, events), b""])
    source = ["--kafka", broker.address, "--topic", topic]

    text = rearm("inspect", *source)
    assert "40 of the messages cannot be read" in text and "give --registry URL" in text
    assert "rearm run" not in text

    source += ["--registry", registry.url]
    report = json.loads(rearm("inspect", *source, "--json"))
    assert sorted(report["formats"]) == ["Avro", "Protobuf"]
    assert report["suggestion"]["flags"] == [*source, "--arm", "gateway", "--reward", "approved"]
    arms = report["suggestion"]["reading"]["arms"]
    assert [(arm["events"], arm["mean"]) for arm in arms] == [(20, 0.8), (20, 0.8)]

    registry.fault = (503, b"")
    assert "cannot get a schema" in rearm("inspect", *source, code=2)
