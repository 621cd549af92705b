"""What makes an event well-formed, whatever format it came in."""

import math

from detector.compiled import Floats, Ints, inline, kernel
from streams.decoding.cells import ARM, EXPERIMENT, POINT, PROPENSITY, REWARD, TIME, TRIALS, Fault
from streams.decoding.names import UNKNOWN, slot_of
from streams.decoding.text import CLOSE_LIST, COMMA, OPEN_LIST, Text, digest, text_of
from streams.decoding.values import (
    DAY,
    date_of_key,
    read_number,
    read_reward,
    read_time,
    stripped,
    trimmed,
)

MAX_DIMENSIONS = 64
EARLIEST = -8_520_336_000.0  # the year 1700
FURTHEST_AHEAD = 3653.0 * DAY


@kernel
def judge(
    data: bytes,
    spans: Ints,
    faults: Ints,
    seed: int,
    needs_arm: bool,
    strict: tuple[bool, bool],
    date_keys: tuple[float, float],
    max_trials: float,
    now: float,
    numbers: Floats,
    indices: Ints,
) -> tuple[int, bool, bool]:
    """Set each row's fault, or else append it to the output.

    `numbers` gets (trials, reward, time, propensity), and `indices` the hash of the names and the
    row. Returns how many rows were kept, and whether any has a propensity, or a point.

    `strict` says whether an unusable propensity, and point, is a fault. Otherwise it is absent.
    """
    text = text_of(data)
    kept, any_propensity, any_point = 0, False, False
    for row in range(len(spans)):
        if faults[row]:
            continue
        fault, trials, time, propensity = Fault.NONE, 1.0, math.nan, math.nan

        # Later checks overrule earlier ones: the most basic fault is the one to report.
        start, end = trimmed(text, spans[row, POINT, 0], spans[row, POINT, 1])
        if start < end:
            if _dimensions(text, start, end):
                any_point = True
            elif strict[1]:
                fault = Fault.BAD_POINT
            else:
                spans[row, POINT, 1] = spans[row, POINT, 0]
        start, end = trimmed(text, spans[row, PROPENSITY, 0], spans[row, PROPENSITY, 1])
        if start < end:
            number = read_number(text, start, end)
            if 0 < number <= 1:
                any_propensity, propensity = True, number
            elif strict[0]:
                fault = Fault.BAD_PROPENSITY
        start, end = trimmed(text, spans[row, TIME, 0], spans[row, TIME, 1])
        if start < end:
            time = read_time(text, start, end)
            if date_keys[1]:
                number = read_number(text, start, end)
                if date_keys[0] <= number < date_keys[1]:
                    time = date_of_key(number)
            if not EARLIEST <= time <= now + FURTHEST_AHEAD:
                fault = Fault.BAD_TIME if math.isnan(time) else Fault.WILD_TIME
        start, end = trimmed(text, spans[row, TRIALS, 0], spans[row, TRIALS, 1])
        if start < end:
            trials = read_number(text, start, end)
            if not (0 <= trials <= max_trials and trials == math.floor(trials)):
                fault = Fault.BAD_TRIALS
        start, end = trimmed(text, spans[row, REWARD, 0], spans[row, REWARD, 1])
        # In SQL, the sum over no trials is null.
        reward = read_reward(text, start, end) if start < end or trials != 0 else 0.0
        if math.isnan(reward):
            fault = Fault.BAD_REWARD if start < end else Fault.NO_REWARD
        start, end = trimmed(text, spans[row, ARM, 0], spans[row, ARM, 1])
        if needs_arm and start == end:
            fault = Fault.NO_ARM

        if fault != Fault.NONE:
            faults[row] = fault.value
            continue
        hashed = digest(text, spans[row, EXPERIMENT, 0], spans[row, EXPERIMENT, 1], seed)
        indices[1, kept] = row
        indices[2, kept] = digest(text, spans[row, ARM, 0], spans[row, ARM, 1], hashed)
        numbers[0, kept], numbers[1, kept] = trials, reward
        numbers[2, kept], numbers[3, kept] = time, propensity
        kept += 1
    return kept, any_propensity, any_point


@kernel
def complete(
    numbers: Floats,
    indices: Ints,
    kept: int,
    slots: Ints,
    record_times: Floats,
    now: float,
    was_ahead: bool,
    zero_is_a_time: bool,
) -> tuple[bool, bool]:
    """Give each kept row its key and its final time.

    A loop this short lets the processor wait for many slots at once. Returns whether any name is
    unknown, and whether the last time was ahead.
    """
    any_unknown = False
    for row in range(kept):
        indices[0, row] = slots[slot_of(slots, indices[2, row]), 1]
        any_unknown |= indices[0, row] == UNKNOWN
        if numbers[2, row] == 0 and not zero_is_a_time:
            numbers[2, row] = math.nan
        recorded = record_times[indices[1, row]]
        numbers[2, row], was_ahead = _trusted_time(numbers[2, row], recorded, now, was_ahead)
    return any_unknown, was_ahead


@inline
def _trusted_time(
    stated: float, recorded: float, now: float, was_ahead: bool
) -> tuple[float, bool]:
    """Keep one fast clock from ageing an experiment's history, yet let its reward count.

    Without a record's time to go by, a lone leap past the present is dropped, while a log that lies
    in the future as a whole keeps its times.
    """
    if 0 < recorded <= now + DAY:
        return (stated if stated != 0 and stated <= recorded + DAY else recorded), False
    ahead = stated > now + DAY
    return (math.nan if ahead and not was_ahead else stated), ahead


@kernel
def _coordinate(text: Text, at: int, end: int) -> tuple[float, int]:
    """Read the list item after the bracket or comma at `at`, up to the next one."""
    stop = at + 1
    while stop < end and text[stop] != COMMA and text[stop] != CLOSE_LIST:
        stop += 1
    start, last = stripped(text, at + 1, stop)
    return (read_number(text, start, last) if stop < end else math.nan), stop


@kernel
def _dimensions(text: Text, at: int, end: int) -> int:
    """Count a point's coordinates. Zero means that it is not a point."""
    if text[at] != OPEN_LIST:
        return 0 if math.isnan(read_number(text, at, end)) else 1
    for count in range(1, MAX_DIMENSIONS + 1):
        value, at = _coordinate(text, at, end)
        if math.isnan(value):
            break
        if text[at] == CLOSE_LIST:
            return count
    return 0


@kernel
def read_points(data: bytes, spans: Ints, rows: Ints, points: Floats) -> int:
    """Fill `points` for rows that passed `judge`. Return the most dimensions that any has."""
    text, widest = text_of(data), 0
    for index in range(len(rows)):
        at, end = trimmed(text, spans[rows[index], POINT, 0], spans[rows[index], POINT, 1])
        count = 0
        if at < end and text[at] != OPEN_LIST:
            points[index, 0], count = read_number(text, at, end), 1
        while at < end and (text[at] == OPEN_LIST or text[at] == COMMA):
            points[index, count], at = _coordinate(text, at, end)
            count += 1
        widest = max(widest, count)
    return widest
