"""An experiment's weights as records of JSON: one, or several if it has thousands of arms."""

from collections.abc import Iterable
from typing import Any

import msgspec

from streams.engine.allocation import Allocation

PART_BYTES = 200_000


class Part(msgspec.Struct):
    experiment: str
    shard: int
    events: int  # that the weights rest on
    published_at: float  # epoch seconds; the same in all parts of one set
    part: int
    parts: int
    # Left undecoded until someone asks for a decision.
    weights: msgspec.Raw  # by arm, the most promising first
    points: msgspec.Raw  # by arm, from a tuning backend
    owner: str = ""  # the URL of the instance that published it, if it is one of several


def key(experiment: str, part: int) -> bytes:
    """No name can look like another's later part, as UTF-8 never has this byte."""
    return experiment.encode() + (b"\xff%d" % part if part else b"")


def encode(
    name: str, allocation: Allocation, shard: int, events: int, now: float, owner: str = ""
) -> list[bytes]:
    pieces = _pieces(allocation.weights, allocation.points)
    return [
        msgspec.json.encode(Part(name, shard, events, now, number, len(pieces), *piece, owner))
        for number, piece in enumerate(pieces)
    ]


def decode(parts: Iterable[Part]) -> Allocation:
    weights: dict[str, float] = {}
    points: dict[str, list[list[float]]] = {}
    for part in parts:
        weights |= msgspec.json.decode(part.weights, type=dict[str, float])
        points |= msgspec.json.decode(part.points, type=dict[str, list[list[float]]])
    return Allocation(weights, points)


def _pieces(
    weights: dict[str, float], points: dict[str, Any]
) -> list[tuple[msgspec.Raw, msgspec.Raw]]:
    """Halve the arms until each piece is small enough."""
    own_points = {arm: choices for arm, choices in points.items() if arm in weights}
    piece = msgspec.json.encode(weights), msgspec.json.encode(own_points)
    if sum(map(len, piece)) <= PART_BYTES or len(weights) == 1:
        return [(msgspec.Raw(piece[0]), msgspec.Raw(piece[1]))]
    arms, half = list(weights.items()), len(weights) // 2
    return _pieces(dict(arms[:half]), own_points) + _pieces(dict(arms[half:]), own_points)
