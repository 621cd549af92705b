"""Tells the silence of an arm that bounds have left without traffic from that of a hung one.

The watch expects of an arm the share that it has had so far. Bounds break that: they take traffic
from a healthy arm, and give another a steady share that ends when they do. So under bounds, and for
a day after, an arm is missed only if it was given weight and did not answer. That holds only where
callers follow the weights, since bounds move no other traffic.
"""

from streams.engine.overrides import Overrides
from streams.engine.shares import Bounds
from streams.engine.throttle import Throttle
from streams.experiments.catalog import Catalog

_AFTERWARDS_SECONDS = 86_400.0
_LEAST_DUE = 0.01  # a least share that is under this proves nothing by a silence


def excuses_silence(
    catalog: Catalog, overrides: Overrides, throttle: Throttle, now: float, arm: int, share: float
) -> bool | None:
    """`share` is what the arm has had so far. None means that it is too soon to tell."""
    experiment, position = catalog.arms[["experiment", "position"]][arm].tolist()
    if overrides.unbounded_for(experiment, now) > _AFTERWARDS_SECONDS:
        return False
    slots = catalog.slots(experiment)
    if bounds := Bounds.of_slots(overrides.shares(experiment), slots):
        least, most = bounds.among(~catalog.arms["retired"][slots])
        if most[position] == 0.0:
            return True
        if least[position] >= max(share / 2.0, _LEAST_DUE):
            return False
    if not throttle.is_followed(arm):
        return False
    silent = throttle.is_silent(arm)
    return None if silent is None else not silent
