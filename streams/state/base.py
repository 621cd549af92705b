"""A shard's state is a set of keyed records, which a store replaces atomically."""

from collections.abc import Callable, Iterator, Mapping, Sequence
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
    messages: Sequence[Message] = ()  # only for a store in Kafka, which has transactions
    whole: bool = False  # it has every record, and not only those that have changed


class Checkpointed:
    """A part of a shard that takes part in its checkpoints. Its keys are its own."""

    def restore(self, records: Mapping[str, bytes]) -> None:
        """Take what is this part's from all of a store's records. Not called on a first start."""

    def pending(self, whole: bool = False) -> Checkpoint:
        """Return what has changed since the last call, or else every record."""
        return Checkpoint({})

    def committed(self) -> None:
        """What `pending` returned is now durable."""


class SingleRecord(Checkpointed):
    """A part that is small enough to be saved whole whenever it differs."""

    def __init__(
        self,
        key: str,
        dump: Callable[[], bytes],
        load: Callable[[bytes], None],
        *,
        optional: bool = False,  # older state lacks it
    ) -> None:
        self._key, self._dump, self._load, self._optional = key, dump, load, optional
        self._saved: bytes | None = None

    def restore(self, records: Mapping[str, bytes]) -> None:
        if self._key in records:
            self._saved = records[self._key]
            self._load(self._saved)
        elif not self._optional:
            raise ValueError(f"the record {self._key} is missing")

    def pending(self, whole: bool = False) -> Checkpoint:
        before, self._saved = self._saved, self._dump()
        return Checkpoint({self._key: self._saved} if whole or self._saved != before else {})


class OwnershipLostError(Exception):
    """This owner must drop the shard's state: another has it, or a commit's fate is unknown."""


class StateLostError(Exception):
    """The store no longer holds what was committed, and takes only a whole checkpoint.

    Its user is still the owner. A refused checkpoint's messages go with the next that is taken.
    """


class Store(Protocol):
    """Used by one thread. A store that is damaged or full raises `FatalError`."""

    def load(self) -> Iterator[tuple[str, bytes]]:
        """Become the only writer, and yield each committed record once, in any order.

        Raise `StateLostError` if there is none, although there has been.
        """

    def commit(self, checkpoint: Checkpoint) -> None:
        """Write all of the checkpoint or none of it. An empty one only checks the store."""

    def close(self) -> None: ...
