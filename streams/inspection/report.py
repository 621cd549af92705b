"""An inspection as one JSON object, with secrets hidden and long values cut, and that as text."""

import math
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from streams.config.fields import Fields
from streams.decoding.masking import HIDDEN, is_secret_name, masked
from streams.events import moment
from streams.inspection.reading import Reading
from streams.inspection.rewards import Flags
from streams.inspection.suggestion import Inspection, Suggestion
from streams.inspection.survey import Field, Survey
from streams.text import count, printable, table

_VALUES, _VALUE_LENGTH, _NOTE_LENGTH = 5, 40, 500
_FIELDS, _ARMS, _ARMS_IN_JSON = 40, 10, 1000
_VALUES_WIDTH = 60
_UNITS = ("range", "continuous", "lower_is_better", "bad_above", "bad_below")
_OUTCOMES = ("repeated", "conflicting", "timed_out", "too_late", "orphans")
_BEFORE_QUOTE = re.compile(r"(?:item \d+: |the key: )*+(?:`(?P<field>.*?)` |.*?: )")


def summary(inspection: Inspection, command: Sequence[str]) -> dict[str, Any]:
    """`command` is the suggested command without its flags."""
    sample, survey, suggestion = inspection.sample, inspection.survey, inspection.suggestion
    used = (suggestion.reading if suggestion else inspection.present).settings.fields.names
    fields = sorted(survey.fields.values(), key=lambda field: field.name not in used)
    return {
        "source": sample.source,
        "formats": sample.formats,
        "messages": sample.size,
        "each": survey.each,
        "events": survey.events,
        "field_count": survey.names,
        "fields": [_field(field, survey.events) for field in fields],
        "present": _reading(inspection.present, survey),
        "suggestion": suggestion and _suggestion(suggestion, survey, command),
        "notes": [_cut(note, _NOTE_LENGTH) for note in inspection.notes],
    }


def _field(field: Field, events: int) -> dict[str, Any]:
    common = () if field.is_secret else islice(field.counts.items(), _VALUES)
    return {
        "name": _cut(field.name, 200),
        "types": field.types,
        "present": len(field.raw) / events,
        "distinct": len(field.counts),
        "hidden": field.is_secret,
        "values": [{"value": _cut(value), "count": number} for value, number in common],
    }


def _reading(reading: Reading, survey: Survey) -> dict[str, Any]:
    secrets = [field.name for field in survey.fields.values() if field.is_secret]
    roles = reading.settings.fields.roles

    def is_secret(name: str) -> bool:
        name = found.name if (found := survey.find(name)) else name
        return is_secret_name(name) or any(f"{s}.".startswith(f"{name}.") for s in secrets)

    def example(detail: str) -> str:
        """A detail quotes the value of the field that it names, or else the message's start."""
        start = _BEFORE_QUOTE.match(detail)
        if start is None or detail == f"{start[0]}is missing or empty":
            return masked(detail)
        rest = detail[start.end() :]
        if start["field"]:  # a card number that is cut short fails its checksum
            hide = is_secret(start["field"]) or bool(re.search(r"(?:\d[ -]?){7}\.\.\.", rest))
        else:
            hide = bool(secrets or re.search(r"\d(?:[ -]?\d){6}", rest))
        return masked(start[0]) + (HIDDEN if hide else masked(rest))

    hidden = {role: any(map(is_secret, names)) for role, names in roles.items()}
    times = [moment(reading.first_time), moment(reading.last_time)]
    first, last = (time and f"{time:%Y-%m-%dT%H:%M:%SZ}" for time in times)
    return {
        "refusal": reading.refusal and masked(reading.refusal),
        "accepted": reading.accepted,
        "filtered": reading.filtered,
        "clipped": reading.clipped,
        "rejected": reading.rejected.total(),
        "outcomes": {name: reading.outcomes[name] for name in _OUTCOMES},
        "reasons": [
            {
                "reason": reason.value,
                "count": number,
                "examples": [
                    {"at": place, "detail": HIDDEN if any(hidden.values()) else example(detail)}
                    for detail, place in reading.examples[reason].items()
                ],
            }
            for reason, number in reading.rejected.most_common()
        ],
        "experiment_count": len({arm.experiment for arm in reading.arms}),
        "arm_count": len(reading.arms),
        "arms": [
            {
                "experiment": HIDDEN if hidden["experiment"] else _cut(experiment),
                "arm": HIDDEN if hidden.get("arm") else _cut(arm),
                "events": events,
                "trials": trials,
                "mean": None if math.isnan(mean) or hidden["reward"] else mean,
            }
            for experiment, arm, events, trials, mean in reading.arms[:_ARMS_IN_JSON]
        ],
        "first_time": first,
        "last_time": last,
    }


def _suggestion(suggestion: Suggestion, survey: Survey, command: Sequence[str]) -> dict[str, Any]:
    arguments = _arguments(suggestion.flags)
    return {
        "command": _shell([*command, *arguments]),
        "flags": arguments,
        "toml": "\n".join(_toml(suggestion)),
        "reading": _reading(suggestion.reading, survey),
        "unsure": suggestion.unsure,
        "alternatives": [_shell(_arguments(flags)) for flags in suggestion.alternatives],
        "notes": [_cut(note, _NOTE_LENGTH) for note in suggestion.notes],
    }


def _arguments(flags: Flags) -> list[str]:
    words = []
    for flag, value in flags.items():
        if value is True:
            words.append(f"--{flag}")
        elif flag.replace("-", "_") in _UNITS:
            words += [f"--{flag}", *(f"{number:.15g}" for number in np.atleast_1d(value))]
        else:
            for each in value if isinstance(value, tuple) else [value]:
                words += [f"--{flag}", str(each)]
    return words


