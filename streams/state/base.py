"""A shard's state is a set of keyed records, which a store replaces atomically."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

Changed: TypeAlias = dict[str, bytes | None]  # None deletes the key


class Message(NamedTuple):
    topic: str
    key: bytes
    value: bytes


@dataclass(frozen=True, slots=True)
class Checkpoint:
    records: Changed
    messages: Sequence[Message] = ()  # only for a store that `publishes`


class OwnershipLostError(Exception):
    """This owner must drop the shard's state: another has it, or a commit's fate is unknown."""


class Store(Protocol):
    """Used by one thread. A store that is damaged or full raises `FatalError`."""

    publishes: bool  # it can write Kafka messages in the same transaction as the records

    def load(self) -> Iterator[tuple[str, bytes]]:
        """Become the only writer, and yield each committed record once, in any order."""

    def commit(self, checkpoint: Checkpoint) -> None:
        """Write all of the checkpoint or none of it."""

    def close(self) -> None: ...
