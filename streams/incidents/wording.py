"""The sentences of incidents, in the user's own units and direction."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from bandit_policy.backend import Scale
from detector.compiled import Record
from streams.events import moment
from streams.incidents.frame import reward_of
from streams.incidents.tables import DAY, FLOOR, HOUR, POOL, SILENT, STREAM

_NAMED = 3  # further arms in a sentence
_NAME_LENGTH = 80
# A steady share has moved by no more than this amount, and this part of itself.
_STEADY_AMOUNT, _STEADY_PART = 0.08, 0.25


class Subject(NamedTuple):
    """An arm, the pool or the stream, with all that a sentence about it needs."""

    slot: int
    name: str
    series: Record
    traffic: Record | None  # an arm's
    experiment: Record
    scale: Scale
    early: bool = False  # its fall is of outcomes that `traffic` has yet to count


def trouble(subject: Subject, now: float) -> str:
    """Say what is wrong, as far as is known now."""
    traffic = subject.experiment["traffic"]
    if subject.slot == STREAM:
        return f"no rewards have come {_since(subject, 'since', traffic['stopped_at'], now)}"
    if subject.traffic is None:
        return f"{subject.name} of {traffic['arms']:,.0f} arms {_fall(subject, now)}"
    if subject.series["state"] == SILENT:
        return f"{short(subject.name)} {_silence(subject, now)}"
    part = _steady_share(subject)
    share = "" if part is None else f", with {_percent(part)} of the traffic,"
    return f"{short(subject.name)}{share} {_fall(subject, now)}"


def latest_share(subject: Subject) -> float | None:
    """Return an arm's share of the latest events, if those have been counted."""
    own, traffic = subject.traffic, subject.experiment["traffic"]
    if own is None or subject.early:
        return None
    rows = max(traffic["recent"] + traffic["fresh"], 1.0)
    return min(float((own["recent"] + own["fresh"]) / rows), 1.0)


def _steady_share(subject: Subject) -> float | None:
    """Return the arm's share during its fall, if that is known.

    Traffic is not counted from the start of a fall. So the share is known only if it is much the
    same over the long run, of late, and in the last few events.
    """
    own, traffic, share = subject.traffic, subject.experiment["traffic"], latest_share(subject)
    if own is None or share is None or not 1 < traffic["arms"] <= traffic["rows"] / 10:
        return None
    if traffic["trials"] > traffic["rows"]:  # a share of events is then no share of the trials
        return None
    lasting = (own["lasting"] + own["fresh"]) / max(traffic["lasting"] + traffic["fresh"], 1.0)
    due = share * traffic["fresh"]
    drifted = abs(share - lasting) > min(_STEADY_AMOUNT, _STEADY_PART * lasting)
    jumped = abs(own["fresh"] - due) > 1.0 + 3.0 * math.sqrt(due * (1.0 - share))
    return None if drifted or jumped else share


def standing(subject: Subject, now: float) -> str:
    """Like `trouble`, without the share that an arm had before its traffic was moved."""
    fallen = subject.traffic is not None and subject.series["state"] != SILENT
    return f"{short(subject.name)} {_fall(subject, now)}" if fallen else trouble(subject, now)


def recovery(subject: Subject) -> str:
    if subject.slot == STREAM:
        return "rewards are coming again"
    series, name = subject.series, short(subject.name)
    if not series["recovering"]:
        return f"{name} is heard again"
    if _has_no_figures(subject):
        return f"{name} is back to normal"
    back = f"{name} is back at {_mean(subject, 'rebound')}"
    if is_framed(subject) and series["overdue"]:
        return back
    return f"{back} from {_value(subject, series['depth'])}"


def acceptance(subject: Subject) -> str:
    if subject.slot == STREAM:
        return "there are still no rewards, and the experiment now counts as ended"
    if subject.traffic is not None and subject.traffic["withdrawn"]:
        return f"{short(subject.name)} is still silent, and now counts as withdrawn"
    if _has_no_figures(subject):
        return f"{subject.name} has stayed worse, which now counts as usual"
    mean = _mean(subject, "trouble")
    return f"{short(subject.name)} has stayed at {mean}, which now counts as usual"


def departure(subject: Subject, drained: bool) -> str:
    name = "the experiment" if subject.slot in (POOL, STREAM) else short(subject.name)
    return f"{name} was drained" if drained else f"{name} is no longer watched"


def others(how: str, names: Sequence[str]) -> list[str]:
    rest = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return [f"{how}: {', '.join(map(short, names[:_NAMED]))}{rest}"] if names else []


def cost(shortfall: float, scale: Scale, framed: bool, suffix: str = "") -> list[str]:
    """Say by how much the sum of rewards has missed its expectation, if at all."""
    amount = float(f"{shortfall * (scale.high - scale.low):.2g}")
    if scale.is_share and framed:  # a sum of rates means nothing
        return []
    if scale.is_share:
        failures = f"{amount:,.0f} more failure{'s' * (round(amount) > 1)}"
        return [f"about {failures} than expected{suffix}"] if amount >= 1.0 else []
    side = "more" if scale.lower_is_better else "less"
    return [f"in sum about {_number(amount)} {side} than expected{suffix}"] if amount > 0.0 else []


