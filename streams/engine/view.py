"""What other threads may know of an engine: copies, taken between batches."""

from collections.abc import Callable, Collection, Iterable
from itertools import compress
from typing import NamedTuple

import numpy as np

from bandit_policy.backend import Arms
from detector.compiled import Bools, Floats, Ints, Table
from streams.config.shares import Share
from streams.engine.allocation import (
    Allocation,
    NoSuchArmError,
    keep_suspects_in_play,
    raise_to,
    with_floor,
)
from streams.engine.detail import Detail, Outline
from streams.engine.engine import Engine
from streams.engine.overrides import Override
from streams.engine.shares import Bounds
from streams.incidents.watch import OpenIncident


class Census(NamedTuple):
    """Every experiment, the oldest first."""

    names: list[str]
    events: Ints
    arms: Ints


class EngineView:
    """Methods take a name in any spelling, and return None if there is no such experiment."""

    def __init__(self, engine: Engine) -> None:
        self._lock, self._catalog = engine.lock, engine.catalog
        self._statistics, self._activity = engine.statistics, engine.activity
        self._settling, self._throttle = engine.settling, engine.throttle
        self._history, self._watch, self._backends = engine.history, engine.watch, engine.backends
        self._engine, self._overrides = engine, engine.overrides

    @property
    def arm_count(self) -> int:
        return self._catalog.arm_count

    @property
    def waiting_events(self) -> int:
        """Those that count against `limits.waiting_events`."""
        return self._settling.entries

    @property
    def heard_at(self) -> float:
        """When the last event was taken, by the caller's clock, or NaN. This never waits."""
        rows = self._activity.experiments
        return float(np.fmax.reduce(rows["heard_at"], where=rows["events"] > 0, initial=np.nan))

    @property
    def current_to(self) -> float:
        """Like `heard_at`, but by the events' own times where those are earlier."""
        rows = self._activity.experiments
        times = np.fmin(rows["heard_at"], rows["last_time"])
        return float(np.fmax.reduce(times, where=rows["events"] > 0, initial=np.nan))

    @property
    def busy(self) -> bool:
        """Whether a question asked now would have to wait."""
        return self._lock.locked()

    @property
    def revision(self) -> int:
        """It rises whenever a command or a reload may have moved some weights."""
        return self._engine.revision

    def revised_since(self, revision: int) -> list[str]:
        with self._lock:
            return [name for name, at in self._engine.revised.items() if at > revision]

    def overrides(self, name: str) -> list[Override]:
        with self._lock:
            experiment = self._described(name)
            return [] if experiment is None else self._overrides.of(experiment)

    def overrides_in_force(self) -> list[tuple[str, Override]]:
        """Return each with its experiment."""
        with self._lock:
            names = self._catalog.experiment_names
            return [(names[experiment], each) for experiment, each in self._overrides.in_force()]

    def unannounced(self) -> set[str]:
        """Return the ids of the open incidents whose opening a mute has held back."""
        with self._lock:
            return self._overrides.unannounced()

    def shares(self, name: str) -> dict[str, Share]:
        """Return the bounds that apply now, from the settings and the overrides, by arm."""
        with self._lock:
            experiment = self._described(name)
            return {} if experiment is None else self._named(self._overrides.shares(experiment))

    def census(self) -> Census:
        catalog = self._catalog
        with self._lock:
            slots = np.fromiter(catalog.slot_of.values(), np.int64, len(catalog.slot_of))
            last_arms = catalog.experiments["last_arm"][slots]
            return Census(
                list(catalog.slot_of),
                self._activity.experiments["events"][slots],
                catalog.arms["position"][last_arms].astype(np.int64) + 1,
            )

    def events_by_experiment(self) -> dict[str, int]:
        """A count that has not moved means that the experiment has had no event."""
        names, events, _ = self.census()
        return dict(zip(names, events.tolist(), strict=True))

    def falling_silent(self) -> list[str]:
        """Name the experiments whose weights may be moving for the very lack of events."""
        with self._lock:
            names = self._catalog.experiment_names
            return [names[e] for e in self._throttle.falling_silent().tolist()]

    def with_open_incidents(self) -> list[str]:
        with self._lock:
            return [self._catalog.experiment_names[e] for e in self._watch.open_experiments()]

    def lacks_success(self) -> bool:
        """Whether values are listed as a success, and no reward so far has had one."""
        listed = self._engine.settings.fields.values("success")
        return bool(listed) and not self._statistics.has_earned()

    def with_failing_backends(self, patience: float = -1.0) -> list[str]:
        """Give up, and name none, after waiting `patience` seconds for the engine."""
        if not self._lock.acquire(timeout=patience):
            return []
        try:
            return [self._catalog.experiment_names[e] for e in self._backends.failing()]
        finally:
            self._lock.release()

    def outline(self, name: str) -> Outline | None:
        return next(iter(self.outlines([name])), None)

    def verdict_summary(self, name: str) -> str | None:
        with self._lock:
            slot = self._described(name)
            return None if slot is None else self._backends.verdict_summary(slot)

    def outlines(self, names: Iterable[str]) -> list[Outline]:
        """Ingest waits meanwhile, so ask for a few hundred at a time."""
        with self._lock:
            return [self._outline(slot) for slot in map(self._described, names) if slot is not None]

    def allocation(self, name: str, eligible: Collection[str] | None = None) -> Allocation | None:
        """Raises `NoSuchArmError` if an eligible arm is unknown, or if no arm is left."""
        of_all = eligible is None
        with self._lock:
            if (experiment := self._catalog.find(name)) is None:
                return None
            by_slot = self._overrides.shares(experiment)
            slots, arms, allowed = self._candidates(experiment, eligible)
            if bounds := Bounds.of_slots(by_slot, slots):
                allowed &= bounds.most > 0.0
            if not allowed.any():
                raise NoSuchArmError.none_left()
            shares = self._named(by_slot)
            name = self._catalog.experiment_names[experiment]
            may_block = self._backends.guard(experiment).may_block
            weigh, limits = self._weigher(experiment, slots, arms, allowed, bounds, of_all)
            points = self._backends.points(experiment, arms, allowed)
        weights = weigh().tolist()
        promise = (arms.rows["total"] + 1.0) / (arms.rows["trials"] + 2.0)
        promise = np.where(arms.rows["continuous"], arms.rows["level"], promise)
        ranking = np.lexsort((-promise, -limits))
        ranked = {arms.names[arm]: weights[arm] for arm in ranking[allowed[ranking]].tolist()}
        shares = {arm: share for arm, share in shares.items() if arm in ranked}
        out = [*compress(arms.names, ~allowed)] if of_all else []
        return Allocation(ranked, points, may_block, name, shares, out)

    def detail(self, name: str) -> Detail | None:
        catalog = self._catalog
        with self._lock:
            if (experiment := self._described(name)) is None:
                return None
            slots, members = catalog.slots(experiment), catalog.members[experiment]
            arms, retired = (
                self._statistics.view(experiment, slots, list(members)),
                catalog.arms["retired"][slots],
            )
            bounds = Bounds.of_slots(self._overrides.shares(experiment), slots)
            weigh, limits = self._weigher(experiment, slots, arms, ~retired, bounds, True)
            arms = arms._replace(rows=arms.rows.copy())
            for column, more in zip(
                ("count", "earned"), self._settling.set_aside(slots), strict=True
            ):
                arms.rows[column] += more
            activity = self._activity.arms.take(slots)
            position = catalog.arms["position"]
            named = {arm for each in self._open_incidents(experiment) for arm in each.arms}
            in_incident = sorted(int(position[members[arm]]) for arm in named if arm in members)
            changes = self._history.of(experiment).copy()
            changes["arm"] = position[changes["arm"]]
            scale = catalog.profile(experiment).scale

        def outlooks(positions: Ints) -> Table:
            with self._lock:  # again, since working out all of many arms would hold up ingest
                return self._watch.outlooks(experiment, slots[positions])

        return Detail(
            scale, arms, activity, retired, weigh(), limits, outlooks, in_incident, changes
        )

    def _described(self, name: str) -> int | None:
        """A superseded spelling still has figures of its own to show."""
        experiment = self._catalog.slot_of.get(name)
        return self._catalog.find(name) if experiment is None else experiment

    def _named(self, shares: dict[int, Share]) -> dict[str, Share]:
        names = self._catalog.arm_names
        return {names[slot]: share for slot, share in shares.items()}

    def _outline(self, experiment: int) -> Outline:
        name = self._catalog.experiment_names[experiment]
        activity, guard = self._activity.experiments[experiment], self._backends.guard(experiment)
        return Outline(
            name=name,
            labels=self._catalog.labels(name),
            policy=self._catalog.profile(experiment).settings.policy,
            arms=len(self._catalog.members[experiment]),
            events=int(activity["events"]),
            changes=self._statistics.changes(experiment),
            incidents=self._watch.opened(experiment),
            last_event_at=float(activity["last_time"]),
            heard_at=float(activity["heard_at"]),
            backlog=self._settling.backlog(experiment),
            open_incidents=self._open_incidents(experiment),
            verdict=self._backends.verdict(experiment),
            report=self._backends.report(experiment),  # after the rest, as it may release the lock
            backend_error=guard.problem,
            backend_failures=guard.failures,
        )

    def _open_incidents(self, experiment: int) -> list[OpenIncident]:
        """The settings may have respelled an arm since the incident named it."""
        return [
            each._replace(arms=[self._catalog.arm_spelling(experiment, arm) for arm in each.arms])
            for each in self._watch.open_incidents(experiment)
        ]

    def _candidates(
        self, experiment: int, eligible: Collection[str] | None
    ) -> tuple[Ints, Arms, Bools]:
        """Return the arms to show the backend, and which of them are eligible and not retired."""
        catalog = self._catalog
        named = None if eligible is None else self._slots_of(experiment, eligible)
        if named is None or catalog.profile(experiment).prototype.learns:
            slots, names = catalog.slots(experiment), list(catalog.members[experiment])
        else:
            # It needs no positions, so a choice among a few of very many arms can stay cheap.
            slots, names = named, [catalog.arm_names[slot] for slot in named.tolist()]
        allowed = ~catalog.arms["retired"][slots]
        if named is not None and len(named) < len(slots):
            allowed &= np.isin(slots, named)
        return slots, self._statistics.view(experiment, slots, names), allowed

    def _slots_of(self, experiment: int, names: Collection[str]) -> Ints:
        slots = set()
        for name in sorted(names):
            if (slot := self._catalog.find_arm(experiment, name)) is None:
                raise NoSuchArmError.unknown(name)
            slots.add(slot)
        return np.array(sorted(slots), np.int64)

    def _weigher(
        self,
        experiment: int,
        slots: Ints,
        arms: Arms,
        allowed: Bools,
        bounds: Bounds | None,
        of_all: bool,
    ) -> tuple[Callable[[], Floats], Floats]:
        """Return a function that gives every arm's weight, to call without the lock.

        With it comes the most that each arm may have. `of_all` says that no arm was left out.
        """
        profile = self._catalog.profile(experiment)
        floor = profile.settings.floor
        if bounds:
            bounds = bounds.among(allowed)
            allowed = bounds.most > 0.0
        if np.count_nonzero(allowed) <= 1:
            if bounds:
                self._throttle.note_served(slots, allowed.astype(np.float64), allowed, of_all)
            return lambda: allowed.astype(np.float64), np.ones(len(allowed))
        least, most = self._throttle.bounds(experiment, slots, arms.rows, allowed)
        free = allowed & (most == 1.0)
        limited = np.count_nonzero(free) < np.count_nonzero(allowed)
        choose = self._backends.chooser(experiment, arms)
        suspects = self._watch.suspects(experiment, slots) if profile.settles_doubts else None

        def weigh() -> Floats:
            weights = np.zeros(len(allowed))
            weights[allowed] = choose(allowed)
            if suspects is not None:
                keep_suspects_in_play(weights, allowed, arms.rows, suspects)
                raise_to(weights, least)
            if limited:
                np.minimum(weights, most, out=weights)
                weights[free] += max(1.0 - weights.sum(), 0.0) * choose(free)
                np.minimum(weights, 1.0, out=weights)  # against rounding
            weights[allowed] = with_floor(weights[allowed], floor)
            if bounds:
                weights = bounds.with_floor(floor).fit(weights, free, choose)
            self._throttle.note_served(slots, weights, allowed, of_all)
            return weights

        return weigh().copy if profile.prototype.learns else weigh, most
