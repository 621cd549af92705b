"""Incremental GLR change tests: the exact one for zeros and ones, and one for any numbers."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from detector.base import Change
    from detector.bernoulli_glr import BernoulliGLR
    from detector.continuous_glr import ContinuousGLR

__all__ = ["BernoulliGLR", "Change", "ContinuousGLR"]

_MODULES = {"BernoulliGLR": "bernoulli_glr", "Change": "base", "ContinuousGLR": "continuous_glr"}


def __getattr__(name: str) -> Any:
    # These need river, whose import the daemon should not pay for.
    if name in _MODULES:
        return getattr(importlib.import_module(f"detector.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
