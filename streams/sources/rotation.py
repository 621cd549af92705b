"""Decides where reading goes on when the open file is no longer the one at the followed path.

Content says which log a file is: a copy of the current one, a finished one or a new one. Names say
in which order the logs were written. Inodes only tell apart logs whose content cannot.
"""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from msgspec.structs import replace

from streams.errors import FatalError
from streams.sources import edits
from streams.sources.fingerprint import Fingerprint, has_unique_lines, is_distinctive
from streams.sources.log_folder import Entry, Listing, Log
from streams.sources.position import Position

_ABSENT_LOGS = 50  # finished logs that are remembered after their files are gone


class Step(NamedTuple):
    entry: Entry
    position: Position  # at offset 0 if the current log is finished
    warnings: Sequence[str] = ()
    damaged: tuple[Entry, str] | None = None  # the current log ends early there, for that reason
    end_unseen: bool = False  # the current log is gone, and may have had lines that were not read


class ShorterCopyError(FatalError):
    """The live file is the start of what was read. It may be a copy that is still being written."""


class Search:
    """One decision, from one listing. `exhausted` is the open file, read to its end, if any."""

    def __init__(self, listing: Listing, position: Position, exhausted: Log | None) -> None:
        # A compressed empty log has a size, but nothing to recognise it by.
        rotated = [entry for entry in listing.rotated if entry.head.text or entry.head.damage]
        listing = listing._replace(rotated=rotated)
        self._listing, self._position, self._exhausted = listing, position, exhausted
        self._end = exhausted.stream.tell() if exhausted else position.offset
        self._distinctive = is_distinctive(position.head) or is_distinctive(position.tail)
        self._finished = _finished(listing.rotated, position)
        self._unknown = [entry for entry in listing.rotated if entry not in self._finished]
        self._copies: list[Entry] = []  # of the current log
        self._damaged: tuple[Entry, str] | None = None

    def step(self) -> Step | None:
        """Return None while there is nothing to read."""
        position, live = self._position, self._listing.live
        if longer := self._find_copies():
            return self._go_on_in(longer, position)
        if position.offset and not self._copies:
            # A copy that was made before the last lines were read, or an edited one.
            self._copies = [e for e in self._unknown if self._is_partial_copy(e)][:1]
            if self._copies and (moved := edits.relocate(self._copies[0], position)):
                return self._go_on_in(self._copies[0], moved)
        later = self._later_logs()
        following = later[0] if later else live
        if following is None:
            return None
        if position.offset and self._may_be_an_edit(following):
            if moved := edits.relocate(following, position):
                return self._go_on_in(following, moved)
            if self._may_become_a_copy(following):
                return None
            self._refuse_overlap(following)
        if position.offset and following is live:
            self._refuse_finished(following)
        start = Position(offset=0, inode=following.inode, finished=self._fingerprints(later))
        vanished = self._vanished()
        # A file that is damaged at its start may be the missing one, and is counted in its turn.
        end_unseen = bool(vanished) and not (self._exhausted or any(e.head.damage for e in later))
        return Step(following, start, vanished + self._skipped(later), self._loss(), end_unseen)

    def _find_copies(self) -> Entry | None:
        """Note the files that hold the position, and return one that has more to read."""
        live, rotated, others = self._listing
        own = [e for e in (*rotated, *others) if e.inode == self._position.inode]
        candidates = [*own, *self._unknown, live]
        if self._distinctive:
            candidates = [live, *own, *rotated, *others]
        for entry in filter(None, dict.fromkeys(candidates)):
            if self._is_exhausted(entry) and entry is not live:
                self._copies.append(entry)
            elif entry.starts_as(self._position):
                with closing(Log(entry.path)) as log:
                    if log.holds(self._position):
                        self._copies.append(entry)
                        if entry is live or log.read(self._end, 1):
                            return entry
                    if log.damage:
                        self._damaged = entry, log.damage
            # Text that any log could have does not show that a second file is the same log.
            if self._copies and not self._distinctive:
                break
        return None

    def _is_exhausted(self, entry: Entry) -> bool:
        log = self._exhausted
        return log is not None and (entry.inode, entry.size) == (
            log.opened.st_ino,
            log.opened.st_size,
        )

    def _is_partial_copy(self, entry: Entry) -> bool:
        if not entry.starts_as(self._position):
            return False
        with closing(Log(entry.path)) as log:
            return not log.read(self._position.offset - 1, 1)

    def _go_on_in(self, entry: Entry, position: Position) -> Step:
        self._copies = [entry, *(copy for copy in self._copies if copy is not entry)]
        later = [] if entry is self._listing.live else self._later_logs()
        warnings = self._skipped(later)
        if position is not self._position:
            warnings.append(f"{entry.path} was edited: reading goes on at its line {position.line}")
        finished = self._fingerprints([entry, *later], current=False)
        position = replace(position, inode=entry.inode, finished=finished, modified=0)
        return Step(entry, position, warnings)

    def _later_logs(self) -> list[Entry]:
        """List the rotations that were written after the current log, oldest first."""
        current = next((e for e in self._copies if e in self._listing.rotated), None)
        finished = [e for e in self._finished if not self._is_copy(e)]
        unknown = [e for e in self._unknown if not self._is_copy(e)]
        first = self._position.finished == ()
        sign = 1 if _numbers_rise(finished, current, unknown, first) else -1

        def age(entry: Entry) -> tuple[tuple[int, ...], int]:
            return entry.date, sign * (entry.number or 0)

        if current:  # a date and a number cannot be compared
            unknown = [
                e for e in unknown if age(e) > age(current) or bool(e.date) != bool(current.date)
            ]
        return sorted(unknown, key=age)

    def _is_copy(self, entry: Entry) -> bool:
        return entry in self._copies or (
            entry.starts_as(self._position) and is_distinctive(self._position.head)
        )

    def _fingerprints(self, unread: list[Entry], current: bool = True) -> tuple[Fingerprint, ...]:
        """Describe every rotation but the unread ones, and some logs that may yet come back."""
        position = self._position
        present = [entry for entry in self._listing.rotated if entry not in unread]
        earlier = list(position.finished or ())
        if current and position.head:
            earlier.append(Fingerprint.of(position.head, position.inode))
        absent = [f for f in earlier if f.distinctive and not any(e.matches(f) for e in present)]
        return (*absent[-_ABSENT_LOGS:], *(entry.fingerprint() for entry in present))

    def _skipped(self, later: list[Entry]) -> list[str]:
        return [
            f"{entry.path} is not read: it has changed or is new, but by its name it is an old log"
            for entry in self._unknown
            if entry not in later
            and not self._is_copy(entry)
            and self._position.finished is not None
        ]

    def _loss(self) -> tuple[Entry, str] | None:
        """Damage to a copy costs nothing if an intact file was read to its end."""
        log = self._exhausted
        if log is None:
            return self._damaged
        return (self._copies[0], log.damage) if log.damage and self._copies else None

    def _vanished(self) -> list[str]:
        moved_away = self._exhausted is not None and self._exhausted.stat().st_nlink > 0
        if self._copies or moved_away or not self._position.offset:
            return []
        return [
            "the followed file was replaced and no copy lies beside it: "
            f"any lines after line {self._position.line - 1} are lost"
        ]

    def _may_be_an_edit(self, following: Entry) -> bool:
        """After a rotation the next file is new, unless it has lines that cannot occur twice."""
        if not any(copy in self._listing.rotated for copy in self._copies):
            return True
        return following is self._listing.live and has_unique_lines(self._position.tail)

    def _may_become_a_copy(self, entry: Entry) -> bool:
        """Whether the file is too short to tell a new log from a copy that has just begun."""
        text = entry.head.text
        return (
            entry is self._listing.live
            and self._distinctive
            and self._position.head.startswith(text)
            and not is_distinctive(text)
        )

    def _refuse_overlap(self, entry: Entry) -> None:
        if edits.overlaps(entry, self._position):
            shorter = self._is_partial_copy(entry)
            raise (ShorterCopyError if shorter else FatalError)(_would_count_twice(entry))

    def _refuse_finished(self, entry: Entry) -> None:
        if any(f.distinctive and entry.matches(f) for f in self._position.finished or ()):
            raise FatalError(_would_count_twice(entry))


