"""The planning backends as river policies."""

from collections.abc import Iterator, Sequence
from typing import Any

from bandit_policy.adapter import BackendPolicy


class _Planner(BackendPolicy):
    """Plans within `pull`, so that a seed repeats a run and no loop outruns its plans."""

    def __init__(self, policy: str, seed: int | None, **options: Any) -> None:
        super().__init__(policy, seed, background=False, **options)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        actions = {arm: {"reward": arm, "next": "only"} for arm in "ab"}
        yield {
            "model": {"discount": 0.5, "start": "only", "states": {"only": {"actions": actions}}}
        }


class SmoothCruiser(_Planner):
    """Pulls by the softmax of the first moves' values, in a model whose rewards are arms' means.

    The parameters are those of `SmoothCruiserBackend`, and the common ones of `BackendPolicy`.
    """

    def __init__(
        self,
        model: str | dict[str, Any],
        temperature: float = 0.01,
        budget: int = 100_000,
        explore: float = 0.06,
        seed: int | None = None,
        **common: Any,
    ) -> None:
        options: dict[str, Any] = {"temperature": temperature, "budget": budget, "explore": explore}
        super().__init__("smoothcruiser", seed, model=model, **options, **common)
        self.common = common


class PlaTyPOOS(_Planner):
    """Pulls the best first move of a deterministic model whose rewards are arms' means.

    The parameters are those of `PlaTyPOOSBackend`, and the common ones of `BackendPolicy`.
    """

    def __init__(
        self,
        model: str | dict[str, Any],
        budget: int = 100_000,
        explore: float = 0.06,
        seed: int | None = None,
        **common: Any,
    ) -> None:
        super().__init__("platypoos", seed, model=model, budget=budget, explore=explore, **common)
        self.common = common


class StroquOOL(BackendPolicy):
    """Tunes a continuous setting: after each pull, `point` is the setting to try.

    The parameters are those of `StroquOOLBackend`, and the common ones of `BackendPolicy`.

    Examples
    --------
    >>> policy = StroquOOL(box=(0, 10), budget=300, seed=1)
    >>> for _ in range(400):
    ...     arm = policy.pull(policy.arm_ids)
    ...     policy.update(arm, 1 - abs(policy.point[0] - 7) / 10)
    >>> arm, round(policy.point[0])
    ('chosen', 7)
    """

    def __init__(
        self,
        box: Sequence[float | tuple[float, float]] = (0.0, 1.0),
        budget: int = 10_000,
        resolution: float = 0.005,
        delta: float = 0.001,
        seed: int | None = None,
        **common: Any,
    ) -> None:
        super().__init__(
            "stroquool", seed, box=box, budget=budget, resolution=resolution, delta=delta, **common
        )
        self.common = common
