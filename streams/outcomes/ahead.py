"""Has the processor fetch the state that a later row needs, while a kernel works on this one."""

import numpy as np

from detector.compiled import Table, inline, prefetch

AHEAD = 8  # rows
_CACHE_LINE = 64


@inline
def prefetch_row(table: Table, row: int) -> None:
    as_bytes, size = table.view(np.uint8), table.itemsize
    for offset in range(0, size, _CACHE_LINE):
        prefetch(as_bytes, row * size + offset)
