"""The sentences of incidents, in the user's own units and direction."""

import math
from collections.abc import Sequence

from bandit_policy.backend import Scale
from detector.compiled import Record
from streams.events import moment
from streams.incidents.tables import DAY, HOUR

_NAMED = 3  # arms in a sentence
_NAME_LENGTH = 80


def fall(name: str, level: Record, scale: Scale, now: float) -> str:
    """Say how a level has just got worse."""
    mean = level["total"] / level["trials"]
    before, after, bar = (_value(x, scale) for x in (level["before"], mean, level["bar"]))
    verb, side = ("rose", "below") if scale.lower_is_better else ("fell", "above")
    move = f"{verb} from {before} to {after}" if mean < level["before"] else f"moved to {after}"
    if math.isnan(level["started_at"]) or math.isnan(now):
        when = f"over its last {_trials(level['trials'])}"
    else:
        when = f"at about {_time(level['started_at'], now)}"
    return f"{short(name)} {move} {when} (usually {side} {bar})"


def silence(name: str, arm: Record, experiment: Record, now: float) -> str:
    if math.isnan(now):
        when = f"for {experiment['rows'] - arm['heard_row']:,} events"
    else:
        heard = experiment["clock"] - (experiment["timing"]["age"] - arm["heard"])
        when = f"since about {_time(heard, now)}"
    return f"{short(name)} has sent nothing {when} while other arms went on"


def share(before: float, after: float) -> str:
    return f"; its observed share of traffic went from {_share(before)} to {_share(after)}"


def standing(name: str, level: Record, scale: Scale, recovered: bool) -> str:
    """Say where a level stands as its trouble ends."""
    mean = _value(level["total"] / level["trials"], scale)
    if recovered:
        return f"{short(name)} is back at {mean}"
    return f"{short(name)} has stayed at {mean}, which now counts as usual"


def unwatched(name: str) -> str:
    return f"{short(name)} is no longer watched"


def withdrawn(name: str) -> str:
    return f"{short(name)} is still silent, and now counts as withdrawn"


def others(names: Sequence[str], count: int) -> str:
    """Name the first few of the `count` further arms that an incident took in."""
    if count == 0:
        return ""
    named = ", ".join(short(name) for name in names[:_NAMED])
    rest = f" and {count - _NAMED:,} more" if count > _NAMED else ""
    return f"; also affected: {named}{rest}"


def duration(seconds: float) -> str:
    for unit, length in (("days", DAY), ("hours", HOUR), ("minutes", 60.0)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def short(name: str) -> str:
    return name if len(name) <= _NAME_LENGTH else name[: _NAME_LENGTH - 3] + "..."


def _value(mean: float, scale: Scale) -> str:
    value = scale.to_units(float(mean))
    if (scale.low, scale.high) != (0.0, 1.0):
        return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:.4g}"
    # Near either end, keep two figures of the distance to it.
    distance = 100.0 * min(value, 1.0 - value)
    decimals = max(1, 1 - math.floor(math.log10(distance))) if distance > 1e-5 else 1
    return f"{abs(value):.{decimals}%}"


def _share(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 or share < 0.00005 else f"{share:.2%}"


def _trials(count: float) -> str:
    return "trial" if count == 1 else f"{count:,.0f} trials"


def _time(seconds: float, now: float) -> str:
    return f"{moment(seconds):%H:%M UTC}" + (
        f" on {moment(seconds):%Y-%m-%d}" if abs(now - seconds) > 12 * HOUR else ""
    )
