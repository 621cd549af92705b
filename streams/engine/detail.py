"""What the engine's view tells of one experiment, in the user's units."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bandit_policy import gaussian
from bandit_policy.backend import Arms, Scale
from bandit_policy.regret.index import indices
from detector.compiled import Bools, Floats, Ints, Record, Table, kernel
from detector.divergence import lower_bound, upper_bound
from streams.incidents.watch import OpenIncident
from streams.outcomes.settling import Backlog

_BOUND_LEVEL = np.log(2 / 0.05)  # n kl at which Chernoff's bound gives 95% on both sides

# NaN stands where there is no value.
FIGURES = np.dtype(
    [
        ("count", "f8"),  # all trials ever
        ("reward", "f8"),  # their sum
        ("trials", "f8"),  # since the last restart, as are the mean and its bounds
        ("mean", "f8"),
        ("lower", "f8"),  # these three are of the mean that the policy goes by, `settled_mean`
        ("upper", "f8"),
        ("index", "f8"),
        ("weight", "f8"),
        ("weight_limit", "f8"),  # under 1 while it is silent or failing
        ("share", "f8"),  # of recent traffic, as observed
        ("expected", "f8"),
        ("smallest_fall", "f8"),  # from that, which would page within an hour
        ("changes", "i8"),
        ("retired", "?"),
        ("changed_at", "f8"),
        ("first_event_at", "f8"),
        ("last_event_at", "f8"),
    ],
    align=True,
)


class Outline(NamedTuple):
    """An experiment at a glance. Times are epoch seconds, and NaN where there is none."""

    name: str
    labels: dict[str, str]  # empty unless it is a segment
    policy: str
    arms: int
    events: int
    changes: int
    incidents: int  # opened so far
    last_event_at: float  # event time
    heard_at: float  # when the daemon took that event
    backlog: Backlog
    open_incidents: list[OpenIncident]
    verdict: str | None
    report: Mapping[str, float | str | None]  # the backend's own figures
    backend_error: str | None  # while the backend fails
    backend_failures: int


@dataclass(frozen=True)
class Detail:
    """An experiment in full. An arm is known by its position in `arms.names`."""

    scale: Scale
    arms: Arms
    activity: Table  # `activity.ARM_ACTIVITY`
    retired: Bools
    weight: Floats
    weight_limit: Floats
    outlooks: Callable[[Ints], Table]  # gives the watch's `OUTLOOK` of some positions
    in_incident: list[int]  # the arms of open incidents
    changes: Table  # `history.ENTRY`, oldest first, with positions and unscaled means

    def figures(self, positions: Ints) -> Table:
        """Return a row of `FIGURES` for each of these arms."""
        figures = np.empty(len(positions), FIGURES)
        chosen = self.arms._replace(rows=self.arms.rows.take(positions))
        worst, best = self.scale.to_units(0.0), self.scale.to_units(1.0)
        index = indices(chosen)
        _fill(figures, chosen.rows, chosen.experiment, index, worst, best, self.scale.bounded)
        for field, column in (
            ("weight", self.weight),
            ("weight_limit", self.weight_limit),
            ("retired", self.retired),
            ("first_event_at", self.activity["first_time"]),
            ("last_event_at", self.activity["last_time"]),
        ):
            figures[field] = column[positions]
        outlooks = self.outlooks(positions)
        figures["share"] = outlooks["share"]
        figures["expected"] = self.scale.to_units(outlooks["expected"])
        fall = np.maximum(outlooks["expected"] - outlooks["pages_in_an_hour"], 0.0)
        figures["smallest_fall"] = fall * abs(best - worst)
        return figures


@kernel
def _fill(
    figures: Table,
    rows: Table,
    experiment: Record,
    index: Floats,
    worst: float,
    best: float,
    bounded: bool,
) -> None:
    span = best - worst
    for i in range(len(rows)):
        out, arm = figures[i], rows[i]
        trials, mean = gaussian.measured(arm), arm["total"] / arm["trials"]
        low, high, hope = 0.0, 1.0, index[i]
        if trials and arm["continuous"]:
            # Rewards that have been constant may still have a rare one as large as their mean.
            unseen = (arm["level"] + worst / span) ** 2 / trials
            error = math.sqrt(2.0 * _BOUND_LEVEL * max(arm["variance"], unseen) / trials)
            low, high = arm["level"] - error, arm["level"] + error
        elif trials:
            low = lower_bound(mean, _BOUND_LEVEL / trials)
            high = upper_bound(mean, _BOUND_LEVEL / trials)
        if trials and experiment["continuous"]:
            rare = gaussian.unseen_size(arm, experiment) * min(_BOUND_LEVEL / trials, 1.0)
            if (
                arm["continuous"] or not bounded
            ):  # Chernoff's bound allows for any reward in a range
                high = max(high, gaussian.settled_mean(arm) + rare)
                hope = max(hope, high)
        if bounded:
            low, high, hope = max(low, 0.0), min(high, 1.0), min(hope, 1.0)
        elif not (trials and high < math.inf):
            low = high = hope = math.nan
        cautious, hopeful = worst + span * low, worst + span * high
        out["count"] = arm["count"]
        out["reward"] = arm["count"] * worst + arm["earned"] * span
        out["trials"] = arm["trials"]
        out["mean"] = worst + span * mean
        out["lower"] = min(cautious, hopeful)
        out["upper"] = max(cautious, hopeful)
        out["index"] = worst + span * hope
        out["changes"] = arm["changes"]
        out["changed_at"] = arm["changed_at"]
