"""The `[defaults]` section, which each `[experiments.NAME]` section overrides key by key."""

import math
from typing import Annotated, Any, Literal

from msgspec import Meta

from streams.config.incidents import IncidentRules
from streams.config.section import Seconds, Section, Text
from streams.config.shares import Share, conflict
from streams.names import folded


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
    shares: dict[Text, Share] = {}  # by arm  # noqa: RUF012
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
        retired = set(map(folded, self.retired))
        in_service = set(map(folded, self.arms)) - retired
        if self.floor * len(in_service) > 1:
            raise ValueError(f"{len(in_service)} arms cannot each have a `floor` of {self.floor}")
        shares = {arm: share for arm, share in self.shares.items() if folded(arm) not in retired}
        if self.arms and (unknown := [arm for arm in shares if folded(arm) not in in_service]):
            raise ValueError(f"`shares` names {unknown[0]!r}, which is not in `arms` or `retired`")
        if problem := conflict(shares, not self.arms or len(in_service) > len(shares)):
            raise ValueError(f"in `shares`, {problem}")
