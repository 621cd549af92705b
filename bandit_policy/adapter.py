"""Any backend as a river bandit policy."""

import math
import random
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from river import bandit

from bandit_policy import registry
from bandit_policy.backend import LARGEST, Arms, Backend, Restart, Rewards, Scale, draw
from bandit_policy.ledger import Ledger
from bandit_policy.reward_objects import MetricRewards
from detector.compiled import Bools, Floats

ArmID: TypeAlias = int | str

# Pulls of one arm that may await their rewards. Past that, the oldest are taken to be lost.
_MAX_AWAITED = 100_000


class BackendPolicy(bandit.base.Policy):  # type: ignore[misc]
    """A registered backend with a ledger and detectors of its own, as the daemon would run it.

    Rewards may come late, or for arms that were never pulled. Every policy of this package takes
    the parameters from `range` to `burn_in`.

    Parameters
    ----------
    policy
        The backend's name.
    seed
        Makes the draws repeatable.
    range
        The lowest and the highest reward, beyond which it is clipped. Without this or `continuous`,
        a reward must lie in [0, 1].
    continuous
        Rewards are any finite numbers.
    lower_is_better
        Rewards are errors, costs or delays. A metric as `reward_obj` says so itself.
    reward_obj
        With a river metric, `update` takes a label and a prediction, as in `BanditClassifier`. Any
        other object is kept up to date for each arm, as river does, and plays no part in the pulls.
        Prefer a metric that is a mean over predictions: F1 or ROCAUC can cause false restarts.
    burn_in
        Each arm is pulled until it has so many rewards, before the policy chooses.
    options
        The backend's options.

    Examples
    --------
    >>> policy = BackendPolicy("glr-klucb", seed=1)
    >>> for _ in range(200):
    ...     arm = policy.pull(["a", "b"])
    ...     policy.update(arm, arm == "b")
    >>> policy.ranking
    ['b', 'a']
    """

    def __init__(
        self,
        policy: str = registry.DEFAULT,
        seed: int | None = None,
        *,
        range: tuple[float, float] | None = None,
        continuous: bool = False,
        lower_is_better: bool | None = None,
        reward_obj: Any = None,
        burn_in: int = 0,
        **options: Any,
    ):
        if options.pop("reward_scaler", None) is not None:
            raise ValueError(
                "a `reward_scaler` that keeps moving would look like a change; "
                "give `range` or `continuous=True` instead"
            )
        super().__init__(reward_obj, burn_in=burn_in)
        self.__dict__.update(options)  # river looks for each argument under its own name
        self.policy, self.seed, self.options, self.reward_obj = policy, seed, options, reward_obj
        self.range, self.continuous, self.lower_is_better = range, continuous, lower_is_better
        self._metric = metric = MetricRewards.of(reward_obj)
        if metric:
            if lower_is_better not in (None, metric.lower_is_better):
                raise ValueError(
                    f"lower_is_better={lower_is_better} contradicts the metric {metric.name}: "
                    "leave it out"
                )
            continuous, lower_is_better = continuous or not metric.are_coins, metric.lower_is_better
        self._scale = _scale(range, continuous, bool(lower_is_better))
        # A caller who draws rewards from `Random(seed)` must not get the numbers of our draws.
        self._random = random.Random(None if seed is None else f"pulls {seed}")
        own_seed = self._random.getrandbits(63)
        try:
            self._backend = registry.create(policy, options, seed=own_seed, scale=self._scale)
        except registry.NeedsRangeError:
            if metric is None or self.continuous:
                raise
            raise ValueError(
                f"{policy} needs rewards in a range, and the metric {metric.name} gives none: give "
                "`range`, the lowest and highest score of one prediction, or use `GLRKLUCB()`"
            ) from None
        published = getattr(self._backend, "published", False)
        self._ledger = Ledger.single(published=published, scale=self._scale)
        self._positions: dict[ArmID, int] = {}
        self._arm_ids: list[ArmID] = []
        self._names: list[str] = []
        # For each arm, the propensity and point of the pulls that await their rewards.
        self._awaited: list[deque[tuple[float, Floats | None]]] = []
        self._point: Floats | None = None
        self._propensity: float | None = None
        self._last_pulled: int | None = None  # until the next reward
        self._rewards_are_prompt = True  # each so far came straight after a pull of its arm
        for name in self._backend.own_arms():
            self._position(name)

    @property
    def backend(self) -> Backend:
        return self._backend

    @property
    def propensity(self) -> float | None:
        """The chance that the last pull's arm had, whatever was pulled before."""
        return None if self._propensity is None else min(float(self._propensity), 1.0)

    @property
    def point(self) -> Floats | None:
        """The setting that the last pull chose, if the backend tunes one."""
        return self._point

    @property
    def arm_ids(self) -> list[ArmID]:
        """The arms seen so far, by their positions in the backend."""
        return list(self._arm_ids)

    @property
    def ranking(self) -> list[ArmID]:
        """The arms by their means since their last restarts, best first."""
        rows = self._view().rows
        means = rows["total"] / np.maximum(rows["trials"], 1)
        means = np.where(rows["continuous"], rows["level"], means)
        means[rows["trials"] == 0] = -np.inf
        return sorted(self._positions, key=lambda arm: -means[self._positions[arm]])

    def weights(self, arm_ids: Sequence[ArmID]) -> dict[ArmID, float]:
        """Return the probability with which `pull` would choose each arm."""
        weights = self._weigh(arm_ids)
        return {arm: float(weights[self._positions[arm]]) for arm in arm_ids}

    def pull(self, arm_ids: Sequence[ArmID]) -> ArmID:
        """Choose one of these arms."""
        if self.burn_in and (arm_id := self._arm_in_burn_in(arm_ids)) is not None:
            arm_ids = [arm_id]
        return self._pull(arm_ids)

    def _best_arm(self, arm_ids: Iterable[ArmID]) -> ArmID:
        offered = list(arm_ids)
        return next((arm for arm in self.ranking if arm in offered), offered[0])

    def _pull(self, arm_ids: Sequence[ArmID]) -> ArmID:
        weights = self._weigh(arm_ids)
        arm = draw(weights, self._random.random())
        self._propensity, self._last_pulled = weights[arm], arm
        points = self._backend.points(arm)
        self._point = None if points is None else points[self._random.randrange(len(points))]
        if self._backend.learns:
            self._awaited[arm].append((weights[arm], self._point))
        return self._arm_ids[arm]

    def update(
        self,
        arm_id: ArmID,
        reward: Any,
        *prediction: Any,
        trials: int = 1,
        propensity: float | None = None,
        point: Sequence[float] | Floats | None = None,
    ) -> None:
        """Take a reward, or the sum of `trials` rewards. With a metric, a label and a prediction.

        `propensity` and `point` default to those of the arm's oldest pull that awaits its reward.
        Pass them if an arm's rewards may come out of order, or never.
        """
        if propensity is not None and not 0 < propensity <= 1:
            raise ValueError(f"a propensity must lie in (0, 1], not {propensity!r}")
        if len(prediction) != bool(self._metric):
            raise TypeError(
                "`update` takes an arm and a reward or, with a metric as `reward_obj`, "
                "an arm, a label and a prediction"
            )
        score = self._metric.reward(arm_id, reward, *prediction) if self._metric else reward
        total = None if self._metric and score is None else self._scaled(score, trials)
        arm = self._position(arm_id)
        drawn_with, drawn_point = self._pull_behind(arm)
        propensity = propensity or (1.0 if self._counts[arm_id] < self.burn_in else drawn_with)
        if self._backend.needs_propensity and math.isnan(propensity):
            raise ValueError(f"{arm_id!r} was not pulled, so its reward needs a propensity")
        point = drawn_point if point is None else point
        self._counts[arm_id] += 1
        self._n += 1
        if total is None:
            return
        if self._metric:
            self._metric.keep(arm_id, reward, *prediction)
        if self.reward_obj is not None:
            self._rewards[arm_id].update(reward, *prediction)
        numbers = np.array([[trials], [total], [propensity]], np.float64)
        points = np.array([() if point is None else point], np.float64).reshape(1, -1)
        self._learn(Rewards(np.array([arm]), numbers[0], numbers[1], numbers[2], points))

    def _pull_behind(self, arm: int) -> tuple[float, Floats | None]:
        """Return the propensity and the point of the pull that a new reward answers."""
        awaited = self._awaited[arm]
        self._rewards_are_prompt &= arm == self._last_pulled
        self._last_pulled = None
        if not awaited:
            return math.nan, None
        latest, (propensity, point) = awaited[-1][0], awaited.popleft()
        # While no reward has come late, the older pulls were dropped, as by `evaluate_offline`.
        return latest if self._rewards_are_prompt else propensity, point

    def _scaled(self, reward: Any, trials: int) -> float:
        """Return a total of which more is better, from 0 to `trials` if there is a range."""
        if not (1 <= trials < 2**53 and trials % 1 == 0):
            raise ValueError(f"trials must be a whole number, 1 or more, not {trials!r}")
        low, high, lower_is_better, bounded = self._scale
        if bounded and self.range is None and not 0 <= reward <= trials:
            raise ValueError(
                f"a reward must lie in [0, {trials}], not {reward!r}; "
                "for others, give `range` or continuous=True"
            )
        if not abs(reward) <= LARGEST:
            raise ValueError(f"a reward must be a number within {LARGEST:g} of 0, not {reward!r}")
        total = (float(reward) - trials * low) / (high - low)
        total = min(max(total, 0.0), trials) if bounded else total
        return trials - total if lower_is_better else total

    def _learn(self, event: Rewards) -> None:
        changes, measures = self._ledger.measure(*event[:3], np.array([math.nan]))
        if not self._backend.learns:
            return
        self._backend.take(event, measures)
        for change in changes:
            everywhere = bool(self._ledger.experiments[0]["everywhere"])
            self._backend.restart(Restart.after(change, int(change["arm"]), everywhere))

    def _weigh(self, arm_ids: Sequence[ArmID]) -> Floats:
        eligible = self._eligible(arm_ids)
        return self._backend.weights(self._view(), eligible)

    def _eligible(self, arm_ids: Sequence[ArmID]) -> Bools:
        positions = [self._position(arm) for arm in arm_ids]
        if not positions:
            raise ValueError("there is no arm to pull")
        eligible = np.zeros(len(self._names), np.bool_)
        eligible[positions] = True
        return eligible

    def _view(self) -> Arms:
        return self._ledger.view(0, np.arange(len(self._names)), self._names)

    def _position(self, arm_id: ArmID) -> int:
        position = self._positions.get(arm_id)
        if position is None:
            position = self._positions[arm_id] = len(self._names)
            self._arm_ids.append(arm_id)
            self._names.append(str(arm_id))
            self._awaited.append(deque(maxlen=_MAX_AWAITED))
            self._ledger.open_arm(position, 0)
            self._backend.add_arm(str(arm_id))
        return position

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self._get_params().items())
        return f"{type(self).__name__}({arguments})"


def _scale(bounds: tuple[float, float] | None, continuous: bool, lower_is_better: bool) -> Scale:
    if bounds is None:
        return Scale(lower_is_better=lower_is_better, bounded=not continuous)
    if np.shape(bounds) != (2,) or not 0 < bounds[1] - bounds[0] < math.inf:
        raise ValueError(f"`range` must be two finite numbers, the lower one first, not {bounds!r}")
    return Scale(float(bounds[0]), float(bounds[1]), lower_is_better)
