"""One pass of the engine over some logs."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from detector.compiled import Record
from streams.config.settings import Settings
from streams.engine.engine import Engine
from streams.engine.result import Result
from streams.engine.view import EngineView
from streams.errors import UsageError
from streams.events import Change, Event, IncidentOpened, IncidentResolved
from streams.outcomes.tables import COUNTS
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
    outcomes: Counter[str] = field(default_factory=Counter)  # by the names in `COUNTS`
    first_time: float = math.nan
    last_time: float = math.nan

    @property
    def changes(self) -> list[Change]:
        return [event for event in self.events if isinstance(event, Change)]

    @property
    def incidents(self) -> list[tuple[IncidentOpened, IncidentResolved | None]]:
        ends = {e.incident: e for e in self.events if isinstance(e, IncidentResolved)}
        return [(e, ends.get(e.incident)) for e in self.events if isinstance(e, IncidentOpened)]

    def add(self, result: Result) -> None:
        self.events += result.events
        self.outlooks += result.outlooks
        self.accepted += result.accepted
        self.clipped += result.clipped
        self.filtered += result.filtered
        self.outcomes.update(dict(zip(COUNTS, result.counts.tolist(), strict=True)))
        for rows, _ in result.settled:
            self.first_time = np.fmin.reduce(rows.time, initial=self.first_time)
            self.last_time = np.fmax.reduce(rows.time, initial=self.last_time)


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
    played = Replay(Engine(settings, charted=False), chunks)
    for result in results(played.engine, chunks(), progress):
        played.add(result)
        rejects.add(result.rejects)
    if played.accepted and not played.events and EngineView(played.engine).lacks_success():
        raise UsageError(
            f"no row has a value that --success lists, so all {played.accepted:,} would count as "
            "failures; `rearm inspect` shows the values"
        )
    return played


def results(engine: Engine, chunks: Iterator[Chunk], progress: Progress) -> Iterator[Result]:
    """Each chunk is read while the engine works on the one before."""
    with closing(engine), ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, chunks, None)
        while chunk := coming.result():
            coming = reader.submit(next, chunks, None)
            result = engine.process(chunk.batch)
            result.rejects = sorted(chunk.rejects + result.rejects)
            yield result
            progress(chunk.done)
        yield engine.finish()
