"""Recognises a log by its content, since names, inodes and modification times all change."""

import math
import re
import zlib
from collections import Counter
from itertools import pairwise

import msgspec

# A number that is not part of a name, or a piece of a hexadecimal id.
_NUMBER = re.compile(rb"[0-9a-f]{8,}|(?<![\w-])\d+")
_ENOUGH_LINES, _ENOUGH_BYTES = 4, 4096  # either shows whether the events have times or ids
# Events without them repeat, so two logs can share some text by chance. Either of these is too
# much for chance.
_DISTINCT_LINES, _DISTINCT_BITS = 100, 40


def has_unique_lines(text: bytes) -> bool:
    """Whether each line has numbers of its own, as it does if events have times or ids."""
    lines = _whole_lines(text)
    enough = len(lines) >= _ENOUGH_LINES or len(text) >= _ENOUGH_BYTES
    return enough and len(set(numbers_by_line(text))) == len(lines) and not _is_periodic(text)


def numbers_by_line(text: bytes) -> list[bytes]:
    """What is left of each whole line after any change of layout, key order or names."""
    return [b" ".join(sorted(_NUMBER.findall(line))) for line in _whole_lines(text)]


def is_distinctive(text: bytes) -> bool:
    """Whether another file that has this text must have been copied from the same log."""
    if _is_periodic(text):
        return False
    lines = _whole_lines(text)
    # The information in each line given the one before, so that a fixed order counts for nothing.
    before, pairs = Counter(lines[:-1]), Counter(pairwise(lines))
    bits = sum(count * math.log2(before[first] / count) for (first, _), count in pairs.items())
    return bits >= _DISTINCT_BITS or len(before) >= _DISTINCT_LINES or has_unique_lines(text)


def _whole_lines(text: bytes) -> list[bytes]:
    return text.split(b"\n")[1:-1]


def _is_periodic(text: bytes) -> bool:
    return text[: len(text) // 2] in text[1:]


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
