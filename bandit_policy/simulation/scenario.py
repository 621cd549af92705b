"""A problem to simulate: Bernoulli arms whose means change at known moments."""

from bisect import bisect_right
from collections.abc import Set
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from detector.compiled import Bools, Floats, Ints

MAX_BYTES = 50_000_000

Delay = Annotated[int, Meta(ge=0, le=10**7)]


class Segment(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    start: Annotated[int, Meta(ge=0, le=10**15)]
    means: Annotated[list[Annotated[float, Meta(ge=0, le=1)]], Meta(min_length=1, max_length=10**5)]
    hung: frozenset[Annotated[int, Meta(ge=0)]] = frozenset()  # arms whose pulls earn nothing


class Outcomes(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How many further decisions pass before an outcome arrives, and in which order they count."""

    delay: Delay = 0
    failure_delay: Delay | None = None  # None: as `delay`
    timeout: Delay | None = None  # a hung pull then reports a zero. None: it never reports
    order: Literal["decisions", "arrival"] = "decisions"


class Scenario(msgspec.Struct, frozen=True):
    """A segment's means hold from its `start`, counted from 0, to the next segment's.

    `start` counts rounds or, if the arms are `rotting`, each arm's own pulls.
    """

    horizon: Annotated[int, Meta(ge=1, le=10**10)]
    segments: Annotated[list[Segment], Meta(min_length=1)]
    rotting: bool = False
    description: str = ""
    outcomes: Outcomes = Outcomes()

    def __post_init__(self) -> None:
        if self.segments[0].start != 0:
            raise ValueError("the first segment must start at 0")
        for i, (earlier, later) in enumerate(pairwise(self.segments), 1):
            if later.start <= earlier.start:
                raise ValueError(f"segments[{i}] must start after the one before it")
            if len(later.means) != self.arms:
                raise ValueError(f"segments[{i}] has {len(later.means)} means, not {self.arms}")
            if self.rotting and np.greater(later.means, earlier.means).any():
                raise ValueError(f"a mean rises in segments[{i}], which no rotting arm's may")
        for segment in self.segments:
            if segment.hung and self.rotting:
                raise ValueError("rotting arms cannot hang, as their segments do not count rounds")
            if (arm := max(segment.hung, default=0)) >= self.arms:
                raise ValueError(f"arm {arm} cannot hang: the arms are 0 to {self.arms - 1}")

    def with_outcomes(self, **settings: Any) -> "Scenario":
        """Return a copy with these fields of `Outcomes` replaced."""
        return replace(self, outcomes=replace(self.outcomes, **settings))

    def with_hang(self, arm: int, start: int, end: int) -> "Scenario":
        """Return a copy in which an arm hangs from round `start` to just before round `end`."""
        if start >= min(end, self.horizon):
            raise ValueError(
                f"a hang must start before its end ({end:,}) and the horizon ({self.horizon:,}), "
                f"not at {start:,}"
            )
        starts, segments = [segment.start for segment in self.segments], []
        for cut in sorted({*starts, start, end}):
            segment = self.segments[bisect_right(starts, cut) - 1]
            hung = segment.hung | {arm} if start <= cut < end else segment.hung
            segments.append(Segment(cut, segment.means, hung))
        return replace(self, segments=segments)

    @property
    def arms(self) -> int:
        return len(self.segments[0].means)

    @property
    def changes(self) -> int:
        return sum(0 < segment.start < self.horizon for segment in self.segments)

    @property
    def hangs(self) -> bool:
        return any(segment.hung for segment in self.segments)

    @property
    def lateness(self) -> int:
        """The longest delay of an arm that does not hang."""
        return min(max(self.outcomes.delay, self.outcomes.failure_delay or 0), self.horizon)

    def delays(self) -> list[int]:
        """Return the delays of a failure, a success and a hung pull, up to the horizon."""
        success, failure, timeout, _ = msgspec.structs.astuple(self.outcomes)
        failure = success if failure is None else failure
        hung = timeout if timeout is not None and self.hangs else self.lateness
        return [min(delay, self.horizon) for delay in (failure, success, hung)]

    def starts(self) -> Ints:
        """Return where each segment starts and, last, the horizon, which none of them exceeds."""
        starts = [min(segment.start, self.horizon) for segment in self.segments]
        return np.array([*starts, self.horizon])

    def means(self) -> Floats:
        """Return a row for each segment, with 0 for an arm that hangs."""
        return np.where(self.hung(), 0.0, [segment.means for segment in self.segments])

    def hung(self) -> Bools:
        """Return a row for each segment."""
        hung = np.zeros((len(self.segments), self.arms), np.bool_)
        for row, segment in zip(hung, self.segments, strict=True):
            row[list(segment.hung)] = True
        return hung

    def most_earned(self, rounds: Ints) -> Floats:
        """Return what a player who knows the means expects to have earned after so many rounds."""
        lengths, means = np.diff(self.starts()), self.means()
        if self.rotting:  # no mean ever rises, so it is best to take the stretches from the top
            order = np.argsort(-means, axis=None)
            lengths, best = np.repeat(lengths, self.arms)[order], means.ravel()[order]
        else:
            best = means.max(axis=1)
        ends, earned = np.cumsum(np.r_[0, lengths]), np.cumsum(np.r_[0, lengths * best])
        return np.asarray(np.interp(rounds, ends, earned))


def _refuse_misspellings(keys: Set[str]) -> None:
    """Other keys are the author's notes."""
    if "failure_delay" in keys:
        raise ValueError("'failure_delay' belongs in the object 'outcomes'")
    absent = set(Scenario.__struct_fields__) - keys
    for key in sorted(keys - set(Scenario.__struct_fields__)):
        if close := get_close_matches(key.lower(), absent, 1, 0.8):
            raise ValueError(f"unknown key {key!r}; did you mean {close[0]!r}?")


def read_scenario(path: Path) -> Scenario:
    """Read a JSON file, or raise a `ValueError` that says what is wrong with it and where."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES:,} bytes")
        _refuse_misspellings(msgspec.json.decode(text, type=dict[str, msgspec.Raw]).keys())
        return msgspec.json.decode(text, type=Scenario, strict=False)  # so that 1e3 is an integer
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a scenario: {error}") from None
