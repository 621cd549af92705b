"""Feeds the backends that learn, one experiment at a time, and turns their verdicts into events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from bandit_policy.backend import Backend, Restart, Rewards, Verdict
from detector.compiled import Ints, Record, Table
from streams.engine.admission import Rows
from streams.engine.roster import Roster
from streams.events import Event, VerdictReached, VerdictWithdrawn, event_id


@dataclass(slots=True)
class Learner:
    backend: Backend
    arms: int = 0  # how many of the experiment's arms the backend has been given
    newcomers: list[str] = field(default_factory=list)  # arms to be given next, the newest first
    verdict: Verdict | None = None  # the one that stands
    verdicts: int = 0  # events so far, which keeps their ids apart


class Steering:
    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._learns = np.array([p.prototype.learns for p in roster.profiles.all])
        self.learners: dict[int, Learner] = {}
        self.touched: set[int] = set()  # since the last checkpoint

    def learner(self, experiment: int, arms: int | None = None) -> Learner | None:
        """Return the experiment's own backend, if it has one, knowing the first `arms` arms."""
        profile = self._roster.profile(experiment)
        if not profile.prototype.learns:
            return None
        if experiment not in self.learners:
            backend = profile.backend_for(self._roster.experiments[experiment])
            self.learners[experiment] = Learner(backend)
        learner, members = self.learners[experiment], self._roster.members[experiment]
        wanted = len(members) if arms is None else arms
        while learner.arms < wanted:
            if not learner.newcomers:
                learner.newcomers = list(islice(reversed(members), len(members) - learner.arms))
            name = learner.newcomers.pop()
            learner.backend.add_arm(name)
            if self._roster.arm_rows["retired"][members[name]]:
                learner.backend.set_retired(learner.arms, True)
            learner.arms += 1
        return learner

    def apply_settings(self, experiment: int) -> None:
        """Tell a restored backend of the arms that today's settings add, retire or bring back."""
        if learner := self.learner(experiment):
            retired = self._roster.arm_rows["retired"][self._roster.slots(experiment)]
            for position, is_retired in enumerate(retired.tolist()):
                learner.backend.set_retired(position, is_retired)

    def backend(self, experiment: int) -> Backend:
        learner = self.learner(experiment)
        return learner.backend if learner else self._roster.profile(experiment).prototype

    def feed(self, rows: Rows, changes: Table) -> Iterator[tuple[int, Event]]:
        """Yield each verdict with the last row of the run that led to it."""
        if not self._learns.any():
            return
        owners = self._roster.arm_rows["experiment"][rows.arm]
        order = np.flatnonzero(self._learns[self._roster.experiment_rows["profile"][owners]])
        if not len(order):
            return
        order = order[np.argsort(owners[order], kind="stable")]
        rewards = self._rewards(rows, order)
        change_at = {change["row"]: change for change in changes}
        starts = np.flatnonzero(self._run_starts(rows, order, changes)).tolist()
        highest = np.maximum.reduceat(rewards.arm, starts).tolist()
        for start, stop, top in zip(starts, [*starts[1:], len(order)], highest, strict=True):
            row = int(order[stop - 1])
            experiment = int(owners[row])
            profile = self._roster.profile(experiment)
            try:
                learner = self.learner(experiment, max(top + 1, len(profile.listed)))
                assert learner is not None
                verdicts = [*learner.backend.update(Rewards._make(c[start:stop] for c in rewards))]
                if row in change_at:
                    verdicts += learner.backend.restart(self._restart(experiment, change_at[row]))
            except Exception as error:
                name = self._roster.experiments[experiment]
                error.add_note(
                    f"Raised by the policy {profile.settings.policy!r} of {name!r}. To get past "
                    "the event, mend the policy or give that experiment another."
                )
                raise
            self.touched.add(experiment)
            for event in self._announce(experiment, learner, verdicts):
                yield row, event

    def _rewards(self, rows: Rows, order: Ints) -> Rewards:
        unknown = np.full(len(order), np.nan)
        return Rewards(
            self._roster.arm_rows["position"][rows.arm[order]].astype(np.int64),
            rows.trials[order],
            rows.total[order],
            unknown if rows.propensity is None else rows.propensity[order],
            unknown[:, None] if rows.point is None else rows.point[order],
        )

    def _run_starts(self, rows: Rows, order: Ints, changes: Table) -> Table:
        """A run starts with another experiment, after a change, and at an arm's first event."""
        arms = rows.arm[order]
        table = self._roster.arm_rows
        starts: Table = np.diff(table["experiment"][arms], prepend=-1) != 0
        starts[1:] |= np.isin(order[:-1], changes["row"])
        unheard = np.flatnonzero(np.isnan(table["heard_at"][arms]))
        starts[unheard[np.unique(arms[unheard], return_index=True)[1]]] = True
        return starts

    def _restart(self, experiment: int, change: Record) -> Restart:
        position = int(self._roster.arm_rows["position"][change["arm"]])
        everywhere = self._roster.profile(experiment).settings.restart == "global"
        return Restart.after(change, position, everywhere)

    def _announce(
        self, experiment: int, learner: Learner, verdicts: Sequence[Verdict]
    ) -> Iterator[Event]:
        name = self._roster.experiments[experiment]
        policy = self._roster.profile(experiment).settings.policy
        for verdict in verdicts:
            learner.verdicts += 1
            learner.verdict = None if verdict.withdrawn else verdict
            yield verdict_event(name, policy, learner.verdicts, verdict)

    def remove_arms(self, experiment: int, arms: Sequence[int]) -> None:
        """Tell the backend of arms that are about to be closed."""
        if not (learner := self.learner(experiment)):
            return
        self.touched.add(experiment)
        learner.arms -= len(arms)
        if not learner.arms:
            self.learners.pop(experiment).backend.close()
            return
        learner.backend.keep_arms(~np.isin(self._roster.slots(experiment), arms))

    def close(self) -> None:
        for learner in self.learners.values():
            learner.backend.close()


def verdict_event(experiment: str, policy: str, number: int, verdict: Verdict) -> Event:
    return (VerdictWithdrawn if verdict.withdrawn else VerdictReached)(
        id=event_id("verdict", experiment, policy, number, verdict.verdict, int(verdict.samples)),
        experiment=experiment,
        policy=policy,
        verdict=verdict.verdict,
        samples=int(verdict.samples),
    )
