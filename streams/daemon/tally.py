"""A shard's running totals."""

import time
from bisect import bisect_left
from collections import Counter

import msgspec
import numpy as np

from streams.batch import Reason
from streams.engine.result import Result
from streams.outcomes.tables import COUNTS

BATCH_SECONDS = (0.0001, 0.001, 0.01, 0.1, 1.0, 10.0)  # a histogram's upper edges


class Tally(msgspec.Struct):
    """Checkpointed with the positions, so that these too count each event once."""

    events: int = 0  # accepted
    clipped: int = 0
    filtered: int = 0
    rejects: dict[Reason, int] = {}
    outcomes: dict[str, int] = {}  # by the names in `COUNTS`
    delays: list[list[float]] = []  # as `Result.delays`
    state_lost_at: float | None = None  # when a start found the state gone, in epoch seconds

    def __post_init__(self) -> None:
        self.rejects = dict.fromkeys(Reason, 0) | self.rejects  # older state lacks newer reasons

    def add(self, result: Result) -> None:
        """Lists and mappings are replaced, since other threads may be reading them."""
        self.events += result.accepted
        self.clipped += result.clipped
        self.filtered += result.filtered
        if result.rejects:
            reasons = Counter(reject.reason for reject in result.rejects)
            self.rejects = {reason: self.rejects[reason] + reasons[reason] for reason in Reason}
        counts = zip(COUNTS, result.counts.tolist(), strict=True)
        self.outcomes = {name: self.outcomes.get(name, 0) + count for name, count in counts}
        self.delays = np.add(result.delays, self.delays or 0.0).tolist()


class Timings(msgspec.Struct):
    """Of this process alone."""

    # Batches by duration, not cumulative. The last entry is for those above every edge.
    batches: list[int] = msgspec.field(default_factory=lambda: [0] * (len(BATCH_SECONDS) + 1))
    batch_seconds: float = 0.0
    checkpoints: int = 0
    checkpoint_seconds: float = 0.0

    def add_batch(self, seconds: float) -> None:
        self.batches[bisect_left(BATCH_SECONDS, seconds)] += 1
        self.batch_seconds += seconds


class CheckpointStatus:
    """Whether a shard's checkpoints succeed. It outlives the reloads that follow a failed one."""

    def __init__(self) -> None:
        self.saved_at = time.time()  # when nothing was last left unsaved
        self.problem: str | None = None
        self.rewrites = 0  # of the whole state, after the store had lost it
        self.failures_with_messages = 0  # since checkpoints last got anywhere
        self._failed_at_events = 0

    def failed(self, problem: str, events: int) -> None:
        self.problem, self._failed_at_events = problem, max(self._failed_at_events, events)

    def succeeded(self, events: int, *, caught_up: bool) -> None:
        # A reloaded shard can save its old state again and then fail at the same place as before.
        if self.problem is None or events > self._failed_at_events or caught_up:
            self.saved_at, self.problem = time.time(), None
            self.failures_with_messages = self._failed_at_events = 0
