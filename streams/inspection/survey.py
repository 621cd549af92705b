"""Every field of a sample's events, with its values."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import islice
from typing import Any

from streams.decoding.masking import is_secret_name, masked, words_of
from streams.decoding.mismatch import leaves, loose, parsed
from streams.inspection.sample import Message
from streams.inspection.vocabulary import ARM, MEASURE, OUTCOME, TIME
from streams.names import folded, spelled

MAX_FIELDS = 1000
MAX_VALUES = 500_000  # in all the fields together, or 50 for each event if that is more
_ITEMS = 12  # of a list within an event
_TELLING = 100  # of a field's distinct values, to tell its type
_LONGEST = 500  # characters of a value
_KNOWN_WORDS = {word for role in (ARM, MEASURE, OUTCOME, TIME) for word in role if role[word] > 0}
_INDEX = re.compile(r"\.\d+(?=\.)")
_ATTRIBUTE = re.compile(r"(.*\.\d+)\.value(\.\w+)?")
_TYPES = {
    "boolean": re.compile(r"true|false|yes|no|[tfyn]", re.IGNORECASE),
    "integer": re.compile(r"-?(0|[1-9]\d*)(\.0)?", re.ASCII),
    "time": re.compile(
        r"(\d{4}-\d\d(-\d\d)?|\d{8}(?=T)|\d{1,4}([./-])\d\d?\3\d{2,4}"
        r"|(\w{3},? )?(\d\d?[ /-][A-Za-z]{3,9}|[A-Za-z]{3,9} \d\d?),?[ /-]\d{4})([T ,:].{0,40})?"
    ),
    "number": re.compile(r"[-+]?(?!0\d)\d[\d.,]*([eE][-+]?\d+| ?%)?", re.ASCII),
}


@dataclass(eq=False)
class Field:
    name: str
    raw: dict[int, Any]  # by the number of the event, for those that have it
    labels: Sequence[str] = ()  # in a list of keys and values, the keys that stood beside it

    @cached_property
    def words(self) -> tuple[str, ...]:
        return words_of(self.labels[0] if self.labels else self.name)

    @cached_property
    def values(self) -> dict[int, str]:
        texts = {value: _text(value) for value in set(self.raw.values())}
        return {row: texts[value] for row, value in self.raw.items()}

    @cached_property
    def counts(self) -> dict[str, int]:
        """The commonest value first."""
        return dict(Counter(self.values.values()).most_common())

    @cached_property
    def types(self) -> list[str]:
        """The commonest first. Text counts as what it spells, since rearm reads it so."""
        types = Counter[str]()
        for value, count in islice(self.counts.items(), _TELLING):
            types[next((t for t in _TYPES if _TYPES[t].fullmatch(value)), "text")] += count
        if "number" in types:
            types["number"] += types.pop("integer", 0)
        return [name for name, _ in types.most_common()]

    @cached_property
    def numbers(self) -> dict[int, float]:
        if self.types[0] not in ("integer", "number"):
            return {}
        numbers = {value: _number(value) for value in self.counts}
        return {row: numbers[v] for row, v in self.values.items() if abs(numbers[v]) < 1e300}

    @cached_property
    def is_secret(self) -> bool:
        some = list(islice(self.counts, 20))
        looks_so = 2 * sum(masked(value) != value for value in some) > len(some)
        return looks_so or any(map(is_secret_name, (self.name, *self.labels)))

    def within(self, rows: Collection[int]) -> "Field":
        return Field(self.name, {r: v for r, v in self.raw.items() if r in rows}, self.labels)


class Survey:
    """`each` names the list that holds a message's events. Fields are named as flags name them."""

    def __init__(self, messages: Sequence[Message], each: str | None, count: int) -> None:
        self.each, self.events = each, 0
        self.empty: set[str] = set()  # the names that some event has with no value
        columns: dict[str, dict[int, Any]] = defaultdict(dict)
        room = max(MAX_VALUES, 50 * count)
        for event in _events(messages, each):
            for name, value in event.items():
                if _is_present(value):
                    columns[name][self.events] = value
                else:
                    self.empty.add(name)
            self.events += 1
            if (room := room - len(event) - 1) <= 0:
                break
        self.names = len(columns)
        kept = sorted(columns, key=lambda name: -len(columns[name]))[: 20 * MAX_FIELDS]
        if len(kept) > MAX_FIELDS:  # among those that are equally common, telling names stay
            kept.sort(key=lambda n: (-len(columns[n]), _KNOWN_WORDS.isdisjoint(words_of(n))))
        self.fields = {n: Field(n, columns[n], _labels(n, columns)) for n in kept[:MAX_FIELDS]}

    def find(self, name: str) -> Field | None:
        """Find a field that the user has named."""
        name = name.removeprefix(f"{self.each}.")
        alike = (field for field in self.fields.values() if loose(field.name) == loose(name))
        return self.fields.get(name) or next(alike, None)

    def has(self, name: str) -> bool:
        """Whether some event has a value there, which may be an object or a list."""
        start = f"{name.removeprefix(f'{self.each}.')}."
        return bool(self.find(name)) or any(other.startswith(start) for other in self.fields)

    def lists(self) -> list[str]:
        """The lists of objects, which may be lists of events. The fullest come first."""
        sizes = Counter[str]()
        for field in self.fields.values():
            for index in _INDEX.finditer(field.name):
                sizes[field.name[: index.start()]] += len(field.raw)
        of_attributes = {
            field.name[: list(_INDEX.finditer(field.name))[-1].start()]
            for field in self.fields.values()
            if field.labels
        }
        return [name for name, _ in sizes.most_common() if name not in of_attributes]


