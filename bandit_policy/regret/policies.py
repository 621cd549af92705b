"""The baselines and the rotting bandits as river policies. Each takes its backend's options."""

from typing import Any, ClassVar

from bandit_policy.adapter import BackendPolicy


class _Named(BackendPolicy):
    _name: ClassVar[str]

    def __init__(self, seed: int | None = None, **options: Any) -> None:
        super().__init__(self._name, seed, **options)
        self.options = options  # with those of `BackendPolicy`, for a clone


class KLUCB(_Named):
    """Plain kl-UCB, which never forgets. Option: `lookahead`."""

    _name = "klucb"


class SlidingWindowKLUCB(_Named):
    """kl-UCB on the last rounds. Options: `horizon` and `changes`, or `window`; `lookahead`."""

    _name = "sw-klucb"


class DiscountedThompson(_Named):
    """Thompson sampling on rewards that fade. Options: `discount`, `lookahead`."""

    _name = "discounted-ts"


class Exp3S(_Named):
    """Exponential weights for a best arm that changes. Options: `horizon`, `changes`."""

    _name = "exp3s"


class CusumUCB(_Named):
    """kl-UCB with CUSUM. Options: `horizon`, `changes`, `warm_up`, `epsilon`, `lookahead`."""

    _name = "cusum-ucb"


class MUCB(_Named):
    """kl-UCB with a two-window test. Options: `horizon`, `changes`, `window`, `lookahead`."""

    _name = "m-ucb"


class FEWA(_Named):
    """Filtering on expanding windows, for rotting arms. Options: `alpha`, `sigma`, `lookahead`."""

    _name = "fewa"


class RAWUCB(_Named):
    """UCB on the tightest window, for rotting arms. Options: `alpha`, `sigma`, `lookahead`."""

    _name = "raw-ucb"
