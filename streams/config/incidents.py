"""The `incidents` table of an experiment: what counts as materially worse."""

import math
from typing import Annotated

from msgspec import Meta

from streams.config.section import Count, Seconds, Section

Fraction = Annotated[float, Meta(gt=0, lt=1)]
Factor = Annotated[float, Meta(gt=1, le=1e9)]


class IncidentRules(Section, frozen=True):
    """Each size has two forms, fewer successes or more failures. The first one reached counts.

    `worse_by` takes the place of them all.
    """

    enabled: bool = True
    pages_a_month: Annotated[float, Meta(ge=0.01, le=15)] = 3.0
    floor: float | None = None  # in the user's units
    worse_by: float | str | None = None  # in the user's units, or like "20%"
    drop: Fraction = 0.05
    failure_factor: Factor = 3.0
    broken_drop: Fraction = 0.15
    broken_failure_factor: Factor = 10.0
    accept_after_seconds: Seconds = 3 * 86_400.0
    silence: bool = True
    silence_trials: Count = 300
    silence_seconds: Annotated[float, Meta(ge=0, le=1e10)] = 90.0

    def __post_init__(self) -> None:
        if self.worse_by is not None and not 0 < sum(self.worse_sizes) < math.inf:
            raise ValueError(
                '`worse_by` must be a percentage, like "20%", or a number in the units of the '
                f"rewards, and more than zero; it is {self.worse_by!r}"
            )

    def check_reach(self, low: float, high: float, lower_is_better: bool) -> None:
        """Refuse a `worse_by` that no mean between these bounds could be worse by."""
        share, amount = self.worse_sizes
        best = low if lower_is_better else high
        # Of all means, the best has the most room, unless zero lies between the bounds.
        least = amount + (0.0 if low < 0 < high else share * abs(best))
        if least >= high - low:
            raise ValueError(
                f"`incidents.worse_by` is {self.worse_by!r}, which could never page: rewards lie "
                f"between {low:g} and {high:g}"
            )

    @property
    def worse_sizes(self) -> tuple[float, float]:
        """`worse_by` as a part of the usual mean, and as an amount. One or both are zero."""
        text = str(self.worse_by or 0).strip()
        try:
            size = float(text.removesuffix("%"))
        except ValueError:
            return 0.0, 0.0
        return (size / 100, 0.0) if text.endswith("%") else (0.0, size)
