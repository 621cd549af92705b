"""Figures beyond regret, for the backends whose aim is something else.

A report is a function `(scenario, contender, *, runs, seed, advance)`, like
`regret.measure`. It plays the runs itself, calls `advance` with a total of the horizon for each,
and returns named numbers or texts, which `rearm simulate` prints in place of regret.
"""

import pkgutil
from collections.abc import Callable, Mapping
from typing import TypeAlias

Figures: TypeAlias = Mapping[str, float | str | None]

# "module:function" by the backend's name.
_REPORTS = dict.fromkeys(
    ["p1", "track-and-stop", "murphy"], "bandit_policy.identification.simulation:report"
)


def report_of(policy: str) -> Callable[..., Figures] | None:
    return pkgutil.resolve_name(_REPORTS[policy]) if policy in _REPORTS else None
