"""What other threads may know of an engine: copies, taken between batches, in the user's units."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bandit_policy.backend import Arms, Scale
from bandit_policy.regret.index import indices
from detector.compiled import Bools, Floats, Ints, Table, kernel
from detector.divergence import lower_bound, upper_bound
from streams.engine.allocation import Allocation, NoSuchArmError, with_floor
from streams.engine.engine import Engine
from streams.incidents.watch import OpenIncident

_BOUND_LEVEL = np.log(2 / 0.05)  # n kl at which Chernoff's bound gives 95% on both sides


class Outline(NamedTuple):
    """An experiment at a glance. Times are epoch seconds, and NaN where there is none."""

    name: str
    policy: str
    arms: int
    events: int
    changes: int
    incidents: int  # opened so far
    last_event_at: float  # event time
    heard_at: float  # when the daemon took that event
    incident: OpenIncident | None
    verdict: str | None


@dataclass(frozen=True)
class Detail:
    """An experiment in full. The arrays have one entry an arm, and NaN where there is no value."""

    outline: Outline
    scale: Scale
    report: Mapping[str, float | str | None]  # the backend's own figures
    history: Table  # `history.ENTRY`, oldest first; `arm` is a position in `arms`
    arms: list[str]
    retired: Bools
    count: Floats  # all trials ever
    reward: Floats  # their sum
    trials: Floats  # since the last restart, as are the mean and its bounds
    mean: Floats
    lower: Floats
    upper: Floats
    index: Floats
    weight: Floats
    share: Floats  # of recent traffic, as observed
    changes: Ints
    changed_at: Floats
    first_event_at: Floats
    last_event_at: Floats


class EngineView:
    """Methods that take a name return None if there is no such experiment."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._roster = engine, engine.roster

    @property
    def arm_count(self) -> int:
        return self._roster.arm_count

    def events_by_experiment(self) -> dict[str, int]:
        """A count that has not moved means that the experiment has had no event."""
        with self._engine.lock:
            slots, events = (
                self._roster.slot_of.copy(),
                self._roster.experiment_rows["events"].tolist(),
            )
        return {name: events[slot] for name, slot in slots.items()}

    def with_open_incidents(self) -> list[str]:
        with self._engine.lock:
            return [self._roster.experiments[e] for e in self._roster.watch.open_experiments()]

    def outline(self, name: str) -> Outline | None:
        with self._engine.lock:
            experiment = self._roster.slot_of.get(name)
            return None if experiment is None else self._outline(experiment)

    def allocation(self, name: str, eligible: Collection[str] | None = None) -> Allocation | None:
        """Raises `NoSuchArmError` if an eligible arm is unknown, or if no arm is left."""
        with self._engine.lock:
            if (experiment := self._roster.slot_of.get(name)) is None:
                return None
            slots, arms = self._arms(experiment)
            allowed = ~self._roster.arm_rows["retired"][slots]
            if eligible is not None:
                allowed &= self._named(experiment, eligible)
            if not allowed.any():
                raise NoSuchArmError("none of the eligible arms is in service")
            weights = self._weights(experiment, arms, allowed).tolist()
            backend = self._engine.steering.backend(experiment)
            points = {
                arms.names[arm]: np.asarray(choices).tolist()
                for arm in np.flatnonzero(allowed).tolist()
                if (choices := backend.points(arm)) is not None
            }
        promise = (arms.rows["total"] + 1.0) / (arms.rows["trials"] + 2.0)
        ranking = np.argsort(-promise, kind="stable")
        return Allocation(
            {arms.names[arm]: weights[arm] for arm in ranking[allowed[ranking]].tolist()}, points
        )

    def detail(self, name: str) -> Detail | None:
        with self._engine.lock:
            if (experiment := self._roster.slot_of.get(name)) is None:
                return None
            outline, scale = self._outline(experiment), self._roster.profile(experiment).scale
            slots, arms = self._arms(experiment)
            own = self._roster.arm_rows.take(slots)
            weight = self._weights(experiment, arms, ~own["retired"])
            share = self._roster.watch.shares(slots)
            report = dict(self._engine.steering.backend(experiment).report())
            history = self._engine.history.of(experiment).copy()
            history["arm"] = self._roster.arm_rows["position"][history["arm"]]
        for column in ("mean_before", "mean_after"):
            history[column] = scale.to_units(history[column])
        rows = arms.rows
        mean, pessimistic, optimistic = scale.to_units(_estimates(rows))
        earned = rows["count"] - rows["earned"] if scale.lower_is_better else rows["earned"]
        return Detail(
            outline,
            scale,
            report,
            history,
            arms=list(arms.names),
            retired=own["retired"],
            count=rows["count"],
            reward=rows["count"] * scale.low + earned * (scale.high - scale.low),
            trials=rows["trials"],
            mean=mean,
            lower=np.minimum(pessimistic, optimistic),
            upper=np.maximum(pessimistic, optimistic),
            index=scale.to_units(indices(arms)),
            weight=weight,
            share=share,
            changes=rows["changes"],
            changed_at=rows["changed_at"],
            first_event_at=own["first_time"],
            last_event_at=own["last_time"],
        )

    def _outline(self, experiment: int) -> Outline:
        roster = self._roster
        row, learner = (
            roster.experiment_rows[experiment],
            self._engine.steering.learners.get(experiment),
        )
        return Outline(
            name=roster.experiments[experiment],
            policy=roster.profile(experiment).settings.policy,
            arms=len(roster.members[experiment]),
            events=int(row["events"]),
            changes=int(roster.ledger.experiments["changes"][experiment]),
            incidents=int(roster.watch.experiments["incidents"][experiment]),
            last_event_at=float(row["last_time"]),
            heard_at=float(row["heard_at"]),
            incident=roster.watch.open_incident(experiment),
            verdict=learner.verdict if learner else None,
        )

    def _arms(self, experiment: int) -> tuple[Ints, Arms]:
        slots, names = self._roster.slots(experiment), list(self._roster.members[experiment])
        return slots, self._roster.ledger.view(experiment, slots, names)

    def _named(self, experiment: int, names: Collection[str]) -> Bools:
        members = self._roster.members[experiment]
        for name in names:
            if name not in members:
                raise NoSuchArmError(
                    f"there is no arm {name!r}; an arm exists once it has a reward, or is listed "
                    "under `arms` in the settings"
                )
        named = np.zeros(len(members), np.bool_)
        named[self._roster.arm_rows["position"][[members[name] for name in names]]] = True
        return named

    def _weights(self, experiment: int, arms: Arms, allowed: Bools) -> Floats:
        weights = np.zeros(len(allowed))
        if allowed.any():
            shares = self._engine.steering.backend(experiment).weights(arms, allowed)
            floor = self._roster.profile(experiment).settings.floor
            weights[allowed] = with_floor(np.asarray(shares)[allowed], floor)
        return weights


@kernel
def _estimates(rows: Table) -> Floats:
    """Return three rows: each arm's mean since its restart, and its lower and upper bound."""
    estimates = np.empty((3, len(rows)))
    for arm in range(len(rows)):
        trials = rows[arm]["trials"]
        mean = rows[arm]["total"] / trials
        estimates[0, arm] = mean
        estimates[1, arm] = lower_bound(mean, _BOUND_LEVEL / trials) if trials else 0.0
        estimates[2, arm] = upper_bound(mean, _BOUND_LEVEL / trials) if trials else 1.0
    return estimates
