"""The sentences of incidents, in the user's own units and direction."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from bandit_policy.backend import Scale
from detector.compiled import Record
from streams.events import moment
from streams.incidents.tables import DAY, HOUR, SILENT

_NAMED = 3  # further arms in a sentence
_NAME_LENGTH = 80


class Subject(NamedTuple):
    """An arm or a pool, with all that a sentence about it needs."""

    slot: int
    name: str
    level: Record
    arm: Record | None  # None for a pool
    experiment: Record
    scale: Scale


def trouble(subject: Subject, now: float) -> str:
    """Say what has just gone wrong."""
    arm, size = subject.arm, subject.experiment["size"]
    if arm is None:
        return f"{subject.name} of {size:,} arms {_fall(subject, now)}"
    if subject.level["trouble"] == SILENT:
        return f"{short(subject.name)} {_silence(subject, now)}{_share(arm['usual_share'], 0.0)}"
    share = _share(arm["usual_share"], arm["least_share"]) if size > 1 else ""
    return f"{short(subject.name)} {_fall(subject, now)}{share}"


def recovery(subject: Subject) -> str:
    return f"{short(subject.name)} is back at {_mean(subject)}"


def hindsight(subject: Subject) -> str:
    """Say how bad the trouble that has just ended was. At its start, that was only a guess."""
    level, arm, text = subject.level, subject.arm, ""
    if level["before"] < level["bar"]:
        text = f" from {_value(level['before'], subject.scale)}"
    if arm is not None and arm["least_share"] < arm["usual_share"] / 2:
        text += f"{_share(arm['usual_share'], arm['least_share'])} meanwhile"
    return text


def acceptance(subject: Subject) -> str:
    arm, name = subject.arm, short(subject.name)
    if not subject.experiment["rules"]["enabled"] or (arm is not None and arm["muted"]):
        return departure(subject)
    if arm is not None and arm["usual_share"] == 0.0:
        return f"{name} is still silent, and now counts as withdrawn"
    return f"{name} has stayed at {_mean(subject)}, which now counts as usual"


def departure(subject: Subject) -> str:
    return f"{short(subject.name)} is no longer watched"


def others(names: Sequence[str], count: int) -> str:
    """Name the first few of the `count` further arms that an incident took in."""
    named = ", ".join(short(name) for name in names[:_NAMED])
    rest = f" and {count - _NAMED:,} more" if count > _NAMED else ""
    return f"; also affected: {named}{rest}" if named else ""


def duration(seconds: float) -> str:
    for unit, length in (("days", DAY), ("hours", HOUR), ("minutes", 60.0)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def short(name: str) -> str:
    return name if len(name) <= _NAME_LENGTH else name[: _NAME_LENGTH - 3] + "..."


def _fall(subject: Subject, now: float) -> str:
    level, scale = subject.level, subject.scale
    verb, side = ("rose", "below") if scale.lower_is_better else ("fell", "above")
    # In a slide, or after a partial recovery, the last step may even have been for the better.
    worse = level["total"] < level["before"] * level["trials"]
    move = f"{verb} from {_value(level['before'], scale)} to" if worse else "moved to"
    if math.isnan(level["started_at"]) or math.isnan(now):
        when = f"over its last {level['trials']:,.0f} trials"
    else:
        when = f"at about {_time(level['started_at'], now)}"
    return f"{move} {_mean(subject)} {when} (usually {side} {_value(level['bar'], scale)})"


def _silence(subject: Subject, now: float) -> str:
    arm, experiment = subject.arm, subject.experiment
    assert arm is not None
    if math.isnan(now):
        when = f"for {experiment['rows'] - arm['heard_row']:,} events"
    else:
        heard = experiment["clock"] - (experiment["timing"]["age"] - arm["heard"])
        when = f"since about {_time(heard, now)}"
    return f"has been silent {when} while other arms went on"


def _mean(subject: Subject) -> str:
    return _value(subject.level["total"] / subject.level["trials"], subject.scale)


def _value(mean: float, scale: Scale) -> str:
    value = scale.to_units(float(mean))
    if (scale.low, scale.high) != (0.0, 1.0):
        return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:.4g}"
    # Near either end, keep two figures of the distance to it.
    distance = 100.0 * min(value, 1.0 - value)
    decimals = max(1, 1 - math.floor(math.log10(distance))) if distance > 1e-5 else 1
    return f"{abs(value):.{decimals}%}"


def _share(usual: float, now: float) -> str:
    before, after = (f"{x:.2%}" if 0.00005 <= x < 0.01 else f"{x:.0%}" for x in (usual, now))
    # An incident often opens before traffic has had the time to move.
    move = f"went from {before} to {after}" if now < 0.75 * usual else f"is {after}"
    return f"; its observed share of traffic {move}"


def _time(seconds: float, now: float) -> str:
    date = f" on {moment(seconds):%Y-%m-%d}" if abs(now - seconds) > 12 * HOUR else ""
    return f"{moment(seconds):%H:%M} UTC{date}"
