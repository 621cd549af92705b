"""What the source asks of a client library."""

from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple, Protocol

import numpy as np

from detector.compiled import Ints, Table
from streams.config.fields import HEADER, KEY
from streams.config.kafka import Kafka

# Small fetches stay in the processor's cache.
FETCH_BYTES = 2**20
# The broker waits a little for this much, so that a trickle costs few fetches.
FETCH_MIN_BYTES = 2**15
LINGER_SECONDS = 0.05  # how long records that have arrived may wait for more


def partition_fetch_bytes(partitions: int) -> int:
    """The merge holds a fetch of every partition at once, so more partitions get smaller ones."""
    return min(max(2**22 // partitions, 2**16), 2**18)


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"


class Run(NamedTuple):
    """Committed records of one partition, in order, as columns."""

    contents: Table  # of bytes or None. A row has a record's value, then its metadata.
    times: Ints  # epoch milliseconds; negative where unknown
    offsets: Ints


Headers = Iterable[tuple[str, bytes | None]]


class Accessors(NamedTuple):
    """How to get each part of a client library's record."""

    value: Callable[[Any], Any]
    key: Callable[[Any], Any]
    headers: Callable[[Any], Headers]

    def contents(self, records: list[Any], metadata: Sequence[str]) -> Table:
        """`metadata` names the key or headers. Of headers with one name, the last counts."""
        values = np.fromiter(map(self.value, records), object, len(records))
        if not metadata:
            return values[:, np.newaxis]
        wants_headers = any(name != KEY for name in metadata)
        headers = list(map(dict, map(self.headers, records))) if wants_headers else []
        columns = [
            map(self.key, records)
            if name == KEY
            else map(dict.get, headers, repeat(name.removeprefix(HEADER)))
            for name in metadata
        ]
        return np.column_stack([values, *(np.fromiter(c, object, len(records)) for c in columns)])


class ReadError(Exception):
    """The reader cannot go on. A new one may."""


class OutOfRangeError(ReadError):
    """A partition does not have the offset that was asked for."""


class Reader(Protocol):
    def __init__(
        self, settings: Kafka, offsets: dict[Partition, int], metadata: Sequence[str]
    ) -> None:
        """Read these partitions, each from its offset, with the key or headers in `metadata`."""

    def read(self, limit: int, timeout: float) -> list[tuple[Partition, Run]]:
        """Return some records, by partition, or none after at most `timeout` seconds.

        `limit` records take a few megabytes. A reader that can count bytes may do that instead.
        """

    def reached(self, partition: Partition) -> int:
        """An offset below which nothing is left to return. It passes aborted records too."""

    def pause(self, partition: Partition) -> None: ...

    def resume(self, partition: Partition) -> None: ...

    def close(self) -> None: ...
