"""The `[kafka]` section."""

import re
from typing import Annotated, Literal

import msgspec

from streams.config.section import Secret, Section, Text

_ADDRESS = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:(?P<port>\d{1,5}))?")
_NAME = re.compile(r"[a-zA-Z0-9._-]{1,249}")


class Tls(Section, frozen=True):
    """Paths of PEM files. An empty table trusts the system's authorities."""

    ca: Text | None = None
    certificate: Text | None = None
    key: Text | None = None
    key_password: Secret | None = None

    def __post_init__(self) -> None:
        if (self.certificate is None) != (self.key is None):
            raise ValueError("`certificate` and `key` go together")


class Sasl(Section, frozen=True):
    username: Text
    password: Secret
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"


class Kafka(Section, frozen=True):
    brokers: Text  # HOST:PORT, or several with commas between
    topic: Text | Annotated[tuple[Text, ...], msgspec.Meta(min_length=1)]
    from_beginning: bool = False
    reader: Literal["auto", "kafka-python", "confluent-kafka"] = "auto"
    tls: Tls | None = None
    sasl: Sasl | None = None
    state: Literal["local", "kafka"] = "local"
    group: Text | None = None
    shards: Annotated[int, msgspec.Meta(ge=1, le=1024)] = 1  # partition p is in shard p % shards
    session_seconds: Annotated[float, msgspec.Meta(ge=1, le=300)] = 10.0
    weights_topic: Text | None = None

    def __post_init__(self) -> None:
        for address in self.addresses:
            match = _ADDRESS.fullmatch(address)
            if match is None or int(match["port"] or 0) > 65535:
                raise ValueError(f"`brokers` must be HOST:PORT, not {address!r}")
        own = [self.state_topic] if self.state == "kafka" else []
        topics = [*self.topics, *own, *filter(None, [self.weights_to])]
        for name in topics:
            if not _NAME.fullmatch(name):
                raise ValueError(f"{name!r} is no topic name: use up to 249 of a-z A-Z 0-9 . _ -")
        if len(set(topics)) < len(topics):
            raise ValueError("rewards, state and weights each need a topic of their own")
        if self.shards > 1 and self.state != "kafka":
            raise ValueError('more than one of `shards` needs `state = "kafka"`')
        if self.state == "kafka" and self.group_problem:
            raise ValueError(self.group_problem)

    @property
    def topics(self) -> list[str]:
        """Sorted, so that nothing depends on the order in which they were given."""
        given = self.topic if isinstance(self.topic, str) else ",".join(self.topic)
        return sorted({name.strip() for name in given.split(",")})

    @property
    def group_problem(self) -> str | None:
        """A default that changed with the list of topics would silently start an empty state."""
        if self.group or len(self.topics) == 1:
            return None
        defaults = " or ".join(f'"rearm-{name}"' for name in self.topics)
        return (
            "with several topics, state in Kafka needs `group`. If one of them was read before, "
            f"its state is kept by naming its group: {defaults}. Any new name starts afresh"
        )

    @property
    def addresses(self) -> list[str]:
        return [address.strip() for address in self.brokers.split(",")]

    @property
    def group_id(self) -> str:
        """The instances that share this name share the work and the state."""
        return self.group or f"rearm-{self.topics[0]}"

    @property
    def state_topic(self) -> str:
        return f"{self.group_id}-state"

    @property
    def weights_to(self) -> str | None:
        """The topic that weights are published to, if they are."""
        return self.weights_topic or (f"{self.group_id}-weights" if self.state == "kafka" else None)
