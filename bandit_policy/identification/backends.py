"""P1, Track-and-Stop and Murphy Sampling as backends. Options are in the user's units."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from bandit_policy.backend import Arms, Rewards, Scale, Verdict
from bandit_policy.identification import tables
from bandit_policy.identification.base import IdentificationBackend
from bandit_policy.identification.coins import as_coins
from bandit_policy.identification.questions import best_arm, service_level
from bandit_policy.identification.sampling import murphy
from bandit_policy.identification.sampling.tracking import tracking_shares
from bandit_policy.identification.sampling.zipf import zipf_shares
from bandit_policy.identification.tables import in_service, tolerance_at
from detector.compiled import Bools, Floats, Table

Delta = Annotated[float, Meta(gt=0, lt=1)]
Tolerance = Annotated[float, Meta(ge=0)]
Budget = Annotated[int, Meta(ge=1, le=2**53)]
BestArmStopping = Literal["proven", "practical"]
BestArmSampling = Literal["tracking", "uniform"]
MurphyStopping = Literal["aggregate", "box", "glrt"]
MurphySampling = Literal["murphy", "thompson", "lcb"]

DELTA = 0.01
_STOPPING = {
    "aggregate": service_level.AGGREGATE,
    "box": service_level.BOX,
    "glrt": service_level.GLRT,
}
_SAMPLING = {"murphy": murphy.MURPHY, "thompson": murphy.THOMPSON, "lcb": murphy.LCB}


class P1Backend(IdentificationBackend):
    """Which arm is best, even if rewards misbehave? The verdict comes when `budget` is spent."""

    needs_propensity = True

    def __init__(self, budget: Budget | None = None, restart: bool = False) -> None:
        super().__init__(
            kind=tables.FIXED_BUDGET,
            budget=budget or math.inf,
            revisable=restart,
            delta=DELTA,
            tolerance=math.nan,
        )

    def weights(self, arms: Arms, eligible: Bools) -> Floats:
        if self.verdict is None:
            return super().weights(arms, eligible)
        standing = np.where(self.arms["witness"], math.inf, self.arms["gain"])
        weights = np.zeros(len(eligible))
        weights[np.where(eligible, standing, -1.0).argmax()] = 1.0
        return weights

    def update_continuous(self, rewards: Rewards, measures: Table) -> Sequence[Verdict]:
        """Its guarantee is for any rewards in the range, so it has no use for their variance."""
        return super().update_continuous(rewards, measures[:0])

    def shares(self, arms: Table) -> Floats:
        return zipf_shares(arms["gain"].copy())

    def _starts_again_for_newcomers(self) -> bool:
        """Gains compare only over the same rounds. But unlisted arms take a while to be drawn."""
        arms = len(self._names)
        opening = 10 * arms * (1 + math.log(arms))  # the last rank is drawn about ten times
        return self._verdict is not None or bool(self.attempt["samples"] > opening)

    def report(self) -> Mapping[str, float | str | None]:
        arm, estimate = self.leader, None
        if arm is not None:
            estimate = float(self.scale.to_units(self.arms["gain"][arm] / self.attempt["samples"]))
        return {**super().report(), "recommendation": self._name(arm), "estimate": estimate}


class TrackAndStopBackend(IdentificationBackend):
    """Which arm is best, to within `tolerance`, with an error rate under `delta`?"""

    needs_range = False

    def __init__(
        self,
        delta: Delta = DELTA,
        tolerance: Tolerance | None = None,
        stopping: BestArmStopping = "proven",
        sampling: BestArmSampling = "tracking",
    ) -> None:
        super().__init__(
            kind=tables.FIXED_CONFIDENCE,
            delta=delta,
            rule=stopping == "proven",
            sampling=sampling == "tracking",
            revisable=True,
        )
        self._tolerance = tolerance

    def use_scale(self, scale: Scale) -> None:
        super().use_scale(scale)
        self.attempt["tolerance"] = _share_of_range(self._tolerance, scale)

    def shares(self, arms: Table) -> Floats:
        if not self.attempt["sampling"]:
            return np.full(len(arms), 1 / len(arms))
        [question], coins, _, _ = as_coins(self.attempt, arms)
        _, trials, _ = in_service(arms)
        _, _, means = in_service(coins)
        return tracking_shares(trials, means, tolerance_at(question, means.max()))

    def report(self) -> Mapping[str, float | str | None]:
        [question], coins, _, _ = as_coins(self.attempt, self.arms)
        positions, trials, means = in_service(coins)
        time = None
        if len(means) > 1 and trials.all():
            oracle = best_arm.oracle(means, tolerance_at(question, means.max()))
            time = _in_samples(*oracle, self.arms["trials"][positions] / trials)
        return {**super().report(), "leader": self._name(self.leader), "characteristic_time": time}


class MurphyBackend(IdentificationBackend):
    """Is any arm below the service level `threshold`? Below means worse, in either direction.

    Its sampling seeks out the worst arm, so kl-UCB sets the weights unless it is told to `steer`.
    """

    needs_range = False

    def __init__(
        self,
        threshold: float,
        delta: Delta = DELTA,
        tolerance: Tolerance | None = None,
        stopping: MurphyStopping = "aggregate",
        sampling: MurphySampling = "murphy",
        steer: bool = False,
        seed: int | None = None,
    ) -> None:
        if sampling != "murphy" and not steer:
            raise ValueError(
                "murphy uses `sampling` only with `steer`; else kl-UCB sets the weights"
            )
        super().__init__(
            kind=tables.SERVICE_LEVEL,
            delta=delta,
            rule=_STOPPING[stopping],
            sampling=_SAMPLING[sampling],
            revisable=True,
        )
        self._threshold, self._tolerance, self._steer = threshold, tolerance, steer
        self._seed = int(np.random.default_rng(seed).integers(2**53))

    def use_scale(self, scale: Scale) -> None:
        super().use_scale(scale)
        threshold = self.attempt["threshold"] = scale.to_reward(self._threshold)
        if not (scale.bounded or math.isfinite(threshold)):
            raise ValueError(f"the threshold must be a finite number, not {self._threshold}")
        if scale.bounded and not 1e-12 < threshold < 1 - 1e-12:
            raise ValueError(
                f"the threshold must lie strictly between {scale.low:g} and {scale.high:g}, the "
                f"ends of the rewards' range, not at {self._threshold:g}"
            )
        self.attempt["tolerance"] = _share_of_range(self._tolerance, scale)

    def weights(self, arms: Arms, eligible: Bools) -> Floats:
        weigh = super().weights if self._steer else self._earning.weights
        return weigh(arms, eligible)

    def shares(self, arms: Table) -> Floats:
        # Seeded by the progress, so that asking changes nothing and each reward brings new draws.
        attempt, draws = self.attempt, min(max(4096 // len(arms), 32), 256)
        random = np.random.default_rng([self._seed, self._attempts, int(attempt["samples"])])
        [own], coins, _, _ = as_coins(attempt, arms)
        _, trials, means = in_service(coins)
        question = own["threshold"], attempt["delta"]
        return murphy.seeking_shares(attempt["sampling"], trials, means, *question, draws, random)

    def report(self) -> Mapping[str, float | str | None]:
        [question], coins, low, width = as_coins(self.attempt, self.arms)
        positions, trials, means = in_service(coins)
        worst = time = None
        if trials.any():
            worst = int(positions[np.where(trials > 0, means, math.inf).argmin()])
        if len(trials) and trials.all():
            oracle = service_level.oracle(means, question["threshold"])
            time = _in_samples(*oracle, self.arms["trials"][positions] / trials)
        # The best arm's bound is the worst arm's, in a mirror.
        bounds = self._bound(trials, means), 1.0 - self._bound(trials, 1.0 - means)
        known = trials.any() or self.scale.bounded
        own = [self.scale.to_units(low + width * bound) if known else None for bound in bounds]
        minimum, maximum = own[::-1] if self.scale.lower_is_better else own
        return {
            **super().report(),
            "worst_arm": self._name(worst),
            "minimum_upper_bound": minimum,
            "maximum_lower_bound": maximum,
            "characteristic_time": None if time == math.inf else time,
        }

    def _bound(self, trials: Floats, means: Floats) -> float:
        delta, rule = self.attempt["delta"], self.attempt["rule"]
        return service_level.bound_on_minimum(trials, means, 1.0, delta, rule)

    def save(self) -> dict[str, Any]:
        return super().save() | {"seed": self._seed}

    def load(self, state: Mapping[str, Any]) -> None:
        super().load(state)
        self._seed = state["seed"]


def _in_samples(tosses: float, shares: Floats, samples_a_toss: Floats) -> float:
    return float(tosses * np.average(samples_a_toss, weights=shares))


def _share_of_range(tolerance: float | None, scale: Scale) -> float:
    if tolerance is None:
        return math.nan
    if tolerance >= (width := scale.high - scale.low) and scale.bounded:
        raise ValueError(f"the tolerance must be less than the rewards' range, which is {width:g}")
    return tolerance / width
