"""Follows a growing JSON Lines file from its start, through rotation and restarts."""

import logging
import time
import zlib
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from streams.batch import Records
from streams.config.limits import Limits
from streams.errors import FatalError
from streams.sources.base import SourceStatus
from streams.sources.lines import BLOCK_BYTES, read_block
from streams.sources.rotation import Log, Place, find_log, next_log

logger = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.05
_SEARCH_SECONDS = 0.5  # between looks through the folder, which may be large
_GRACE_SECONDS = 1.0  # writers keep a renamed file open for a moment


class FollowSource:
    def __init__(self, path: Path, limits: Limits) -> None:
        self.status = SourceStatus()
        self._path = path
        self._max_bytes = limits.event_bytes
        self._log: Log | None = None
        self._place = Place(modified=0)
        self._next_search = 0.0

    def open(self, position: bytes | None) -> None:
        if position is None:
            self._place = Place(modified=time.time_ns())
            return
        try:
            self._place = msgspec.json.decode(position, type=Place)
        except msgspec.DecodeError as error:
            raise FatalError(f"the saved position is not one in a followed file: {error}") from None

    def position(self) -> bytes:
        return msgspec.json.encode(self._place)

    def close(self) -> None:
        if self._log:
            self._log.stream.close()
        self._log = None

    def poll(self, timeout: float) -> Records | None:
        deadline = time.monotonic() + timeout
        while True:
            before = self._place
            try:
                if records := self._step():
                    return records
            except (OSError, EOFError, zlib.error) as error:
                self.close()
                self._report(f"cannot read {self._path}: {error}")
                self.status.caught_up = False
            left = deadline - time.monotonic()
            if left <= 0:
                return None
            if self._place == before:
                time.sleep(min(left, _PAUSE_SECONDS))

    def _step(self) -> Records | None:
        log = self._log = self._log or self._search()
        if log is None:
            return None
        before = self._place
        records = self._read(log, last=False)
        if not self._log or self._place != before or not (following := self._successor(log)):
            return records
        records = self._read(log, last=True)
        if self._log and self._place == before:
            self.close()
            self._start(following)
            return self._read(following, last=False)
        following.stream.close()
        return records

    def _search(self) -> Log | None:
        """Open the file of the saved place, or else the one after it."""
        if not self._may_search():
            return None
        if self._place.offset and (log := find_log(self._path, self._place)):
            self._place = replace(self._place, inode=log.stat().st_ino)
            self._next_search = 0.0
        elif log := next_log(self._path, self._place, unread=not self._place.offset):
            if self._place.offset:
                logger.warning(
                    "%s was replaced and no copy lies beside it: any lines after line %d are lost",
                    self._path,
                    self._place.line - 1,
                )
            self._start(log)
        else:
            self._report(None if self._path.is_file() else f"waiting for the file {self._path}")
            self.status.caught_up, self.status.lag_bytes = True, 0
        return log

    def _successor(self, log: Log) -> Log | None:
        """Open the next file, once the writer has gone on to it and left this one alone."""
        if self._is_live(log) or 0 <= time.time() - log.stat().st_mtime < _GRACE_SECONDS:
            return None
        return next_log(self._path, self._place) if self._may_search() else None

    def _may_search(self) -> bool:
        due = time.monotonic() >= self._next_search
        if due:
            self._next_search = time.monotonic() + _SEARCH_SECONDS
        return due

    def _start(self, log: Log) -> None:
        """Until a line of it is read, a file is known only as the one after the last."""
        stat = log.stat()
        self._log, self._next_search = log, 0.0
        self._place = Place(modified=self._place.modified, inode=stat.st_ino)

    def _is_live(self, log: Log) -> bool:
        try:
            return self._path.stat().st_ino == log.stat().st_ino
        except FileNotFoundError:
            return False

    def _read(self, log: Log, last: bool) -> Records | None:
        """Read the next lines. With `last`, nothing more will come, so half a line is taken too."""
        place = self._place
        log.seek(place.offset)
        is_whole = bool if last else _is_whole_object
        block = read_block(log.stream, self._max_bytes, place.in_long_line, is_whole)
        stat, end = log.stat(), log.stream.tell()
        # Checked after reading, so that a truncation at any moment spoils nothing.
        if not log.compressed and not log.holds(place):
            self.close()
            self._next_search = 0.0
            return None
        self._report(None)
        lag = self.status.lag_bytes = max(stat.st_size - end, 0)
        # A backlog lasts until a read meets the end. After that, a burst is merely recent traffic.
        level = len(block.passed) < BLOCK_BYTES or self.status.caught_up
        self.status.caught_up = level and lag < BLOCK_BYTES and self._is_live(log)
        if not block.passed:
            return None
        self._place = place.after(block, stat.st_mtime_ns)
        return _records(block.lines, log.path, place.line)

    def _report(self, problem: str | None) -> None:
        if problem and problem != self.status.problem:
            logger.warning("%s", problem)
        self.status.connected, self.status.problem = problem is None, problem


def _is_whole_object(text: bytes) -> bool:
    """A last line needs no line end once its object is closed."""
    try:
        return text.endswith(b"}") and isinstance(msgspec.json.decode(text), dict)
    except (ValueError, RecursionError):
        return False


def _records(block: bytes, path: Path, first_line: int) -> Records | None:
    lines = block.split(b"\n")
    values: list[bytes | None] = [line for line in lines if line.strip()]
    numbers: list[int] = []

    def locate(index: int) -> str:
        if not numbers:
            numbers.extend(number for number, line in enumerate(lines, first_line) if line.strip())
        return f"{path}:{numbers[index]}"

    return Records(values, np.full(len(values), np.nan), locate) if values else None
