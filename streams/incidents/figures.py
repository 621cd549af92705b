"""From the watch's rows to the figures of a report."""

import msgspec
import numpy as np

from bandit_policy.backend import Scale
from streams.incidents.incident import Incident
from streams.incidents.report import Condition, Figures, Report, Timeline, Trouble
from streams.incidents.tables import STREAM
from streams.incidents.wording import Subject, is_framed, latest_share, reward


def cost(shortfall: float, scale: Scale) -> float:
    return max(shortfall, 0.0) * abs(float(scale.to_units(1.0) - scale.to_units(0.0)))


def trouble(incident: Incident, subject: Subject) -> Trouble:
    slot, series, stream = subject.slot, subject.series, subject.experiment["traffic"]
    silent, back = slot in incident.silent, incident.members[slot] is not None
    condition: Condition = "recovering" if back else "silent" if silent else "fallen"
    counts = series["rebound" if back else "trouble"]
    trials = 0.0 if silent else float(counts["trials"])
    mean, expected = (
        float(subject.scale.to_units(reward(subject, counts[name] / trials))) if trials else None
        for name in ("total", "expected")
    )
    if is_framed(subject) and series["overdue"] and counts["total"] == 0.0:
        mean = None  # silence has no value in the user's units
    elif is_framed(subject) and trials:
        total = counts["total"]
        weighted = total if subject.experiment["frame"]["unit"] < 0.0 else trials - total
        trials = float(np.ceil(weighted / series["weight"]))  # about, since weights vary
    began = float(stream["stopped_at"] if slot == STREAM else series["began"])
    since = began if subject.experiment["clock"]["timed"] else None
    arm = None if subject.traffic is None else subject.name
    return Trouble(arm, condition, since, trials, mean, expected, latest_share(subject))


def report(incident: Incident, experiment: str, latest: Figures) -> Report:
    """An incident without members is resolved, by the last entry of its timeline."""
    entries, opened = list(incident.timeline.entries), incident.opened
    opening = incident.opening or latest
    if opened is None and entries and entries[0].step == "opened":
        opened = entries[0].at
    starts = [each.since for each in (*opening.troubles, *latest.troubles) if each.since]
    report = Report(
        id=incident.id,
        experiment=experiment,
        opened_at=opened,
        began_at=min(starts, default=None),
        opening=opening,
        latest=latest,
        timeline=Timeline(entries, incident.timeline.omitted),
    )
    if incident.members:
        return report
    return msgspec.structs.replace(report, resolved_at=entries[-1].at, reason=incident.reason)
