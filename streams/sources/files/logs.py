"""Several files as one log in time order."""

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from detector.compiled import Floats, kernel
from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.errors import UsageError
from streams.sources.files.base import Chunk, Format
from streams.sources.files.formats import format_of, local_file
from streams.sources.files.sorting import Sorter

_FILE_STEP = 1 << 40  # an origin is the file's number times this, plus the line


class OutOfOrderError(Exception):
    """The rows so far were not the earliest. Start again, with `Logs.sorted`."""


class Logs:
    """Rows without a time stay behind the row before them. Equal times keep their order."""

    def __init__(
        self,
        names: Sequence[str],
        fields: Fields,
        limits: Limits,
        spelling: Mapping[str, str | None] = {},
    ) -> None:
        self._files: list[tuple[str, Format]] = []
        _refuse_repeats(names)
        with ExitStack() as stack:
            for name in names:
                with _reading(name):
                    file = local_file(name, stack)
                    self._files.append((file.name, format_of(file, fields, limits, spelling)))
            if len(names) > 1:
                self._files.sort(key=_beginning)
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def locate(self, origin: int) -> tuple[str, int]:
        number, line = divmod(origin, _FILE_STEP)
        return self._files[number][0], line

    def describe_mismatch(self, origin: int) -> str:
        """Compare the fields that were expected with those of the file of `origin`."""
        return self._files[origin // _FILE_STEP][1].describe_mismatch()

    def as_written(self) -> Iterator[Chunk]:
        """Stream the files one after another, in little memory, or raise `OutOfOrderError`."""
        latest = -math.inf
        for number in range(len(self._files)):
            for chunk in self._chunks(number):
                latest = _latest_if_in_order(chunk.batch.time, latest)
                if math.isnan(latest):
                    raise OutOfOrderError
                yield chunk

    def sorted(self) -> Iterator[Chunk]:
        """Read all into memory first. Until then, chunks hold only rejects."""
        sorter = Sorter()
        for number in range(len(self._files)):
            sorter.start_file()
            for batch, rejects, done in self._chunks(number):
                sorter.add(batch)
                yield Chunk(sorter.empty_batch(), rejects, done / 2)
        for batch, done in sorter.in_time_order():
            yield Chunk(batch, [], (1 + done) / 2)

    def _chunks(self, number: int) -> Iterator[Chunk]:
        name, reader = self._files[number]
        base = number * _FILE_STEP
        with _reading(name):
            for batch, rejects, done in reader.chunks():
                yield Chunk(
                    replace(batch, origin=batch.origin + base),
                    [reject._replace(origin=reject.origin + base) for reject in rejects],
                    (number + done) / len(self._files),
                )


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(
            f"cannot read {name}: {getattr(error, 'strerror', None) or error}"
        ) from None


def _refuse_repeats(names: Sequence[str]) -> None:
    seen: dict[object, str] = {}
    for name in names:
        with _reading(name):
            status = None if name == "-" else Path(name).stat()
        identity = status and (status.st_dev, status.st_ino)
        if identity in seen:
            raise UsageError(f"{seen[identity]} and {name} are one file, which would count twice")
        seen[identity] = name


def _beginning(file: tuple[str, Format]) -> tuple[float, str]:
    """Sort files by their first time and then by name. Those without times stay as given."""
    name, reader = file
    with _reading(name):
        times = next(
            (chunk.batch.time for chunk in reader.chunks() if len(chunk.batch)), np.empty(0)
        )
    times = times[~np.isnan(times)]
    return (float(times[0]), name) if len(times) else (-math.inf, "")


@kernel
def _latest_if_in_order(times: Floats, latest: float) -> float:
    for time in times:
        if time < latest:
            return math.nan
        if time > latest:
            latest = time
    return latest