def sentence(experiment: str, clauses: Sequence[str]) -> str:
    return f"{short(experiment)}: {'; '.join(clauses)}."


def duration(seconds: float) -> str:
    for unit, length in (("days", DAY), ("hours", HOUR), ("minutes", 60.0)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def short(name: str) -> str:
    return name if len(name) <= _NAME_LENGTH else name[: _NAME_LENGTH - 3] + "..."


def value(mean: float, scale: Scale) -> str:
    """Spell a reward in the user's units."""
    own = scale.to_units(min(max(float(mean), 0.0), 1.0) if scale.bounded else float(mean))
    if not scale.is_share:
        return _number(own)
    # Near either end, keep two figures of the distance to it.
    distance = 100.0 * min(own, 1.0 - own)
    decimals = max(1, 1 - math.floor(math.log10(distance))) if distance > 1e-5 else 1
    return f"{abs(own):.{decimals}%}"


def _fall(subject: Subject, now: float) -> str:
    series, scale, counts = subject.series, subject.scale, subject.series["trouble"]
    mean, expected = counts["total"] / counts["trials"], counts["expected"] / counts["trials"]
    rules = subject.experiment["rules"]
    floor = rules["floor"]
    over = f" over {counts['trials']:,.0f} trials{_since(subject, ' since', series['began'], now)}"
    if series["overdue"] and counts["total"] == 0.0:
        since = _since(subject, " since", series["began"], now)
        return f"has answered none of {counts['trials']:,.0f} decisions{since}"
    if is_framed(subject):  # its counts are weights, and no trials
        over = _since(subject, " since", series["began"], now)
    at, usual = _value(subject, mean), _value(subject, expected)
    if mean < floor and (series["test"] == FLOOR or expected < floor):
        side = "over" if scale.lower_is_better else "under"
        bound = f"{side} its floor of {value(rules['floor_reward'], scale)}"
        return f"is {bound}{over}" if _has_no_figures(subject) else f"is at {at}{over}, {bound}"
    if expected <= mean:
        return f"has been at {at}{over}"
    if _has_no_figures(subject):
        return f"is {_how_much_worse(subject, mean, expected)} than expected{over}"
    verb = "rose" if scale.lower_is_better else "fell"
    return f"{verb} from an expected {usual} to {at}{over}"


def _how_much_worse(subject: Subject, mean: float, expected: float) -> str:
    own, usual = (subject.scale.to_units(reward(subject, each)) for each in (mean, expected))
    if not (usual > 0.0 and 0.0 <= own < 100.0 * usual):
        return "worse"
    percent = 100.0 * abs(own / usual - 1.0)
    side = "higher" if subject.scale.lower_is_better else "lower"
    return f"{percent:,.0f}% {side}" if percent >= 1.0 else "worse"


def is_framed(subject: Subject) -> bool:
    return bool(subject.experiment["frame"]["unit"])


def _has_no_figures(subject: Subject) -> bool:
    """In a frame the pool weighs its arms by their variances, so its mean is no plain one."""
    return subject.slot == POOL and is_framed(subject)


def reward(subject: Subject, share: float) -> float:
    own, zero = subject.experiment["frame"], float(subject.experiment["rules"]["zero"])
    exact = reward_of(own, float(share))
    return zero if abs(exact - zero) < own["least_gap"] / 10.0 else exact


def _value(subject: Subject, share: float) -> str:
    return value(reward(subject, share), subject.scale)


def _silence(subject: Subject, now: float) -> str:
    own, rows = subject.traffic, subject.experiment["traffic"]["rows"]
    assert own is not None
    if own["rows"] == 0:
        return f"is listed, but has had none of the last {own['worst_deficit']:,.0f} events"
    since = _since(subject, "since", subject.series["began"], now)
    when = since or f"for {rows - own['mark']['rows']:,.0f} events"
    share = _percent(own["share"])
    return f"has been silent {when} while other arms went on, and had {share} of the traffic"


def _mean(subject: Subject, counts: str) -> str:
    return _value(subject, subject.series[counts]["total"] / subject.series[counts]["trials"])


def _number(number: float) -> str:
    return f"{number:,.0f}" if 1_000 <= abs(number) < 1e15 else f"{number:.4g}"


def _percent(share: float) -> str:
    return f"{share:.2%}" if 0.00005 <= share < 0.01 else f"{share:.0%}"


def _since(subject: Subject, word: str, start: float, now: float) -> str:
    if not subject.experiment["clock"]["timed"]:
        return ""
    date = f" on {moment(start):%Y-%m-%d}" if abs(now - start) > 12 * HOUR else ""
    return f"{word} about {moment(start):%H:%M} UTC{date}"
