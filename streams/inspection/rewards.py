"""The ways to read a field as the reward, each with points for how well name and values fit it."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streams.config.fields import MEANINGS
from streams.inspection.survey import Field
from streams.inspection.vocabulary import (
    COUNT,
    HARMS,
    MEASURE,
    OUTCOME,
    TRIALS,
    meaning_of,
    name_points,
    subject_of,
)

Flags: TypeAlias = Mapping[str, Any]  # by name, without the dashes; a tuple repeats the flag

NO_FAILURES = "looks like a failure, and rearm must see those."
_MOST_WORDS = 60  # distinct values of a status
_MOST_FAILURES = 6  # that are listed one by one
_HTTP_STATUS = re.compile(r"[1-5]\d\d")
_ZEROS = re.compile(r"0+")


class Guess(NamedTuple):
    points: float
    flags: Flags
    notes: tuple[str, ...] = ()


def rewards_of(field: Field, events: int, others: Sequence[Field]) -> Iterator[Guess]:
    """`others` are the fields that might hold the trials."""
    named = {"reward": field.name}
    is_item = field.name.rpartition(".")[2].isdecimal()  # of a vector, or of a date in parts
    prior = 0.7 * math.log(len(field.raw) / max(events, 1)) - 3 * is_item
    for points, flags, notes in (
        *_as_bits(field),
        *_as_words(field),
        *_as_codes(field),
        *_as_measure(field),
        *_as_count(field, others),
    ):
        yield Guess(points + prior, {**named, **flags}, notes)
    if _is_harm(field) and field.types[0] == "text" and len(field.raw) < events / 2:
        note = f"An event with no `{field.name}` counts as a success, and any other as a failure."
        yield Guess(2.5 - 0.05 * len(field.words), {**named, "success": ("",)}, (note,))


def _as_bits(field: Field) -> Iterator[Guess]:
    bits = sum(count for value, count in field.counts.items() if value in ("0", "1"))
    if field.types[0] == "boolean" or (bits > 0.98 * len(field.raw) and len(field.counts) < 5):
        points = max(name_points(field.words, OUTCOME), name_points(field.words, COUNT))
        # A field such as `on_time` is a good thing, though a time is not.
        harm = _is_harm(field) and "time" not in field.words
        yield Guess(points + _variety(field), {"lower-is-better": True} if harm else {})


def _as_words(field: Field) -> Iterator[Guess]:
    if field.types[0] != "text" or len(field.counts) > _MOST_WORDS:
        return
    meant = {value: meaning_of(value) for value in field.counts}
    listed = {m: tuple(value for value in meant if meant[value] == m) for m in MEANINGS}
    unknown = [value for value in meant if meant[value] is None]
    known = 1 - sum(field.counts[value] for value in unknown) / len(field.raw)
    # In `charge.failed`, more than the outcome is said, so a plain status is the better field.
    subjects = {subject_of(value) for value in meant if meant[value]}
    points = name_points(field.words, OUTCOME) + 2 * known - 0.3 * (() not in subjects)
    notes: tuple[str, ...] = ()
    if not listed["success"]:
        if not unknown or len(meant) < 2 or name_points(field.words, OUTCOME) <= 0:
            return
        listed["success"], points = (unknown.pop(0),), points - 1.5
        notes = (f"{listed['success'][0]!r} is taken for success only because it is common.",)
    points += 0.5 if listed["failure"] else -0.5 if unknown else -2
    if not (listed["pending"] or listed["skip"]) and (
        unknown or not 0 < len(listed["failure"]) <= _MOST_FAILURES
    ):
        yield Guess(points, {"success": listed["success"]}, (*notes, _rest_fails(field)))
        return
    if not listed["failure"]:
        notes += (f"No value of `{field.name}` {NO_FAILURES}",)
    if unknown:
        notes += (
            f"Not known, and so rejected: {', '.join(map(repr, unknown[:8]))} of `{field.name}`. "
            "Give each to --success, --failure, --pending or --skip.",
        )
    yield Guess(points, {meaning: values for meaning, values in listed.items() if values}, notes)


def _as_codes(field: Field) -> Iterator[Guess]:
    """HTTP's statuses, or codes of which zero is success, as those of cards and gRPC are."""
    codes = list(field.counts)
    if len(codes) > _MOST_WORDS or max(map(len, codes)) > 4 or field.types[0] == "boolean":
        return
    points = name_points(field.words, OUTCOME) + _variety(field)
    is_named_so = not {"code", "status", "rc", "errno"}.isdisjoint(field.words)
    notes = (_rest_fails(field),)
    if all(map(_HTTP_STATUS.fullmatch, codes)) and {"200", "201", "202", "204"} & set(codes):
        good = tuple(sorted(code for code in codes if code < "400"))
        if any(code[0] == "4" and code not in ("402", "408", "429") for code in codes):
            notes = (f"{notes[0]} To leave out callers' own errors, list --failure and --skip.",)
        yield Guess(points + is_named_so - 1, {"success": good}, notes)
    elif field.words[-2:] == ("status", "code") and "2" in codes and set(codes) <= set("012"):
        note = f"`{field.name}` is read as OpenTelemetry's: 0 is unset, 1 is OK and 2 an error."
        yield Guess(points, {"success": ("0", "1"), "failure": ("2",)}, (note,))
    elif zero := next(filter(_ZEROS.fullmatch, codes), None):
        if len(zero) > 1:
            yield Guess(points + is_named_so - 0.5, {"success": (zero,)}, notes)
        elif is_named_so and zero == codes[0]:
            yield Guess(points + 0.1 - 0.6 * (len(codes) > 2), {"success": (zero,)}, notes)


def _as_measure(field: Field) -> Iterator[Guess]:
    numbers = np.array(list(field.numbers.values()))
    if len(numbers) == 0 or set(field.counts) <= {"0", "1"} or abs(np.median(numbers)) > 1e9:
        return
    points = name_points(field.words, MEASURE) + (field.types[0] == "number") * 0.5
    flags: dict[str, Any] = {"lower-is-better": True} if _is_harm(field) else {}
    notes: tuple[str, ...] = ()
    if numbers.min() < 0 or numbers.max() > 1:
        flags["continuous"] = True
        better = "lower" if _is_harm(field) else "higher"
        notes = (
            f"`{field.name}` is read as a measurement, of which {better} is better. To "
            "count it as a success or a failure instead, give --bad-above or --bad-below.",
        )
    yield Guess(points - 3 * (len(field.counts) == 1), flags, notes)


def _as_count(field: Field, others: Sequence[Field]) -> Iterator[Guess]:
    if field.types[0] != "integer" or min(field.numbers.values(), default=-1) < 0:
        return
    for trials in others:
        totals = trials.numbers
        if trials is field or trials.types[0] != "integer" or max(totals.values(), default=0) < 2:
            continue
        over = sum(number > totals.get(row, -1) for row, number in field.numbers.items())
        if over <= 0.01 * len(field.numbers):
            points = name_points(field.words, COUNT) + name_points(trials.words, TRIALS) - 1
            harm = {"lower-is-better": True} if _is_harm(field) else {}
            # One bit an event is no count, whatever stands beside it.
            yield Guess(points - 4 * (len(field.counts) < 3), {"trials": trials.name, **harm})


def _variety(field: Field) -> float:
    return 2.0 if len(field.counts) > 1 else -1.0


def _is_harm(field: Field) -> bool:
    return not HARMS.isdisjoint(field.words) and not {"no", "not", "free"} & set(field.words)


def _rest_fails(field: Field) -> str:
    return f"Every other value of `{field.name}` counts as a failure."
