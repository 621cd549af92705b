"""Copies state between the local folder and Kafka."""

from contextlib import closing

from kafka import errors

from streams.config.kafka import Kafka
from streams.errors import FatalError, UsageError
from streams.kafka import clients
from streams.state.base import Checkpoint, OwnershipLostError, StateLostError, Store

_WITH_MEMBERS = ["STABLE", "PREPARING_REBALANCE", "COMPLETING_REBALANCE"]


def check_idle(settings: Kafka) -> None:
    """Loading a shard's state would take it from its owner."""
    try:
        with closing(clients.admin(settings)) as admin:
            groups = admin.list_groups(states_filter=_WITH_MEMBERS)
    except errors.KafkaError as error:
        raise FatalError(f"cannot reach Kafka at {settings.brokers}: {error}") from None
    if any(group["group_id"] == settings.group_id for group in groups):
        raise UsageError(f"instances of the group {settings.group_id} are running; stop them first")


def copy_state(source: Store, target: Store, *, replace: bool) -> int:
    """Make the target hold what the source does, all at once. Returns the number of records."""
    try:
        records = _records(source)
        if not records:
            raise UsageError("there is no state to copy")
        stale = dict.fromkeys(_records(target))
        if stale and not replace:
            raise UsageError("there is state at the destination already; --replace overwrites it")
        target.commit(Checkpoint({**stale, **records}))
    except (OwnershipLostError, StateLostError) as error:
        raise FatalError(f"the copy did not finish; run it again: {error}") from None
    return len(records)


def _records(store: Store) -> dict[str, bytes]:
    try:
        return dict(store.load())
    except StateLostError:
        return {}
