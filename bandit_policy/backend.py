"""The contract between the engine and a policy backend."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from detector.compiled import Bools, Floats, Ints, Record, Table, inline

LARGEST = 1e30  # the size of a reward with no range, at most; single precision can still sum them

# What the ledger knows of an arm once it has taken one of its rows, in the scale of rewards.
MEASURE = np.dtype(
    [
        ("continuous", "?"),  # False, with nothing else set, while its experiment has only 0 and 1
        ("fell", "?"),  # its last change was for the worse
        ("value", "f8"),  # the row's mean or, if that is a new extreme, the one that it displaces
        ("level", "f8"),  # the mean of such values since the last change
        ("best", "f8"),  # and the highest
        ("variance", "f8"),  # of one reward, with caution; infinite for a segment's first rows
        ("inflation", "f8"),  # the factor in that which allows for correlation
        ("rise", "f8"),  # the furthest that the sum of a row has been over the level, and under it
        ("fall", "f8"),
        ("held_rise", "f8"),  # the same for the two extremes, which the other fields leave out
        ("held_fall", "f8"),
    ],
    align=True,
)


class Arms(NamedTuple):
    """A copy of the ledger's rows for one experiment. A backend knows an arm by its position."""

    names: Sequence[str]
    rows: Table  # `ledger.ARM_STATISTICS`; `trials` and `total` count from the arm's last restart
    experiment: Record  # `ledger.EXPERIMENT_STATISTICS`


class Rewards(NamedTuple):
    """Events of one experiment in order, scaled to [0, 1] so that more is better."""

    arm: Ints
    trials: Floats
    total: Floats  # the sum over the trials
    propensity: Floats  # NaN where the event had none
    point: Floats  # one row an event and one column a dimension; NaN where the event had none


class Restart(NamedTuple):
    """A change on one arm. `trials` and `total` cover what came after it started."""

    arm: int
    mean_before: float
    trials: float
    total: float
    everywhere: bool  # the experiment restarts globally

    @classmethod
    def after(cls, change: Record, arm: int, everywhere: bool) -> "Restart":
        """Describe a row of `glr.CHANGE`, for the arm at that position."""
        before, trials = float(change["mean_before"]), float(change["trials_after"])
        return cls(arm, before, trials, trials * float(change["mean_after"]), everywhere)


class Verdict(NamedTuple):
    """An answer that a backend has reached, or has taken back."""

    verdict: str
    samples: int
    withdrawn: bool = False
    summary: str = ""  # a sentence for people, which follows the experiment's name and a colon


class Scale(NamedTuple):
    """The map between the user's units and rewards where more is better, in [0, 1] if bounded."""

    low: float = 0.0
    high: float = 1.0
    lower_is_better: bool = False
    bounded: bool = True

    @property
    def is_share(self) -> bool:
        """Whether the user's values lie in [0, 1], and so read as percentages."""
        return self.bounded and (self.low, self.high) == (0.0, 1.0)

    def to_reward(self, value: Any) -> Any:
        share = (value - self.low) / (self.high - self.low)
        return 1.0 - share if self.lower_is_better else share

    def to_units(self, reward: Any) -> Any:
        return self.low + (self.high - self.low) * (
            1.0 - reward if self.lower_is_better else reward
        )


class Backend(ABC):
    """The policy of one experiment.

    The ledger keeps every arm's statistics since its last restart, so a backend stores only what
    it needs beyond them. Options are keyword arguments of the constructor, each with a type
    annotation and checked there (`ValueError`). What a backend learns must not depend on how the
    events are cut into batches, and no method may block.
    """

    # False promises that `weights` reads the ledger alone: the engine then never feeds or saves it.
    learns: ClassVar[bool] = True
    # True has the engine reject events without a propensity, which would bias the estimate.
    needs_propensity: ClassVar[bool] = False
    # Those of `own_arms` whose rewards vary by design, so that they raise no change or incident.
    probe_arms: ClassVar[Sequence[str]] = ()

    # False lets it run with no range. Its rewards are then any finite numbers, more being better.
    needs_range: bool = True

    scale: Scale = Scale()  # for options and reports in the user's units

    @abstractmethod
    def weights(self, arms: Arms, eligible: Bools) -> Floats:
        """Return each arm's probability: zero unless eligible, and summing to 1."""

    def use_scale(self, scale: Scale) -> None:
        """Take the user's units before any other call; `ValueError` if an option does not fit."""
        self.scale = scale

    def own_arms(self) -> Sequence[str]:
        """Name the arms that exist before any reward does, such as those of a planning model."""
        return ()

    def add_arm(self, name: str) -> None:  # noqa: B027
        """Take a new arm at the next position."""

    def keep_arms(self, kept: Bools) -> None:  # noqa: B027
        """Forget the other arms, which have expired. Those that are kept close ranks."""

    def set_retired(self, arm: int, retired: bool) -> None:  # noqa: B027
        """Learn whether an arm is out of service. It keeps its position, and late rewards come."""

    def update(self, rewards: Rewards) -> Sequence[Verdict]:
        """Learn from a run of events. The engine ends a run with the event that raises a change."""
        return ()

    def update_continuous(self, rewards: Rewards, measures: Table) -> Sequence[Verdict]:
        """In place of `update`, with a `MEASURE` for each row, once some reward is not 0 or 1."""
        return self.update(rewards)

    def take(self, rewards: Rewards, measures: Table) -> Sequence[Verdict]:
        """For callers: pass a run to the method that suits it."""
        if len(measures) and measures["continuous"][-1]:
            return self.update_continuous(rewards, measures)
        return self.update(rewards)

    def restart(self, change: Restart) -> Sequence[Verdict]:
        """Respond to the change that the last event raised."""
        return ()

    def points(self, arm: int) -> Floats | None:
        """Return the equally likely settings, one a row, that a decision for `arm` may carry."""
        return None

    def report(self) -> Mapping[str, float | str | None]:
        """Describe the backend for the API. Numbers, in the user's units, also become metrics."""
        return {}

    def progress(self) -> str | None:
        """While a verdict is awaited, say in a sentence where it stands and what it still needs."""
        return None

    def save(self) -> dict[str, Any]:
        """Return all that was learned, as JSON values and numeric numpy arrays, nested at will."""
        return {}

    def load(self, state: Mapping[str, Any]) -> None:  # noqa: B027
        """Take back what `save` returned, after the same arms were added in the same order."""

    def close(self) -> None:  # noqa: B027
        """Stop any background work."""


@inline
def draw(weights: Floats, uniform: float) -> int:
    """Return the position on which a number in [0, 1) falls. It never has a weight of zero."""
    chosen = 0
    for arm in range(len(weights)):
        if weights[arm] > 0.0:
            chosen = arm
            uniform -= weights[arm]
            if uniform < 0.0:
                break
    return chosen
