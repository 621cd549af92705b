"""From what river passes to a policy's `update` to a reward.

river's model selection gives a policy a metric, and updates it with a label and a prediction. The
reward for one prediction is its jackknife pseudo-value, n M(n) - (n - 1) M(n - 1), where M(n) is
the arm's metric after n predictions. For a mean, such as the accuracy, that is the prediction's own
score. For any metric, such as F1, the mean of an arm's pseudo-values is its metric.

But where the metric is not a mean, an arm's first pseudo-values are unlike its later ones. They can
look like a change and restart the arm, and they stray outside the metric's own range.
"""

import copy
from collections.abc import Hashable
from typing import Any

from river import metrics, utils


class MetricRewards:
    def __init__(self, metric: Any) -> None:
        self._metric = metric
        self.name = type(metric).__name__
        self.lower_is_better = not metric.bigger_is_better
        self.are_coins = isinstance(metric, metrics.Accuracy)
        self._arms: dict[Hashable, tuple[Any, int, float]] = {}  # with n and n M(n)
        # A metric cannot take back a NaN. So each prediction is first tried on a twin of the arm's
        # metric, which is thrown away unless the prediction is kept.
        self._twins: dict[Hashable, Any] = {}
        self._tried: Any = None

    @classmethod
    def of(cls, reward_obj: Any) -> "MetricRewards | None":
        """A window around the metric is dropped, since the detectors decide what to forget."""
        inner = reward_obj.obj if isinstance(reward_obj, utils.Rolling) else reward_obj
        return cls(inner) if isinstance(inner, metrics.base.Metric) else None

    def reward(self, arm: Hashable, label: Any, prediction: Any) -> float | None:
        """Return None if the metric did not count it, as for a model that has yet to predict."""
        if prediction is None or (isinstance(prediction, dict) and not prediction):
            return None
        if arm not in self._arms:
            self._arms[arm] = self._metric.clone(), 0, 0.0
        metric, count, before = self._arms[arm]
        self._tried = self._twins.pop(arm) if arm in self._twins else copy.deepcopy(metric)
        self._tried.update(label, prediction)
        after = (count + 1) * float(self._tried.get())
        return round(after - before) if self.are_coins else after - before

    def keep(self, arm: Hashable, label: Any, prediction: Any) -> None:
        """Count the prediction that `reward` has just scored."""
        metric, count, _ = self._arms[arm]
        metric.update(label, prediction)
        self._arms[arm] = metric, count + 1, (count + 1) * float(metric.get())
        self._twins[arm] = self._tried
