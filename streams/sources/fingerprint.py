"""Recognises a log by its content, since names, inodes and modification times all change."""

import math
import zlib
from collections import Counter

import msgspec

# Events without a time or an id repeat, so two logs can share some text by chance.
_DISTINCT_LINES = 5
_DISTINCT_BYTES = 1000  # enough by itself, where lines are long
_DISTINCT_BITS = 40


def has_unique_lines(text: bytes) -> bool:
    """Whether no line repeats, among enough of them to suggest that events have times or ids."""
    lines = text.splitlines()
    enough = len(lines) >= _DISTINCT_LINES or len(text) >= _DISTINCT_BYTES
    return enough and len(set(lines)) == len(lines)


def is_distinctive(text: bytes) -> bool:
    """Whether another file that has this text must have been copied from the same log."""
    if text[: len(text) // 2] in text[1:]:  # one pattern, repeated
        return False
    if has_unique_lines(text):
        return True
    counts = Counter(text.splitlines())
    lines = counts.total()
    # The information in the order of the lines, if each is drawn at its own frequency.
    return sum(count * math.log2(lines / count) for count in counts.values()) >= _DISTINCT_BITS


class Fingerprint(msgspec.Struct, frozen=True, array_like=True):
    """Describes the start of a log that needs no more reading."""

    checksums: tuple[tuple[int, int], ...]  # lengths of ever longer prefixes, with their CRC-32
    distinctive: bool
    inode: int | None  # tells logs apart when their content cannot

    @classmethod
    def of(cls, head: bytes, inode: int | None) -> "Fingerprint":
        lengths = [head.find(b"\n") + 1 or len(head)]
        while lengths[-1] < len(head):
            lengths.append(min(4 * lengths[-1], len(head)))
        checksums = tuple((length, zlib.crc32(head[:length])) for length in lengths)
        return cls(checksums, is_distinctive(head), inode)

    def matches(self, head: bytes, damaged: bool) -> bool:
        """A damaged file is compared as far as it can be read."""
        shortest, longest = self.checksums[0][0], self.checksums[-1][0]
        if len(head) < (shortest if damaged else longest):
            return False
        if len(head) > longest and not self.distinctive:
            return False
        return all(zlib.crc32(head[:n]) == crc for n, crc in self.checksums if n <= len(head))
