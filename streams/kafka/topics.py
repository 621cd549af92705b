"""Asks the broker about topics, and creates the daemon's own."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from kafka import KafkaAdminClient, OffsetSpec, TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType

from streams.errors import UsageError

log = logging.getLogger(__name__)

_Partition = TypeVar("_Partition", bound=tuple[str, int])
_COMPACT = {"cleanup.policy": "compact"}
# A restore reads all that is not compacted yet, and the newest segment never is: so segments are
# small, and cleaned early. Tombstones need only outlast one restore.
_TUNING = {
    "segment.bytes": str(50 * 2**20),  # the least that Confluent Cloud allows
    "segment.ms": "600000",
    "min.cleanable.dirty.ratio": "0.2",
    "min.compaction.lag.ms": "0",
    "delete.retention.ms": "3600000",
}
_REPLICAS = 3
_REFUSALS = (
    errors.PolicyViolationError,
    errors.InvalidConfigurationError,
    errors.InvalidRequestError,
)
# Kafka creates these topics on first use, but only once it has a broker for each replica.
_INTERNAL = {
    "__transaction_state": "transaction.state.log.replication.factor",
    "__consumer_offsets": "offsets.topic.replication.factor",
}


class Topic(NamedTuple):
    id: str | None  # another once the topic is created again; None before Kafka 2.8
    partitions: int
    replicas: int
    writable: bool  # False if the broker says that this user lacks the right Write


class UnreadableError(UsageError):
    """The right Read on a topic of rewards is missing."""


def describe(admin: KafkaAdminClient, name: str) -> Topic | None:
    (found,) = admin.describe_topics([name])
    try:
        return _topic(found)
    except errors.TopicAuthorizationFailedError:
        raise missing_right("Describe", f"topic {name}") from None


def describe_inputs(admin: KafkaAdminClient, names: list[str]) -> dict[str, Topic | None]:
    try:
        return {found["name"]: _topic(found) for found in admin.describe_topics(names)}
    except errors.TopicAuthorizationFailedError as error:
        # Read implies Describe, so it is the one right to ask for.
        raise unreadable(error.args) from None


def _topic(found: dict[str, Any]) -> Topic | None:
    error = errors.for_code(found["error_code"])
    if error is errors.UnknownTopicOrPartitionError:
        return None
    if error is not errors.NoError:
        raise error(found["name"])
    topic_id, partitions = found.get("topic_id"), found["partitions"]
    return Topic(
        str(topic_id) if topic_id else None,
        len(partitions),
        min((len(partition["replica_nodes"]) for partition in partitions), default=0),
        "WRITE" in (found.get("authorized_operations") or ["WRITE"]),
    )


def offsets(
    admin: KafkaAdminClient,
    partitions: Iterable[_Partition],
    which: OffsetSpec,
    isolation: str = "read_committed",
) -> dict[_Partition, int]:
    asked = {TopicPartition(*partition): partition for partition in partitions}
    found = admin.list_partition_offsets(dict.fromkeys(asked, which), isolation)
    return {asked[key]: value.offset for key, value in found.items()}


def ensure(admin: KafkaAdminClient, name: str, partitions: int, *, compacted: bool) -> Topic:
    """Create the topic unless it exists."""
    if topic := describe(admin, name):
        return topic
    by_hand = f"{partitions} partition(s){' and cleanup.policy=compact' if compacted else ''}"
    try:
        _create(admin, name, _accepted_shape(admin, name, partitions, compacted))
    except errors.TopicAlreadyExistsError:
        pass  # another instance was quicker
    except errors.AuthorizationError:
        raise missing_right("Create", f"topic {name} (or create it, with {by_hand})") from None
    except _REFUSALS as error:
        reason = f"Kafka will not create the topic {name}: {error.args[0]}"
        raise UsageError(f"{reason} (create it yourself, with {by_hand})") from None
    admin.wait_for_topics([name])
    return ensure(admin, name, partitions, compacted=compacted)


def _accepted_shape(
    admin: KafkaAdminClient, name: str, partitions: int, compacted: bool
) -> dict[str, Any]:
    """Start from what rearm needs, and add each improvement that the cluster's policy allows."""
    shape: dict[str, Any] = {"num_partitions": partitions, "configs": _COMPACT if compacted else {}}
    replicas = min(_REPLICAS, len(_brokers(admin)))
    with suppress(*_REFUSALS):
        replicas = max(replicas, _create(admin, name, shape, trial=True))

    def improve(what: str, **changes: Any) -> None:
        try:
            _create(admin, name, shape | changes, trial=True)
            shape.update(changes)
        except _REFUSALS as error:
            log.info("Kafka refuses %s for the topic %s: %s", what, name, error.args[0])

    improve(f"{replicas} replica(s)", replication_factor=replicas)
    for key, value in _TUNING.items() if compacted else ():
        improve(f"{key}={value}", configs=shape["configs"] | {key: value})
    return shape


