"""The identification backends as river policies."""

from collections.abc import Iterator
from typing import Any, cast

from bandit_policy.adapter import ArmID, BackendPolicy
from bandit_policy.identification.backends import (
    DELTA,
    BestArmSampling,
    BestArmStopping,
    MurphySampling,
    MurphyStopping,
)
from bandit_policy.identification.base import IdentificationBackend


class _Identifying(BackendPolicy):
    @property
    def backend(self) -> IdentificationBackend:
        return cast(IdentificationBackend, super().backend)

    @property
    def summary(self) -> str:
        """The verdict as a sentence or, before one, what it still needs."""
        return self.backend.progress() or self.backend.summary

    def retire(self, arm_id: ArmID) -> None:
        """Leave an arm out of the question, from the next reward on."""
        if arm_id not in self.arm_ids:
            raise ValueError(f"there is no arm {arm_id!r}")
        self.backend.set_retired(self.arm_ids.index(arm_id), True)


class _BestArm(_Identifying):
    @property
    def recommendation(self) -> ArmID | None:
        """The arm that looks best now, or None before any reward."""
        position = self.backend.leader
        return None if position is None else self.arm_ids[position]

    @property
    def verdict(self) -> ArmID | None:
        """The recommendation once it is final, and None until then."""
        return None if self.backend.verdict is None else self.recommendation


class P1(_BestArm):
    """Which arm is best, even if rewards drift or are chosen by an adversary?

    It ranks the arms by unbiased estimates of what each would have earned in all rounds, and pulls
    rank r in proportion to 1 / r (Abbasi-Yadkori et al., COLT 2018).

    Parameters
    ----------
    budget
        After so many rewards the recommendation becomes the verdict, and gets every pull.
    restart
        Start again when a change puts another arm ahead of the recommended one.
    seed
        Makes the draws repeatable.
    common
        `range`, `lower_is_better` and the others that `BackendPolicy` describes.

    Examples
    --------
    >>> policy = P1(seed=1)
    >>> for _ in range(100):
    ...     arm = policy.pull(["a", "b", "c"])
    ...     policy.update(arm, arm == "b")
    >>> policy.recommendation
    'b'
    """

    def __init__(
        self,
        budget: int | None = None,
        restart: bool = False,
        seed: int | None = None,
        **common: Any,
    ) -> None:
        super().__init__("p1", seed, budget=budget, restart=restart, **common)
        self.common = common


class TrackAndStop(_BestArm):
    """Which arm is best, with a given confidence? (Garivier and Kaufmann, COLT 2016)

    Parameters
    ----------
    delta
        The highest chance that an attempt ends in a wrong verdict.
    tolerance
        An arm this close to the best counts as right, so that ties end. None means 0.01, or a
        tenth of the best mean's distance from 0 or 1 if that is less.
    stopping
        "proven", or "practical" for a lower level that has no proof.
    sampling
        "tracking", or "uniform" for comparison.
    seed
        Makes the draws repeatable.
    common
        `range`, `lower_is_better` and the others that `BackendPolicy` describes.

    Examples
    --------
    >>> policy = TrackAndStop(seed=1)
    >>> while policy.verdict is None:
    ...     arm = policy.pull(["a", "b", "c"])
    ...     policy.update(arm, arm == "b")
    >>> policy.verdict
    'b'
    """

    def __init__(
        self,
        delta: float = DELTA,
        tolerance: float | None = None,
        stopping: BestArmStopping = "proven",
        sampling: BestArmSampling = "tracking",
        seed: int | None = None,
        **common: Any,
    ) -> None:
        rules: dict[str, Any] = {"stopping": stopping, "sampling": sampling}
        super().__init__(
            "track-and-stop", seed, delta=delta, tolerance=tolerance, **rules, **common
        )
        self.common = common


class Murphy(_Identifying):
    """Is any arm's mean below a threshold? (Kaufmann, Koolen and Garivier, NeurIPS 2018)

    Parameters
    ----------
    threshold
        The service level, in the rewards' units and strictly inside their range.
    delta
        The highest chance that an attempt ends in a wrong verdict.
    tolerance
        A verdict stands until it is wrong by more than this. None means 0.01, or a tenth of the
        threshold's distance from 0 or 1 if that is less.
    stopping
        "aggregate", "box" or "glrt".
    sampling
        "murphy", or "thompson" or "lcb" for comparison.
    steer
        False leaves the pulls to kl-UCB from the start, as the daemon does by default.
    seed
        Makes the draws repeatable.
    common
        `range`, `lower_is_better` and the others that `BackendPolicy` describes.

    Examples
    --------
    >>> policy = Murphy(threshold=0.9, delta=0.01, seed=1)
    >>> while policy.verdict is None:
    ...     arm = policy.pull(["a", "b", "c"])
    ...     policy.update(arm, arm != "b")
    >>> policy.verdict
    'below'
    """

    def __init__(
        self,
        threshold: float,
        delta: float = DELTA,
        tolerance: float | None = None,
        stopping: MurphyStopping = "aggregate",
        sampling: MurphySampling = "murphy",
        steer: bool = True,
        seed: int | None = None,
        **common: Any,
    ) -> None:
        question: dict[str, Any] = {"threshold": threshold, "delta": delta, "tolerance": tolerance}
        rules: dict[str, Any] = {"stopping": stopping, "sampling": sampling, "steer": steer}
        super().__init__("murphy", seed, **question, **rules, **common)
        self.common = common

    @property
    def verdict(self) -> str | None:
        """None, "below" if some arm is under the threshold, or "above" if all are over it."""
        return self.backend.verdict

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"threshold": 0.9}
