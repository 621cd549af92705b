"""Events on their way in: undecoded records, decoded columns, and rejects with their reasons."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from detector.compiled import Floats, Ints


@dataclass(frozen=True, slots=True)
class Records:
    """The undecoded messages of one poll, in the order in which they are to count."""

    values: list[bytes | None]  # None is a tombstone
    times: Floats  # the source's own time for each, in epoch seconds; NaN if it has none
    locate: Callable[[int], str]  # a message's position for people, such as "rewards[3]@1042"
    # For each of `Fields.metadata`, such as "@key", a value for each message; None if it has none.
    metadata: dict[str, list[bytes | None]] = field(default_factory=dict)


class Reason(StrEnum):
    """A closed list, so that every reject counter can start at zero."""

    # Found while decoding.
    EMPTY = "empty"
    TOO_LARGE = "too_large"
    MALFORMED = "malformed"
    UNKNOWN_SCHEMA = "unknown_schema"
    BAD_SCHEMA = "bad_schema"
    MISSING_ARM = "missing_arm"
    MISSING_REWARD = "missing_reward"
    BAD_NAME = "bad_name"
    BAD_REWARD = "bad_reward"
    BAD_TRIALS = "bad_trials"
    BAD_TIME = "bad_time"
    BAD_PROPENSITY = "bad_propensity"
    BAD_POINT = "bad_point"
    # Found by the engine, which knows each experiment's settings.
    OUT_OF_RANGE = "out_of_range"
    RATE_WITH_TRIALS = "rate_with_trials"
    MISSING_PROPENSITY = "missing_propensity"
    TOO_MANY_ARMS = "too_many_arms"
    TOO_MANY_EXPERIMENTS = "too_many_experiments"
    TOO_MANY_WAITING = "too_many_waiting"


class Reject(NamedTuple):
    origin: int  # as in `Batch.origin`
    reason: Reason
    detail: str  # one plain sentence that names the cause


@dataclass(frozen=True, slots=True)
class Batch:
    """Well-formed events in order: names within limits, whole trials >= 0, finite rewards.

    An event with an id may lack one of two things. A decision's reward is NaN. An outcome's arm may
    be "", and its experiment too if it does not name that in full.

    `names` only ever grows, and successive batches share the same list object, so the engine looks
    each name up once. A decoder whose list has grown too long starts a new one.
    """

    names: list[tuple[str, str]]  # (experiment, arm)
    key: Ints  # index into `names`
    trials: Floats
    reward: Floats  # the sum over the trials, in the user's units
    time: Floats  # epoch seconds; NaN where unknown
    origin: Ints  # where the row came from: its place in a poll, or its line in a file
    propensity: Floats | None = None  # NaN where absent; None when no row has one
    point: Floats | None = None  # one column a dimension; NaN and None likewise
    id: Ints | None = None  # a hash of the decision's id, or 0; None when no row has one
    filtered: int = 0  # events that the settings leave out, and that are neither here nor rejected

    def __len__(self) -> int:
        return len(self.key)


class Rows(NamedTuple):
    """Events that the engine has accepted. `total` lies in [0, trials], and more is better."""

    arm: Ints  # slots, as are the experiments
    experiment: Ints
    trials: Floats
    total: Floats
    time: Floats
    propensity: Floats | None
    point: Floats | None
    doubt_until: Floats | None = None  # a fall may only be failures that lag, so it is not yet told

    def between(self, start: int, stop: int | None) -> "Rows":
        return Rows._make(None if column is None else column[start:stop] for column in self)
