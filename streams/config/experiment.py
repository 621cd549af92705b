"""The `[defaults]` section, which each `[experiments.NAME]` section overrides key by key."""

import math
from typing import Annotated, Any, Literal

from msgspec import Meta

from streams.config.incidents import IncidentRules
from streams.config.section import Seconds, Section, Text


class ExperimentSettings(Section, frozen=True):
    range: tuple[float, float] | None = None
    lower_is_better: bool = False
    delta: Annotated[float, Meta(gt=0, lt=1)] = 0.01
    threshold: Literal["practical", "proven"] = "practical"
    restart: Literal["local", "global"] = "local"
    policy: Text = "glr-klucb"
    options: dict[str, Any] = {}  # the backend's keyword arguments  # noqa: RUF012
    arms: tuple[Text, ...] = ()
    retired: tuple[Text, ...] = ()
    floor: Annotated[float, Meta(ge=0, le=1)] = 0.0
    wait_seconds: Seconds = 600.0
    expire_after_seconds: Seconds | None = None
    incidents: IncidentRules = IncidentRules()

    def __post_init__(self) -> None:
        if self.range and not 0 < self.range[1] - self.range[0] < math.inf:
            raise ValueError("`range` must be two finite numbers, the lower one first")
        low, high = self.range or (0, 1)
        if self.incidents.floor is not None and not low < self.incidents.floor < high:
            raise ValueError(
                f"`incidents.floor` must lie between {low:g} and {high:g}, as rewards do"
            )
        if both := set(self.arms) & set(self.retired):
            raise ValueError(f"{min(both)!r} is in both `arms` and `retired`")
        if self.floor * len(self.arms) > 1:
            raise ValueError(f"{len(self.arms)} arms cannot each have a `floor` of {self.floor}")
