"""The default backend as a river policy, with a short way to its kernels."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, Literal, cast

import numpy as np

from bandit_policy import registry
from bandit_policy.adapter import ArmID, BackendPolicy
from bandit_policy.backend import draw
from bandit_policy.compiled_backend import CompiledBackend, Rule, compiled_for
from bandit_policy.ledger import Ledger
from bandit_policy.recording import record_alone
from bandit_policy.regret.glr_klucb import standalone
from detector.compiled import Bools, Floats, Table, inline, unchecked
from detector.glr import CHANGE


class GLRKLUCB(BackendPolicy):
    """kl-UCB with GLR restarts, for rewards whose means may change at any time.

    By default it is the daemon's policy: a randomised variant with fitted constants, which computes
    no kl-UCB index, and is told neither the horizon nor the changes.

    Parameters
    ----------
    alpha
        Selects the published form, with this share of forced exploration.
    horizon
        Selects the published form, tuned for so many rounds as in its authors' code.
    delta
        The chance of a false restart for each arm and stationary stretch: 0.01 by default.
    threshold
        The detectors' threshold, as for `detector.BernoulliGLR`.
    restart
        Whether a change empties that arm alone, or all arms.
    seed
        Makes the draws repeatable.
    common
        `range`, `lower_is_better` and the others that `BackendPolicy` describes.

    Examples
    --------
    >>> policy = GLRKLUCB(seed=1)
    >>> for step in range(2000):
    ...     arm = policy.pull(["a", "b"])
    ...     policy.update(arm, arm == ("a" if step < 1000 else "b"))
    >>> policy.ranking
    ['b', 'a']

    References
    ----------
    Besson, Kaufmann, Maillard and Seznec, "Efficient Change-Point Detection for Tackling
    Piecewise-Stationary Bandits", JMLR 2022.
    """

    def __init__(
        self,
        alpha: float | None = None,
        horizon: int | None = None,
        delta: float | None = None,
        threshold: Literal["practical", "proven"] = "practical",
        restart: Literal["local", "global"] = "local",
        seed: int | None = None,
        **common: Any,
    ) -> None:
        options, tuning = standalone(delta, threshold, restart, alpha=alpha, horizon=horizon)
        super().__init__(registry.DEFAULT, seed, **common, **options)
        self.common = common
        self.delta, self.threshold, self.restart = delta, threshold, restart
        self._ledger.tune(0, scale=self._scale, **tuning)
        # The short way is for zeros and ones that need no translation.
        self._is_plain = self._scale[:3] == (0.0, 1.0, False) and self.reward_obj is None
        self._has_only_coins = True
        self._rule = cast(CompiledBackend, self._backend).rule
        self._change = np.zeros(1, CHANGE)
        self._offered: list[ArmID] | None = None  # the last `arm_ids`, to which these two belong
        self._mask, self._weights = np.zeros(0, np.bool_), np.zeros(0)

    def _pull(self, arm_ids: Sequence[ArmID]) -> ArmID:
        offered, ledger = list(arm_ids), self._ledger
        if offered != self._offered or len(self._mask) != len(self._names):
            self._mask, self._offered = self._eligible(offered), offered
            self._weights = np.zeros(len(self._mask))
        tables = ledger.arms, ledger.experiments, self._mask, self._weights
        arm: int = _chooser(self._rule)(self._rule, *tables, self._random.random())
        self._propensity = self._weights[arm]
        return self._arm_ids[arm]

    def update(self, arm_id: ArmID, reward: Any, *prediction: Any, **more: Any) -> None:
        """Take a reward or, with `trials=`, the sum of so many."""
        arm = self._positions.get(arm_id)
        is_short = self._is_plain and self._has_only_coins and not (prediction or more)
        if arm is None or not (is_short and reward in (0, 1)):
            super().update(arm_id, reward, *prediction, **more)
            self._has_only_coins = not self._ledger.experiments["continuous"][0]
            self._ledger.catch_up()
            return
        self._counts[arm_id] += 1
        self._n += 1
        ledger, bank = self._ledger, self._ledger.bank
        _taker()(ledger.arms, ledger.experiments, bank.states, bank.hull, self._change, arm, reward)


def _choose(
    rule: Rule, arms: Table, experiments: Table, eligible: Bools, weights: Floats, uniform: float
) -> int:
    rule.weigh(arms[: len(eligible)], experiments[0], eligible, weights)
    return draw(weights, uniform)


@inline
def _take(
    arms: Table,
    experiments: Table,
    states: Table,
    hull: Table,
    change: Table,
    arm: int,
    reward: float,
) -> None:
    record_alone(arms, experiments, states, hull, arm, reward, change[0])


@lru_cache(maxsize=64, typed=True)
def _chooser(rule: Rule) -> Callable[..., Any]:
    ledger, scratch = Ledger(), (np.zeros(1, np.bool_), np.zeros(1))
    choose = compiled_for(rule, _choose)
    return unchecked(choose, rule, ledger.arms, ledger.experiments, *scratch, 0.0)


@cache
def _taker() -> Callable[..., Any]:
    ledger = Ledger()
    tables = ledger.arms, ledger.experiments, ledger.bank.states, ledger.bank.hull
    return unchecked(_take, *tables, np.zeros(1, CHANGE), 0, 0.0)
