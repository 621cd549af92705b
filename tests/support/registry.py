"""A Schema Registry on loopback that can be made to fail, and Confluent's serializers for it.

It is a small stand-in. With SCHEMA_REGISTRY_URL set, it passes every request on to that real one.
"""

import json
import os
import re
import ssl
import threading
import time
import uuid
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import httpx
import numpy as np
import pytest
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.json_format import ParseDict
from google.protobuf.message_factory import GetMessageClass

from streams.batch import Records
from streams.config.fields import KEY, Fields
from streams.config.limits import Limits
from streams.config.registry import Registry as Settings
from streams.decoding.messages import Decoder
from streams.decoding.registry.client import Definition
from streams.decoding.registry.protoc import compiled
from streams.decoding.registry.records import KEY_ID, VALUE_ID, FramedRecords
from streams.decoding.registry.schemas import Schemas

REAL = os.environ.get("SCHEMA_REGISTRY_URL")
_NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def new_name():
    return f"topic-{uuid.uuid4().hex[:8]}"


def record(name, /, **fields):
    """An Avro record. A field is given by its type, or as a tuple of that and its other keys."""
    declared = [
        {"name": key, "type": kind[0], **kind[1]}
        if isinstance(kind, tuple)
        else {"name": key, "type": kind}
        for key, kind in fields.items()
    ]
    return {"type": "record", "name": name, "fields": declared}


def proto_class(text, name, references=None):
    """Stands for the class that protoc would generate."""
    file = compiled(Definition("PROTOBUF", text, references or {}))
    return GetMessageClass(file.pool.FindMessageTypeByName(name))


class Registry(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        self.fault = None  # a status and a body to answer everything with, or seconds to stall
        self.asked = []  # the path and the login of each GET
        self._schemas, self._subjects = [], {}
        self._real = REAL and httpx.Client(base_url=REAL, trust_env=False, timeout=60)
        self._client = SchemaRegistryClient({"url": self.url})
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._client.close()
        self.shutdown()
        self.server_close()
        if self._real:
            self._real.close()

    def register(self, text, kind="AVRO", references=(), subject=None):
        """Return the bytes that begin a message of this schema."""
        schema = Schema(text if isinstance(text, str) else json.dumps(text), kind, list(references))
        return b"\0" + self._client.register_schema(subject or new_name(), schema).to_bytes(4)

    def avro(self, schema, topic=None, references=(), **options):
        schema = Schema(json.dumps(schema), "AVRO", list(references))
        return _bound(AvroSerializer(self._client, schema, conf=_conf(options)), topic)

    def json(self, schema, topic=None, **options):
        serializer = JSONSerializer(json.dumps(schema), self._client, conf=_conf(options))
        return _bound(serializer, topic)

    def protobuf(self, kind, topic=None, **options):
        serialize = _bound(ProtobufSerializer(kind, self._client, conf=_conf(options)), topic)
        return lambda value, **more: serialize(ParseDict(value, kind()), **more)

    def answer(self, method, target, body):
        if self._real:
            headers = {"content-type": "application/vnd.schemaregistry.v1+json"}
            answer = self._real.request(method, target, content=body, headers=headers)
            return answer.status_code, answer.content
        try:
            path = urlsplit(target).path
            found = self._post(path, json.loads(body)) if body else self._get(path)
        except (LookupError, ValueError):
            return 404, b'{"error_code": 40403, "message": "Schema not found"}'
        return 200, json.dumps(found).encode()

    def _post(self, path, schema):
        subject = unquote(path.split("/")[2])
        schema = {key: schema.get(key) for key in ("schema", "schemaType", "references")}
        if schema not in self._schemas:
            self._schemas.append(schema)
        number, versions = self._schemas.index(schema) + 1, self._subjects.setdefault(subject, [])
        if number not in versions:
            versions.append(number)
        return self._version(subject, versions.index(number) + 1)

    def _get(self, path):
        if path == "/schemas/types":
            return ["AVRO", "JSON", "PROTOBUF"]
        if match := re.fullmatch(r"/subjects/(.*)/versions/(\w+)", path):
            subject = unquote(match[1])
            latest = len(self._subjects[subject])
            return self._version(subject, latest if match[2] == "latest" else int(match[2]))
        _, _, kind, name, *part = path.split("/")
        number = int(name) if kind == "ids" else uuid.UUID(name).int
        schema = self._schemas[number - 1 if number else len(self._schemas)]
        if part == ["ids"]:
            return [{"context": ".", "id": number}]
        if part == ["versions"]:
            return [
                {"subject": subject, "version": versions.index(number) + 1}
                for subject, versions in self._subjects.items()
                if number in versions
            ]
        return {key: value for key, value in schema.items() if value and value != "AVRO"}

    def _version(self, subject, version):
        number = self._subjects[subject][version - 1]
        place = {"subject": subject, "version": version, "id": number}
        return self._get(f"/schemas/ids/{number}") | place | {"guid": str(uuid.UUID(int=number))}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers["authorization"]))
        self.do_POST()

    def do_POST(self):
        body, fault = self.rfile.read(int(self.headers["content-length"] or 0)), self.server.fault
        if isinstance(fault, float):
            time.sleep(fault)
            return
        status, answer = fault or self.server.answer(self.command, self.path, body)
        with suppress(OSError):
            self.send_response(status)
            self.send_header("content-length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

    def log_message(self, *_):
        pass


def _conf(options):
    named = {key.replace("_", "."): value for key, value in options.items()}
    return {"subject.name.strategy.type": "TOPIC", **named}


def _bound(serializer, topic):
    topic = topic or new_name()

    def serialize(value, headers=None, field=MessageField.VALUE):
        return serializer(value, SerializationContext(topic, field, headers))

    return serialize


@pytest.fixture
def registry():
    server = Registry()
    yield server
    server.close()


def records_of(values, **metadata):
    """`key` and `value_id` stand for the record's key and for the header with the schema id."""
    names = {"key": KEY, "key_id": KEY_ID, "value_id": VALUE_ID}
    metadata = {names[name]: column for name, column in metadata.items()}
    return Records(list(values), np.full(len(values), np.nan), str, metadata)


def resolved(registry, values, **metadata):
    records = FramedRecords.of(records_of(values, **metadata))
    with closing(Schemas(Settings(url=registry.url), Limits(), _NO_TLS)) as schemas:
        schemas.resolve(records)
    return records


def decode(records, limits=None, **fields):
    """Return the events as (experiment, arm, reward), the whole batch, and the rejects."""
    batch, rejects = Decoder(Fields(**fields), limits or Limits()).decode(records)
    rows = zip(batch.key.tolist(), batch.reward.tolist(), strict=True)
    return [(*batch.names[key], reward) for key, reward in rows], batch, sorted(rejects)
