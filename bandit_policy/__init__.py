"""Policy backends for regret, identification and planning, and their simulator."""

import importlib
from typing import Any

# The river policies, by module. They load on demand: the daemon should not pay for river's import.
_POLICIES = {
    "BackendPolicy": "adapter",
    "GLRKLUCB": "regret.glr_klucb_policy",
    **dict.fromkeys(["KLUCB", "SlidingWindowKLUCB", "DiscountedThompson"], "regret.policies"),
    **dict.fromkeys(["Exp3S", "CusumUCB", "MUCB", "FEWA", "RAWUCB"], "regret.policies"),
    **dict.fromkeys(["P1", "TrackAndStop", "Murphy"], "identification.policies"),
    **dict.fromkeys(["SmoothCruiser", "PlaTyPOOS", "StroquOOL"], "planning.live.policies"),
}

__all__ = list(_POLICIES)


def __getattr__(name: str) -> Any:
    if name in _POLICIES:
        return getattr(importlib.import_module(f"{__name__}.{_POLICIES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
