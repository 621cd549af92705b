"""rearm from Python: `replay`, the change detectors and the policies.

>>> import rearm
>>> result = rearm.replay(frame, arm="carrier", reward="on_time")  # doctest: +SKIP
>>> result.incidents  # doctest: +SKIP
"""

import importlib
from typing import TYPE_CHECKING, Any

import bandit_policy
import detector

if TYPE_CHECKING:
    from streams.notebook.replay import replay
    from streams.notebook.result import ReplayResult

# Each name loads on demand, so that a replay does not pay for river, nor a detector for polars.
_HOMES = {
    "replay": "streams.notebook.replay",
    "ReplayResult": "streams.notebook.result",
    **dict.fromkeys(detector.__all__, "detector"),
    **dict.fromkeys(bandit_policy.__all__, "bandit_policy"),
}

__all__ = ["ReplayResult", "replay"]
__all__ += detector.__all__
__all__ += bandit_policy.__all__


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("rearm")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
