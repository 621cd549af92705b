"""Finds what was read in a log that has been rewritten, by `sed -i` or an editor for instance."""

from contextlib import closing

from msgspec.structs import replace

from streams.sources.fingerprint import has_unique_lines, is_distinctive, numbers_by_line
from streams.sources.lines import BLOCK_BYTES
from streams.sources.log_folder import Entry, Log
from streams.sources.position import Position


def relocate(entry: Entry, position: Position) -> Position | None:
    """Return the same place in the edited file, if the last lines read are there exactly once."""
    if not is_distinctive(position.tail):
        return None
    match _find(entry, position.tail):
        case [(offset, line)]:
            head = entry.head.text[: min(offset, len(position.head))]
            return replace(position, offset=offset, line=line, head=head, inode=entry.inode)
    return None


def overlaps(entry: Entry, position: Position) -> bool:
    """Whether the file has lines that were read already."""
    if _is_reformatted(entry, position):
        return True
    for sample in (position.head, position.tail):
        # Where lines never repeat, each of them is evidence, however many were deleted between.
        read, lines = sample.splitlines(), entry.head.text[: len(sample)].splitlines()
        if has_unique_lines(sample) and 2 * len(set(lines) & set(read)) > len(lines):
            return True
        # Elsewhere only a long run is. One edit leaves at least one half of a sample whole.
        middle = len(sample) // 2
        runs = (sample, sample[:middle], sample[middle:])
        if any(is_distinctive(run) and _find(entry, run) for run in runs):
            return True
    return False


def _is_reformatted(entry: Entry, position: Position) -> bool:
    """Whether it starts with the very times, ids and rewards that the log started with."""
    read = numbers_by_line(position.head)
    same = numbers_by_line(entry.head.text)[: len(read)] == read
    return same and is_distinctive(b"\n".join(read))


def _find(entry: Entry, text: bytes) -> list[tuple[int, int]]:
    """Return the offset and the line number just after the text, for up to two occurrences."""
    found: list[tuple[int, int]] = []
    window, offset, line = b"", 0, 1  # `offset` and `line` are those of the window's start
    with closing(Log(entry.path)) as log:
        while len(found) < 2 and (block := log.stream.read(BLOCK_BYTES)):
            window += block
            start = window.find(text)
            while start >= 0 and len(found) < 2:
                end = start + len(text)
                found.append((offset + end, line + window.count(b"\n", 0, end)))
                start = window.find(text, start + 1)
            passed = max(len(window) - len(text) + 1, 0)
            offset, line = offset + passed, line + window.count(b"\n", 0, passed)
            window = window[passed:]
    return found
