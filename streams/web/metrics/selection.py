"""Which experiments and arms get series of their own.

The choice goes by age, never by traffic, so that series do not come and go between scrapes.
"""

from collections.abc import Collection, Mapping
from itertools import chain, islice

import numpy as np

from detector.compiled import Ints

# A few experiments in full say more than one arm each of many, so a share is at least this much
# of the room.
_LEAST_SHARE = 0.01


def quotas(sizes: Mapping[str, int], listed: Collection[str], room: int) -> dict[str, int]:
    """Choose up to `room` experiments, and share out room for as many arms among them.

    `sizes` has the oldest experiment first. Those that the settings list go before all others.
    """
    order = chain((n for n in listed if n in sizes), (n for n in sizes if n not in listed))
    names = list(islice(order, room))
    wanted = np.array([sizes[name] for name in names], np.int64)
    share = max(_even_share(wanted, room), int(room * _LEAST_SHARE), 1)
    given = np.diff(np.minimum(np.minimum(wanted, share).cumsum(), room), prepend=0)
    return dict(zip(names, given.tolist(), strict=True))


def _even_share(wanted: Ints, room: int) -> int:
    """Return the most that each can have, if those that want less leave the rest to the others."""
    ascending = np.sort(wanted)
    left = room - (ascending.cumsum() - ascending)
    shares = left // np.arange(len(wanted), 0, -1)
    return int(next(iter(shares[shares < ascending]), room))
