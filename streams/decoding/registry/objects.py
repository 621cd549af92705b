"""From messages that are plain Python objects to a frame, with a row for each event of a list."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from streams.batch import Reason, Reject
from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.decoding.columns import INSTANT, KIND, VALUE, Column, Frame
from streams.decoding.faults import SHOWN_BYTES, Fault, rejects_of
from streams.decoding.registry.logical import Instant

_Values: TypeAlias = dict[str, list[Any]]  # for each field, a value for each row
_TEXT = (str, bytes)


def frame_of(messages: Mapping[int, Any], fields: Fields, limits: Limits) -> Frame:
    """`messages` are keyed by their origins."""
    origins = sorted(messages)
    events = list(map(messages.__getitem__, origins))
    rows = _Rows(origins, limits)
    if not {dict}.issuperset(map(type, events)):
        events = rows.split(events)
    values = found(events, {name: name for name in fields.names})
    if fields.each:
        values |= found(events, {fields.each: fields.each})
        lists = values.pop(fields.each, [None] * len(events))
        # Text stays in its column, for the JSON reader. Like no list at all, it makes one row.
        items = rows.split([each if type(each) in (list, dict) else {} for each in lists])
        values[fields.each] = [each if type(each) in _TEXT else None for each in lists]
        values = {name: [column[row] for row in rows.parents] for name, column in values.items()}
        places = {name: name.removeprefix(f"{fields.each}.") for name in fields.names}
        for name in places.keys() & values.keys():  # a null in an item is its own value
            values[name] = [
                None if value is None or _has(item, places[name]) else value
                for item, value in zip(items, values[name], strict=True)
            ]
        for name, column in found(items, places).items():
            values[name] = _first_of(column, values[name]) if name in values else column
    return Frame(columns_of(values), np.array(rows.origins, np.int64), rows.rejects, rows.items)


def columns_of(values: _Values) -> dict[str, Column]:
    return {
        name: _column(column) for name, column in values.items() if column.count(None) < len(column)
    }


def _column(values: list[Any]) -> Column:
    if Instant not in set(map(type, values)):
        return Column.of(values)
    rows = np.array([type(value) is Instant for value in values])
    column = Column.of([None if type(value) is Instant else value for value in values])
    # A double is exact until the year 2255, and takes times that no 64 bits hold.
    times = np.array([value for value in values if type(value) is Instant], float).clip(
        -(2**62), 2**62
    )
    column.cells[rows, KIND], column.cells[rows, VALUE] = INSTANT, times
    return column


class _Rows:
    def __init__(self, origins: list[int], limits: Limits) -> None:
        self.origins, self._limits = origins, limits
        self.items: Any = None
        self.parents: list[int] = []  # for each row, the one that it came of in the last split
        self.rejects: list[Reject] = []

    def split(self, values: list[Any]) -> list[dict[str, Any]]:
        """Put the items of each list in its place, and reject whatever is no record."""
        events, parents, numbers = [], [], []
        before = [0] * len(values) if self.items is None else self.items.tolist()
        for row, value in enumerate(values):
            items = value if type(value) is list else [value]
            if len(items) > self._limits.list_length:
                self.rejects += self._too_long(row, items)
                continue
            for number, item in enumerate(items, 1):
                if type(item) is dict:
                    events.append(item)
                    parents.append(row)
                    numbers.append(number if len(items) > 1 else before[row])
                else:
                    place = f"item {number}: " if len(items) > 1 else ""
                    detail = f"{place}not a record: {ascii(item)[:60]}"
                    self.rejects.append(Reject(self.origins[row], Reason.MALFORMED, detail))
        self.origins = [self.origins[row] for row in parents]
        self.parents, self.items = parents, np.array(numbers, np.int64)
        return events

    def _too_long(self, row: int, items: list[Any]) -> list[Reject]:
        frame, start = Frame({}, np.array([self.origins[row]])), Column.of([items[:SHOWN_BYTES]])
        faults = np.array([Fault.LONG_LIST])
        return rejects_of(frame, np.array([0]), faults, start, None, self._limits)


def found(records: list[dict[str, Any]], places: Mapping[str, str]) -> _Values:
    """Seek each field at its place. Text on the way is returned under the name that leads to it."""
    values: _Values = {}
    for name, place in places.items():
        if "." not in place:
            values[name] = [record.get(place) for record in records]
            continue
        for rest, column in _descend(records, place).items():
            outer = name.removesuffix(f".{rest}") if rest else name
            values[outer] = _first_of(values[outer], column) if outer in values else column
    return values


def _descend(values: list[Any], path: str) -> _Values:
    """Return what is at the end of the path under "", and text under the rest of the path."""
    steps, result = path.split("."), _Values()
    for taken in range(1, len(steps) + 1):  # a key may itself hold dots
        key, rest = ".".join(steps[:taken]), ".".join(steps[taken:])
        inner = _children(values, key)
        kinds = set(map(type, inner)) - {type(None)}
        below = {"": inner} if kinds and not rest else {}
        if rest and not kinds.isdisjoint((dict, list)):
            below = _descend(inner, rest)
        if rest and not kinds.isdisjoint(_TEXT):
            below[rest] = [value if type(value) in _TEXT else None for value in inner]
        for left, column in below.items():
            result[left] = _first_of(result[left], column) if left in result else column
    return result


def _children(values: list[Any], key: str) -> list[Any]:
    if not (key.isascii() and key.isdigit()):
        return [value.get(key) if type(value) is dict else None for value in values]
    index = int(key)
    return [
        value.get(key)
        if type(value) is dict
        else value[index]
        if type(value) is list and index < len(value)
        else None
        for value in values
    ]


def _has(value: Any, path: str) -> bool:
    """Whether the path's last key is there, if only with null."""
    return type(value) is dict and (
        path in value
        or any(_has(value[k], path[len(k) + 1 :]) for k in value if path.startswith(f"{k}."))
    )


def _first_of(first: list[Any], second: list[Any]) -> list[Any]:
    return [other if value is None else value for value, other in zip(first, second, strict=True)]
