"""The compiler settings that every kernel shares, and the array types that they take."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Table: TypeAlias = NDArray[Any]  # a structured array
Record: TypeAlias = Any  # one row of a Table

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile on first use, cache on disk, and run without the GIL."""
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inline(function: _Function) -> _Function:
    """Like `kernel`, for the small steps of a hot loop, where a call would cost more than they do."""
    options = {"cache": True, "nogil": True, "error_model": "numpy", "forceinline": True}
    return cast(_Function, numba.njit(**options)(function))


def grown(table: Table, rows: int) -> Table:
    """Return `table`, or a zero-padded copy if it has fewer than `rows` rows."""
    if rows <= len(table):
        return table
    larger = np.zeros((max(rows, 2 * len(table)), *table.shape[1:]), table.dtype)
    larger[: len(table)] = table
    return larger
