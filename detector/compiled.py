"""The compiler settings that every kernel shares, and the array types that they take."""

import inspect
import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

log = logging.getLogger(__name__)

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Table: TypeAlias = NDArray[Any]  # a structured array
Record: TypeAlias = Any  # one row of a Table

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile on first use, cache on disk, and run without the GIL."""
    return _compile(function, _nrt=True)


def inline(function: _Function) -> _Function:
    """Like `kernel`, for the steps of a hot loop. They may neither allocate nor return arrays.

    In exchange numba counts no references in them, which would otherwise double their time.
    """
    return _compile(function, _nrt=False, forceinline=True)


def unchecked(compiled: Any, *examples: Any) -> Callable[..., Any]:
    """Return a kernel for arguments like these, without numba's costly look at their types."""
    return cast(Callable[..., Any], compiled.compile(tuple(map(numba.typeof, examples))))


def grown(table: Table, rows: int) -> Table:
    """Return `table`, or a zero-padded copy if it has fewer than `rows` rows."""
    if rows <= len(table):
        return table
    larger = np.zeros((max(rows, 2 * len(table)), *table.shape[1:]), table.dtype)
    larger[: len(table)] = table
    return larger


def _compile(function: _Function, **options: bool) -> _Function:
    # numba names a cache file after the function, and renews it only when the function's own file
    # changes. With this in the name, an upgrade of a kernel that it calls renews it too.
    function.__qualname__ += f"_{_fingerprint(function):08x}"
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError, AttributeError):  # nowhere to write, or NUMBA_DISABLE_JIT is set
        compiled.enable_caching()
    return cast(_Function, compiled)


_fingerprints: dict[str, int] = {}


def _fingerprint(function: Callable[..., Any]) -> int:
    """Sum up the source of the function's module and of the kernels' modules that it imports."""
    if function.__module__ not in _fingerprints:
        used = {
            value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
            for value in function.__globals__.values()
        }
        callees = sorted(mark for module, mark in _fingerprints.items() if module in used)
        source = Path(inspect.getfile(function)).read_bytes()
        _fingerprints[function.__module__] = zlib.crc32(source + repr(callees).encode())
    return _fingerprints[function.__module__]


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the one long pause. A kernel that loads from the cache raises no such event."""

    announced = False

    def on_start(self, compilation: Any) -> None:
        if not self.announced and compilation.data["dispatcher"].__module__ in _fingerprints:
            self.announced = True
            log.info("compiling kernels; later runs load them from a cache (see NUMBA_CACHE_DIR)")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
