"""What a call of the engine has led to."""

from dataclasses import dataclass, field

import numpy as np

from detector.compiled import Floats, Ints, Record
from streams.batch import Reject, Rows
from streams.events import Event
from streams.outcomes.settling import Step
from streams.outcomes.tables import CLIPS, COUNTS, DELAY_SECONDS


@dataclass
class Result:
    events: list[Event] = field(default_factory=list)  # in the order of the rows that raised them
    rejects: list[Reject] = field(default_factory=list)
    accepted: int = 0  # a decision and its outcome count as one
    clipped: int = 0
    filtered: int = 0
    counts: Ints = field(default_factory=lambda: np.zeros(len(COUNTS), np.int64))  # as in `COUNTS`
    delays: Floats = field(default_factory=lambda: np.zeros((2, len(DELAY_SECONDS) + 2)))
    # The rows that have settled, with the mean reward that was expected of each.
    settled: list[tuple[Rows, Floats]] = field(default_factory=list)
    # For each change, the watch's `OUTLOOK` of its arm at that moment.
    outlooks: list[Record] = field(default_factory=list)

    def count(self, step: Step) -> None:
        self.accepted += int(np.count_nonzero(step.is_new))
        self.clipped += int(step.counts[CLIPS])
        self.counts += step.counts[:CLIPS]
        self.delays += step.delays
