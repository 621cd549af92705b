"""A replay's result as text: tables for people, or JSON Lines."""

import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

import msgspec

from streams.events import Change, IncidentUpdated, VerdictReached, VerdictWithdrawn, moment
from streams.incidents.wording import duration, short
from streams.replay.explanations import arm_outlooks, large_falls, undecided
from streams.replay.run import Replay
from streams.text import count, table

_MOST_ARMS, _MOST_ARMS_IN_JSON = 20, 1_000
_OUTCOMES = {
    "repeated": "repeated",
    "conflicting": "of those with another reward",
    "timed_out": "without an outcome, and so failed",
    "too_late": "answered too late",
    "orphans": "without a decision",
}


def counts(replay: Replay, rejected: int) -> dict[str, int]:
    return {
        "events": replay.accepted,
        "rejected": rejected,
        "filtered": replay.filtered,
        "clipped": replay.clipped,
        **{name: replay.outcomes[name] for name in _OUTCOMES},
        "changes": len(replay.changes),
        "incidents": len(replay.incidents),
    }


def json_lines(replay: Replay, rejected: int) -> Iterator[bytes]:
    yield from map(msgspec.json.encode, replay.events)
    yield msgspec.json.encode(
        {
            "type": "summary",
            **counts(replay, rejected),
            "arms": [outlook._asdict() for outlook in arm_outlooks(replay, _MOST_ARMS_IN_JSON)],
            "undecided": {
                each.experiment: each.needs for each in undecided(replay, _MOST_ARMS_IN_JSON)
            },
            "not_paged": {change: why for change, why in large_falls(replay).items() if why},
        }
    )


def text_lines(replay: Replay, rejected: int) -> Iterator[str]:
    """Incidents come last, where they stay on the screen after many changes."""
    falls = {change: f"no: {why}" if why else "yes" for change, why in large_falls(replay).items()}
    yield from table(
        "Changes",
        ("detected", "started", "experiment", "arm", "before", "after", "paged"),
        [(*_change_row(change), falls.get(change.id, "")) for change in replay.changes],
    )
    yield from table(
        "Arms at the end"
        + f" (the {_MOST_ARMS} busiest)" * (replay.engine.catalog.arm_count > _MOST_ARMS),
        ("experiment", "arm", "expected", "smallest fall that pages within an hour"),
        [
            (short(name), short(arm), _number(expected), _number(fall))
            for name, arm, expected, fall in arm_outlooks(replay, _MOST_ARMS)
        ],
    )
    yield from table(
        "Verdicts",
        ("policy", "verdict", "what it means"),
        list(_verdict_rows(replay)),
    )
    yield from table("Incidents", ("opened", "ended", "what happened"), list(incident_rows(replay)))
    yield from conclusion(replay, rejected)


def conclusion(replay: Replay, rejected: int) -> Iterator[str]:
    yield _totals(replay, rejected)
    yield _paging(replay)
    if 2 * replay.clipped > replay.accepted:
        yield (
            f"Warning: {replay.clipped:,} of {count(replay.accepted, 'event')} were clipped to the "
            "range, so these results say little. Widen it, or use --continuous in place of --range."
        )


def _change_row(change: Change) -> tuple[str, ...]:
    return (
        _when(change.detected_at) or f"trial {change.detected_index:,}",
        _when(change.started_at) or f"trial {change.started_index:,}",
        short(change.experiment),
        short(change.arm),
        _number(change.mean_before),
        _number(change.mean_after),
    )


def _number(mean: float) -> str:
    return "-" if math.isnan(mean) else f"{mean:,.0f}" if abs(mean) >= 1_000 else f"{mean:.4g}"


def _verdict_rows(replay: Replay) -> Iterator[tuple[str, ...]]:
    for event in replay.events:
        if isinstance(event, VerdictReached | VerdictWithdrawn):
            withdrawn = " (withdrawn)" * isinstance(event, VerdictWithdrawn)
            yield event.policy, short(event.verdict) + withdrawn, event.summary
    for question in undecided(replay, _MOST_ARMS):
        yield question.policy, "(undecided)", question.summary


def incident_rows(replay: Replay) -> Iterator[tuple[str, ...]]:
    updates = defaultdict(list)
    for event in replay.events:
        if isinstance(event, IncidentUpdated):
            updates[event.incident].append((_when(event.at) or "-", "(an update)", event.summary))
    for opened, resolved in replay.incidents:
        end: str = resolved.reason if resolved else "still open"
        if resolved and resolved.at and opened.at:
            end += f" after {duration((resolved.at - opened.at).total_seconds())}"
        yield _when(opened.at) or "-", end, opened.summary
        yield from updates[opened.incident]


def _when(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}" if time else ""


def _totals(replay: Replay, rejected: int) -> str:
    period = "without times (if they have some, name the field with --time)"
    if not math.isnan(replay.first_time):
        period = f"from {_when(moment(replay.first_time))} to {_when(moment(replay.last_time))} UTC"
    flaws = {
        "rejected": rejected,
        "filtered": replay.filtered,
        "clipped to the range": replay.clipped,
        **{words: replay.outcomes[name] for name, words in _OUTCOMES.items()},
    }
    remarks = "".join(f"; {number:,} {flaw}" for flaw, number in flaws.items() if number)
    arms = count(replay.engine.catalog.arm_count, "arm")
    return f"Read {count(replay.accepted, 'event')} of {arms} {period}{remarks}."


def _paging(replay: Replay) -> str:
    updates = sum(isinstance(event, IncidentUpdated) for event in replay.events)
    pages, span = len(replay.incidents) + updates, replay.last_time - replay.first_time
    found = f"{count(len(replay.changes), 'change')}, {count(len(replay.incidents), 'incident')}"
    found += f" with {count(updates, 'update')}" if updates else ""
    period = f" in {duration(span)}" if span > 0 else ""
    if pages == 0:
        return f"{found}: rearm would not have paged{period}."
    if pages == 1:
        return f"{found}: rearm would have paged once{period}."
    rate = f", about once every {duration(span / pages)}" if span > 0 else ""
    return f"{found}: rearm would have paged {pages:,} times{period}{rate}."
