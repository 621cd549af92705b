"""Each experiment's policy backend: feeding it, asking it, and doing without it if it fails."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, pairwise
from typing import Any, TypeVar

import msgspec
import numpy as np

from bandit_policy import registry
from bandit_policy.backend import Arms, Backend, Restart, Rewards, Verdict
from detector.compiled import Bools, Floats, Table
from streams.batch import Rows
from streams.engine import answers
from streams.engine.answers import Points, Report
from streams.engine.guard import BackendError, Guard, PolicyCalls
from streams.engine.learner import Learner, NewArms, SavedLearner
from streams.events import Event, VerdictReached, VerdictWithdrawn, event_id, plain_verdict
from streams.experiments.catalog import Catalog
from streams.experiments.part import Part
from streams.state.pages import Dirty, SavedTable, saved_objects

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")

# How long a user's backend may take to answer a reader, and to do anything else.
READ_SECONDS = 1.5
WRITE_SECONDS = 5.0
_SECONDS_A_ROW = 0.0002  # added to `WRITE_SECONDS` for each reward or arm


class Backends(Part):
    """Callers hold the engine's lock, which a method may release while it waits for a backend.

    The exceptions are `tables` and `close`.
    """

    def __init__(self, catalog: Catalog, lock: threading.Lock, isolate: bool) -> None:
        self._catalog, self._lock, self._isolate = catalog, lock, isolate
        self.reload()
        self._fallback = registry.create(registry.DEFAULT, {}, seed=None)
        self._guards: dict[int, Guard] = {}
        self._calls: dict[str, PolicyCalls] = defaultdict(PolicyCalls)  # by policy
        self._learners: dict[int, Learner] = {}
        self._restored: dict[int, SavedLearner] = {}  # until `configure`
        self._behind: set[int] = set()  # learners that have yet to be given some arm
        self._dirty = Dirty()

    # For the engine.

    def reload(self) -> None:
        self._learns = np.array([p.prototype.learns for p in self._catalog.profiles.all])

    def suspend(self, experiment: int) -> None:
        """Save and stop a running learner, which `configure` then starts as after a restart."""
        if learner := self._learners.get(experiment):
            with suppress(BackendError):
                self._write(experiment, "save", partial(learner.save, True))
            self._close(experiment)
            self._restored[experiment] = msgspec.structs.replace(learner.saved)
            del self._learners[experiment]
            self._behind.discard(experiment)

    def configure(self, experiment: int) -> Sequence[Event]:
        name = self._catalog.experiment_names[experiment]
        profile = self._catalog.profile(experiment)
        policy = profile.settings.policy.lower()
        calls = self._calls[policy] if self._isolate and profile.may_block else None
        self._guards[experiment] = Guard(f"the policy {policy!r} of {name!r}", calls)
        options = msgspec.json.encode(profile.settings.options, order="sorted")
        fresh = SavedLearner(policy, options, 0, None, 0, None)
        saved = self._restored.pop(experiment, fresh)
        events: list[Event] = []
        if (saved.policy, saved.options) != (policy, options):
            log.warning(
                "%r has another policy or other options now: its backend starts afresh, while its "
                "counts, detectors and incidents go on",
                name,
            )
            events = _withdraw(name, saved)
            fresh.verdicts, saved = saved.verdicts, fresh
            self._dirty.add(experiment)
        if profile.prototype.learns:
            self._start_learner(experiment, saved)
        return events

    def open_arm(self, arm: int, experiment: int) -> None:
        if experiment in self._learners:
            self._behind.add(experiment)

    def catch_up(self) -> None:
        """Build the backends that are yet to be built, and give them the arms that they lack."""
        for experiment in list(self._behind):
            learner, size = self._learners[experiment], len(self._catalog.members[experiment])
            with suppress(BackendError):
                job = partial(learner.add_arms, self._new_arms(experiment), size)
                self._write(experiment, "start", job, size)
                self._behind.remove(experiment)

    def observe(self, rows: Rows, changes: Table, measures: Table) -> list[tuple[int, Event]]:
        """Feed the backends that learn. Return each verdict with the row that it follows."""
        if not self._learners:
            return []
        found = []
        for experiment, job, size in self._updates(rows, changes, measures):
            with suppress(BackendError):
                self._write(experiment, "update", job, size)
            self._dirty.add(experiment)
            learner, name = self._learners[experiment], self._catalog.experiment_names[experiment]
            while learner.reached:
                row, verdict = learner.reached.popleft()
                found.append((row, _announce(name, learner.saved, verdict)))
        self.catch_up()
        return found

    def forget(self, experiment: int) -> list[Event]:
        if experiment not in self._learners:
            return []
        self._close(experiment, "start")  # so the successor's start clears any error
        saved = msgspec.structs.replace(self._learners[experiment].saved, state=None)
        self._start_learner(experiment, saved)
        self._dirty.add(experiment)
        return _withdraw(self._catalog.experiment_names[experiment], saved)

    def close_arms(self, experiment: int, arms: Sequence[int]) -> Sequence[Event]:
        kept = ~np.isin(self._catalog.slots(experiment), arms)
        if experiment in self._learners:
            self._dirty.add(experiment)
            if kept.any():
                return self._keep_arms(experiment, kept)
            self._close(experiment)
            del self._learners[experiment]
            self._behind.discard(experiment)
        if not kept.any():
            del self._guards[experiment]
        return ()

    def close(self) -> None:
        for experiment in self._learners:
            self._close(experiment)

    def tables(self) -> Mapping[str, SavedTable]:
        return {"backends": saved_objects(self._dirty, self._dump, self._load)}

    # For readers.

    def chooser(self, experiment: int, arms: Arms) -> Callable[[Bools], Floats]:
        """Return a function that gives the shares of the allowed arms.

        Call it with the lock if the backend learns, as that must not be asked while it is being
        fed, and otherwise without.
        """
        backend, guard = self._serving(experiment), self._guards[experiment]
        held = self._lock if experiment in self._learners else None

        def choose(allowed: Bools) -> Floats:
            if backend is not None:
                with suppress(BackendError):
                    job = partial(answers.shares, backend, arms, allowed)
                    return self._call(guard, "weights", job, READ_SECONDS, held)
            return answers.shares(self._fallback, arms, allowed)

        return choose

    def points(self, experiment: int, arms: Arms, allowed: Bools) -> Points:
        return (
            self._ask(experiment, "points", partial(answers.points, arms=arms, allowed=allowed))
            or {}
        )

    def report(self, experiment: int) -> Report:
        return self._ask(experiment, "report", answers.report) or {}

    def verdict(self, experiment: int) -> str | None:
        learner = self._learners.get(experiment)
        return learner.saved.verdict.verdict if learner and learner.saved.verdict else None

    def verdict_summary(self, experiment: int) -> str | None:
        """Return the sentence of the verdict that stands or, before one, of what it needs."""
        learner = self._learners.get(experiment)
        if learner and learner.saved.verdict:
            return _summary(learner.saved.policy, learner.saved.verdict)
        return self._ask(experiment, "progress", answers.progress)

    def guard(self, experiment: int) -> Guard:
        return self._guards[experiment]

    def failing(self) -> list[int]:
        return [experiment for experiment, guard in self._guards.items() if guard.errors]

    def _serving(self, experiment: int) -> Backend | None:
        """Return the experiment's backend, unless that has fallen behind its events."""
        if (learner := self._learners.get(experiment)) is None:
            return self._catalog.profile(experiment).prototype
        has_all_arms = learner.arms == len(self._catalog.members[experiment])
        is_current = has_all_arms and "update" not in self._guards[experiment].errors
        return learner.backend if is_current else None

    def _ask(
        self, experiment: int, method: str, job: Callable[[Backend], _Result]
    ) -> _Result | None:
        """Return None if the backend has no such method of its own, or gives no answer."""
        backend = self._serving(experiment) if experiment in self._guards else None
        if backend is not None and getattr(type(backend), method) is not getattr(Backend, method):
            guard = self._guards[experiment]
            # A refusal is no fault of this method's, and as its error it would outlast the cause.
            if guard.refusal():
                return None
            with suppress(BackendError):
                return self._call(guard, method, partial(job, backend), READ_SECONDS, self._lock)
        return None

    def _write(self, experiment: int, task: str, job: Callable[[], Any], rows: int = 0) -> None:
        guard = self._guards[experiment]
        guard.wait_until_free(WRITE_SECONDS, self._lock)
        self._call(guard, task, job, WRITE_SECONDS + _SECONDS_A_ROW * rows, self._lock)

    def _call(
        self,
        guard: Guard,
        task: str,
        job: Callable[[], _Result],
        timeout: float,
        held: "threading.Lock | None",
    ) -> _Result:
        if self._isolate:
            return guard.call(task, job, timeout, held)
        try:
            return job()
        except Exception as error:
            error.add_note(f"Raised by {guard.subject}.")
            raise

    def _start_learner(self, experiment: int, saved: SavedLearner) -> None:
        name = self._catalog.experiment_names[experiment]
        profile = self._catalog.profile(experiment)
        if saved.state is None:
            saved.arms = len(profile.listed)
        self._learners[experiment] = Learner(partial(profile.backend_for, name), saved)
        self._behind.add(experiment)

    def _keep_arms(self, experiment: int, kept: Bools) -> list[Event]:
        """Replace a backend that fails at this, since its positions would name the wrong arms."""
        learner = self._learners[experiment]
        try:
            self._write(experiment, "update", partial(learner.keep_arms, kept), len(kept))
        except BackendError:
            return self.forget(experiment)
        learner.saved.state = None  # it is for arms that are gone
        return []

    def _new_arms(self, experiment: int) -> NewArms:
        members, known = self._catalog.members[experiment], self._learners[experiment].arms
        if known == len(members):
            return NewArms(known, [], [])
        names = [*islice(reversed(members), len(members) - known)][::-1]
        retired = self._catalog.arms["retired"][[members[name] for name in names]]
        return NewArms(known, names, retired.tolist())

    def _updates(
        self, rows: Rows, changes: Table, measures: Table
    ) -> Iterator[tuple[int, Callable[[], None], int]]:
        """Yield each experiment that learns, with the job that feeds it and its number of rows."""
        catalog = self._catalog
        learns = self._learns[catalog.experiments["profile"][rows.experiment]]
        order = np.flatnonzero(learns & (rows.trials > 0.0))
        order = order[np.argsort(rows.experiment[order], kind="stable")]
        unknown, owners = np.full(len(order), np.nan), rows.experiment[order]
        rewards = Rewards(
            catalog.arms["position"][rows.arm[order]].astype(np.int64),
            rows.trials[order],
            rows.total[order],
            unknown if rows.propensity is None else rows.propensity[order],
            unknown[:, None] if rows.point is None else rows.point[order],
        )
        changes_of = defaultdict(list)
        for change in changes:
            changes_of[int(rows.experiment[change["row"]])].append(change)
        for start, end in pairwise(np.flatnonzero(np.diff(owners, prepend=-1, append=-1)).tolist()):
            experiment, own = int(owners[start]), order[start:end]
            restarts = {
                int(own.searchsorted(change["row"])): Restart.after(
                    change,
                    int(catalog.arms["position"][change["arm"]]),
                    catalog.profile(experiment).settings.restart == "global",
                )
                for change in changes_of.get(experiment, ())
            }
            run, learner = Rewards._make(c[start:end] for c in rewards), self._learners[experiment]
            measured = measures[own] if len(measures) else measures
            job = partial(learner.learn, self._new_arms(experiment), run, measured, own, restarts)
            yield experiment, job, end - start

    def _close(self, experiment: int, task: str = "close") -> None:
        if backend := self._learners[experiment].backend:
            with suppress(BackendError):
                self._call(self._guards[experiment], task, backend.close, READ_SECONDS, None)

    def _dump(self, experiment: int) -> SavedLearner | None:
        """A backend that cannot save keeps what it saved last."""
        if (learner := self._learners.get(experiment)) is None:
            return None
        guard = self._guards[experiment]
        try:
            with self._lock:
                self._write(experiment, "save", partial(learner.save, guard.may_block))
        except BackendError:
            self._dirty.add(experiment)
        saved = msgspec.structs.replace(learner.saved)
        if learner.backend and not guard.may_block:
            learner.saved.state = None  # our own backends do not need the spare copy
        return saved

    def _load(self, experiment: int, saved: Any) -> None:
        self._restored.pop(experiment, None)
        if saved is not None:
            self._restored[experiment] = msgspec.convert(saved, SavedLearner)


def _announce(experiment: str, saved: SavedLearner, verdict: Verdict) -> Event:
    saved.verdicts += 1  # which keeps the events' ids apart
    saved.verdict = None if verdict.withdrawn else verdict
    identity = experiment, saved.policy, saved.verdicts, verdict.verdict, verdict.samples
    return (VerdictWithdrawn if verdict.withdrawn else VerdictReached)(
        id=event_id("verdict", *identity),
        experiment=experiment,
        policy=saved.policy,
        verdict=verdict.verdict,
        samples=verdict.samples,
        summary=f"{experiment}: {_summary(saved.policy, verdict)}",
    )


def _summary(policy: str, verdict: Verdict) -> str:
    if verdict.summary:
        return verdict.summary
    return plain_verdict(policy, verdict.verdict, verdict.samples, verdict.withdrawn)


def _withdraw(experiment: str, saved: SavedLearner) -> list[Event]:
    """Take back the verdict of a backend that is replaced."""
    if saved.verdict is None:
        return []
    summary = (
        f"the verdict {saved.verdict.verdict} is withdrawn, because {saved.policy} starts afresh."
    )
    return [_announce(experiment, saved, saved.verdict._replace(withdrawn=True, summary=summary))]
