"""JSON Lines, cut as `run --follow` does it, and JSON that is not laid out in lines."""

import codecs
import logging
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from detector.compiled import Ints, kernel
from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.decoding.columns import END, KIND, TEXT, VALUE, Column, Frame
from streams.decoding.json.lists import split_document
from streams.decoding.json.reader import JsonReader
from streams.decoding.mismatch import (
    SAMPLE,
    doubts,
    fields_seen,
    has_field,
    parsed,
    warn_of_unread_time,
)
from streams.decoding.text import NEWLINE, PADDING, RETURN, SPACE, TAB, next_stop, text_of
from streams.sources.files.base import File
from streams.sources.lines import BLOCK_BYTES, read_block

log = logging.getLogger(__name__)


class JsonLines:
    kind = "JSON Lines"

    def __init__(self, file: File, fields: Fields, limits: Limits) -> None:
        self._file, self._fields, self.limits = file, fields, limits

    def sample(self, count: int) -> list[Any]:
        blocks = (block.values(np.arange(len(lines))) for block, lines, _ in self._messages())
        messages: Iterator[Any] = (message for block in blocks for message in block)
        return list(parsed(islice(messages, count)))

    def check(self) -> None:
        fields, sample = self._fields, self.sample(SAMPLE)
        for doubt in doubts(fields, sample, self._file.partitions):
            log.warning("the first events of %s have %s", self._file.name, doubt)
        seen = fields_seen(fields, sample)
        if fields.time is None and not has_field(seen, *fields.roles["time"]):
            warn_of_unread_time(self._file.name, fields, seen)

    def respell(self, frame: Frame, all_frames: Callable[[], Iterable[Frame]]) -> None:
        pass  # JSON is read as the daemon reads it

    def frames(self) -> Iterator[tuple[Frame, float]]:
        reader = JsonReader(self._fields, self.limits)
        for messages, lines, done in self._messages():
            yield reader.read(messages).renumbered(lines), done

    def _messages(self) -> Iterator[tuple[Column, Ints, float]]:
        """Yield blocks of messages, with the line of each and the share that is read."""
        line, max_bytes = 1, self.limits.event_bytes
        with self._file.open() as stream:
            block = read_block(stream, max_bytes, False)
            while block.passed:
                data = block.lines + PADDING
                cells, lines, count = _find_lines(data)
                yield Column(cells, data), line + lines, self._file.share_read(stream)
                line += count
                block = read_block(stream, max_bytes, block.in_long_line)


class JsonDocument(JsonLines):
    """One array of events, or objects that are each spread over several lines."""

    kind = "JSON"

    def __init__(self, file: File, fields: Fields, limits: Limits) -> None:
        if fields.each:  # one object may then be the whole file
            limits = msgspec.structs.replace(limits, event_bytes=1 << 60, list_length=1 << 60)
        super().__init__(file, fields, limits)

    def _messages(self) -> Iterator[tuple[Column, Ints, float]]:
        line, rest = 1, b""
        with self._file.open() as stream:
            while (fresh := stream.read(max(BLOCK_BYTES, len(rest)))) or rest:
                text = (rest + fresh).removeprefix(codecs.BOM_UTF8)
                data, done = text + PADDING, len(text)
                cells = split_document(data)
                if fresh and len(cells):  # the last value may go on
                    cells, done = cells[:-1], cells[-1, VALUE]
                breaks = np.flatnonzero(np.frombuffer(text, np.uint8, done) == NEWLINE)
                lines = line + breaks.searchsorted(cells[:, VALUE])
                yield Column(cells, data), lines, self._file.share_read(stream)
                line, rest = line + len(breaks), text[done:]


@kernel
def _find_lines(data: bytes) -> tuple[Ints, Ints, int]:
    """Return the cell and the number of each line that is not blank, and the count of line ends."""
    text, size = text_of(data), len(data) - len(PADDING)
    cells, lines = np.empty((size // 2 + 1, 3), np.int64), np.empty(size // 2 + 1, np.int64)
    start = rows = line = 0
    while start < size:
        end = start
        while text[end] == SPACE or (TAB <= text[end] <= RETURN and text[end] != NEWLINE):
            end += 1
        blank = end == size or text[end] == NEWLINE
        while end < size and text[end] != NEWLINE:
            end = next_stop(text, end + 1, NEWLINE, NEWLINE)
        if not blank:
            cells[rows, KIND], cells[rows, VALUE], cells[rows, END] = TEXT, start, end
            lines[rows] = line
            rows += 1
        start, line = end + 1, line + (end < size)
    return cells[:rows], lines[:rows], line
