"""What the source asks of a client library."""

from typing import NamedTuple, Protocol

from detector.compiled import Ints, Table
from streams.config.kafka import Kafka

# Small fetches stay in the processor's cache.
FETCH_BYTES = 2**20
# The broker waits a little for this much, so that a trickle costs few fetches.
FETCH_MIN_BYTES = 2**15
LINGER_SECONDS = 0.05  # how long records that have arrived may wait for more


def partition_fetch_bytes(partitions: int) -> int:
    """The merge holds a fetch of every partition at once, so more partitions get smaller ones."""
    return min(max(2**22 // partitions, 2**16), 2**18)


class Run(NamedTuple):
    """Committed records of one partition, in order, as columns."""

    values: Table  # of objects: bytes, or None
    times: Ints  # epoch milliseconds; negative where unknown
    offsets: Ints


class ReadError(Exception):
    """The reader cannot go on. A new one may."""


class OutOfRangeError(ReadError):
    """A partition does not have the offset that was asked for."""


class Reader(Protocol):
    def __init__(self, settings: Kafka, offsets: dict[int, int]) -> None:
        """Read these partitions, each from its offset."""

    def read(self, limit: int, timeout: float) -> list[tuple[int, Run]]:
        """Return up to `limit` records, by partition, or none after at most `timeout` seconds."""

    def reached(self, partition: int) -> int:
        """An offset below which nothing is left to return. It passes aborted records too."""

    def pause(self, partition: int) -> None: ...

    def resume(self, partition: int) -> None: ...

    def close(self) -> None: ...
