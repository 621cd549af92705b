"""Loading and calling functions that users wrote."""

import importlib
import inspect
import re
import sys
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from bandit_policy.planning.errors import PlanningError, require


def is_reference(text: str) -> bool:
    """Tell `module:function` from the path of a model file."""
    require(
        re.search(r"\.py(:\w+)?$", text) is None,
        f"{text}: name Python code as module:function, such as shop:step for shop.py in the "
        "working directory",
    )
    return re.fullmatch(r"\w[\w.]*:\w+", text) is not None


def imported(reference: str) -> Any:
    """Return what `module:function` names. The working directory is searched too, last."""
    module, _, name = reference.partition(":")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        found = getattr(importlib.import_module(module), name, None)
    except (Exception, SystemExit) as error:
        raise PlanningError(f"cannot import {module!r}: {type(error).__name__}: {error}") from error
    require(found is not None, f"the module {module!r} has nothing named {name!r}")
    return found


def offered(function: Callable[..., Any], name: str, value: Any) -> Callable[..., Any]:
    """Pass `value` to every call of a function that has a parameter called `name`."""
    try:
        wanted = name in inspect.signature(function).parameters
    except ValueError:  # many built-in functions have no signature
        wanted = False
    return partial(function, **{name: value}) if wanted else function


def failure(doing: str, error: BaseException) -> PlanningError:
    """Put a user's exception in one line, with where it was raised."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return PlanningError(f"{doing}: {type(error).__name__}: {error}{where}")
