"""What the reader of each file format shares."""

import gzip
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, NamedTuple, Protocol, cast

from detector.compiled import Ints
from streams.batch import Batch, Reject

_GZIP_MAGIC = b"\x1f\x8b"


class Chunk(NamedTuple):
    batch: Batch
    rejects: list[Reject]
    done: float  # the share of the work that is done with this chunk


@dataclass(frozen=True)
class File:
    name: str  # as the user gave it
    path: Path  # a regular file, which can be read more than once

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self.path.open("rb") as raw:
            yield (
                cast(IO[bytes], gzip.GzipFile(fileobj=raw))
                if raw.peek(2)[:2] == _GZIP_MAGIC
                else raw
            )

    def head(self) -> bytes:
        with self.open() as stream:
            return stream.read(1 << 20)

    def share_read(self, stream: IO[bytes]) -> float:
        return os.lseek(stream.fileno(), 0, os.SEEK_CUR) / max(self.path.stat().st_size, 1)


class Format(Protocol):
    def chunks(self) -> Iterator[Chunk]:
        """Read the file from its start. Origins are its line numbers."""

    def describe_mismatch(self) -> str: ...


def renumbered(batch: Batch, rejects: list[Reject], origins: Ints, done: float) -> Chunk:
    """Give each row the origin that `origins` holds for its present one."""
    moved = [Reject(int(origins[row]), reason, detail) for row, reason, detail in rejects]
    return Chunk(replace(batch, origin=origins[batch.origin]), moved, done)
