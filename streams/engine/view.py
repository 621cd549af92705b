"""What other threads may know of an engine: copies, taken between batches."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from bandit_policy.backend import Arms, Backend
from detector.compiled import Bools, Floats, Ints
from streams.engine.allocation import Allocation, NoSuchArmError, with_floor
from streams.engine.detail import Detail, Outline
from streams.engine.engine import Engine


class Census(NamedTuple):
    """Every experiment, the oldest first."""

    names: list[str]
    events: Ints
    arms: Ints


class EngineView:
    """Methods that take a name return None if there is no such experiment."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._roster = engine, engine.roster

    @property
    def arm_count(self) -> int:
        return self._roster.arm_count

    @property
    def busy(self) -> bool:
        """Whether a question asked now would have to wait."""
        return self._engine.lock.locked()

    def census(self) -> Census:
        roster = self._roster
        with self._engine.lock:
            slots = np.fromiter(roster.slot_of.values(), np.int64, len(roster.slot_of))
            return Census(
                list(roster.slot_of),
                roster.experiment_rows["events"][slots],
                roster.ledger.experiments["size"][slots].astype(np.int64),
            )

    def events_by_experiment(self) -> dict[str, int]:
        """A count that has not moved means that the experiment has had no event."""
        names, events, _ = self.census()
        return dict(zip(names, events.tolist(), strict=True))

    def with_open_incidents(self) -> list[str]:
        with self._engine.lock:
            return [self._roster.experiments[e] for e in self._roster.watch.open_experiments()]

    def outline(self, name: str) -> Outline | None:
        return next(iter(self.outlines([name])), None)

    def outlines(self, names: Iterable[str]) -> list[Outline]:
        """Ingest waits meanwhile, so ask for a few hundred at a time."""
        slot_of = self._roster.slot_of
        with self._engine.lock:
            return [self._outline(slot_of[name]) for name in names if name in slot_of]

    def allocation(self, name: str, eligible: Collection[str] | None = None) -> Allocation | None:
        """Raises `NoSuchArmError` if an eligible arm is unknown, or if no arm is left."""
        with self._engine.lock:
            if (experiment := self._roster.slot_of.get(name)) is None:
                return None
            arms, allowed = self._candidates(experiment, eligible)
            if not allowed.any():
                raise NoSuchArmError("none of the eligible arms is in service")
            weigh = self._weigher(experiment, arms, allowed)
            points = self._points(experiment, arms, allowed)
        weights = weigh().tolist()
        promise = (arms.rows["total"] + 1.0) / (arms.rows["trials"] + 2.0)
        ranking = np.argsort(-promise, kind="stable")
        return Allocation(
            {arms.names[arm]: weights[arm] for arm in ranking[allowed[ranking]].tolist()}, points
        )

    def detail(self, name: str) -> Detail | None:
        roster = self._roster
        with self._engine.lock:
            if (experiment := roster.slot_of.get(name)) is None:
                return None
            slots, arms = self._arms(experiment)
            own, share = roster.arm_rows.take(slots), roster.watch.shares(slots)
            weigh = self._weigher(experiment, arms, ~own["retired"])
            position, members = roster.arm_rows["position"], roster.members[experiment]
            named = {arm for each in roster.watch.open_incidents(experiment) for arm in each.arms}
            ailing = sorted(int(position[members[arm]]) for arm in named if arm in members)
            changes = self._engine.history.of(experiment).copy()
            changes["arm"] = position[changes["arm"]]
            scale = roster.profile(experiment).scale
        return Detail(scale, arms, own, weigh(), share, ailing, changes)

    def _outline(self, experiment: int) -> Outline:
        roster, steering = self._roster, self._engine.steering
        row, learner = roster.experiment_rows[experiment], steering.learners.get(experiment)
        report = steering.backend(experiment).report()
        return Outline(
            name=roster.experiments[experiment],
            policy=roster.profile(experiment).settings.policy,
            arms=len(roster.members[experiment]),
            events=int(row["events"]),
            changes=int(roster.ledger.experiments["changes"][experiment]),
            incidents=int(roster.watch.experiments["incidents"][experiment]),
            last_event_at=float(row["last_time"]),
            heard_at=float(row["heard_at"]),
            open_incidents=roster.watch.open_incidents(experiment),
            verdict=learner.verdict.verdict if learner and learner.verdict else None,
            report={key: _plain(value) for key, value in report.items()},
        )

    def _arms(self, experiment: int) -> tuple[Ints, Arms]:
        slots, names = self._roster.slots(experiment), list(self._roster.members[experiment])
        return slots, self._roster.ledger.view(experiment, slots, names)

    def _candidates(self, experiment: int, eligible: Collection[str] | None) -> tuple[Arms, Bools]:
        """Return the arms to show the backend, and which of them it may choose."""
        roster = self._roster
        named = None if eligible is None else self._slots_of(experiment, eligible)
        if named is None or self._engine.steering.backend(experiment).learns:
            slots, arms = self._arms(experiment)
        else:
            # It needs no positions, so a choice among a few of very many arms can stay cheap.
            names = [roster.arms[slot] for slot in named.tolist()]
            slots, arms = named, roster.ledger.view(experiment, named, names)
        allowed = ~roster.arm_rows["retired"][slots]
        if named is not None and len(named) < len(slots):
            allowed &= np.isin(slots, named)
        return arms, allowed

    def _slots_of(self, experiment: int, names: Collection[str]) -> Ints:
        members = self._roster.members[experiment]
        for name in names:
            if name not in members:
                raise NoSuchArmError(
                    f"there is no arm {name!r}; an arm exists once it has a reward, or is listed "
                    "under `arms` in the settings"
                )
        return np.array(sorted({members[name] for name in names}), np.int64)

    def _weigher(self, experiment: int, arms: Arms, allowed: Bools) -> Callable[[], Floats]:
        """Only a backend with state of its own needs the lock; the others can work after it."""
        backend = self._engine.steering.backend(experiment)
        floor = self._roster.profile(experiment).settings.floor
        weigh = partial(_weights, backend, arms, allowed, floor)
        return weigh().copy if backend.learns else weigh

    def _points(self, experiment: int, arms: Arms, allowed: Bools) -> dict[str, list[list[float]]]:
        backend = self._engine.steering.backend(experiment)
        if type(backend).points is Backend.points:  # spare the loop over what may be many arms
            return {}
        return {
            arms.names[arm]: np.asarray(choices).tolist()
            for arm in np.flatnonzero(allowed).tolist()
            if (choices := backend.points(arm)) is not None
        }


def _weights(backend: Backend, arms: Arms, allowed: Bools, floor: float) -> Floats:
    weights = allowed.astype(np.float64)
    if np.count_nonzero(allowed) > 1:
        shares = np.asarray(backend.weights(arms, allowed))[allowed]
        # Dividing keeps a propensity true, and at most 1, whatever the backend's rounding.
        weights[allowed] = with_floor(shares / shares.sum(), floor)
    return weights


def _plain(value: object) -> float | str | None:
    """Backends work in numpy, whose numbers JSON does not take."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or isinstance(value, int | float) else str(value)
