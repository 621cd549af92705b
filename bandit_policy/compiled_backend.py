"""Backends whose logic is compiled, so that the simulator can run it without Python.

Such a backend is a *rule*: a named tuple of options and arrays, whose methods are kernels. numba
picks the method by the tuple's class, so one loop serves every rule.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import FunctionType
from typing import Any, ClassVar, Protocol

import numpy as np
from numba import types
from numba.extending import overload_method

from bandit_policy.backend import Arms, Backend, Rewards, Verdict
from detector.compiled import Bools, Floats, Ints, Record, Table, grown, inline
from detector.schema import copy_fields


class Rule(Protocol):
    """One that keeps more than the ledger does also has `learn`, as `_learn_rows` calls it."""

    def weigh(self, rows: Table, experiment: Record, eligible: Bools, weights: Floats) -> None:
        """Write every arm's probability into `weights`."""


def compile_methods(*names: str) -> None:
    """Let kernels call the methods of these names on named tuples that define them as kernels.

    On one that lacks the method, the call does nothing.
    """

    options = {"forceinline": True, "_nrt": False}  # as for `inline`

    def register(name: str) -> None:
        def resolve(owner: Any, *arguments: Any) -> Any:
            method = getattr(owner.instance_class, name, _nothing)

            def call(owner: Any, *arguments: Any) -> Any:
                return method(owner, *arguments)

            return call

        overload_method(types.BaseNamedTuple, name, jit_options=options)(resolve)

    for name in names:
        register(name)


@inline
def _nothing(*arguments: Any) -> None:
    pass


compile_methods("weigh", "learn")


def compiled_for(rule: Rule, loop: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a loop that calls a rule's methods, under a name that changes with their source."""
    return _compiled_as(f"{loop.__qualname__}_{type(rule).weigh.__qualname__}", loop)


@cache
def _compiled_as(name: str, loop: Callable[..., Any]) -> Callable[..., Any]:
    copy = FunctionType(loop.__code__, loop.__globals__)
    copy.__qualname__ = name
    return inline(copy)


class CompiledBackend(Backend):
    """Serves a rule. All that the rule learns lies in its arrays, which start as zeros."""

    # The rule's arrays that have a row for each arm. They may have rows to spare.
    per_arm: ClassVar[tuple[str, ...]] = ()

    def __init__(self, rule: Rule) -> None:
        self.rule: Any = rule
        self._arms = 0

    def weights(self, arms: Arms, eligible: Bools) -> Floats:
        weights = np.empty(len(eligible))
        self.rule.weigh(arms.rows, arms.experiment, eligible, weights)
        return weights

    def add_arm(self, name: str) -> None:
        self._arms += 1
        larger = {field: grown(getattr(self.rule, field), self._arms) for field in self.per_arm}
        if larger:
            self.rule = self.rule._replace(**larger)

    def keep_arms(self, kept: Bools) -> None:
        self._arms = int(kept.sum())
        for field in self.per_arm:
            rows = getattr(self.rule, field)
            rows[: self._arms] = rows[: len(kept)][kept]
            rows[self._arms :] = 0

    def update(self, rewards: Rewards) -> Sequence[Verdict]:
        return self._teach(self.rule, rewards)

    def _teach(self, rule: Rule, rewards: Rewards) -> Sequence[Verdict]:
        compiled_for(rule, _learn_rows)(rule, self._arms, *rewards[:4])
        return ()

    def save(self) -> dict[str, Any]:
        return {field: array.copy() for field, array in self._arrays().items()}

    def load(self, state: Mapping[str, Any]) -> None:
        arrays = self._arrays()
        if any(np.shape(state.get(field, ())) != array.shape for field, array in arrays.items()):
            raise ValueError("the saved state does not fit the policy's options")
        for field, array in arrays.items():
            copy_fields(array, state[field])

    def _arrays(self) -> dict[str, Table]:
        return {
            field: value[: self._arms] if field in self.per_arm else value
            for field, value in self.rule._asdict().items()
            if isinstance(value, np.ndarray)
        }


def _learn_rows(
    rule: Any, arms: int, arm: Ints, trials: Floats, total: Floats, propensity: Floats
) -> None:
    for row in range(len(arm)):
        rule.learn(arms, arm[row], trials[row], total[row], propensity[row])
