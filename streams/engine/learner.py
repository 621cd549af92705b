"""A backend that keeps state of its own, and what it has been told of its experiment.

The methods that call the backend may go on after their caller has timed out, so they take
copies and touch nothing but the learner.
"""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple

import msgspec
import numpy as np

from bandit_policy.backend import Backend, Restart, Rewards, Verdict
from detector.compiled import Bools, Ints, Table
from streams.state import codec


class SavedLearner(msgspec.Struct):
    policy: str  # with `options`, this says whose state it is
    options: bytes  # as JSON
    arms: int
    verdict: Verdict | None
    verdicts: int
    state: dict[str, Any] | None  # None if the backend is to start afresh


class NewArms(NamedTuple):
    """An experiment's arms from some position on."""

    start: int
    names: list[str]
    retired: list[bool]


class Learner:
    def __init__(self, create: Callable[[], Backend], saved: SavedLearner) -> None:
        self.backend: Backend | None = None  # once it is built and loaded
        self.arms = 0  # how many of the experiment's arms it has been given
        self.saved = saved  # as last checkpointed, but for the verdicts, which are current
        self.reached: deque[tuple[int, Verdict]] = deque()  # each with the row that it follows
        self._create = create

    def start(self, arms: NewArms) -> None:
        """Build the backend and give it its saved state. `arms` must start at the first."""
        backend, known = self._create(), self.saved.arms
        with ExitStack() as on_failure:
            on_failure.callback(backend.close)  # the next try builds another
            for name in arms.names[:known]:
                backend.add_arm(name)
            if self.saved.state is not None:
                backend.load(self.saved.state)
            for position, retired in enumerate(arms.retired[:known]):
                backend.set_retired(position, retired)
            on_failure.pop_all()
        self.backend, self.arms = backend, known

    def add_arms(self, arms: NewArms, count: int) -> Backend:
        """Let the backend know the first `count` arms."""
        if self.backend is None:
            self.start(arms)
        assert self.backend is not None
        while self.arms < count:
            self.backend.add_arm(arms.names[self.arms - arms.start])
            self.arms += 1
            if arms.retired[self.arms - 1 - arms.start]:
                self.backend.set_retired(self.arms - 1, True)
        return self.backend

    def keep_arms(self, kept: Bools) -> None:
        assert self.backend is not None
        kept = kept[: self.arms]  # after a failure, it may lack the latest arms
        self.backend.keep_arms(kept)
        self.arms = int(kept.sum())

    def learn(
        self,
        arms: NewArms,
        rewards: Rewards,
        measures: Table,
        rows: Ints,
        restarts: Mapping[int, Restart],
    ) -> None:
        """Take an experiment's rewards, with their rows in the batch and the changes by index."""
        ends = {len(rows), *(index + 1 for index in restarts)}
        if arms.names:  # an arm is added just before its first reward, however batches are cut
            highest = np.maximum.accumulate(np.maximum(rewards.arm, self.arms - 1))
            ends.update((np.flatnonzero(np.diff(highest)) + 1).tolist())
        start = 0
        for end in sorted(ends):
            backend = self.add_arms(arms, int(rewards.arm[start]) + 1)
            verdicts = backend.take(
                Rewards._make(c[start:end] for c in rewards), measures[start:end]
            )
            row, restart = int(rows[end - 1]), restarts.get(end - 1)
            if restart is None:
                self._note(verdicts, row)
            else:
                # Any of these rewards may have led to the verdicts, so they go before the change.
                self._note(verdicts, row - 1)
                self._note(backend.restart(restart), row)
            start = end

    def _note(self, verdicts: Iterable[Verdict], row: int) -> None:
        for verdict, samples, withdrawn, summary in verdicts:
            plain = Verdict(str(verdict), int(samples), bool(withdrawn), str(summary))
            self.reached.append((row, plain))

    def save(self, check: bool) -> None:
        """With `check`, make sure here that the state can be stored, and take a copy of it."""
        if self.backend is not None:
            state = dict(self.backend.save())
            state = codec.decode(codec.encode(state)) if check else state
            self.saved.arms, self.saved.state = self.arms, state
