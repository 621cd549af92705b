"""The `shares` table of an experiment: bounds on its arms' weights."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta

from streams.config.section import Section

Weight = Annotated[float, Meta(ge=0, le=1)]

ROUNDING = 1e-9


class Share(Section, frozen=True):
    min: Weight = 0.0
    max: Weight = 1.0

    def __post_init__(self) -> None:
        if self.min > self.max:
            raise ValueError(f"`min` is {self.min:g}, which is over the `max` of {self.max:g}")


def conflict(shares: Mapping[str, Share], has_other_arms: bool) -> str | None:
    """Say why these bounds on arms in service cannot all hold, if they cannot."""
    if sum(share.min for share in shares.values()) > 1.0 + ROUNDING:
        named = ", ".join(f"{arm!r} {share.min:g}" for arm, share in shares.items() if share.min)
        return f"the least shares add up to more than 1 ({named})"
    if shares and not has_other_arms and sum(s.max for s in shares.values()) < 1.0 - ROUNDING:
        named = ", ".join(f"{arm!r} {share.max:g}" for arm, share in shares.items())
        return f"the greatest shares of all arms in service add up to less than 1 ({named})"
    return None
