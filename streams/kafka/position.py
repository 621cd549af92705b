"""Where a shard stands in the topics of rewards, as a checkpoint keeps it."""

import msgspec

from streams.config.kafka import Kafka
from streams.errors import UsageError


class TopicPosition(msgspec.Struct, frozen=True):
    id: str | None
    # A partition that is not listed is newer than this state, and is read from its beginning.
    offsets: dict[int, int]


class Position(msgspec.Struct, frozen=True):
    shards: int
    # A topic is listed once the broker has answered about it. It stays when it leaves the
    # settings, so that it goes on from there if it comes back.
    topics: dict[str, TopicPosition]


class _Saved(msgspec.Struct):
    """A `Position`, or that of release 0.1.0, which read one topic."""

    shards: int
    topics: dict[str, TopicPosition] = {}
    topic: str = ""
    topic_id: str | None = None
    offsets: dict[int, int] | None = None


def restored(record: bytes | None, settings: Kafka) -> dict[str, TopicPosition]:
    if record is None:
        return {}
    advice = "go back to that, or start anew with another state folder or `group`"
    try:
        saved = msgspec.json.decode(record, type=_Saved)
    except msgspec.DecodeError:
        raise UsageError(f"the state was made from a source other than Kafka: {advice}") from None
    topics = saved.topics
    if saved.offsets is not None:
        topics = {saved.topic: TopicPosition(saved.topic_id, saved.offsets)}
    if topics and topics.keys().isdisjoint(settings.topics):
        raise UsageError(
            f"the state was made from the topic {' and '.join(topics)}: {advice}. "
            "To move the state to another topic, read both for a while"
        )
    if topics and saved.shards != settings.shards:
        raise UsageError(f"the state was made with shards = {saved.shards}: {advice}")
    return topics