def _shell(words: Sequence[str]) -> str:
    """Control codes are spelled out, in the quotes that bash and zsh have for them."""

    def escaped(word: str) -> str:
        data = word.encode(errors="surrogateescape")
        return "".join(chr(b) if 32 <= b < 127 and b not in b"'\\" else f"\\x{b:02x}" for b in data)

    return " ".join(shlex.quote(w) if w.isprintable() else f"$'{escaped(w)}'" for w in words)


def _toml(suggestion: Suggestion) -> Iterator[str]:
    settings = suggestion.reading.settings
    sections = {
        "fields": {key: getattr(settings.fields, key) for key in Fields.__struct_fields__},
        "defaults": {key: getattr(settings.defaults, key) for key in _UNITS},
    }
    for name, section in sections.items():
        if lines := [f"{k} = {_toml_value(v)}" for k, v in section.items() if _is_set(v)]:
            yield from (f"[{name}]", *lines)


def _is_set(value: Any) -> bool:
    return value is not None and value is not False and value != ()


def _toml_value(value: Any) -> str:
    if isinstance(value, tuple):
        items = list(map(_toml_value, value))
        return items[0] if len(items) == 1 else f"[{', '.join(items)}]"
    if isinstance(value, str):
        text = value.replace("\\", "\\\\").replace('"', '\\"')
        return '"' + "".join(c if c.isprintable() else f"\\U{ord(c):08X}" for c in text) + '"'
    return str(value).lower().removesuffix(".0")


def _cut(text: str, length: int = _VALUE_LENGTH) -> str:
    text = masked(text)
    return text if len(text) <= length else text[: length - 3] + "..."


def text_lines(report: dict[str, Any]) -> Iterator[str]:
    """The command comes last, where it stays on the screen."""
    return map(printable, _lines(report))


def _lines(report: dict[str, Any]) -> Iterator[str]:
    formats = " and ".join(report["formats"]) or "no known format"
    yield f"{report['source']}: {formats}, {count(report['messages'], 'message')} in the sample"
    yield ""
    title = f"Fields of {count(report['events'], 'event')}"
    title += f" in `{report['each']}`" if report["each"] else ""
    if report["field_count"] > _FIELDS:
        title += f" ({_FIELDS} of {report['field_count']:,}; --json has more)"
    rows = [_field_row(field) for field in report["fields"][:_FIELDS]]
    yield from table(title, ("field", "type", "present", "distinct", "commonest values"), rows)
    suggestion = report["suggestion"]
    yield from _reading_lines("With the present settings", report["present"])
    notes = report["notes"]
    if suggestion is None:
        yield from ("No flags were found that read the sample.", *notes)
        return
    if suggestion["reading"] != report["present"]:
        yield from _reading_lines("With the flags below", suggestion["reading"])
    if suggestion["unsure"]:
        notes = [
            f"Unsure of the {' and the '.join(suggestion['unsure'])}: check the choice.",
            *notes,
        ]
    notes = [*notes, *suggestion["notes"], *(f"Or: {a}" for a in suggestion["alternatives"])]
    if notes:
        yield from ("Notes", *(f"  {note}" for note in notes), "")
    if suggestion["toml"]:
        yield from ("As settings", *(f"  {line}" for line in suggestion["toml"].split("\n")), "")
    yield from ("Try", f"  {suggestion['command']}")


def _field_row(field: dict[str, Any]) -> tuple[str, ...]:
    shown: list[str] = []
    for each in field["values"]:
        text = printable(each["value"]) + f" ({each['count']:,})" * (each["count"] > 1)
        if shown and len(", ".join([*shown, text])) > _VALUES_WIDTH:
            break
        shown.append(text)
    share = field["present"]
    present = "<1%" if share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
    values = HIDDEN if field["hidden"] else ", ".join(shown)
    name, types = _cut(field["name"], 60), ", ".join(field["types"])
    return name, types, present, f"{field['distinct']:,}", values


def _reading_lines(title: str, reading: dict[str, Any]) -> Iterator[str]:
    if reading["refusal"]:
        advice = reading["refusal"].removesuffix(" `rearm inspect` suggests flags.")
        yield from (f"{title}: refused", f"  {advice}", "")
        return
    counts = [f"{reading[kind]:,} {kind}" for kind in ("accepted", "filtered", "rejected")]
    counts += [f"{reading['clipped']:,} clipped"] if reading["clipped"] else []
    yield f"{title}: {', '.join(counts)}"
    if ids := [f"{n:,} {name.replace('_', ' ')}" for name, n in reading["outcomes"].items() if n]:
        yield f"  By their ids: {', '.join(ids)}"
    for reason in reading["reasons"]:
        for number, example in enumerate(reason["examples"]):
            label = f"{reason['count']:,} {reason['reason']}"
            yield f"  {' ' * len(label) if number else label}  {example['at']}: {example['detail']}"
    rows = [
        (arm["experiment"], arm["arm"], f"{arm['events']:,}", _mean(arm["mean"]))
        for arm in reading["arms"][:_ARMS]
    ]
    span = f"from {reading['first_time']} to {reading['last_time']}"
    title = f"  {count(reading['arm_count'], 'arm')} in "
    title += count(reading["experiment_count"], "experiment")
    title += f", {span if reading['first_time'] else 'without times'}"
    title += f"; the {_ARMS} busiest" * (reading["arm_count"] > _ARMS)
    yield from table(title, ("experiment", "arm", "events", "mean reward"), rows) if rows else [""]


def _mean(mean: float | None) -> str:
    return "-" if mean is None else f"{mean:,.0f}" if abs(mean) >= 1_000 else f"{mean:.4g}"
