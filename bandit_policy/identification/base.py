"""What the identification backends share: arms that come and go, verdicts, and saved state."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from bandit_policy import registry
from bandit_policy.backend import MEASURE, Arms, Backend, Restart, Rewards, Scale, Verdict
from bandit_policy.identification import attempt
from bandit_policy.identification.tables import ABOVE, ARM_SAMPLES, ATTEMPT, BELOW, OPEN, PROGRESS
from bandit_policy.identification.wording import Wording
from detector.compiled import Bools, Floats, Record, Table, grown

_WORDS = {BELOW: "below", ABOVE: "above"}
_CLAIMS = {BELOW: "an arm misses the service level", ABOVE: "every arm meets the service level"}
_NO_MEASURES = np.zeros(0, MEASURE)


class IdentificationBackend(Backend):
    """Samples by its own rule until there is a verdict, and then earns by kl-UCB."""

    def __init__(self, **question: float) -> None:
        self._question: Table = np.zeros(1, ATTEMPT)
        for field, value in question.items():
            self._question[field] = value
        self._table: Table = np.zeros(0, ARM_SAMPLES)
        self._names: list[str] = []
        self._verdict: str | None = None
        self.summary = ""  # of the latest verdict
        self._attempts = 1
        # Arms came or went since the last event. The next one draws the consequences, as only
        # `update` can announce them, and an arm may be retired in the moment after it was added.
        self._unsettled = False
        self._earning = registry.create(registry.DEFAULT, {}, seed=None)

    @property
    def attempt(self) -> Record:
        return self._question[0]

    @property
    def arms(self) -> Table:
        return self._table[: len(self._names)]

    @property
    def verdict(self) -> str | None:
        """The verdict that stands, unless an arm that it does not cover has appeared."""
        return None if self._unsettled and self._outgrown() else self._verdict

    def use_scale(self, scale: Scale) -> None:
        super().use_scale(scale)
        self.attempt["unbounded"], self.attempt["zero"] = not scale.bounded, scale.to_reward(0.0)

    @abstractmethod
    def shares(self, arms: Table) -> Floats:
        """Divide the next pulls among these rows of `arms`, while there is no verdict."""

    def weights(self, arms: Arms, eligible: Bools) -> Floats:
        if self.verdict is not None:
            return self._earning.weights(arms, eligible)
        weights, candidates = np.zeros(len(eligible)), self.arms.compress(eligible)
        candidates["retired"] = False  # the caller decides who is eligible
        weights[eligible] = self.shares(candidates)
        return weights

    def add_arm(self, name: str) -> None:
        self._names.append(name)
        self._table = grown(self._table, len(self._names))
        self._unsettled = True

    def keep_arms(self, kept: Bools) -> None:
        self._table = self._table[: len(kept)][kept]
        self._names = list(compress(self._names, kept))
        self._unsettled = True

    def set_retired(self, arm: int, retired: bool) -> None:
        self._table["retired"][arm] = retired
        self._unsettled = True

    def update(self, rewards: Rewards) -> Sequence[Verdict]:
        return self.update_continuous(rewards, _NO_MEASURES)

    def update_continuous(self, rewards: Rewards, measures: Table) -> Sequence[Verdict]:
        verdicts = self._settle() if self._unsettled else []
        row, columns = 0, rewards[:4]
        while row < len(rewards.arm):
            row, turned = attempt.observe(self.attempt, self.arms, *columns, measures, row)
            if turned:
                verdicts += (
                    self._announce()
                    if self._verdict is None
                    else self._reopen("later rewards contradict it")
                )
        return verdicts

    def restart(self, change: Restart) -> Sequence[Verdict]:
        since = change.arm, change.trials, change.total, change.everywhere
        material = attempt.note_change(self.attempt, self.arms, *since)
        return (
            self._reopen(f"the mean of {self._names[change.arm]} has changed") if material else ()
        )

    def _settle(self) -> list[Verdict]:
        arms, verdicts = self.arms, []
        newcomers = self._newcomers()
        joined = f"it does not cover {self._names[newcomers.argmax()]}" if newcomers.any() else ""
        if newcomers.any() and self._starts_again_for_newcomers():
            verdicts = self._reopen(joined)
        elif self._verdict is not None and (
            self._outgrown() or attempt.unsupported(self.attempt, arms)
        ):
            reason = joined if self._outgrown() else "an arm that it rested on is out of service"
            verdicts = self._reopen(reason, fresh=False)  # no mean has moved, so the samples hold
        for field in ("trials", "total", "early_trials", "early_total"):
            arms[field][newcomers] = 0.0  # no change was heeded while the arm was retired
        arms["known"] = ~arms["retired"]
        self._unsettled = False
        return verdicts

    def _starts_again_for_newcomers(self) -> bool:
        return False

    def _newcomers(self) -> Bools:
        return np.asarray(~self.arms["known"] & ~self.arms["retired"])

    def _outgrown(self) -> bool:
        """An arm that is below the threshold stays so whoever joins. Other verdicts do not."""
        return self.attempt["answer"] not in (OPEN, BELOW) and bool(self._newcomers().any())

    def _announce(self) -> list[Verdict]:
        self._verdict = _WORDS.get(int(self.attempt["answer"])) or self._name(self.leader)
        summary = self.summary = self._wording().verdict()
        return [Verdict(str(self._verdict), int(self.attempt["samples"]), summary=summary)]

    def _reopen(self, reason: str, *, fresh: bool = True) -> list[Verdict]:
        verdict, samples = self._verdict, int(self.attempt["samples"])
        claim = _CLAIMS.get(int(self.attempt["answer"]), f"{verdict} is the best arm")
        summary = f"the verdict that {claim} is withdrawn, because {reason}. The test goes on."
        attempt.reopen(self.attempt, self.arms, fresh)
        self._verdict = None
        self._attempts += fresh
        return [] if verdict is None else [Verdict(verdict, samples, True, summary)]

    def progress(self) -> str | None:
        return self._wording().undecided() if self.verdict is None else None

    def _wording(self) -> Wording:
        return Wording(self.attempt, self.arms, self._names, self.scale)

    @property
    def leader(self) -> int | None:
        position = attempt.leader(self.attempt, self.arms)
        return None if position < 0 else position

    def _name(self, arm: int | None) -> str | None:
        return None if arm is None else self._names[arm]

    def report(self) -> Mapping[str, float | str | None]:
        return {"attempt": self._attempts, "samples": float(self.attempt["samples"])}

    def save(self) -> dict[str, Any]:
        return {
            "progress": {field: self.attempt[field].item() for field, _ in PROGRESS},
            "arms": {field: self.arms[field].copy() for field in ARM_SAMPLES.names or ()},
            "verdict": self._verdict,
            "attempts": self._attempts,
            "unsettled": self._unsettled,
        }

    def load(self, state: Mapping[str, Any]) -> None:
        for field, value in state["progress"].items():
            self._question[field] = value
        for field, column in state["arms"].items():
            self.arms[field] = column
        self._verdict, self._attempts = state["verdict"], state["attempts"]
        self._unsettled = state["unsettled"]
