"""From what river passes to a policy's `update` to a reward.

river's model selection gives a policy a metric, and updates it with a label and a prediction. The
reward for one prediction is its jackknife pseudo-value, n M(n) - (n - 1) M(n - 1), where M(n) is
the arm's metric after n predictions. For a mean, such as the accuracy, that is the prediction's own
score. For any metric, such as F1, the mean of an arm's pseudo-values is its metric.
"""

from collections.abc import Hashable
from typing import Any

from river import metrics, utils


class MetricRewards:
    def __init__(self, metric: Any) -> None:
        self._metric = metric
        self.lower_is_better = not metric.bigger_is_better
        self.are_coins = isinstance(metric, metrics.Accuracy)
        self._arms: dict[Hashable, tuple[Any, int, float]] = {}  # with n and n M(n)

    @classmethod
    def of(cls, reward_obj: Any) -> "MetricRewards | None":
        """A window around the metric is dropped, since the detectors decide what to forget."""
        inner = reward_obj.obj if isinstance(reward_obj, utils.Rolling) else reward_obj
        return cls(inner) if isinstance(inner, metrics.base.Metric) else None

    def reward(self, arm: Hashable, label: Any, prediction: Any) -> float | None:
        """Return None if the metric did not count it, as for a model that has yet to predict."""
        if prediction is None or (isinstance(prediction, dict) and not prediction):
            return None
        metric, count, before = self._arms.get(arm) or (self._metric.clone(), 0, 0.0)
        metric.update(label, prediction)
        after = (count + 1) * float(metric.get())
        self._arms[arm] = metric, count + 1, after
        return round(after - before) if self.are_coins else after - before
