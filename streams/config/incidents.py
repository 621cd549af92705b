"""The `incidents` table of an experiment: what counts as materially worse."""

from typing import Annotated

from msgspec import Meta

from streams.config.section import Count, Seconds, Section

Fraction = Annotated[float, Meta(gt=0, lt=1)]
Factor = Annotated[float, Meta(gt=1, le=1e9)]


class IncidentRules(Section, frozen=True):
    """Each size has two forms, fewer successes or more failures. The first one reached counts."""

    enabled: bool = True
    pages_a_month: Annotated[float, Meta(ge=0.01, le=15)] = 3.0
    floor: float | None = None  # in the user's units
    drop: Fraction = 0.05
    failure_factor: Factor = 3.0
    broken_drop: Fraction = 0.15
    broken_failure_factor: Factor = 10.0
    accept_after_seconds: Seconds = 3 * 86_400.0
    silence: bool = True
    silence_trials: Count = 300
    silence_seconds: Annotated[float, Meta(ge=0, le=1e10)] = 90.0
