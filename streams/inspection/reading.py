"""What some settings make of a sample, by the decoder and engine of `run` and `replay`."""

import math
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streams.batch import Reason, Rows
from streams.config.settings import Settings
from streams.engine.engine import Engine
from streams.errors import UsageError
from streams.inspection.sample import Sample
from streams.outcomes.tables import COUNTS

_EXAMPLES = 3  # for each reason


class Arm(NamedTuple):
    experiment: str
    arm: str
    events: int
    trials: float
    mean: float  # in the user's units


@dataclass
class Reading:
    settings: Settings
    refusal: str | None = None  # why nothing could be read at all
    accepted: int = 0
    filtered: int = 0
    clipped: int = 0
    rejected: Counter[Reason] = field(default_factory=Counter)
    outcomes: Counter[str] = field(default_factory=Counter)  # by the names in `COUNTS`
    examples: dict[Reason, dict[str, str]] = field(default_factory=dict)  # each detail's place
    arms: list[Arm] = field(default_factory=list)  # the busiest first
    first_time: float = math.nan
    last_time: float = math.nan


def read(sample: Sample, settings: Settings, dates: str | None, decimal: str | None) -> Reading:
    reading, results = Reading(settings), []
    with closing(Engine(settings, charted=False)) as engine:
        try:
            for batch, rejects in sample.decode(settings, dates, decimal):
                results.append(result := engine.process(batch))
                for origin, reason, detail in rejects + result.rejects:
                    reading.rejected[reason] += 1
                    examples = reading.examples.setdefault(reason, {})
                    if len(examples) < _EXAMPLES and detail not in examples:
                        examples[detail] = sample.locate(origin)
        except UsageError as error:
            return Reading(settings, refusal=str(error))
        results.append(engine.finish())
        for result in results:
            reading.accepted += result.accepted
            reading.filtered += result.filtered
            reading.clipped += result.clipped
            reading.outcomes.update(dict(zip(COUNTS, result.counts.tolist(), strict=True)))
        if reading.accepted:
            _summarize(reading, engine, [rows for result in results for rows, _ in result.settled])
    return reading


def _summarize(reading: Reading, engine: Engine, accepted: list[Rows]) -> None:
    slots, trials, totals, times = (
        np.concatenate([getattr(rows, name) for rows in accepted])
        for name in ("arm", "trials", "total", "time")
    )
    reading.first_time = np.fmin.reduce(times, initial=math.nan)
    reading.last_time = np.fmax.reduce(times, initial=math.nan)
    catalog, count = engine.catalog, len(engine.catalog.arm_names)
    events, trials, totals = (np.bincount(slots, each, count) for each in (None, trials, totals))
    # Outcomes that were too late to be tested are kept only as sums. Where an event has several
    # trials, the number of those events is an estimate.
    more_trials, more_totals = engine.settling.set_aside(np.arange(count))
    events = events + np.ceil(more_trials * np.maximum(events, 1) / np.maximum(trials, 1))
    trials, totals = trials + more_trials, totals + more_totals
    for slot in events.nonzero()[0].tolist():
        experiment = catalog.experiment_names[catalog.arms["experiment"][slot]]
        share = totals[slot] / trials[slot] if trials[slot] else math.nan
        mean = float(catalog.profiles.of(experiment).scale.to_units(share))
        arm = catalog.arm_names[slot]
        reading.arms.append(Arm(experiment, arm, int(events[slot]), float(trials[slot]), mean))
    reading.arms.sort(key=lambda arm: (-arm.events, arm.experiment, arm.arm))
