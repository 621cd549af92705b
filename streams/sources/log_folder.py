"""A followed file and its rotations as they lie on disk, compressed or not."""

import bz2
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple

from streams.sources.fingerprint import Fingerprint
from streams.sources.position import Position

_HEAD_BYTES = 1 << 16
_DATE = r"[-._](\d{4}[-_.T\d]{4,})"
_DECOMPRESSORS: dict[str, Callable[[Path], io.BufferedIOBase]] = {
    ".gz": gzip.GzipFile,
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
}


class _DecompressedUpToDamage(io.RawIOBase):
    """Ends where the file is damaged. A decompressor would raise, and drop what it had read."""

    def __init__(self, path: Path) -> None:
        self.damage: str | None = None
        self._file = _DECOMPRESSORS[path.suffix](path)

    def readinto(self, buffer: Any) -> int:
        with self._damage_noted():
            return 0 if self.damage else self._file.readinto1(buffer)
        return 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with self._damage_noted():
            return self._file.seek(offset, whence)
        return offset

    @contextmanager
    def _damage_noted(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            if isinstance(error, OSError) and error.errno:
                raise  # The system failed to read, which says nothing of the content.
            self.damage = str(error)

    def tell(self) -> int:
        return self._file.tell()

    def fileno(self) -> int:
        return self._file.fileno()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        with suppress(AttributeError):  # there is no file if opening it failed
            self._file.close()
        super().close()


class Log:
    """An open file, whose name may have changed since."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.compressed = path.suffix in _DECOMPRESSORS
        self._decompressed = _DecompressedUpToDamage(path) if self.compressed else None
        self.stream: IO[bytes] = io.BufferedReader(self._decompressed or io.FileIO(path))
        self.opened = self.stat()

    @property
    def damage(self) -> str | None:
        """What is wrong with the file, once reading has come to it."""
        return self._decompressed.damage if self._decompressed else None

    def stat(self) -> os.stat_result:
        return os.fstat(self.stream.fileno())

    def seek(self, offset: int) -> None:
        if not self.compressed:
            self.stream.seek(0, os.SEEK_END)  # drops the buffer, which may predate a truncation
        self.stream.seek(offset)

    def read(self, start: int, length: int) -> bytes:
        self.seek(start)
        return self.stream.read(length)

    def holds(self, position: Position) -> bool:
        """Whether this file has what was read, at the same offsets."""
        head, tail = position.head, position.tail
        return (
            self.read(0, len(head)) == head
            and self.read(position.offset - len(tail), len(tail)) == tail
        )

    def close(self) -> None:
        self.stream.close()


class Head(NamedTuple):
    text: bytes
    damage: str | None


@dataclass(frozen=True)
class Entry:
    """A file in a listing. It compares equal to that of a later listing if it has not changed."""

    path: Path
    inode: int
    size: int
    modified: int  # in nanoseconds
    changed: float  # when it was last written, renamed or given other permissions
    number: int | None = field(default=None, compare=False)  # as in rewards.jsonl.2
    date: tuple[int, ...] = field(default=(), compare=False)  # as in rewards.jsonl-20270102

    @cached_property
    def head(self) -> Head:
        try:
            with closing(Log(self.path)) as log:
                return Head(log.read(0, _HEAD_BYTES), log.damage)
        except PermissionError as error:  # which matters only if the file has to be read
            return Head(b"", error.strerror)

    @cached_property
    def identity(self) -> bytes:
        """The start of the file. One without a readable line is known by its inode and size."""
        text, damage = self.head
        unreadable = not text or (damage and b"\n" not in text)
        return b"%d %d" % (self.inode, self.size) if unreadable else text

    def fingerprint(self) -> Fingerprint:
        return Fingerprint.of(self.identity, self.inode)

    def matches(self, fingerprint: Fingerprint) -> bool:
        return fingerprint.matches(self.identity, damaged=bool(self.head.damage))

    def starts_as(self, position: Position) -> bool:
        """Whether it agrees with the start of the current log, as far as both go."""
        length = min(len(self.head.text), len(position.head))
        return length > 0 and self.head.text[:length] == position.head[:length]


class Listing(NamedTuple):
    live: Entry | None  # the file at the followed path
    rotated: list[Entry]  # oldest first, if the numbers are logrotate's
    others: list[Entry]  # possible copies under other names, which are never read from their start

    def was_rotated_since(self, earlier: "Listing") -> bool:
        inodes = {listing.live and listing.live.inode for listing in (self, earlier)}
        return self.rotated != earlier.rotated or len(inodes) > 1


def list_logs(path: Path, inode: int | None = None) -> Listing:
    """List the files of this log that have content. `inode` is listed whatever its name."""
    name, stem, suffix = map(re.escape, (path.name, path.stem, path.suffix))
    pattern = re.compile(
        rf"(?:{name}\.(\d{{1,5}})|{stem}\.(\d{{1,5}}){suffix}|{name}{_DATE}|{stem}{_DATE}{suffix})"
        rf"(?:{'|'.join(map(re.escape, _DECOMPRESSORS))})?"
    )
    live, rotated, others = None, [], []
    for file in sorted(path.parent.iterdir()) if path.parent.is_dir() else ():
        being_compressed = file.suffix in _DECOMPRESSORS and file.with_suffix("").exists()
        with suppress(FileNotFoundError, PermissionError):
            if being_compressed or not file.is_file() or not (stat := file.stat()).st_size:
                continue
            facts = file, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime
            if file == path:
                live = Entry(*facts)
            elif not (match := pattern.fullmatch(file.name)):
                if stat.st_ino == inode or file.name.startswith(path.stem):
                    others.append(Entry(*facts))
            elif number := match[1] or match[2]:
                rotated.append(Entry(*facts, number=int(number)))
            else:
                date = tuple(map(int, re.findall(r"\d+", match[3] or match[4])))
                rotated.append(Entry(*facts, date=date))
    rotated.sort(key=lambda entry: (entry.date, -(entry.number or 0)))
    return Listing(live, rotated, others)
