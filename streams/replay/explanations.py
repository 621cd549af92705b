"""Why a fall did not page, and what it would take for each arm to."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from bandit_policy.backend import Scale
from detector.compiled import Record
from streams.engine.view import EngineView
from streams.events import Change, IncidentResolved, PagingEvent
from streams.incidents.wording import value
from streams.replay.run import Replay


class ArmOutlook(NamedTuple):
    """In the user's units, at the end of the log. NaN where there is no value."""

    experiment: str
    arm: str
    expected: float
    smallest_fall: float  # that would page within an hour


class Undecided(NamedTuple):
    """A question that has no verdict at the end of the log."""

    experiment: str
    policy: str
    samples: int | None  # of the attempt under way, if the backend reports them
    needs: str  # a sentence on where it stands

    @property
    def summary(self) -> str:
        return f"{self.experiment}: {self.needs}"


def undecided(replay: Replay, most: int) -> list[Undecided]:
    """Return those of the first experiments."""
    view, catalog, found = EngineView(replay.engine), replay.engine.catalog, list[Undecided]()
    for name in catalog.slot_of:
        if len(found) == most:
            break
        outline = view.outline(name) if catalog.profiles.of(name).prototype.learns else None
        if outline and outline.verdict is None and (needs := view.verdict_summary(name)):
            figure = outline.report.get("samples")
            samples = (
                int(figure) if isinstance(figure, int | float) and 0 <= figure < 1e18 else None
            )
            found.append(Undecided(name, outline.policy.lower(), samples, needs))
    return found


def large_falls(replay: Replay) -> dict[str, str | None]:
    """Return, by id, why each materially large fall did not page, or None if it did."""
    falls: dict[str, str | None] = {}
    pending: dict[tuple[str, str], list[str]] = defaultdict(list)  # the falls since its last rise
    in_trouble: dict[tuple[str, str], str] = {}  # with the incident
    catalog, outlooks = replay.engine.catalog, iter(replay.outlooks)
    for event in replay.events:
        if isinstance(event, Change):
            name, outlook = (event.experiment, event.arm), next(outlooks)
            profile = catalog.profiles.of(event.experiment)
            rules, scale = profile.settings.incidents, profile.scale
            material = partial(replay.engine.watch.material, catalog.slot_of[event.experiment])
            before, after = scale.to_reward(event.mean_before), scale.to_reward(event.mean_after)
            if after > before:
                pending[name].clear()
            elif after < material(before):
                usual = after >= material(outlook["baseline"])
                watched = rules.enabled and not profile.retires(event.arm)
                reason = _reason(outlook, usual, scale) if watched else "it is not watched"
                falls[event.id] = None if name in in_trouble else reason
                pending[name].append(event.id)
        elif isinstance(event, IncidentResolved):
            for name in ((event.experiment, arm) for arm in event.arms):
                if in_trouble.get(name) == event.incident:
                    del in_trouble[name]
        elif isinstance(event, PagingEvent):
            for name in ((event.experiment, arm) for arm in event.arms):
                in_trouble[name] = event.incident
                falls |= dict.fromkeys(pending.pop(name, ()))
    return falls


def _reason(outlook: Record, usual: bool, scale: Scale) -> str:
    expected = f"expected {value(outlook['expected'], scale)}"
    if usual:
        expected += f", but as far as {value(outlook['baseline'], scale)} is usual for that time"
    for span, field in (("an hour", "pages_in_an_hour"), ("a day", "pages_in_a_day")):
        if not math.isnan(outlook[field]):
            return f"{expected}; {span} at {value(outlook[field], scale)} would page"
    return f"{expected}; too little traffic to page within a day"


def arm_outlooks(replay: Replay, most: int) -> Iterator[ArmOutlook]:
    """Yield those of the busiest arms."""
    catalog, view = replay.engine.catalog, EngineView(replay.engine)
    slots = np.arange(len(catalog.arm_names))
    busiest = slots[np.argsort(-replay.engine.statistics.counts(slots), kind="stable")[:most]]
    rows = catalog.arms[busiest]
    for experiment in np.unique(rows["experiment"]).tolist():
        name = catalog.experiment_names[experiment]
        positions = rows["position"][rows["experiment"] == experiment].astype(np.int64)
        if detail := view.detail(name):
            figures = detail.figures(positions)[["expected", "smallest_fall"]].tolist()
            for position, own in zip(positions.tolist(), figures, strict=True):
                yield ArmOutlook(name, detail.arms.names[position], *own)
