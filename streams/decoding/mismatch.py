"""Compares the fields that the settings expect with those that a sample of events has."""

import difflib
import json
import logging
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from streams.batch import Reason
from streams.config.fields import MAX_STEPS, MEANINGS, Fields
from streams.decoding.faults import SHOWN_BYTES
from streams.decoding.json.reader import REGISTRY_PREFIX

log = logging.getLogger(__name__)

# The reasons that fields with other names would explain.
MISMATCHES = {Reason.MISSING_ARM, Reason.MISSING_REWARD}

SAMPLE = 100
TIME_NAME = re.compile(
    r"(^|[\W_])(date|datetime|timestamp|ts|dt)($|[\W_])|ed[ _]?(at|on)$"
    r"|(^|\.)_?((event|log|start|created?)?[ _]?(time|date)([\W_]*(utc|ms)\)?)?"
    r"|created|day|month|year)$",
    re.IGNORECASE,
)
_MEASURE = re.compile(r"\s*-?\d[\d.,]*\s*%?\s*")
_SHOWN_NAMES = 30
_SHOWN_ITEMS = 2  # of a list


def parsed(messages: Iterable[bytes | None]) -> Iterator[Any]:
    """Yield the messages that are JSON, as Python's values."""
    for message in filter(None, messages):
        with suppress(ValueError, RecursionError):
            yield json.loads(message[REGISTRY_PREFIX:] if message[0] == 0 else message)


