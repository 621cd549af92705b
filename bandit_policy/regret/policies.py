"""The regret backends as river policies."""

from bandit_policy.adapter import BackendPolicy


class GLRKLUCB(BackendPolicy):
    """kl-UCB with GLR restarts."""

    def __init__(self, alpha: float | None = None, seed: int | None = None) -> None:
        super().__init__("glr-klucb", seed, alpha=alpha)
