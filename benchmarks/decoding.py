"""CPU time to turn messages into columns, beside msgspec structs with columns drawn out in C."""

import json
import random
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from streams.batch import Records
from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.decoding.messages import Decoder

EVENTS = 200_000
# A label, then arms, messages a poll, whether times are ISO and fields nested, and the bad share.
CASES = [
    ("1,000 arms", 1_000, 2_000, False, 0.0),
    ("100,000 arms", 100_000, 2_000, False, 0.0),
    ("ISO times, nested", 1_000, 2_000, True, 0.0),
    ("10% bad", 1_000, 2_000, False, 0.1),
    ("Polls of 10", 1_000, 10, False, 0.0),
]


class Flat(msgspec.Struct, gc=False):
    experiment: str
    arm: str | int
    reward: float | bool
    timestamp: float


class Route(msgspec.Struct, gc=False):
    arm: str | int


class Nested(msgspec.Struct, gc=False):
    experiment: str
    route: Route
    reward: float | bool
    timestamp: datetime


def message(rng: random.Random, arms: int, nested: bool, bad: float) -> bytes:
    experiment, arm = divmod(rng.randrange(arms), 10)
    seconds = 1.7e9 + rng.random() * 1e6
    event: dict[str, Any] = {"experiment": f"checkout-{experiment}", "reward": rng.randrange(2)}
    if nested:
        when = datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
        event |= {"route": {"arm": f"gateway-{arm}"}, "timestamp": when}
    else:
        event |= {"arm": f"gateway-{arm}", "timestamp": int(seconds * 1e3)}
    text = json.dumps(event).encode()
    return text[: rng.randrange(len(text))] if rng.random() < bad else text


def with_msgspec(nested: bool) -> Callable[[Records], object]:
    decode = msgspec.json.Decoder(Nested if nested else Flat).decode
    name = attrgetter("experiment", "route.arm" if nested else "arm")
    keys: dict[tuple[str, str], int] = defaultdict(count().__next__)

    def columns(records: Records) -> object:
        events: list[Any] = []
        decoded = map(decode, records.values)
        while True:
            with suppress(msgspec.DecodeError):
                events.extend(decoded)
                break
        times = map(attrgetter("timestamp"), events)
        return (
            np.fromiter(map(keys.__getitem__, map(name, events)), np.int64, len(events)),
            np.fromiter(map(attrgetter("reward"), events), float, len(events)),
            np.fromiter(map(datetime.timestamp, times) if nested else times, float, len(events)),
        )

    return columns


def nanoseconds(decode: Callable[[Records], object], polls: list[Records]) -> float:
    """Take the best of four rounds, of which the first meets the names."""
    rounds = []
    for _ in range(4):
        start = time.process_time()
        for records in polls:
            decode(records)
        rounds.append(time.process_time() - start)
    return min(rounds) / EVENTS * 1e9


def main() -> None:
    print("| Messages | rearm | msgspec | Ratio |\n|---|--:|--:|--:|")
    for label, arms, size, nested, bad in CASES:
        rng = random.Random(1)
        polls = [
            Records(
                [message(rng, arms, nested, bad) for _ in range(size)], np.full(size, np.nan), str
            )
            for _ in range(EVENTS // size)
        ]
        decoder = Decoder(Fields(arm="route.arm" if nested else "arm"), Limits())
        ours, theirs = nanoseconds(decoder.decode, polls), nanoseconds(with_msgspec(nested), polls)
        print(f"| {label} | {ours:,.0f} | {theirs:,.0f} | {theirs / ours:.1f} |")

    # The same bytes both ways, so that only the filter and the value map differ.
    more = b'{"type": "payment", "status": "CHARGED", '
    values = [more + message(rng, 1_000, False, 0)[1:] for _ in range(2_000)]
    polls = [Records(list(values), np.full(2_000, np.nan), str)] * (EVENTS // 2_000)
    mapped = Fields(reward="status", success="CHARGED", where="type=payment")
    ours, plain = (nanoseconds(Decoder(f, Limits()).decode, polls) for f in (mapped, Fields()))
    print(f"\nA filter and a value map keep {plain / ours:.0%} of the rate.")


if __name__ == "__main__":
    main()
