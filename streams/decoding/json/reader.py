"""From JSON messages to a frame, with a row for each event of a list."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from detector.compiled import Ints, kernel
from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.decoding.columns import END, KIND, TEXT, VALUE, Column, Frame
from streams.decoding.faults import Fault, rejects_of
from streams.decoding.json.lists import OPEN_OBJECT, split
from streams.decoding.json.paths import Paths
from streams.decoding.json.scan import scan
from streams.decoding.json.strings import with_plain_text
from streams.decoding.text import NEWLINE, OPEN_LIST, RETURN, SPACE, TAB, short_word, text_of, word

REGISTRY_PREFIX = 5  # a zero byte and a schema id
_BYTE_ORDER_MARK = word("\ufeff".encode())
_NO_LIMIT = 1 << 62

_paths = lru_cache(maxsize=256)(Paths)


class JsonReader:
    def __init__(self, fields: Fields, limits: Limits) -> None:
        self._each, self._limits = fields.each, limits
        self._names = {name: name for name in [*fields.names, *filter(None, [fields.each])]}
        # Where each field is sought in an item: `records.arm` there is `arm`.
        self._in_item = {name: name.removeprefix(f"{fields.each}.") for name in fields.names}

    def read(self, messages: Column) -> Frame:
        """Origins are rows of `messages`. `unnest` must follow."""
        faults = np.zeros(len(messages.cells), np.int64)
        any_lists = _open(messages.data, messages.cells, self._limits.event_bytes, faults)
        frame = Frame(self._found(messages, self._names, faults), np.arange(len(faults)))
        if any_lists:
            lists = faults == Fault.LIST
            faults[lists] = Fault.NONE
            frame, kept = self._without_faults(frame, messages, faults)
            lists = np.flatnonzero(lists[kept])
            return self._with_items(frame, messages.take(kept), lists, self._names)
        return self._without_faults(frame, messages, faults)[0]

    def unnest(self, frame: Frame) -> Frame:
        """Look into the text that any reader met on the way to a field, and into `each`."""
        frame = replace(frame, columns=self._inside(frame.columns, self._names))
        if self._each is None or self._each not in frame.columns:
            return frame
        lists = frame.columns.pop(self._each)
        kinds, starts, ends = lists.cells.T
        rows = np.flatnonzero((kinds >= TEXT) & (starts < ends))
        return self._with_items(frame, lists, rows, self._in_item)

    def _found(self, values: Column, places: Mapping[str, str], faults: Ints) -> dict[str, Column]:
        """Scan for the fields, each at its place within the values."""
        wanted = {place: place for place in places.values()}
        paths = _paths(tuple(wanted), places.get(self._each or ""))
        cells, data = np.zeros((len(paths.uses), len(faults), 3), np.int64), values.data
        counts, any_escaped = scan(data, values.cells, paths.steps, paths.uses, cells, faults)
        if any_escaped:
            data = with_plain_text(data, cells)
        met = {
            paths.names[node]: Column(cells[node], data) for node in counts.nonzero()[0].tolist()
        }
        met = self._inside(met, wanted)
        return {name: met[place] for name, place in places.items() if place in met}

    def _inside(self, columns: dict[str, Column], names: Mapping[str, str]) -> dict[str, Column]:
        """Find the fields that lie within other columns' text. Text that is not JSON has none."""
        found = {name: column for name, column in columns.items() if name in names}
        for outer, column in columns.items():
            if places := _places_within(outer, tuple(names)):
                values, faults = Column(column.cells.copy(), column.data), _no_faults(column)
                _open(values.data, values.cells, _NO_LIMIT, faults)
                faults[faults == Fault.LIST] = Fault.NONE
                for name, inner in self._found(values, places, faults).items():
                    rows = np.arange(len(faults))
                    found[name] = inner.overlaid(rows, found[name]) if name in found else inner
        return found

    def _with_items(
        self, frame: Frame, lists: Column, rows: Ints, places: Mapping[str, str]
    ) -> Frame:
        """Put a row for each item in place of these rows. What an item lacks, its row supplies."""
        counts, cells, faults = split(lists.data, lists.cells[rows], self._limits.list_length)
        items = Column(cells, lists.data)
        _open(items.data, items.cells, self._limits.event_bytes, faults)
        repeats, is_list = np.ones(len(frame), np.int64), np.zeros(len(frame), np.bool_)
        repeats[rows], is_list[rows] = counts, True
        parents = np.repeat(np.arange(len(frame)), repeats)
        frame, new = frame.take(parents), np.flatnonzero(is_list[parents])
        for name, column in self._found(items, places, faults).items():
            frame.columns[name] = frame.column(name).overlaid(new, column)
        frame.items = np.zeros(len(frame), np.int64) if frame.items is None else frame.items
        frame.items[new] = 1 + np.arange(len(new)) - np.repeat(counts.cumsum() - counts, counts)
        frame.items[new[np.repeat(counts == 1, counts)]] = 0  # an only item needs no number
        all_faults = np.zeros(len(frame), np.int64)
        all_faults[new] = faults
        if not faults.any():
            return frame
        return self._without_faults(
            frame, Column.absent(len(frame)).overlaid(new, items), all_faults
        )[0]

    def _without_faults(
        self, frame: Frame, events: Column, faults: Ints
    ) -> tuple[Frame, Ints | slice]:
        """Reject the rows that have a fault. Also return those that are kept."""
        bad = faults.nonzero()[0]
        if not len(bad):
            return frame, slice(None)
        rejects = frame.rejects + rejects_of(frame, bad, faults, events, None, self._limits)
        kept = np.flatnonzero(faults == 0)
        return replace(frame.take(kept), rejects=rejects), kept


def _no_faults(column: Column) -> Ints:
    return np.zeros(len(column.cells), np.int64)


@lru_cache(maxsize=1024)
def _places_within(outer: str, names: tuple[str, ...]) -> dict[str, str]:
    return {name: name[len(outer) + 1 :] for name in names if name.startswith(f"{outer}.")}


@kernel
def _open(data: bytes, cells: Ints, max_bytes: int, faults: Ints) -> bool:
    """Move each cell's start to its opening brace, or mark why not. Say if any is a list."""
    text, any_lists = text_of(data), False
    for row in range(len(cells)):
        if faults[row]:
            continue
        at, end = (cells[row, VALUE], cells[row, END]) if cells[row, KIND] >= TEXT else (0, 0)
        size, framed = end - at, end - at > REGISTRY_PREFIX and text[at] == 0
        if framed:
            at += REGISTRY_PREFIX
        elif size >= 3 and short_word(text, at, 3) == _BYTE_ORDER_MARK:
            at += 3
        while at < end and text[at] in (SPACE, NEWLINE, RETURN, TAB):
            at += 1
        if size > max_bytes:
            fault = Fault.TOO_LARGE
        elif at == end:
            fault = Fault.EMPTY
        elif text[at] == OPEN_OBJECT or text[at] == OPEN_LIST:
            fault = Fault.NONE if text[at] == OPEN_OBJECT else Fault.LIST
            cells[row, VALUE] = at
        else:
            fault = Fault.BINARY if framed else Fault.NOT_AN_OBJECT
        faults[row] = fault.value
        any_lists |= fault == Fault.LIST
    return any_lists
