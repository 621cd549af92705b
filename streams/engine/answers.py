"""Asks a backend for weights, points, a report or its progress, and checks what it answers.

A backend may be a user's, so nothing that it returns is served as it is.
"""

from collections.abc import Mapping
from typing import TypeAlias

import msgspec
import numpy as np

from bandit_policy.backend import Arms, Backend
from detector.compiled import Bools, Floats
from streams.engine.guard import BackendError

Points: TypeAlias = dict[str, list[list[float]]]  # equally likely settings, by arm
Report: TypeAlias = Mapping[str, float | str | None]


def shares(backend: Backend, arms: Arms, allowed: Bools) -> Floats:
    weights: Floats = np.asarray(backend.weights(arms, allowed.copy()), np.float64)
    if weights.shape != allowed.shape:
        raise BackendError(f"returned weights of shape {weights.shape} for {len(allowed)} arms")
    kept = weights[allowed]
    total = kept.sum()
    if not (0.0 < total < np.inf and kept.min() >= -1e-9):
        raise BackendError("returned weights that are not probabilities of the eligible arms")
    # Dividing keeps a propensity true, and at most 1, whatever the backend's rounding.
    return np.asarray(kept / total).clip(0.0, 1.0)


def points(backend: Backend, arms: Arms, allowed: Bools) -> Points:
    return {
        arms.names[arm]: _finite_rows(choices)
        for arm in np.flatnonzero(allowed).tolist()
        if (choices := backend.points(arm)) is not None
    }


def _finite_rows(choices: Floats) -> list[list[float]]:
    rows = np.asarray(choices, np.float64).reshape(len(choices), -1)
    if not np.isfinite(rows).all():
        raise BackendError("returned points that are not finite")
    return list(rows.tolist())


def report(backend: Backend) -> Report:
    """Encode it here, since one figure that cannot be would fail a scrape of all experiments."""
    figures = {str(key): _plain(value) for key, value in backend.report().items()}
    try:
        msgspec.json.encode({k: float(v) if isinstance(v, int) else v for k, v in figures.items()})
    except (OverflowError, UnicodeError) as error:
        raise BackendError(f"returned a report that cannot be shown: {error}") from None
    return figures


def progress(backend: Backend) -> str | None:
    sentence = backend.progress()
    return None if sentence is None else str(sentence)


def _plain(value: object) -> float | str | None:
    """Backends work in numpy, whose numbers JSON does not take."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or isinstance(value, int | float) else str(value)
