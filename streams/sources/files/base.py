"""What the reader of each file format shares."""

import gzip
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol, cast
from urllib.parse import unquote

from streams.batch import Batch, Reject
from streams.config.limits import Limits
from streams.decoding.columns import Frame

_GZIP_MAGIC = b"\x1f\x8b"
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Chunk(NamedTuple):
    batch: Batch
    rejects: list[Reject]
    done: float  # the share of the work that is done with this chunk


@dataclass(frozen=True)
class File:
    name: str  # as the user gave it
    path: Path  # a regular file, which can be read more than once

    @property
    def partitions(self) -> dict[str, str]:
        """The fields that its folders give, as `experiment=web/` does."""
        folders = (part.partition("=") for part in Path(self.name).parent.parts)
        return {
            unquote(key): "" if value == _NO_PARTITION else unquote(value)
            for key, equals, value in folders
            if equals
        }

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

    def share_read(self, stream: IO[Any]) -> float:
        return os.lseek(stream.fileno(), 0, os.SEEK_CUR) / max(self.path.stat().st_size, 1)


class Format(Protocol):
    """Building one refuses nothing that other settings could read, so `sample` always works."""

    kind: str  # for people, such as "CSV"
    limits: Limits  # as they apply to this file

    def sample(self, count: int) -> list[Any]:
        """Return the first messages or rows as Python's values, with all their fields."""

    def check(self) -> None:
        """Refuse a file that lacks an expected field, or warn if later events may still have it."""

    def respell(self, frame: Frame, all_frames: Callable[[], Iterable[Frame]]) -> None:
        """Put the numbers and dates of selected rows into the form that the rules read."""

    def frames(self) -> Iterator[tuple[Frame, float]]:
        """Read from the start, with lines as origins, and say what share is read."""
