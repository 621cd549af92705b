"""An experiment's own time, which a wild timestamp cannot move and a log without any still has."""

import math

from detector.compiled import Record, inline
from streams.incidents.tables import DAY, HOUR, WEEK

# Without timestamps, so many trials count as an hour. One row never counts as more.
_TRIALS_AN_HOUR = 1_000.0
# After so many events in a row that disagree with the clock, it is the clock that is wrong.
_STRAYS = 100


@inline
def tick(experiment: Record, time: float, trials: float) -> None:
    """Move the clock to the latest time that two events in a row have reached."""
    timing, clock = experiment["timing"], experiment["clock"]
    agreed = time if time < timing["latest"] else timing["latest"]
    if math.isnan(time):
        agreed = time
    else:
        timing["latest"] = time
    if agreed >= clock - DAY:
        timing["strays"] = 0
        if agreed > clock:
            # The first stride does not count, for nothing has confirmed the time it starts from.
            stride = agreed - clock if timing["stride"] > 0.0 else 0.0
            # Whole idle weeks do not count: a pause neither ages out history nor shifts weekdays.
            timing["age"] += stride if stride <= WEEK else (stride - 1.0) % WEEK + 1.0
            timing["stride"], experiment["clock"] = agreed - clock, agreed
        return
    timing["strays"] += 1
    if math.isnan(clock) or timing["strays"] >= _STRAYS:
        experiment["clock"] = agreed
        if math.isnan(time):
            timing["age"] += HOUR * min(trials / _TRIALS_AN_HOUR, 1.0)


def believed(experiment: Record, time: float) -> float:
    """Return the time of the latest event, or the clock's if that one is missing or wild."""
    clock = float(experiment["clock"])
    return time if abs(time - clock) <= DAY + 2.0 * experiment["timing"]["stride"] else clock
