"""An experiment's own time, which a few wild timestamps cannot move, and a log without any has."""

import math

from detector.compiled import Record, inline, subroutine
from streams.incidents.tables import DAY, HOUR

# Without timestamps, so many trials count as an hour. One row never counts as more.
_TRIALS_AN_HOUR = 1_000.0
# A step of more than this, and of more than so many usual steps, is a jump.
_JUMP_SECONDS, _JUMP_STRIDES = 60.0, 4.0
# So many events in a row must agree before the clock jumps ahead, or is set back.
_TO_JUMP, _TO_SET_BACK = 20, 500


@inline
def tick(clock: Record, time: float, trials: float) -> float:
    """Take an event's time. Return when the traffic resumed, if that ends a gap, or else NaN."""
    step = time - clock["now"]
    if not (
        clock["timed"] and -HOUR <= step <= max(_JUMP_SECONDS, _JUMP_STRIDES * clock["stride"])
    ):
        return _doubt(clock, time, trials)
    clock["ahead"] = clock["behind"] = 0
    if step > 0.0:
        clock["stride"] += (step - clock["stride"]) / 16.0
        clock["now"] = time
    return time


@subroutine
def _doubt(clock: Record, time: float, trials: float) -> float:
    if not clock["timed"] and not math.isnan(time):
        clock["timed"], clock["now"], clock["behind"] = True, time, 0
        if clock["origin"] == 0.0:  # or else the season has its hours already
            _start(clock, time)
    elif time > clock["now"]:
        return _jump(clock, time)
    else:
        clock["ahead"], clock["behind"] = 0, min(clock["behind"] + 1, _TO_SET_BACK)
        if math.isnan(time) and (not clock["timed"] or clock["behind"] == _TO_SET_BACK):
            clock["timed"] = False
            clock["now"] += HOUR * min(trials / _TRIALS_AN_HOUR, 1.0)
        elif clock["stride"] == 0.0 and time < clock["now"] - DAY:  # the first time was wild
            _start(clock, time)
        elif clock["behind"] == _TO_SET_BACK:
            clock["left_at"], clock["now"], clock["behind"] = clock["now"], time, 0
    return math.nan


@inline
def _start(clock: Record, time: float) -> None:
    clock["now"], clock["origin"], clock["behind"] = time, time - time % HOUR, 0


@inline
def _jump(clock: Record, time: float) -> float:
    clock["jump_to"] = min(clock["jump_to"], time) if clock["ahead"] else time
    clock["ahead"], clock["behind"] = clock["ahead"] + 1, 0
    resumed: float = clock["jump_to"]
    # The sparser a stream is, or has become, the fewer events it takes to believe the same jump.
    needed = min(_TO_JUMP, (resumed - clock["now"]) / (_JUMP_STRIDES * clock["stride"]))
    thinned = clock["stride"] > 0.0 and time - resumed > max(
        _JUMP_SECONDS, _TO_JUMP * clock["stride"]
    )
    if clock["ahead"] < (min(needed, 3.0) if thinned else needed):
        return math.nan
    jump, pace = resumed - clock["now"], (time - resumed) / clock["ahead"]
    first = clock["stride"] == 0.0
    clock["now"], clock["ahead"] = time, 0
    if first and jump > DAY + _TO_JUMP * pace and pace > 0.0:  # the first time was wild
        _start(clock, time)
        return math.nan
    clock["stride"] = max(clock["stride"] + (jump - clock["stride"]) / 16.0, pace)
    return math.nan if abs(resumed - clock["left_at"]) < HOUR else resumed


@inline
def believed(clock: Record, time: float) -> float:
    """Return an event's time, or the clock's if that is missing or wild."""
    now: float = clock["now"]
    unknown_pace = clock["stride"] == 0.0 and time > now
    return time if unknown_pace or abs(time - now) <= DAY + _TO_JUMP * clock["stride"] else now


@inline
def day_of(clock: Record) -> int:
    """Days are counted from the first event's hour, so that the first one is whole."""
    day: int = math.floor((clock["now"] - clock["origin"]) / DAY)
    return day


@inline
def hour_of(clock: Record, time: float) -> int:
    return int(math.floor((time - clock["origin"]) / HOUR) % 24)