def _events(messages: Sequence[Message], each: str | None) -> Iterator[dict[str, Any]]:
    """What an item of a list lacks, its message supplies."""
    for value, outside in messages:
        around = dict(leaves(outside))
        for message in value if isinstance(value, list) else [value]:
            if not isinstance(message, dict):
                continue
            event = around | dict(leaves(message, items=_ITEMS))
            items = _at(message, each) if each else None
            if items is None:
                yield event
                continue
            shared = {name: v for name, v in event.items() if not name.startswith(f"{each}.")}
            for item in items if isinstance(items, list) else [items]:
                if isinstance(item := _at(item, ""), dict):
                    yield shared | dict(leaves(item, items=_ITEMS))


def _at(value: Any, name: str) -> Any:
    """Follow a dotted name, also through JSON that is held as text."""
    if isinstance(value, str):
        value = next(parsed([value.encode(errors="replace")]), None)
    if not name or not isinstance(value, dict | list):
        return None if name else value
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if f"{name}.".startswith(f"{key}."):
            return _at(inner, name[len(str(key)) + 1 :])
    return None


def _labels(name: str, columns: Mapping[str, dict[int, Any]]) -> list[str]:
    """In `[{"key": "route", "value": "a"}]`, the field `0.value` is the route."""
    if item := _ATTRIBUTE.fullmatch(name):
        keys = columns.get(f"{item[1]}.key") or columns.get(f"{item[1]}.name") or {}
        return [str(key) for key, _ in Counter(keys.values()).most_common(_TELLING)]
    return []


def _is_present(value: Any) -> bool:
    if isinstance(value, str):
        return bool(value) and not value.isspace()
    return value is not None and not isinstance(value, dict | list | tuple) and value == value


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        value = value[:_LONGEST].decode(errors="backslashreplace")
    if isinstance(value, date):
        return value.isoformat()
    return folded(value[:_LONGEST]) if isinstance(value, str) else spelled(value)


def _number(text: str) -> float:
    """Near enough for a guess, also in a spreadsheet's spelling."""
    if "," in text:
        is_decimal = text.rfind(",") > text.rfind(".") and not re.search(r"[1-9].*,\d{3}$", text)
        text = text.replace(".", "").replace(",", ".") if is_decimal else text.replace(",", "")
    try:
        return float(text.rstrip("% ")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return math.nan
