"""Asks the broker about topics, and creates the daemon's own."""

from collections.abc import Iterable
from typing import NamedTuple

from kafka import KafkaAdminClient, OffsetSpec, TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType

from streams.errors import UsageError

# A restore reads all that is not compacted yet, and the newest segment never is: so segments are
# small, and cleaned early. Tombstones need only outlast one restore.
_COMPACTED = {
    "cleanup.policy": "compact",
    "segment.bytes": str(32 * 2**20),
    "segment.ms": "600000",
    "min.cleanable.dirty.ratio": "0.2",
    "min.compaction.lag.ms": "0",
    "delete.retention.ms": "3600000",
}


class Topic(NamedTuple):
    id: str | None  # another once the topic is created again; None before Kafka 2.8
    partitions: int


def describe(admin: KafkaAdminClient, name: str) -> Topic | None:
    (found,) = admin.describe_topics([name])
    error = errors.for_code(found["error_code"])
    if error is errors.UnknownTopicOrPartitionError:
        return None
    if error is errors.TopicAuthorizationFailedError:
        raise missing_right("Describe", f"topic {name}")
    if error is not errors.NoError:
        raise error(name)
    topic_id = found.get("topic_id")
    return Topic(str(topic_id) if topic_id else None, len(found["partitions"]))


def offsets(
    admin: KafkaAdminClient,
    name: str,
    partitions: Iterable[int],
    which: OffsetSpec,
    isolation: str = "read_committed",
) -> dict[int, int]:
    asked = {TopicPartition(name, partition): which for partition in partitions}
    found = admin.list_partition_offsets(asked, isolation)
    return {key.partition: value.offset for key, value in found.items()}


def ensure(admin: KafkaAdminClient, name: str, partitions: int, *, compacted: bool) -> Topic:
    """Create the topic unless it exists, with the broker's default number of replicas."""
    if topic := describe(admin, name):
        if compacted:
            _check_compacted(admin, name)
        return topic
    shape = {"num_partitions": partitions, "configs": _COMPACTED if compacted else {}}
    try:
        admin.create_topics({name: shape})
    except errors.TopicAlreadyExistsError:
        pass  # another instance was quicker
    except errors.AuthorizationError:
        by_hand = f"{partitions} partition(s){' and cleanup.policy=compact' if compacted else ''}"
        raise missing_right("Create", f"topic {name} (or create it, with {by_hand})") from None
    except (errors.PolicyViolationError, errors.InvalidConfigurationError) as error:
        raise UsageError(f"Kafka will not create the topic {name}: {error}") from None
    admin.wait_for_topics([name])
    return ensure(admin, name, partitions, compacted=False)


def _check_compacted(admin: KafkaAdminClient, name: str) -> None:
    """Passes if the broker does not say, as when the right DescribeConfigs is missing."""
    asked = ConfigResource(ConfigResourceType.TOPIC, name, ["cleanup.policy"])
    configs = admin.describe_configs([asked], config_filter="all").get("topic", {}).get(name, {})
    policy = configs.get("cleanup.policy", {}).get("value", "compact")
    if policy != "compact":
        raise UsageError(
            f"the topic {name} has cleanup.policy={policy}, so Kafka would delete what rearm "
            "keeps there; set cleanup.policy=compact"
        )


def missing_right(operation: str, resource: str) -> UsageError:
    return UsageError(f"Kafka refused access: rearm needs the right {operation} on {resource}")
