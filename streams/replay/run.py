"""One pass of the engine over some logs."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from detector.compiled import Record
from streams.config.settings import Settings
from streams.engine.engine import Engine, Outcome
from streams.events import Change, Event, IncidentOpened, IncidentResolved
from streams.replay.rejects import Rejects
from streams.sources.files.base import Chunk
from streams.sources.files.logs import Logs, OutOfOrderError

Progress: TypeAlias = Callable[[float], None]  # takes the share that is done


@dataclass
class Replay:
    engine: Engine
    chunks: Callable[[], Iterator[Chunk]]  # gives the same rows again
    events: list[Event] = field(default_factory=list)
    outlooks: list[Record] = field(default_factory=list)  # the watch's, at each change
    accepted: int = 0
    clipped: int = 0
    filtered: int = 0
    first_time: float = math.nan
    last_time: float = math.nan

    @property
    def changes(self) -> list[Change]:
        return [event for event in self.events if isinstance(event, Change)]

    @property
    def incidents(self) -> list[tuple[IncidentOpened, IncidentResolved | None]]:
        ends = {e.incident: e for e in self.events if isinstance(e, IncidentResolved)}
        return [(e, ends.get(e.incident)) for e in self.events if isinstance(e, IncidentOpened)]

    def add(self, outcome: Outcome) -> None:
        times = outcome.rows.time
        self.events += outcome.events
        self.outlooks += list(outcome.outlooks)
        self.accepted += len(times)
        self.clipped += outcome.clipped
        self.filtered += outcome.filtered
        self.first_time = np.fmin.reduce(times, initial=self.first_time)
        self.last_time = np.fmax.reduce(times, initial=self.last_time)


def replay(logs: Logs, settings: Settings, rejects: Rejects, progress: Progress) -> Replay:
    """Most logs are in order. Finding out beforehand would cost them a second reading."""
    try:
        return _play(logs.as_written, settings, rejects, progress)
    except OutOfOrderError:
        rejects.clear()
    return _play(logs.sorted, settings, rejects, progress)


def _play(
    chunks: Callable[[], Iterator[Chunk]], settings: Settings, rejects: Rejects, progress: Progress
) -> Replay:
    result = Replay(Engine(settings), chunks)
    for outcome in outcomes(result.engine, chunks(), progress):
        result.add(outcome)
        rejects.add(outcome.rejects)
    return result


def outcomes(engine: Engine, chunks: Iterator[Chunk], progress: Progress) -> Iterator[Outcome]:
    """Each chunk is read while the engine works on the one before."""
    with closing(engine), ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, chunks, None)
        while chunk := coming.result():
            coming = reader.submit(next, chunks, None)
            outcome = engine.process(chunk.batch)
            yield outcome._replace(rejects=sorted(chunk.rejects + outcome.rejects))
            progress(chunk.done)
