"""SmoothCruiser and PlaTγPOOS as backends: they plan on a model whose rewards are live means.

When weights are asked for, a new plan is started if there was a change, if an arm's trials have
doubled, or if its mean has moved by 2% of a reward's standard deviation; at most one a second.
After a failure the last good weights stay, and the next try waits 2, 4, ... 60 seconds.
"""

import logging
import math
import os
import random
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from bandit_policy.backend import Arms, Backend, Restart, Verdict
from bandit_policy.planning.errors import require
from bandit_policy.planning.live.background import Background
from bandit_policy.planning.live.job import Job, Reply
from bandit_policy.planning.planners.oracle import Oracle, Plan
from bandit_policy.planning.planners.platypoos import platypoos
from bandit_policy.planning.planners.sequences import SequenceTree
from bandit_policy.planning.planners.smoothcruiser import smoothcruiser
from bandit_policy.planning.planners.soft import check_temperature
from bandit_policy.planning.simulators.loading import load_simulator
from bandit_policy.planning.simulators.model import Model
from detector.compiled import Bools, Floats, Ints

_log = logging.getLogger(__name__)

_PAUSE_SECONDS = 1.0  # between one plan and the next; it doubles with each failure in a row
_LONGEST_PAUSE_SECONDS = 60.0
_MOVED = 0.02  # standard deviations of one reward: 0.01 at a mean of 0.5
_COMPILED_CALLS, _PYTHON_CALLS = 1_000_000, 100_000


class _Source:
    """A model as it was when first read, which all experiments that name it share."""

    def __init__(self, model: str | dict[str, Any]) -> None:
        self.model = model
        self.simulator = load_simulator(model) if isinstance(model, str) else Model(model)
        by_name = isinstance(model, str) and not isinstance(self.simulator, Model)
        self.background = Background(str(model) if by_name else self.simulator)

    def __reduce__(self) -> tuple[Any, ...]:
        return _source, (self.model,)


_sources: WeakValueDictionary[tuple[str, str], _Source] = WeakValueDictionary()


def _source(model: str | dict[str, Any]) -> _Source:
    key = os.getcwd(), repr(model)  # noqa: PTH109
    return _sources.get(key) or _sources.setdefault(key, _Source(model))


