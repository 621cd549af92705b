"""Several files as one log in time order."""

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np

from detector.compiled import Floats, kernel
from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.decoding.columns import Column, Frame
from streams.decoding.json.reader import JsonReader
from streams.decoding.mismatch import SAMPLE, describe_mismatch
from streams.decoding.rules import Rules
from streams.decoding.timing import SAMPLE_ROWS
from streams.errors import UsageError
from streams.sources.files.base import Chunk, File, Format
from streams.sources.files.formats import files_in, format_of, local_file
from streams.sources.files.json_text import JsonLines
from streams.sources.files.sorting import Sorter

_MOST_SKIPPED = 20  # rows that are passed over for each of the sample, to bound its memory
_FILE_STEP = 1 << 40  # an origin is the file's number times this, plus the line


class OutOfOrderError(Exception):
    """The rows so far were not the earliest. Start again, with `Logs.sorted`."""


class Logs:
    """Rows without a time stay behind the row before them. Equal times keep their order."""

    def __init__(
        self,
        sources: Sequence[Any],
        fields: Fields,
        limits: Limits,
        spelling: Mapping[str, str | None] = {},
        measured: bool = False,
    ) -> None:
        """`sources` are the names of files and folders, or one data frame."""
        _keep_freed_memory()
        self._fields, self._measured = fields, measured
        self.files: list[tuple[File, Format]] = []
        if not isinstance(sources[0], str):
            from streams.sources.files.data_frame import IN_MEMORY, DataFrame

            self.files.append((IN_MEMORY, frame := DataFrame(sources[0], fields, limits, spelling)))
            frame.check()
        names = [name for given in sources if isinstance(given, str) for name in files_in(given)]
        _refuse_repeats(names)
        with ExitStack() as stack:
            for name in names:
                with reading(name):
                    file = local_file(name, stack)
                    self.files.append((file, reader := format_of(file, fields, limits, spelling)))
                    reader.check()
            if len(names) > 1:
                self.files.sort(key=self._beginning)
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def locate(self, origin: int) -> tuple[str, int]:
        number, line = divmod(origin, _FILE_STEP)
        return self.files[number][0].name, line

    def describe_mismatch(self, origin: int) -> str | None:
        """Compare the fields that were expected with those of the file of `origin`."""
        file, reader = self.files[origin // _FILE_STEP]
        if not isinstance(reader, JsonLines):
            return None  # a table that lacks a column is refused at once
        return describe_mismatch(self._fields, reader.sample(SAMPLE), file.partitions)

    def as_written(self) -> Iterator[Chunk]:
        """Stream the files one after another, in little memory, or raise `OutOfOrderError`."""
        latest = -math.inf
        for number in range(len(self.files)):
            for chunk in self._chunks(number):
                latest = _latest_if_in_order(chunk.batch.time, latest)
                if math.isnan(latest):
                    raise OutOfOrderError
                yield chunk

    def sorted(self) -> Iterator[Chunk]:
        """Read all into memory first. Until then, chunks hold only rejects."""
        sorter = Sorter()
        for number in range(len(self.files)):
            sorter.start_file()
            for batch, rejects, done in self._chunks(number):
                sorter.add(batch)
                yield Chunk(
                    replace(sorter.empty_batch(), filtered=batch.filtered), rejects, done / 2
                )
        for batch, done in sorter.in_time_order():
            yield Chunk(batch, [], (1 + done) / 2)

    def _chunks(self, number: int) -> Iterator[Chunk]:
        base = number * _FILE_STEP
        for batch, rejects, done in chunks_of(*self.files[number], self._fields, self._measured):
            yield Chunk(
                replace(batch, origin=batch.origin + base),
                [reject._replace(origin=reject.origin + base) for reject in rejects],
                (number + done) / len(self.files),
            )

    def _beginning(self, entry: tuple[File, Format]) -> tuple[float, str]:
        """Sort files by their first time and then by name. Those without times stay as given."""
        batches = (chunk.batch for chunk in chunks_of(*entry, self._fields, self._measured))
        times = next((batch.time for batch in batches if len(batch)), np.empty(0))
        times = times[~np.isnan(times)]
        return (float(times[0]), entry[0].name) if len(times) else (-math.inf, "")


def chunks_of(file: File, reader: Format, fields: Fields, measured: bool) -> Iterator[Chunk]:
    """Apply the rules to one file."""
    rules, json = Rules(fields, reader.limits, measured), JsonReader(fields, reader.limits)
    # A folder such as trials=5 may be about anything, unless the user has named that field.
    wanted = [*fields.expected, *fields.roles["experiment"]]
    constants = {name: value for name, value in file.partitions.items() if name in wanted}

    def selected() -> Iterator[tuple[Frame, float]]:
        for frame, done in reader.frames():
            for name, value in constants.items():
                frame.underlay(name, Column.of([value]).take(np.zeros(len(frame), np.int64)))
            yield rules.select(json.unnest(frame)), done

    def respelled() -> Iterator[tuple[Frame, float]]:
        for frame, done in selected():
            reader.respell(frame, lambda: (other for other, _ in selected()))
            yield frame, done

    with reading(file.name):
        frames = respelled()
        first: list[tuple[Frame, float]] = []
        rows = 0.0
        for frame, done in frames:
            first.append((frame, done))
            rows += len(frame) + (len(frame.rejects) + frame.filtered) / _MOST_SKIPPED
            if rows >= SAMPLE_ROWS:
                break
        rules.timing.settle([frame.column(fields.roles["time"][0]) for frame, _ in first])
        for frame, done in chain(first, frames):
            yield Chunk(*rules.apply(frame), done)


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(
            f"cannot read {name}: {getattr(error, 'strerror', None) or error}"
        ) from None


def _keep_freed_memory() -> None:
    """Stop glibc from returning each chunk's arrays to the system, only to fault them in again.

    It keeps up to twice the largest block that was ever freed, of at most 32 MB: see mallopt(3).
    """
    np.empty(30 << 20, np.uint8)


def _refuse_repeats(names: Sequence[str]) -> None:
    seen: dict[object, str] = {}
    for name in names:
        with reading(name):
            status = None if name == "-" else Path(name).stat()
        identity = status and (status.st_dev, status.st_ino)
        if identity in seen:
            raise UsageError(f"{seen[identity]} and {name} are one file, which would count twice")
        seen[identity] = name


@kernel
def _latest_if_in_order(times: Floats, latest: float) -> float:
    for time in times:
        if time < latest:
            return math.nan
        if time > latest:
            latest = time
    return latest
