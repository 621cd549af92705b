"""Thompson sampling on rewards that fade with every round. Raj and Kalyani, 2017."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from bandit_policy.backend import Arms, Rewards, Verdict
from bandit_policy.compiled_backend import CompiledBackend
from bandit_policy.regret.index import spread
from bandit_policy.regret.options import LOOKAHEAD, Lookahead
from detector.compiled import Bools, Floats, Ints, Record, Table, inline, kernel

_MAX_DRAWS = 20


class ThompsonRule(NamedTuple):
    discount: float
    draws: int
    random: np.random.Generator
    # An arm's rewards are faded only when it is touched, so that a row costs O(1).
    successes: Floats
    failures: Floats
    faded_at: Floats
    rounds: Floats  # one number
    seed: Ints  # one number

    @kernel
    def weigh(self, rows: Table, experiment: Record, eligible: Bools, weights: Floats) -> None:
        weights[:] = 0.0
        for _ in range(self.draws):
            winner, highest = 0, -1.0
            for arm in range(len(weights)):
                if eligible[arm]:
                    fade = self.discount ** (self.rounds[0] - self.faded_at[arm])
                    successes, failures = fade * self.successes[arm], fade * self.failures[arm]
                    drawn = self.random.beta(1.0 + successes, 1.0 + failures)
                    if drawn > highest:
                        winner, highest = arm, drawn
            weights[winner] += 1.0
        spread(0.0, eligible, weights)

    @inline
    def learn(self, arms: int, arm: int, trials: float, total: float, propensity: float) -> None:
        self.rounds[0] += trials
        fade = self.discount ** (self.rounds[0] - self.faded_at[arm])
        self.faded_at[arm] = self.rounds[0]
        # The trials of a row fade each other too.
        left = (1.0 - self.discount**trials) / (1.0 - self.discount) / trials
        self.successes[arm] = fade * self.successes[arm] + left * total
        self.failures[arm] = fade * self.failures[arm] + left * (trials - total)


class DiscountedThompsonBackend(CompiledBackend):
    per_arm = ("successes", "failures", "faded_at")
    rule: ThompsonRule

    def __init__(
        self,
        discount: Annotated[float, Meta(gt=0, lt=1)] = 0.999,
        lookahead: Lookahead = LOOKAHEAD,
        seed: Annotated[int, Meta(ge=0)] | None = None,
    ) -> None:
        draws, random = min(lookahead, _MAX_DRAWS), np.random.default_rng(seed)
        learned = np.zeros(1), np.zeros(1), np.zeros(1), np.zeros(1)
        super().__init__(
            ThompsonRule(discount, draws, random, *learned, random.integers(2**62, size=1))
        )

    def update(self, rewards: Rewards) -> Sequence[Verdict]:
        # Handing a generator to a kernel costs more than a short run does, and learning needs none.
        return self._teach(self.rule._replace(random=None), rewards)  # type: ignore[arg-type]

    def weights(self, arms: Arms, eligible: Bools) -> Floats:
        rounds = int(self.rule.rounds[0])
        if not rounds:
            return eligible / float(eligible.sum())
        # The draws follow from the state alone, so that asking changes nothing.
        self.rule.random.bit_generator.state = np.random.PCG64([self.rule.seed[0], rounds]).state
        return super().weights(arms, eligible)
