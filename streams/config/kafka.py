"""The `[kafka]` section."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

import msgspec

from streams.config.hooks import is_http_url
from streams.config.section import Secret, Section, Text

_ADDRESS = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:(?P<port>\d{1,5}))?")
_NAME = re.compile(r"[a-zA-Z0-9._-]{1,249}")
# The required and the optional keys of each mechanism that takes no password.
_LOGIN_KEYS: dict[str, tuple[list[str], list[str]]] = {
    "OAUTHBEARER": (
        ["token_url", "client_id", "client_secret"],
        ["token_ca", "scope", "extensions"],
    ),
    "AWS_MSK_IAM": ([], []),
}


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
    username: Text | None = None
    password: Secret | None = None
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] = (
        "PLAIN"
    )
    token_url: Text | None = None
    token_ca: Text | None = None
    client_id: Text | None = None
    client_secret: Secret | None = None
    scope: Text | None = None
    extensions: dict[str, str] = {}  # noqa: RUF012

    def __post_init__(self) -> None:
        required, optional = _LOGIN_KEYS.get(self.mechanism, (["username", "password"], []))
        given = [key for key in self.__struct_fields__ if getattr(self, key)]
        for key in given:
            if key not in ("mechanism", *required, *optional):
                raise ValueError(f'`{key}` does not go with mechanism = "{self.mechanism}"')
        if missing := [f"`{key}`" for key in required if key not in given]:
            raise ValueError(f'mechanism = "{self.mechanism}" needs {" and ".join(missing)}')
        url = self.token_url
        if url and (not is_http_url(url) or "@" in urlsplit(url).netloc):
            raise ValueError("`token_url` must be an https or http URL, with no password in it")
        for name, value in self.extensions.items():
            if name == "auth" or not re.fullmatch("[A-Za-z]+", name):  # RFC 7628, section 3.1
                raise ValueError(f"{name!r} cannot name an extension: use letters, and not `auth`")
            if not re.fullmatch("[ -~]+", value):
                raise ValueError(f"the extension {name} must be one line of ASCII")


class Kafka(Section, frozen=True):
    brokers: Text  # HOST:PORT, or several with commas between
    topic: Text | Annotated[tuple[Text, ...], msgspec.Meta(min_length=1)]
    from_beginning: bool = False
    reader: Literal["auto", "kafka-python", "confluent-kafka"] = "kafka-python"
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
        if self.uses_aws_iam and self.tls is None:
            raise ValueError("AWS_MSK_IAM needs TLS: add the table [kafka.tls], which may be empty")
        if self.uses_aws_iam and self.reader == "confluent-kafka":
            raise ValueError("confluent-kafka has no AWS_MSK_IAM: leave out `reader`")

    @property
    def uses_aws_iam(self) -> bool:
        return self.sasl is not None and self.sasl.mechanism == "AWS_MSK_IAM"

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
