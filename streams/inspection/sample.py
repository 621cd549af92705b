"""A sample, which can be looked at and can be decoded with any settings. Here, one of files."""

import logging
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from streams.batch import Batch, Reject
from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.config.settings import Settings
from streams.decoding.columns import Frame
from streams.sources.files.base import File, Format
from streams.sources.files.formats import files_in, format_of, spelling_of
from streams.sources.files.logs import chunks_of, reading

MAX_FILES = 20
MAX_BYTES = 32_000_000
_FEW = 20  # messages, which tell how large the others are


class Message(NamedTuple):
    value: Any  # as dicts, lists and scalars
    outside: Mapping[str, Any]  # the fields of its Kafka record, or of its file's folders


class Sample(Protocol):
    source: str  # for people
    formats: list[str]
    size: int  # in messages or rows
    messages: list[Message]
    notes: list[str]

    def decode(
        self, settings: Settings, dates: str | None, decimal: str | None
    ) -> Iterator[tuple[Batch, list[Reject]]]:
        """Read it as `run` or `replay` would. Raise `UsageError` where they would refuse it."""

    def locate(self, origin: int) -> str:
        """Say where a row of the latest batch came from."""


class FileSample:
    """The start of each file, or of `MAX_FILES` that are spread over the list."""

    def __init__(
        self, given: Sequence[str], settings: Settings, count: int, stack: ExitStack
    ) -> None:
        every = list(dict.fromkeys(name for each in given for name in files_in(each)))
        most = min(len(every), MAX_FILES, count)
        names = [every[place] for place in np.linspace(0, len(every) - 1, most, dtype=int)]
        self.source = f"{most} of {len(every):,} files".removeprefix(f"{len(every)} of ")
        self.formats: list[str] = []
        self.messages: list[Message] = []
        self.notes: list[str] = []
        self._heads: list[tuple[File, int]] = []
        for number, name in enumerate(names):
            share = (count - len(self.messages)) // (most - number)
            with reading(name):
                file = File(name, Path(name)) if _is_regular(name) else _start_of_pipe(name, stack)
                reader = format_of(file, settings.fields, settings.limits, {})
                few = reader.sample(_FEW)
                if not few and file.path.stat().st_size <= MAX_BYTES:
                    # One object may be the whole file, which only a reader of lists allows.
                    reader = format_of(file, Fields(each="events"), settings.limits, {})
                    few = reader.sample(_FEW)
                size = len(repr(few))
                share = max(min(share, MAX_BYTES // most * (len(few) or _FEW) // size), 1)
                partitions = file.partitions
                self.messages += [Message(value, partitions) for value in reader.sample(share)]
            self._heads.append((file, share))
            self.formats += [reader.kind] * (reader.kind not in self.formats)
            self.source = file.name if len(every) == 1 else self.source
        self.size = len(self.messages)
        self._decoding = ""

    def decode(
        self, settings: Settings, dates: str | None, decimal: str | None
    ) -> Iterator[tuple[Batch, list[Reject]]]:
        spelling = spelling_of(settings, dates, decimal)
        for file, count in self._heads:
            self._decoding = file.name
            with reading(file.name), _without_warnings():
                reader = format_of(file, settings.fields, settings.limits, spelling)
                reader.check()
            head = _Head(reader, count, reader.kind, reader.limits)
            for batch, rejects, _ in chunks_of(file, head, settings.fields, settings.measured):
                yield batch, rejects

    def locate(self, origin: int) -> str:
        return f"{self._decoding}, line {origin}" if len(self._heads) > 1 else f"line {origin}"


@dataclass
class _Head:
    """A reader that stops after some messages."""

    reader: Format
    count: int
    kind: str
    limits: Limits

    def sample(self, count: int) -> list[Any]:
        return self.reader.sample(count)

    def check(self) -> None:
        self.reader.check()

    def respell(self, frame: Frame, all_frames: Callable[[], Iterable[Frame]]) -> None:
        self.reader.respell(frame, all_frames)

    def frames(self) -> Iterator[tuple[Frame, float]]:
        left = self.count
        for frame, done in self.reader.frames():
            origins = np.union1d(frame.origins, [reject.origin for reject in frame.rejects])
            if len(origins) >= left:
                last = origins[left - 1]
                rejects = [reject for reject in frame.rejects if reject.origin <= last]
                kept = frame.take(np.flatnonzero(frame.origins <= last))
                yield replace(kept, rejects=rejects), done
                return
            left -= len(origins)
            yield frame, done


def _is_regular(name: str) -> bool:
    return name != "-" and Path(name).is_file()


def _start_of_pipe(name: str, stack: ExitStack) -> File:
    """Copy whole lines up to `MAX_BYTES`, since a pipe may have no end. Parquet needs its end."""
    pipe: Any = sys.stdin.buffer if name == "-" else stack.enter_context(Path(name).open("rb"))  # noqa: SIM115
    copy = stack.enter_context(tempfile.NamedTemporaryFile(prefix="rearm-"))  # noqa: SIM115
    start = pipe.read(MAX_BYTES)
    if start.startswith(b"PAR1"):
        copy.write(start)
        shutil.copyfileobj(pipe, copy)
    elif start.startswith(b"\x1f\x8b") and len(start) == MAX_BYTES:
        copy.write(zlib.decompressobj(wbits=31).decompress(start, MAX_BYTES).rpartition(b"\n")[0])
    else:
        copy.write(start + pipe.readline(MAX_BYTES))
    copy.flush()
    return File("standard input" if name == "-" else name, Path(copy.name))


@contextmanager
def _without_warnings() -> Iterator[None]:
    """The readers' hints would come again for each set of flags that is tried."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
