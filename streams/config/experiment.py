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
    continuous: bool = False  # any finite numbers, unless a range is given too
    lower_is_better: bool = False
    # With either, a measurement becomes a success or a failure, and the three above do not apply.
    bad_above: float | None = None
    bad_below: float | None = None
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
        limits = [limit for limit in (self.bad_below, self.bad_above) if limit is not None]
        if not all(map(math.isfinite, limits)):
            raise ValueError("`bad_above` and `bad_below` must be finite numbers")
        if limits != sorted(limits):
            raise ValueError("`bad_below` is over `bad_above`, so that every reward would be bad")
        low, high = self.bounds or (-math.inf, math.inf)
        if self.incidents.floor is not None and not low < self.incidents.floor < high:
            raise ValueError(
                f"`incidents.floor` must lie between {low:g} and {high:g}, as rewards do"
            )
        self.incidents.check_reach(low, high, self.lower_is_better and not self.judges)
        retired = set(map(folded, self.retired))
        in_service = set(map(folded, self.arms)) - retired
        if self.floor * len(in_service) > 1:
            raise ValueError(f"{len(in_service)} arms cannot each have a `floor` of {self.floor}")
        shares = {arm: share for arm, share in self.shares.items() if folded(arm) not in retired}
        if self.arms and (unknown := [arm for arm in shares if folded(arm) not in in_service]):
            raise ValueError(f"`shares` names {unknown[0]!r}, which is not in `arms` or `retired`")
        if problem := conflict(shares, not self.arms or len(in_service) > len(shares)):
            raise ValueError(f"in `shares`, {problem}")

    @property
    def judges(self) -> bool:
        """Whether each measurement is turned into a success or a failure."""
        return self.bad_above is not None or self.bad_below is not None

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The lowest and the highest reward, if there are such."""
        if self.judges:
            return 0.0, 1.0
        return self.range or (None if self.continuous else (0.0, 1.0))
