"""Finds a log again after it was rotated, and the logs that came after it.

Names change, inodes are reused and copies get new ones, so a file is known by what was read of it.
"""

import gzip
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple, cast

import msgspec

from streams.sources.lines import Block

_MARK_BYTES = 1024
_DATE = r"[-._]\d{4}[-_.T\d]{4,}"


class Place(msgspec.Struct, frozen=True, kw_only=True):
    """A position in a log. Offset 0 is the start of the first log written after `modified`."""

    modified: int  # the file's time when it was last read, in nanoseconds
    inode: int | None = None
    offset: int = 0
    line: int = 1
    in_long_line: bool = False
    head: bytes = b""  # the first bytes that were read, and the last
    tail: bytes = b""

    def after(self, block: Block, modified: int) -> "Place":
        return Place(
            modified=modified,
            inode=self.inode,
            offset=self.offset + len(block.passed),
            line=self.line + block.lines.count(b"\n"),
            in_long_line=block.in_long_line,
            head=(self.head + block.passed[:_MARK_BYTES])[:_MARK_BYTES],
            tail=(self.tail + block.passed[-_MARK_BYTES:])[-_MARK_BYTES:],
        )


class Log:
    """An open file, whose name may have changed since."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.compressed = path.suffix == ".gz"
        self.stream = cast(IO[bytes], (gzip.open if self.compressed else open)(path, "rb"))

    def stat(self) -> os.stat_result:
        return os.fstat(self.stream.fileno())

    def seek(self, offset: int) -> None:
        if not self.compressed:
            self.stream.seek(0, os.SEEK_END)  # drops the buffer, which may predate a truncation
        self.stream.seek(offset)

    def read(self, start: int, length: int) -> bytes:
        self.seek(start)
        return self.stream.read(length)

    def starts_as(self, place: Place) -> bool:
        return self.read(0, len(place.head)) == place.head

    def holds(self, place: Place) -> bool:
        length = len(place.tail)
        return self.starts_as(place) and self.read(place.offset - length, length) == place.tail


class _Entry(NamedTuple):
    modified: int
    rank: int  # among equal times: rewards.jsonl.2 is older than rewards.jsonl.1
    path: Path
    inode: int
    rotated: bool  # named as a rotated log is, so safe to read from its start


def find_log(path: Path, place: Place) -> Log | None:
    """Open the file that holds `place`: the same inode if possible, or else a copy."""
    entries = [
        entry
        for entry in _neighbours(path)
        if entry.inode == place.inode or entry.path.name.startswith(path.stem)
    ]
    entries.sort(
        key=lambda e: (e.inode != place.inode, e.modified < place.modified, e.path == path)
    )
    for entry in entries:
        log = Log(entry.path)
        with suppress(EOFError, gzip.BadGzipFile):
            if log.holds(place):
                return log
        log.stream.close()
    return None


def next_log(path: Path, place: Place, *, unread: bool = False) -> Log | None:
    """Open the oldest log after the one of `place` (or that, if `unread`), once it has content."""
    rotated = [entry for entry in _neighbours(path) if entry.rotated]
    own = [e for e in rotated if e.inode == place.inode and _starts_as(e, place)]
    if own:
        later = rotated[rotated.index(own[0]) + (0 if unread else 1) :]
    else:  # a copy of the file that was being read has nothing new, or `find_log` had taken it
        newer = (entry for entry in rotated if entry.modified > place.modified)
        later = [entry for entry in newer if not (place.head and _starts_as(entry, place))]
    for candidate in [*(entry.path for entry in later), path]:
        if candidate.is_file() and candidate.stat().st_size:
            return Log(candidate)
    return None


def _starts_as(entry: _Entry, place: Place) -> bool:
    log = Log(entry.path)
    with log.stream:
        return log.starts_as(place)


def _neighbours(path: Path) -> list[_Entry]:
    """List the files in the log's folder, oldest first."""
    name, stem, suffix = map(re.escape, (path.name, path.stem, path.suffix))
    pattern = re.compile(
        rf"(?:{name}\.(\d{{1,5}})|{stem}\.(\d{{1,5}}){suffix}|{name}{_DATE}|{stem}{_DATE}{suffix})"
        r"(?:\.gz)?"
    )
    entries = []
    for other in path.parent.iterdir() if path.parent.is_dir() else ():
        being_compressed = other.suffix == ".gz" and other.with_suffix("").exists()
        with suppress(FileNotFoundError, PermissionError):
            if other.is_file() and not being_compressed:
                stat, match = other.stat(), pattern.fullmatch(other.name)
                number = int(match[1] or match[2] or 0) if match else 0
                entries.append(_Entry(stat.st_mtime_ns, -number, other, stat.st_ino, bool(match)))
    return sorted(entries)
