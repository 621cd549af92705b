"""The splits that can still be the best one.

A split is a point (trials before it, their sum). The statistic is convex in that point, so its
maximum lies on the convex hull of all of them: a lower and an upper chain of about ln n vertices
each. Romano, Eckley, Fearnhead and Rigaill, "Fast Online Changepoint Detection via Functional
Pruning CUSUM Statistics", JMLR 2023.

A hull array is indexed [depth, arm, side]. With depth first, the memory of depths that no arm has
reached is never touched.
"""

import math

import numpy as np

from detector.compiled import Ints, Record, Table, inline, kernel

# `time` is that of the first event after the split.
VERTEX = np.dtype([("trials", "f8"), ("total", "f8"), ("time", "f8")])
LOWER, UPPER = 0, 1
# Noise keeps a chain far shorter than this. Only a smooth, noiseless curve fills it.
MAX_DEPTH = 64


@inline
def push(
    hull: Table, arm: int, side: int, length: int, trials: float, total: float, time: float
) -> int:
    """Append a split to a chain, drop the vertices that it hides, and return the new length."""
    outward = 1.0 - 2.0 * side
    while length > 0:
        last = hull[length - 1, arm, side]
        if outward * _bulge(hull, arm, side, length - 1, last, trials, total) > 0.0:
            break
        length -= 1
    if length == len(hull):
        _drop_flattest(hull, arm, side)
        length -= 1
    vertex = hull[length, arm, side]
    vertex["trials"], vertex["total"], vertex["time"] = trials, total, time
    return length + 1


@inline
def _bulge(
    hull: Table, arm: int, side: int, depth: int, vertex: Record, trials: float, total: float
) -> float:
    """Twice the area by which `vertex` lies under the line from its predecessor to a point."""
    base_trials = base_total = 0.0
    if depth > 0:
        base = hull[depth - 1, arm, side]
        base_trials, base_total = base["trials"], base["total"]
    run, rise = vertex["trials"] - base_trials, vertex["total"] - base_total
    area: float = run * (total - base_total) - rise * (trials - base_trials)
    return area


@inline
def _drop_flattest(hull: Table, arm: int, side: int) -> None:
    """Make room in a full chain. Testing fewer splits can delay an alarm but never adds one."""
    flattest, least = 0, math.inf
    for depth in range(len(hull) - 1):
        after = hull[depth + 1, arm, side]
        vertex = hull[depth, arm, side]
        area = abs(_bulge(hull, arm, side, depth, vertex, after["trials"], after["total"]))
        if area < least:
            flattest, least = depth, area
    for depth in range(flattest, len(hull) - 1):
        hull[depth, arm, side] = hull[depth + 1, arm, side]


@kernel
def copy_chains(hull: Table, arms: Ints, lengths: Ints, packed: Table, unpack: bool) -> None:
    """Copy the vertices in use from the hull to a flat array, or back."""
    at = 0
    for i in range(len(arms)):
        for side in (LOWER, UPPER):
            for depth in range(lengths[i, side]):
                if unpack:
                    hull[depth, arms[i], side] = packed[at]
                else:
                    packed[at] = hull[depth, arms[i], side]
                at += 1
