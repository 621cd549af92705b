"""State in a local folder, which one process at a time may hold."""

import fcntl
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from streams.errors import FatalError, UsageError
from streams.state.base import Checkpoint

_SCHEMA = "CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, value BLOB, checksum INTEGER)"
_IN_USE = "This folder holds rearm's state, in state.sqlite.\n"


class SqliteStore:
    def __init__(self, folder: Path) -> None:
        """Lock the folder, creating it if need be."""
        self._path = folder / "state.sqlite"
        with ExitStack() as resources:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                self._lock = resources.enter_context((folder / "lock").open("a"))
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(f"the state folder {folder} is locked by another rearm") from None
            except OSError as error:
                raise UsageError(f"cannot keep state in {folder}: {error.strerror}") from None
            # To SQLite a deleted or emptied file is a new one. The lock file knows better.
            self._has_state = self._lock.tell() > 0
            with self._explained("open"):
                self._database = sqlite3.connect(self._path, check_same_thread=False)
                resources.callback(self._database.close)
                self._database.execute("PRAGMA page_size = 16384")
                self._database.execute("PRAGMA journal_mode = WAL")
                self._database.execute("PRAGMA synchronous = FULL")
                self._database.execute("PRAGMA secure_delete = OFF")
                self._database.execute(_SCHEMA)
            self._resources = resources.pop_all()

    def load(self) -> Iterator[tuple[str, bytes]]:
        with self._explained("read"):
            [verdict] = self._database.execute("PRAGMA integrity_check(1)").fetchone()
            if verdict != "ok":
                raise self._damaged(verdict)
            empty = True
            for key, value, checksum in self._database.execute("SELECT * FROM records"):
                typed = isinstance(key, str) and isinstance(value, bytes)
                if not typed or checksum != _checksum(key, value):
                    raise self._damaged(f"the record {key!r} fails its checksum")
                empty = False
                yield key, value
        if empty and self._has_state:
            raise self._damaged("it was emptied or deleted")

    def commit(self, checkpoint: Checkpoint) -> None:
        records = checkpoint.records.items()
        with self._explained("write"):
            with self._database:
                self._database.executemany(
                    "DELETE FROM records WHERE key = ?", ((k,) for k, v in records if v is None)
                )
                self._database.executemany(
                    "INSERT OR REPLACE INTO records VALUES (?, ?, ?)",
                    ((k, v, _checksum(k, v)) for k, v in records if v is not None),
                )
            [has_state] = self._database.execute("SELECT EXISTS (SELECT 1 FROM records)").fetchone()
            if has_state != self._has_state:
                self._lock.truncate(0)
                print(_IN_USE if has_state else "", end="", file=self._lock, flush=True)
                self._has_state = has_state

    def close(self) -> None:
        self._resources.close()

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise FatalError(
                f"cannot {action} the state in {self._path}: {error}. If the disk is full, free "
                "some space and start again: the last checkpoint is whole"
            ) from None
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            raise self._damaged(str(error)) from None

    def _damaged(self, how: str) -> FatalError:
        return FatalError(
            f"the state in {self._path} is damaged: {how}. Restore the folder from a backup, or "
            "remove the whole folder to start afresh"
        )


def _checksum(key: str, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key.encode()))
