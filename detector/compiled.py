"""The compiler settings that every kernel shares, and the array types that they take.

A compiled kernel has the kernels that it calls, and the constants and dtypes that it reads, built
in. numba renews its cache only when the kernel's own file changes, and takes no notice of
NUMBA_BOUNDSCHECK. But it names a cache file after the function. So each kernel's name gets a
fingerprint of its module and of all that the module imports, and a mark if bounds are checked.
"""

import inspect
import logging
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import extending
from numba.core import cgutils, event
from numpy.typing import NDArray

log = logging.getLogger(__name__)

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Table: TypeAlias = NDArray[Any]  # a structured array
Record: TypeAlias = Any  # one row of a Table

_Function = TypeVar("_Function", bound=Callable[..., Any])

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic

_ROOT = Path(__file__).parents[1]
_PACKAGES = ("detector", "bandit_policy", "streams")
# Parsing each module instead would add a tenth of a second to every start. The linter bans
# relative imports, which this does not follow.
_IMPORT = re.compile(r"^ *(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)
_FINGERPRINT = re.compile(r"_[0-9a-f]{8}(?=_|$)")


def kernel(function: _Function) -> _Function:
    """Compile on first use, cache on disk, and run without the GIL."""
    return _compile(function, _nrt=True)


def inline(function: _Function) -> _Function:
    """Like `kernel`, for the steps of a hot loop. They may neither allocate nor return arrays.

    In exchange numba counts no references in them, which would otherwise double their time.
    """
    return _compile(function, _nrt=False, forceinline=True)


def subroutine(function: _Function) -> _Function:
    """Like `inline`, for a step that is rare or large, and so is compiled once and called."""
    return _compile(function, _nrt=False)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """In a kernel, start to load an item of a contiguous array into the processor's cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item = builder.gep(context.make_helper(builder, array, arguments[0]).data, arguments[1:])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        hints = map(cgutils.int32_t, (0, 3, 1))  # to read, to keep close, and as data
        builder.call(function, [builder.bitcast(item, cgutils.voidptr_t), *hints])
        return context.get_dummy_value()

    return numba.void(array, numba.int64), emit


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
    function.__qualname__ += f"_{_fingerprint(Path(inspect.getfile(function))):08x}"
    if numba.config.BOUNDSCHECK:
        function.__qualname__ += "_boundscheck"
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError, AttributeError):  # nowhere to write, or NUMBA_DISABLE_JIT is set
        compiled.enable_caching()
    return cast(_Function, compiled)


@cache
def _fingerprint(module: Path) -> int:
    """Return a checksum of a module and of those of ours that it imports, directly or not."""
    checksums: dict[Path, int] = {}
    unread = [module]
    while unread:
        if (path := unread.pop()) not in checksums:
            checksums[path], imported = _read_module(path)
            unread += imported
    return zlib.crc32(repr(sorted(checksums.values())).encode())


@cache
def _read_module(path: Path) -> tuple[int, list[Path]]:
    """Return the checksum of a module's source, and the files of ours that it imports."""
    source, names = path.read_bytes(), set()
    for origin, listed in _IMPORT.findall(source.decode()):
        # In `from a import b`, either `a` or `a.b` may be the module that defines `b`.
        names.add(origin)
        names.update(f"{origin}.{name}".lstrip(".") for name in re.findall(r"[\w.]+", listed))
    return zlib.crc32(source), [file for name in names if (file := _file_of(name))]


@cache
def _file_of(module: str) -> Path | None:
    if module.partition(".")[0] not in _PACKAGES:
        return None
    stem = _ROOT / module.replace(".", "/")
    return next(filter(Path.is_file, [stem.with_suffix(".py"), stem / "__init__.py"]), None)


def _delete_outdated(compiled: Any) -> None:
    """Delete a kernel's cache files that have another fingerprint."""
    if (folder := compiled.stats.cache_path) is None:
        return
    module, name = Path(inspect.getfile(compiled.py_func)).stem, compiled.__qualname__
    any_version = _FINGERPRINT.sub("_" + "[0-9a-f]" * 8, name)
    for file in Path(folder).glob(f"{module}.{any_version}-*.nb[ic]"):
        if not file.name.startswith(f"{module}.{name}-"):
            with suppress(OSError):  # another process was quicker, or another user owns the file
                file.unlink()


class _CompileListener(event.Listener):  # type: ignore[misc]
    """Hears of each compilation. A kernel that loads from the cache raises no such event."""

    announced = False

    def on_start(self, compilation: Any) -> None:
        compiled = compilation.data["dispatcher"]
        if (compiled.__module__ or "").partition(".")[0] not in _PACKAGES:
            return
        _delete_outdated(compiled)
        if not self.announced:
            self.announced = True
            log.info("compiling kernels; later runs load them from a cache (see NUMBA_CACHE_DIR)")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileListener())
