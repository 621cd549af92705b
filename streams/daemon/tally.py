"""A shard's running totals."""

from bisect import bisect_left
from collections import Counter

import msgspec

from streams.batch import Reason

BATCH_SECONDS = (0.0001, 0.001, 0.01, 0.1, 1.0, 10.0)  # a histogram's upper edges


class Tally(msgspec.Struct):
    """Checkpointed with the positions, so that these too count each event once."""

    events: int = 0  # accepted
    clipped: int = 0
    rejects: dict[Reason, int] = msgspec.field(default_factory=lambda: dict.fromkeys(Reason, 0))

    def add_rejects(self, reasons: Counter[Reason]) -> None:
        self.rejects = {r: self.rejects.get(r, 0) + reasons[r] for r in Reason}


class Timings(msgspec.Struct):
    """Of this process alone."""

    # Batches by duration, not cumulative. The last entry is for those above every edge.
    batches: list[int] = msgspec.field(default_factory=lambda: [0] * (len(BATCH_SECONDS) + 1))
    batch_seconds: float = 0.0
    checkpoints: int = 0
    checkpoint_seconds: float = 0.0
    saved_at: float = 0.0  # epoch seconds at which nothing was last left unsaved

    def add_batch(self, seconds: float) -> None:
        self.batches[bisect_left(BATCH_SECONDS, seconds)] += 1
        self.batch_seconds += seconds
