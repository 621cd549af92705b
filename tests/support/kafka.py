"""A real broker for tests, and quick ways to fill and read its topics."""

import signal
import uuid
from contextlib import closing

import msgspec
import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import (
    ACL,
    ACLFilter,
    ACLOperation,
    ACLPermissionType,
    ResourcePattern,
    ResourceType,
)

from deploy.local_kafka import PASSWORD, RESTRICTED_USER, LocalKafka
from streams.config.kafka import Sasl, Tls
from streams.config.section import Secret
from tests.support.servers import free_port, require, wait_for


class Broker(LocalKafka):
    """`address` is what `--kafka` takes. A test that stops the broker must start it again."""

    def _free_ports(self, count):
        return [free_port() for _ in range(count)]

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.address))

    def topic(self, partitions=1, name=None, configs=None):
        """Create a topic, with a name of its own unless one is given, and return the name."""
        name = name or f"topic-{uuid.uuid4().hex[:8]}"
        # Tests stamp records with old times, which must not make them expire.
        configs = {"retention.ms": "-1", **(configs or {})}
        shape = {"num_partitions": partitions, "replication_factor": 1, "configs": configs}
        with self.admin() as admin:
            admin.create_topics({name: shape})
            admin.wait_for_topics([name], timeout_ms=60_000)
        return name

    def delete(self, topic):
        with self.admin() as admin:
            (before,) = admin.describe_topics([topic])
            admin.delete_topics([topic])
            wait_for(lambda: admin.describe_topics([topic])[0]["topic_id"] != before["topic_id"])

    def producer(self, **options):
        options = {"linger_ms": 20, "batch_size": 100_000, **options}
        return closing(KafkaProducer(bootstrap_servers=self.address, **options))

    def produce(
        self, topic, values, *, keys=None, headers=None, partitions=None, times=None, **options
    ):
        """Write `values` (bytes or None as they are, anything else as JSON) and wait for them.

        `keys`, `headers`, `partitions` and `times` (epoch seconds) have one entry a value.
        """
        with self.producer(**options) as producer:
            sent = [
                producer.send(
                    topic,
                    value if isinstance(value, bytes | None) else msgspec.json.encode(value),
                    key=None if keys is None else keys[i],
                    headers=None if headers is None else headers[i],
                    partition=None if partitions is None else int(partitions[i]),
                    timestamp_ms=None if times is None else round(float(times[i]) * 1000),
                )
                for i, value in enumerate(values)
            ]
            producer.flush()
        for future in sent:
            future.get()

    def read(self, topic):
        """Return the committed records that the topic holds now, with `.key` and `.value`."""
        options = {"isolation_level": "read_committed", "fetch_max_wait_ms": 50}
        with closing(KafkaConsumer(bootstrap_servers=self.address, **options)) as consumer:
            partitions = [TopicPartition(topic, p) for p in consumer.partitions_for_topic(topic)]
            if not partitions:
                return []
            consumer.assign(partitions)
            consumer.seek_to_beginning()
            ends = consumer.end_offsets(partitions)
            records = []
            while any(consumer.position(p) < ends[p] for p in partitions):
                for batch in consumer.poll(100, max_records=10_000).values():
                    records += batch
        return records

    def login(self):
        """The `[kafka]` settings of a user who has no right until `allow_only` gives it."""
        password = self.folder / "password"
        password.write_text(PASSWORD)
        sasl = Sasl(username=RESTRICTED_USER, password=Secret(file=str(password)))
        return {"brokers": self.sasl_address, "tls": Tls(ca=str(self.pem.ca)), "sasl": sasl}

    def allow_only(self, operation, kind, name):
        """Give that user one right on a resource."""
        resource = ResourcePattern(ResourceType[kind], name)
        user = f"User:{RESTRICTED_USER}"
        acl = ACL(user, "*", ACLOperation[operation], ACLPermissionType.ALLOW, resource)
        with self.admin() as admin:
            admin.create_acls([acl])
            wait_for(lambda: admin.describe_acls(acl)[0])

    def revoke(self, kind, name):
        """Take all rights on a resource away."""
        resource = ResourcePattern(ResourceType[kind], name)
        acls = ACLFilter(None, None, ACLOperation.ANY, ACLPermissionType.ANY, resource)
        with self.admin() as admin:
            admin.delete_acls([acls])
            wait_for(lambda: not admin.describe_acls(acls)[0])


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    for program in ("java", "mvn", "openssl"):
        require(program)
    kafka = Broker(tmp_path_factory.mktemp("kafka"), secure=True)
    kafka.start()
    yield kafka
    kafka.stop(signal.SIGKILL)
