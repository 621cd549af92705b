"""Reads whole lines in blocks, without holding much more of a line than an event may have."""

from collections.abc import Callable
from typing import IO, NamedTuple

BLOCK_BYTES = 1 << 18


class Block(NamedTuple):
    passed: bytes  # the bytes by which the offset advances; empty at the end of the file
    lines: bytes  # the part to decode; a line over the limit may be cut to just over it
    in_long_line: bool  # what comes next is the rest of such a line


def read_block(
    stream: IO[bytes], max_bytes: int, in_long_line: bool, is_whole: Callable[[bytes], bool] = bool
) -> Block:
    """`is_whole` says whether to take a last line that has no line end."""
    data = stream.read(BLOCK_BYTES)
    # A writer that does not append leaves a hole of zeros when its file is truncated.
    start = data.find(b"\n") if in_long_line else len(data) - len(data.lstrip(b"\0"))
    if start in (-1, len(data)):
        return Block(data, b"", in_long_line)
    if not data.endswith(b"\n"):
        data += stream.readline(max_bytes + 1)
    whole = max(data.rfind(b"\n") + 1, start)
    too_long = len(data) - whole > max_bytes
    if not too_long and not is_whole(data[whole:]):
        data = data[:whole]
    return Block(data, data[start:], too_long)