def leaves(value: Any, name: str = "", items: int = _SHOWN_ITEMS) -> Iterator[tuple[str, Any]]:
    """Yield each place in a value by its dotted name, also within JSON that is held as text."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        value = next(parsed([value.encode(errors="replace")]), value)
    if isinstance(value, dict | list) and value and name.count(".") < MAX_STEPS:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value[:items]):
            yield from leaves(inner, f"{name}.{key}" if name else str(key), items)
    elif name:
        yield name, value


def fields_seen(fields: Fields, messages: Iterable[Any]) -> list[str]:
    """List the names that the first events offer, as the settings would have to spell them."""
    seen: dict[str, None] = {}
    for message in islice(messages, SAMPLE):
        for event in message[:SAMPLE] if isinstance(message, list) else [message]:
            for name, _ in leaves(event):
                if fields.each and name.startswith(f"{fields.each}."):
                    index, _, within = name[len(fields.each) + 1 :].partition(".")
                    name = (within or name) if index.isdecimal() else name[len(fields.each) + 1 :]
                seen[name] = None
    return list(seen)


def has_field(seen: Iterable[str], name: str) -> bool:
    """Whether something was seen at that place, or within it."""
    return any(f"{other}.".startswith(f"{name}.") for other in seen)


def unseen(fields: Fields, seen: Sequence[str], elsewhere: Collection[str]) -> dict[str, str]:
    """Return the expected fields, with their flags, at or under which nothing was seen."""
    return {
        name: flag
        for name, flag in fields.expected.items()
        if not any(has_field([name], other) for other in elsewhere)
        and not (has_field(seen, name) or has_field(seen, name.removeprefix(f"{fields.each}.")))
    }


def describe_mismatch(
    fields: Fields, sample: Sequence[Any], elsewhere: Collection[str] = ()
) -> str | None:
    """Say which fields are missing and what to do, or None if the sample has them all.

    `elsewhere` has the fields that come from outside the messages, such as the record's key.
    """
    seen = fields_seen(fields, sample)
    missing = unseen(fields, seen, elsewhere)
    return describe_missing(fields, missing, seen, sample, "field") if missing and seen else None


def doubts(fields: Fields, sample: Sequence[Any], elsewhere: Collection[str]) -> Iterator[str]:
    """Say what the sample lacks, where that gets no event rejected and so could go unnoticed."""
    seen = fields_seen(fields, sample)
    missing = unseen(fields, seen, elsewhere)
    if fields.each and not has_field(fields_seen(Fields(), sample), fields.each):
        missing[fields.each] = "--each"
    may_lack = any("" in fields.values(meaning) for meaning in MEANINGS)
    required = {"--arm"} if may_lack else {"--arm", "--reward"}
    if seen and missing and not required & set(missing.values()):
        yield describe_missing(fields, missing, seen, sample, "field")
    yield from unseen_successes(fields, sample)


def unseen_successes(fields: Fields, sample: Sequence[Any]) -> Iterator[str]:
    """Successes may be rare, so only a value that is close to one in the sample is in doubt."""
    [field], listed_values = fields.roles["reward"], fields.values("success")
    pairs = (pair for event in sample[:SAMPLE] for pair in leaves(event) if listed_values)
    # A column of codes with a gap in it holds floats, and 200.0 matches 200.
    found = (_whole(v) for n, v in pairs if loose(n).endswith(loose(field)))
    values = {str(value).strip().lower(): value for value in found}
    if not values.keys() & {value.lower().removesuffix(".0") for value in listed_values}:
        for value in listed_values:
            for close in difflib.get_close_matches(value.lower(), values, 1, 0.55):
                guess = listed([str(values[close])])
                yield f"no {field!r} of {value!r}. Did you mean --success {guess}?"


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def describe_missing(
    fields: Fields,
    missing: Mapping[str, str],
    seen: Sequence[str],
    sample: Sequence[Any],
    kind: str,
) -> str:
    wanted = " or ".join(f"{name!r} for {flag}" for name, flag in missing.items())
    sentences = [f"no {kind} {wanted}; saw {listed(seen)}."]
    if {"--arm", "--reward"} <= set(missing.values()) and (arms := measure_columns(sample)):
        sentences.append(
            f"This looks like a wide table, with a {kind} for each arm. Unpivot it to a row for "
            f"each arm and time, or read one arm with --single-arm --reward {listed(arms[:1])}."
        )
        return " ".join(sentences)
    in_lists = [name for name in seen if re.search(r"\.\d\.", name)]
    if in_lists and not fields.each:
        holder = listed(re.split(r"\.\d\.", in_lists[0])[:1])
        sentences.append(f"If {holder} is a list of events, give --each {holder}.")
    others = [name for name in seen if name not in in_lists and name not in fields.names]
    for name, flag in missing.items():
        within = [other for other in others if other.lower().endswith(f".{name.lower()}")]
        if guess := within[:1] or difflib.get_close_matches(name, others, 1, 0.75):
            sentences.append(f"Did you mean {flag} {listed(guess)}?")
    if "--arm" in missing.values():
        sentences.append("If the events name no arm, give --single-arm.")
    return " ".join([*sentences, "`rearm inspect` suggests flags."])


def measure_columns(sample: Sequence[Any]) -> list[str]:
    """If the events hold nothing but a time and several numbers, return the names of those."""
    values = [
        pair for event in sample[:SAMPLE] if isinstance(event, dict) for pair in event.items()
    ]
    names = [name for name in dict(values) if not TIME_NAME.search(name)]
    odd = {name for name, value in values if value and not _MEASURE.fullmatch(str(value))}
    measures = [name for name in names if name not in odd]
    has_time = len(measures) == len(dict(values)) - 1
    return measures if has_time and len(measures) >= 2 else []


def warn_of_unread_time(
    source: str, fields: Fields, seen: Sequence[str], typed_as_times: Sequence[str] = ()
) -> None:
    """For a file that lacks the time field. To guess one could put good rows out of order."""
    taken = {loose(name) for name in fields.names}
    names = [*typed_as_times, *filter(TIME_NAME.search, seen)]
    if likely := [name for name in names if loose(name) not in taken]:
        message = (
            "%s has no %r, so rows count in file order; if %s holds their times, give --time %s"
        )
        log.warning(message, source, *fields.roles["time"], listed(likely[:1]), listed(likely[:1]))


def loose(name: str) -> str:
    """A column's name without case, spaces and punctuation: `On Time` is `on_time`."""
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def listed(names: Iterable[str]) -> str:
    shown = [repr(name[:SHOWN_BYTES]) for name in dict.fromkeys(names)]
    if len(shown) > _SHOWN_NAMES:
        shown[_SHOWN_NAMES:] = [f"and {len(shown) - _SHOWN_NAMES} more"]
    return ", ".join(shown) or "none"
