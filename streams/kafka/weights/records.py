"""An experiment's weights as records of JSON: one, or several if it has thousands of arms."""

from collections.abc import Iterable, Sequence

import msgspec

from streams.config.shares import Share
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
    shares: msgspec.Raw = msgspec.Raw(b"{}")  # by arm, the bounds that apply
    out_of_service: msgspec.Raw = msgspec.Raw(b"[]")
    owner: str = ""  # the URL of the instance that published it, if it is one of several


def key(experiment: str, part: int) -> bytes:
    """No name can look like another's later part, as UTF-8 never has this byte."""
    return experiment.encode() + (b"\xff%d" % part if part else b"")


def encode(
    name: str, allocation: Allocation, shard: int, events: int, now: float, owner: str = ""
) -> list[bytes]:
    pieces = _pieces(allocation, [*allocation.weights, *allocation.out_of_service])
    return [
        msgspec.json.encode(Part(name, shard, events, now, number, len(pieces), *piece, owner))
        for number, piece in enumerate(pieces)
    ]


def decode(parts: Iterable[Part]) -> Allocation:
    whole = Allocation({})
    for part in parts:
        whole.weights.update(msgspec.json.decode(part.weights, type=dict[str, float]))
        whole.points.update(msgspec.json.decode(part.points, type=dict[str, list[list[float]]]))
        whole.shares.update(msgspec.json.decode(part.shares, type=dict[str, Share]))
        whole.out_of_service.extend(msgspec.json.decode(part.out_of_service, type=list[str]))
    return whole


def _pieces(
    allocation: Allocation, arms: Sequence[str]
) -> list[tuple[msgspec.Raw, msgspec.Raw, msgspec.Raw, msgspec.Raw]]:
    """Halve the arms until each piece is small enough."""
    tables = allocation.weights, allocation.points, allocation.shares
    own = [{arm: table[arm] for arm in arms if arm in table} if table else {} for table in tables]
    out_of_service = [arm for arm in arms if arm not in allocation.weights]
    weights, points, shares, out = (
        msgspec.Raw(msgspec.json.encode(each)) for each in (*own, out_of_service)
    )
    piece = weights, points, shares, out
    if sum(map(len, piece)) <= PART_BYTES or len(arms) == 1:
        return [piece]
    half = len(arms) // 2
    return _pieces(allocation, arms[:half]) + _pieces(allocation, arms[half:])
