"""An experiment's settings for incidents, as the row that kernels read."""

import msgspec
import numpy as np

from bandit_policy.backend import Scale
from streams.config.incidents import IncidentRules
from streams.incidents.tables import RULES


def rules_row(rules: IncidentRules, scale: Scale) -> tuple[float, ...]:
    """Return a row of `RULES`, but for what `frame.place_floor` fills in."""
    values = msgspec.structs.asdict(rules) | scale._asdict()
    share, amount = rules.worse_sizes
    values |= {"worse_share": share, "worse_amount": amount / (scale.high - scale.low)}
    values |= {"zero": scale.to_reward(0.0), "floor": 0.0, "floor_odds": 1.0}
    values["floor_reward"] = np.nan if rules.floor is None else scale.to_reward(rules.floor)
    return tuple(values[name] for name in RULES.names or ())
