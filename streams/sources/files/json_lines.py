"""JSON Lines, cut and decoded as `run --follow` does it."""

import logging
from collections.abc import Iterator

import numpy as np

from detector.compiled import Ints, kernel
from streams.batch import Batch, Reject
from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.decoding.cells import ROLES, WHOLE, Cells
from streams.decoding.messages import Decoder, describe_mismatch, fields_seen
from streams.decoding.rejects import listed
from streams.decoding.text import NEWLINE, PADDING, RETURN, SPACE, TAB, next_stop, text_of
from streams.sources.files.base import Chunk, File, renumbered
from streams.sources.files.header import renamed_options, warn_of_unread_time
from streams.sources.lines import read_block

log = logging.getLogger(__name__)


class JsonLines:
    def __init__(self, file: File, fields: Fields, limits: Limits) -> None:
        self._file, self._fields, self._limits = file, fields, limits
        seen = fields_seen(file.head().splitlines())
        for role, name in renamed_options(fields).items():
            if seen and name not in seen:  # only a warning, since later events may have it
                problem = f"have no field {name!r} for the {ROLES[role]}; saw {listed(seen)}"
                log.warning("the first events of %s %s", file.name, problem)
        if fields.time not in seen:
            warn_of_unread_time(file.name, seen, fields)

    def chunks(self) -> Iterator[Chunk]:
        decoder, line = Decoder(self._fields, self._limits), 1
        with self._file.open() as stream:
            block = read_block(stream, self._limits.event_bytes, False)
            while block.passed:
                batch, rejects, lines, count = decode_lines(decoder, block.lines)
                yield renumbered(batch, rejects, line + lines, self._file.share_read(stream))
                line += count
                block = read_block(stream, self._limits.event_bytes, block.in_long_line)

    def describe_mismatch(self) -> str:
        return describe_mismatch(self._fields, self._file.head().splitlines())


def decode_lines(decoder: Decoder, lines: bytes) -> tuple[Batch, list[Reject], Ints, int]:
    """Also return the line of each origin, from 0, and the number of line ends."""
    data = lines + PADDING
    found, count = _find_lines(data)
    cells = Cells.blank(data, len(found))
    cells.spans[:, WHOLE] = found[:, 1:]
    return *decoder.decode_cells(cells, np.full(len(found), np.nan)), found[:, 0], count


@kernel
def _find_lines(data: bytes) -> tuple[Ints, int]:
    """List (line, start, end) for the lines that are not blank."""
    text, size = text_of(data), len(data) - len(PADDING)
    found = np.empty((size // 2 + 1, 3), np.int64)
    start = rows = line = 0
    while start < size:
        end = start
        while text[end] == SPACE or (TAB <= text[end] <= RETURN and text[end] != NEWLINE):
            end += 1
        blank = end == size or text[end] == NEWLINE
        while end < size and text[end] != NEWLINE:
            end = next_stop(text, end + 1, NEWLINE, NEWLINE)
        if not blank:
            found[rows, 0], found[rows, 1], found[rows, 2] = line, start, end
            rows += 1
        start, line = end + 1, line + (end < size)
    return found[:rows], line
