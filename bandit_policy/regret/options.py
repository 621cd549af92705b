"""Options that several backends share. The registry enforces their limits."""

import math
from typing import Annotated

from msgspec import Meta

Share = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(gt=0, le=1e6)]
# The baselines are tuned for so many changes in so many rounds.
Horizon = Annotated[int, Meta(ge=2, le=10**15)]
Changes = Annotated[int, Meta(ge=0, le=10**15)]
# The number of decisions that the weights are to serve before any new reward arrives.
Lookahead = Annotated[int, Meta(ge=1, le=10**9)]

HORIZON = 100_000
CHANGES = 10
LOOKAHEAD = 50


def change_rate(horizon: int, changes: int) -> float:
    """Return the changes a round. The published tunings divide by it, so none counts as one."""
    return min(max(changes, 1) / horizon, 1 / math.e)