def _would_count_twice(entry: Entry) -> str:
    return (
        f"{entry.path} has lines that were read already, but it was edited or replaced, and the "
        "place where reading stopped is not in it. Reading it would count them twice: put the "
        "file back as it was, or move it out of the folder and let the writer start a new one"
    )


def _finished(rotated: list[Entry], position: Position) -> set[Entry]:
    """Pick the rotations that the position says need no reading."""
    finished = {
        entry
        for entry in rotated
        if entry.modified < position.modified
        or (entry.modified == position.modified and not entry.starts_as(position))
    }
    fingerprints = position.finished or ()
    finished |= {e for f in fingerprints if f.distinctive for e in rotated if e.matches(f)}
    # Any other fingerprint stands for one file: that of its inode, or else the oldest that matches.
    inodes = {entry.inode for entry in rotated}
    common = [f for f in fingerprints if not f.distinctive]
    for fingerprint in sorted(common, key=lambda f: f.inode not in inodes):
        matches = [e for e in rotated if e not in finished and e.matches(fingerprint)]
        finished.update([e for e in matches if e.inode == fingerprint.inode] or matches[:1])
    return finished


def _numbers_rise(
    finished: list[Entry], current: Entry | None, unknown: list[Entry], first_rotation: bool
) -> bool:
    """Whether newer logs have higher numbers, as with Log4j, and not lower, as with logrotate."""
    old = [entry.number for entry in finished if entry.number is not None]
    new = [entry for entry in unknown if entry.number is not None]  # highest first
    lowest_new = (new[-1].number or 0) if new else -1
    if current and current.number is not None:
        return max(old) < current.number if old else first_rotation and current.number < lowest_new
    if old:
        return max(old) < lowest_new
    return bool(new) and new[0].modified > new[-1].modified
