"""Follows a growing JSON Lines file from its start, through rotation and restarts."""

import logging
import time
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from streams.batch import Records
from streams.config.limits import Limits
from streams.errors import FatalError
from streams.sources.base import SourceStatus
from streams.sources.lines import BLOCK_BYTES, read_block
from streams.sources.log_folder import Listing, Log, list_logs
from streams.sources.position import Position
from streams.sources.rotation import Search, ShorterCopyError, Step

logger = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.05
_SEARCH_SECONDS = 0.5  # between listings of the folder, which may be large
_GRACE_SECONDS = 1.0  # a file that changed this recently may still have a writer


class FollowSource:
    def __init__(self, path: Path, limits: Limits) -> None:
        self.status = SourceStatus()
        self._path = path
        self._max_bytes = limits.event_bytes
        self._log: Log | None = None
        self._position = Position(offset=0)
        self._next_search = 0.0
        self._fruitless: Listing | None = None  # the last listing, if it had nothing to read
        self._gone_since: float | None = None  # when the path was first seen to name nothing

    def open(self, position: bytes | None) -> None:
        if position is not None:
            self._position = Position.decode(position)
            return
        # Logs that were rotated before the first start are not read.
        self._position = Position(offset=0, modified=time.time_ns())
        with suppress(OSError):  # `poll` reports it
            finished = tuple(entry.fingerprint() for entry in list_logs(self._path).rotated)
            self._position = replace(self._position, finished=finished)

    def position(self) -> bytes:
        return self._position.encode()

    def close(self) -> None:
        if self._log:
            self._log.close()
        self._log = self._fruitless = None

    def poll(self, timeout: float) -> Records | None:
        deadline = time.monotonic() + timeout
        while True:
            before = self._position
            try:
                if records := self._advance():
                    return records
            except FileNotFoundError:  # it was rotated after the listing, so look again
                self.close()
            except OSError as error:
                path = error.filename or (self._log.path if self._log else self._path)
                self.close()
                self._report(f"cannot read {path}: {error.strerror or error}")
                self.status.caught_up = False
            left = deadline - time.monotonic()
            if left <= 0:
                return None
            if self._position == before:
                time.sleep(min(left, _PAUSE_SECONDS))

    def _advance(self) -> Records | None:
        before = self._position
        records = self._read(self._log) if self._log else None
        if self._position != before or time.monotonic() < self._next_search:
            return records
        if self._log and (self._is_live(self._log) or _is_recent(self._log.stat().st_ctime)):
            return None
        self._next_search = time.monotonic() + _SEARCH_SECONDS
        listing = list_logs(self._path, self._position.inode)
        if step := self._search(listing):
            return self._take(step, listing)
        if not self._log:
            self._report(None if self._path.is_file() else f"waiting for the file {self._path}")
            self.status.caught_up, self.status.lag_bytes = True, 0
        return None

    def _search(self, listing: Listing) -> Step | None:
        if listing == self._fruitless:
            return None
        try:
            step = Search(listing, self._position, self._log).step()
        except FatalError as error:
            copying = isinstance(error, ShorterCopyError) and listing.live is not None
            if self._was_rotated(listing) or (copying and _is_recent(self._path.stat().st_ctime)):
                return None
            raise
        self._fruitless = None if step else listing
        still_compressing = step and step.damaged and _is_recent(step.damaged[0].changed)
        return None if still_compressing else step

    def _take(self, step: Step, listing: Listing) -> Records | None:
        before, log = self._position, self._log
        if log and not step.position.offset:
            # No more will be written to this log, so a last line needs no line end.
            records = self._read(log, last=not log.damage)
            if self._position != before or not self._log:
                self._next_search = 0.0
                return records
        self.close()
        log = Log(step.entry.path)
        self._log, self._position = log, step.position
        try:
            records = self._read(log)
            confirmed = not self._was_rotated(listing)
        except OSError:
            self._position = before
            raise
        if not confirmed:  # the name may have led to another file than the one that was chosen
            self.close()
            self._position = before
            return None
        for warning in step.warnings:
            logger.warning("%s", warning)
        if step.damaged or step.end_unseen:
            self.status.lost_events += 1  # how many cannot be known
        if step.damaged:
            entry, damage = step.damaged
            logger.error(
                "%s is damaged (%s): its lines after line %d are lost",
                *(entry.path, damage, before.line - 1),
            )
        if self._position.offset or step.entry is not listing.live:
            self._next_search = 0.0
        else:  # with nothing read, there is no content by which to notice a rotation
            self.close()
        return records

    def _was_rotated(self, listing: Listing) -> bool:
        return list_logs(self._path).was_rotated_since(listing)

    def _is_live(self, log: Log) -> bool:
        try:
            return self._path.stat().st_ino == log.opened.st_ino
        except FileNotFoundError:
            return False

    def _is_gone(self) -> bool:
        """A rotation leaves the path empty for a moment, which does not count."""
        if self._path.exists():
            self._gone_since = None
            return False
        self._gone_since = self._gone_since or time.monotonic()
        return time.monotonic() - self._gone_since >= _GRACE_SECONDS

    def _read(self, log: Log, last: bool = False) -> Records | None:
        """Read the next lines. With `last`, an unfinished line is taken too."""
        position = self._position
        if log.damage and position.offset < log.stream.tell():
            return None  # only the line that the damage cut short is left
        log.seek(position.offset)
        is_whole = bool if last else _is_whole_object
        block = read_block(log.stream, self._max_bytes, position.in_long_line, is_whole)
        size, end = log.stat().st_size, log.stream.tell()
        if not log.compressed:
            # Checked after reading, so that a truncation during the read is noticed too.
            if not log.holds(position):
                self.close()
                self._next_search = 0.0
                return None
            log.seek(end)
        self._report(f"the file {self._path} is gone" if self._is_gone() else None)
        lag = self.status.lag_bytes = max(size - end, 0)
        # A backlog lasts until a read reaches the end of the file. A later burst is not a backlog.
        reached_end = len(block.passed) < BLOCK_BYTES or self.status.caught_up
        self.status.caught_up = reached_end and lag < BLOCK_BYTES and self._is_live(log)
        if not block.passed:
            return None
        self._position = position.after(block)
        return _records(block.lines, log.path, position.line)

    def _report(self, problem: str | None) -> None:
        if problem and problem != self.status.problem:
            logger.warning("%s", problem)
        self.status.connected, self.status.problem = problem is None, problem


def _is_recent(moment: float) -> bool:
    return 0 <= time.time() - moment < _GRACE_SECONDS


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