def _create(admin: KafkaAdminClient, name: str, shape: dict[str, Any], trial: bool = False) -> int:
    """Return the number of replicas. The client's own error would quote the whole request."""
    answer = admin.create_topics({name: shape}, validate_only=trial, raise_errors=False)
    (result,) = answer["topics"]
    if result["error_code"]:
        raise errors.for_code(result["error_code"])(result["error_message"])
    return int(result.get("replication_factor", -1))


def cleanup_policy(admin: KafkaAdminClient, name: str) -> str:
    """Assume "compact" if the broker does not say, as when the right DescribeConfigs is missing."""
    return _setting(admin, ConfigResourceType.TOPIC, name, "cleanup.policy") or "compact"


def make_compacted(admin: KafkaAdminClient, name: str) -> bool:
    """Say whether the broker allowed it."""

    def alter(configs: dict[str, str]) -> bool:
        asked = ConfigResource(ConfigResourceType.TOPIC, name, configs)
        return bool(admin.alter_configs([asked], raise_on_unknown=False)["topic"][name] == "OK")

    if not alter(_COMPACT):
        return False
    alter(_TUNING)
    return True


def add_partitions(admin: KafkaAdminClient, name: str, total: int) -> None:
    try:
        admin.create_partitions({name: total})
    except errors.InvalidPartitionsError:
        pass  # another instance was quicker
    except (errors.AuthorizationError, *_REFUSALS):
        raise missing_right("Alter", f"topic {name} (or give it {total} partitions)") from None
    admin.wait_for_topics([name])


def check_internal_topics(admin: KafkaAdminClient) -> None:
    """Raise a `KafkaError` if the cluster is too small for them. Clients would only time out."""
    brokers, needed = _brokers(admin), []
    for name, key in _INTERNAL.items():
        replicas = int(_setting(admin, ConfigResourceType.BROKER, str(brokers[0]), key) or 0)
        with suppress(UsageError):  # without the right to ask, assume that it exists
            if replicas > len(brokers) and describe(admin, name) is None:
                needed.append(f"{key}={replicas}")
    if needed:
        raise errors.CoordinatorNotAvailableError(
            f"the cluster has {len(brokers)} broker(s), too few for {' and '.join(needed)}. Add "
            "brokers, or lower that and transaction.state.log.min.isr in the brokers' settings"
        )


def warn_if_unreplicated(admin: KafkaAdminClient, name: str, topic: Topic) -> None:
    if topic.replicas == 1 and (brokers := len(_brokers(admin))) > 1:
        log.warning(
            "the topic %s has one replica on a cluster of %d brokers, so it is lost with one "
            "broker's disk; add replicas with kafka-reassign-partitions.sh",
            *(name, brokers),
        )


def _brokers(admin: KafkaAdminClient) -> list[int]:
    listed = admin.describe_cluster()["brokers"]
    if live := [broker["broker_id"] for broker in listed if not broker.get("is_fenced")]:
        return live
    raise errors.BrokerNotAvailableError("the cluster is still starting")


def _setting(admin: KafkaAdminClient, kind: ConfigResourceType, name: str, key: str) -> str | None:
    found = admin.describe_configs([ConfigResource(kind, name, [key])], config_filter="all")
    value: str | None = found.get(kind.name.lower(), {}).get(name, {}).get(key, {}).get("value")
    return value


def missing_right(operation: str, resource: str) -> UsageError:
    return UsageError(f"Kafka refused access: rearm needs the right {operation} on {resource}")


def unreadable(names: Iterable[str]) -> UnreadableError:
    return UnreadableError(*missing_right("Read", f"topic {' and '.join(sorted(names))}").args)
