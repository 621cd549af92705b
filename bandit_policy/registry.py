"""Backends by name: ours, and those that packages add to the entry point group `rearm.backends`."""

import inspect
import pkgutil
import typing
from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import Any

import msgspec

from bandit_policy.backend import Backend, Scale

DEFAULT = "glr-klucb"

# Imported only when asked for.
_BUILT_IN = {
    DEFAULT: "bandit_policy.regret.glr_klucb:GLRKLUCBBackend",
    "klucb": "bandit_policy.regret.klucb:KLUCBBackend",
    "sw-klucb": "bandit_policy.regret.sliding_window:SlidingWindowBackend",
    "discounted-ts": "bandit_policy.regret.discounted_thompson:DiscountedThompsonBackend",
    "exp3s": "bandit_policy.regret.exp3s:Exp3SBackend",
    "cusum-ucb": "bandit_policy.regret.cusum_ucb:CusumUCBBackend",
    "m-ucb": "bandit_policy.regret.m_ucb:MonitoredUCBBackend",
    "fewa": "bandit_policy.regret.rotting:FEWABackend",
    "raw-ucb": "bandit_policy.regret.rotting:RAWUCBBackend",
    "p1": "bandit_policy.identification.backends:P1Backend",
    "track-and-stop": "bandit_policy.identification.backends:TrackAndStopBackend",
    "murphy": "bandit_policy.identification.backends:MurphyBackend",
    "smoothcruiser": "bandit_policy.planning.live.planned:SmoothCruiserBackend",
    "platypoos": "bandit_policy.planning.live.planned:PlaTyPOOSBackend",
    "stroquool": "bandit_policy.planning.live.tuner:StroquOOLBackend",
}


class NeedsRangeError(ValueError):
    """The backend cannot take rewards that have no bounds."""


def names() -> list[str]:
    return list(_BUILT_IN | _installed())


def is_built_in(name: str) -> bool:
    return name.lower() in _BUILT_IN


def create(
    name: str, options: Mapping[str, Any], *, seed: int | None, scale: Scale | None = None
) -> Backend:
    """Build a backend, or raise a `ValueError` that says what is wrong.

    `seed` goes to a constructor that has a parameter of that name.
    """
    name = name.lower()
    known = parameters(name)
    arguments = {"seed": seed} if "seed" in known else {}
    for option, value in options.items():
        if option not in known:
            listed = ", ".join(known) or "none"
            raise ValueError(f"{name} has no option {option!r}; its options are: {listed}")
        try:
            arguments[option] = _convert(value, known[option].annotation)
        except msgspec.ValidationError as error:
            raise ValueError(f"bad option {option!r} of {name}: {error}") from None
    for option, parameter in known.items():
        if parameter.default is parameter.empty and option not in arguments:
            raise ValueError(f"{name} needs the option {option!r}")
    backend = backend_class(name)(**arguments)
    if scale and not scale.bounded and backend.needs_range:
        form = " in its published form" if name == DEFAULT else ""
        raise NeedsRangeError(
            f"{name}{form} needs rewards in a range; give `range`, not `continuous`"
        )
    backend.use_scale(scale or Scale())
    return backend


@cache
def backend_class(name: str) -> type[Backend]:
    path = _BUILT_IN.get(name) or _installed().get(name)
    if path is None:
        raise ValueError(f"unknown policy {name!r}; the known ones are: {', '.join(names())}")
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"cannot load the policy {name!r} from {path}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, Backend)):
        raise ValueError(f"the policy {name!r} is {path}, which is not a subclass of Backend")
    return found


@cache
def parameters(name: str) -> dict[str, inspect.Parameter]:
    """Return a backend's options, with their annotations resolved."""
    backend = backend_class(name)
    hints = typing.get_type_hints(backend.__init__, include_extras=True)
    return {
        option: parameter.replace(annotation=hints.get(option, Any))
        for option, parameter in inspect.signature(backend).parameters.items()
    }


def _convert(value: Any, annotation: Any) -> Any:
    # numpy's scalars are numbers to their users, but not to msgspec.
    plain = value.tolist() if hasattr(value, "tolist") else value
    return msgspec.convert(plain, annotation, strict=False)


@cache
def _installed() -> dict[str, str]:
    return {point.name.lower(): point.value for point in entry_points(group="rearm.backends")}
