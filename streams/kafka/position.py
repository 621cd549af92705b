"""Where a shard stands in the rewards topic, as a checkpoint keeps it."""

import msgspec

from streams.config.kafka import Kafka
from streams.errors import UsageError


class Position(msgspec.Struct, frozen=True):
    topic: str
    shards: int
    topic_id: str | None = None
    # None until the broker has first answered. From then on, a partition that is not listed is
    # newer than this state, and is read from its beginning.
    offsets: dict[int, int] | None = None


def restored(saved: bytes | None, settings: Kafka) -> Position:
    if saved is None:
        return Position(settings.topic, settings.shards)
    advice = "go back to that, or start anew with another state folder or `group`"
    try:
        position = msgspec.json.decode(saved, type=Position)
    except msgspec.DecodeError:
        raise UsageError(f"the state was made from a source other than Kafka: {advice}") from None
    if position.offsets is None:
        return restored(None, settings)
    if position.topic != settings.topic:
        raise UsageError(f"the state was made from the topic {position.topic}: {advice}")
    if position.shards != settings.shards:
        raise UsageError(f"the state was made with shards = {position.shards}: {advice}")
    return position