class _Planned(Backend):
    """Weights follow the last good plan's values of the first moves."""

    def __init__(
        self,
        planner: Callable[..., Plan],
        temperature: float,
        model: str | dict[str, Any],
        budget: int | None,
        explore: float,
        time_limit_seconds: float,
        background: bool,
        seed: int | None,
    ) -> None:
        require(0 < explore <= 1, f"`explore` must be above 0 and at most 1, not {explore}")
        require(0 < time_limit_seconds <= 3600, "`time_limit_seconds` must be above 0, to an hour")
        self._source = _source(model)
        self._simulator = simulator = self._source.simulator
        if budget is None:
            budget = _COMPILED_CALLS if isinstance(simulator, Model) else _PYTHON_CALLS
        seed = random.Random(seed).getrandbits(62)
        self._job = Job(planner, {}, budget, seed, time_limit_seconds)
        self._temperature = temperature
        self._explore = explore
        self._in_background = background
        self._arms = list(dict.fromkeys([*simulator.start_arms, *simulator.arms]))
        self._actions = [str(action) for action in simulator.start_actions]
        self._sign = float(simulator.signs(np.zeros(1, np.int64))[0])

        self._plan: Reply | None = None
        self._basis: Floats | None = None  # the trials and means of the last attempt, if it holds
        self._pending: Future[Reply] | None = None
        self._plans = self._failures = self._failures_in_a_row = 0
        self._error: str | None = None
        self._not_before = -math.inf

    def own_arms(self) -> Sequence[str]:
        return self._arms

    def restart(self, change: Restart) -> Sequence[Verdict]:
        self._basis = None
        return ()

    def weights(self, arms: Arms, eligible: Bools) -> Floats:
        position = {name: place for place, name in enumerate(arms.names)}
        self._collect()
        self._plan_if_due(arms, np.array([position.get(arm, -1) for arm in self._arms]))
        even: Floats = eligible / eligible.sum()
        owners = np.array([position.get(arm, -1) for arm in self._simulator.start_arms])
        offered = (owners >= 0) & eligible[owners]
        if self._plan is None or not offered.any():
            return even
        values = self._sign * np.array([*self._plan["values"].values()])[offered]
        shares = np.exp((values - values.max()) / max(self._temperature, 1e-100))
        planned = np.bincount(owners[offered], shares / shares.sum(), len(eligible))
        return (1 - self._explore) * planned + self._explore * even

    def _plan_if_due(self, arms: Arms, positions: Ints) -> None:
        if self._pending or (self._in_background and time.monotonic() < self._not_before):
            return
        rows = arms.rows[positions]
        trials, total = rows["trials"] * (positions >= 0), rows["total"] * (positions >= 0)
        means = (total + 0.5) / (trials + 1)
        if self._basis is not None:
            then, planned = self._basis
            moved = np.abs(means - planned) > _MOVED * np.sqrt(planned * (1 - planned))
            if not (moved | (trials > 2 * then)).any():
                return
        self._basis = np.array([trials, means])
        by_arm = dict(zip(self._arms, means.tolist(), strict=True))
        job = self._job._replace(means=by_arm, seed=self._job.seed + self._plans)
        if self._in_background:
            self._pending = self._source.background.submit(self, job)
        else:
            self._adopt(job.run(self._simulator))

    def _collect(self) -> None:
        if self._pending and self._pending.done():
            reply, self._pending = self._pending.result(), None
            self._adopt(reply)

    def _adopt(self, reply: Reply) -> None:
        if "error" not in reply and list(reply["values"]) != self._actions:
            reply = {"error": "the simulator's first moves are not those that it started with"}
        if "error" in reply:
            if not self._failures_in_a_row:
                _log.warning("no new plan, so the weights stay as they are: %r", reply["error"])
            self._failures += 1
            self._failures_in_a_row += 1
            self._basis = None if self._in_background else self._basis
        else:
            self._plan, self._plans, self._failures_in_a_row = reply, self._plans + 1, 0
        self._error = reply.get("error")
        pause = _PAUSE_SECONDS * 2 ** min(self._failures_in_a_row, 10)
        self._not_before = time.monotonic() + min(pause, _LONGEST_PAUSE_SECONDS)

    def report(self) -> Mapping[str, float | str | None]:
        self._collect()
        values = self._plan["values"] if self._plan else {}
        return {
            "action": max(values, key=lambda action: self._sign * values[action], default=None),
            "plan_value": self._plan["value"] if self._plan else None,
            "plans": self._plans,
            "plan_failures": self._failures,
            "plan_failing": float(self._error is not None),
            "plan_error": self._error,
        }

    def save(self) -> dict[str, Any]:
        # Action names are users' text, so they go in a list rather than in the state's keys.
        values = [*map(list, self._plan["values"].items())] if self._plan else []
        value = self._plan["value"] if self._plan else None
        return {"value": value, "values": values, "tallies": [self._plans, self._failures]}

    def load(self, state: Mapping[str, Any]) -> None:
        """The saved plan serves until a new one is made, which is asked for at once."""
        self._plans, self._failures = state["tallies"]
        if list(values := dict(state["values"])) == self._actions:
            self._plan = {"value": state["value"], "values": values}

    def close(self) -> None:
        if self._pending:
            self._pending.cancel()
        self._pending = None
        self._source.background.release(self)


class SmoothCruiserBackend(_Planned):
    """Traffic follows the softmax of the first moves' values.

    :param model: A model file's path or content, or `module:function`.
    :param temperature: Of the entropy bonus, and so of the softmax.
    :param budget: Simulator calls for each plan.
    :param explore: The share of traffic that is spread evenly, so that every arm is watched.
    :param background: If false, `weights` itself plans, repeatably and with no time limit.
    """

    def __init__(
        self,
        model: str | dict[str, Any],
        temperature: float = 0.01,
        budget: int | None = None,
        explore: float = 0.06,
        time_limit_seconds: float = 10.0,
        background: bool = True,
        seed: int | None = None,
    ) -> None:
        check_temperature(temperature)
        planner = partial(smoothcruiser, temperature=temperature)
        super().__init__(
            planner, temperature, model, budget, explore, time_limit_seconds, background, seed
        )
        Oracle(self._simulator, self._job.budget, seed=0)  # refuses a bad budget now


class PlaTyPOOSBackend(_Planned):
    """Traffic goes to the best first move. The options are as for `SmoothCruiserBackend`."""

    def __init__(
        self,
        model: str | dict[str, Any],
        budget: int | None = None,
        explore: float = 0.06,
        time_limit_seconds: float = 10.0,
        background: bool = True,
        seed: int | None = None,
    ) -> None:
        super().__init__(
            platypoos, 0.0, model, budget, explore, time_limit_seconds, background, seed
        )
        SequenceTree(self._simulator, self._job.budget, seed=0)  # refuses random moves now
