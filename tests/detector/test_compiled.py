"""The kernel cache, in a small tree of its own that each run imports anew."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from detector import compiled

KERNEL = """
import logging, sys
import numpy as np
from detector.compiled import kernel
from streams import (
    tables,
)

@kernel
def read(values, index):
    return values[index] + tables.LIMIT

def main():
    logging.basicConfig(level="INFO")
    print(read(np.zeros(9, np.int64)[:1], int(sys.argv[1])))
"""


@pytest.fixture
def tree(tmp_path):
    """The kernel's constant comes from another package, by way of a module without kernels."""
    sources = {
        "detector/__init__.py": "",
        "bandit_policy/__init__.py": "from bandit_policy.limits import BASE",
        "bandit_policy/limits.py": "BASE = 1",
        "streams/__init__.py": "",
        "streams/tables.py": "import bandit_policy\nLIMIT = 2 * bandit_policy.BASE",
        "streams/scan.py": KERNEL,
        "streams/unrelated.py": "",
    }
    for name, source in sources.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
    shutil.copy(compiled.__file__, tmp_path / "detector")
    return tmp_path


def run(tree, index=0, boundscheck="0"):
    env = {"NUMBA_CACHE_DIR": str(tree / "cache"), "NUMBA_BOUNDSCHECK": boundscheck}
    command = [sys.executable, "-Bc", "from streams.scan import main; main()", str(index)]
    return subprocess.run(command, cwd=tree, env=os.environ | env, capture_output=True, text=True)


def cached(tree):
    return set(tree.glob("cache/*/*"))


def test_a_kernel_is_compiled_again_only_when_a_module_that_it_imports_changes(tree):
    assert run(tree).stdout == "2\n"
    first = cached(tree)

    (tree / "streams/unrelated.py").write_text("CHANGED = True")
    unchanged = run(tree)
    assert (unchanged.stdout, unchanged.stderr) == ("2\n", "")

    (tree / "bandit_policy/limits.py").write_text("BASE = 5")
    changed = run(tree)
    assert changed.stdout == "10\n"
    assert "compiling kernels" in changed.stderr
    assert len(cached(tree)) == len(first) > 0
    assert not cached(tree) & first


def test_kernels_with_and_without_bounds_checks_are_cached_apart(tree):
    assert run(tree, index=5).stdout == "2\n"
    unchecked = cached(tree)
    assert "IndexError" in run(tree, index=5, boundscheck="1").stderr
    assert cached(tree) > unchecked


@pytest.mark.skipif(
    not (os.environ.get("CI") or os.environ.get("NUMBA_BOUNDSCHECK")),
    reason="bounds are checked under `make test`",
)
@pytest.mark.parametrize("decorator", [compiled.kernel, compiled.inline])
def test_this_run_checks_bounds(decorator):
    def read(values, index):
        return values[index]

    read.__qualname__ += decorator.__name__
    with pytest.raises(IndexError):
        decorator(read)(np.zeros(9)[:1], 5)
