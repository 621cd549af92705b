"""A problem to simulate: Bernoulli arms whose means change at known moments."""

from collections.abc import Set
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from detector.compiled import Floats, Ints

MAX_BYTES = 50_000_000


class Segment(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    start: Annotated[int, Meta(ge=0, le=10**15)]
    means: Annotated[list[Annotated[float, Meta(ge=0, le=1)]], Meta(min_length=1, max_length=10**5)]


class Scenario(msgspec.Struct, frozen=True):
    """A segment's means hold from its `start`, counted from 0, to the next segment's.

    `start` counts rounds or, if the arms are `rotting`, each arm's own pulls.
    """

    horizon: Annotated[int, Meta(ge=1, le=10**10)]
    segments: Annotated[list[Segment], Meta(min_length=1)]
    rotting: bool = False
    description: str = ""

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

    @property
    def arms(self) -> int:
        return len(self.segments[0].means)

    @property
    def changes(self) -> int:
        return sum(0 < segment.start < self.horizon for segment in self.segments)

    def starts(self) -> Ints:
        """Return where each segment starts and, last, the horizon, which none of them exceeds."""
        starts = [min(segment.start, self.horizon) for segment in self.segments]
        return np.array([*starts, self.horizon])

    def means(self) -> Floats:
        """Return a row for each segment."""
        return np.array([segment.means for segment in self.segments], np.float64)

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
