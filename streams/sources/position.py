"""How far a followed file and its rotations have been read."""

import zlib

import msgspec
from msgspec.structs import replace

from streams.errors import FatalError
from streams.sources.fingerprint import Fingerprint
from streams.sources.lines import Block

# Some 300 short events, which tell logs apart even when 19 of every 20 lines are the same.
_SAMPLE_BYTES = 1 << 14


class Position(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A place in the current log. At offset 0 that is the oldest log which is not `finished`."""

    offset: int
    line: int = 1
    in_long_line: bool = False
    inode: int | None = None
    head: bytes = b""  # the first bytes that were read
    tail: bytes = b""  # the last bytes that were read
    compressed: bool = False  # `head` and `tail` are, in the saved form
    finished: tuple[Fingerprint, ...] | None = None  # None in state format 1
    # Logs last written before this time, in nanoseconds, are finished too. It is set only until the
    # first file is opened, on a first start and in state format 1.
    modified: int = 0

    @classmethod
    def decode(cls, saved: bytes) -> "Position":
        try:
            position = msgspec.json.decode(saved, type=cls)
            if not position.compressed:
                return position
            head, tail = zlib.decompress(position.head), zlib.decompress(position.tail)
        except (msgspec.DecodeError, zlib.error) as error:
            raise FatalError(f"the saved position is not one in a followed file: {error}") from None
        return replace(position, head=head, tail=tail, compressed=False)

    def encode(self) -> bytes:
        head, tail = zlib.compress(self.head, 1), zlib.compress(self.tail, 1)
        return msgspec.json.encode(replace(self, head=head, tail=tail, compressed=True))

    def after(self, block: Block) -> "Position":
        room = _SAMPLE_BYTES - self.offset if len(self.head) == self.offset else 0
        return replace(
            self,
            offset=self.offset + len(block.passed),
            line=self.line + block.lines.count(b"\n"),
            in_long_line=block.in_long_line,
            head=self.head + block.passed[:room],
            tail=(self.tail + block.passed[-_SAMPLE_BYTES:])[-_SAMPLE_BYTES:],
        )
