"""Arms that the watch looks away from for a while, and then judges as it did before.

One kind is drained. The other has just lost its traffic to a bound. Where events are stamped with
their arrival, such an arm's successes stop at once while its timeouts go on coming, which looks
like an outage. But in an outage failures come faster than before, and here they do not.
"""

import math
from typing import NamedTuple

from detector.compiled import Record
from streams.incidents import silence
from streams.incidents.tables import FINE

TRAILING_SECONDS = 120.0  # after bounds have moved the traffic
_MOST_FAILURES, _MOST_TRIALS = 1.5, 0.5  # of what the arm's earlier traffic brought in as long


class Unwatched(NamedTuple):
    """An arm, with what was usual for it before."""

    arm: int
    share: float
    level: tuple[float, float]
    until: float  # by the caller's clock; infinite for a drain

    @classmethod
    def of(cls, slot: int, arm: Record, until: float = math.inf) -> "Unwatched":
        share = float(arm["traffic"]["share"]) if until == math.inf else 0.0
        return cls(slot, share, arm["series"]["level"].tolist(), until)

    def resume(self, arm: Record, experiment: Record) -> None:
        """Whatever the arm did meanwhile neither pages now nor has become usual."""
        series = arm["series"]
        series["level"], series["evidence"] = self.level, 0.0
        series["block"], series["block_baseline"] = 0, 0.0
        if self.share:  # so that it is missed if it still hangs
            silence.excuse(arm["traffic"], experiment)
            arm["traffic"]["share"] = self.share


def is_trailing(arm: Record, experiment: Record, now: float) -> bool:
    """Whether the fall just found is only the late failures of traffic that has gone."""
    own, traffic, run = arm["traffic"], experiment["traffic"], arm["series"]["trouble"]
    counts_trials = experiment["frame"]["unit"] == 0.0  # continuous rewards are weighted instead
    if not (counts_trials and experiment["clock"]["timed"] and traffic["lasting_seconds"] > 0.0):
        return False
    share = max(own["share"], own["recent"] / (traffic["recent"] + 1.0))
    pace = traffic["lasting"] / traffic["lasting_seconds"] * traffic["trials"] / traffic["rows"]
    trials = share * pace * (now - arm["series"]["began"]) * arm["series"]["grain"]
    failures = trials * (1.0 - run["expected"] / run["trials"])
    no_surge = run["trials"] - run["total"] <= _MOST_FAILURES * failures
    return bool(no_surge and run["trials"] <= _MOST_TRIALS * trials)


def undo_fall(arm: Record) -> None:
    arm["series"]["state"], arm["series"]["cost"] = FINE, 0.0
