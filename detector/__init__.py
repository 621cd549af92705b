"""The exact incremental Bernoulli GLR change test."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from detector.bernoulli_glr import BernoulliGLR, Change

__all__ = ["BernoulliGLR", "Change"]


def __getattr__(name: str) -> Any:
    # These need river, whose import the daemon should not pay for.
    if name in __all__:
        return getattr(importlib.import_module("detector.bernoulli_glr"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
