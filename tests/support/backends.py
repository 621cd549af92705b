"""One experiment, driven as the engine drives it."""

import json

import numpy as np

from bandit_policy import registry
from bandit_policy.backend import Restart, Rewards
from bandit_policy.ledger import Ledger


class Experiment:
    def __init__(self, policy, options=None, arms=(), seed=1):
        self.backend = registry.create(policy, options or {}, seed=seed)
        self.ledger = Ledger.single()
        self.names, self.slots, self.verdicts = [], [], []
        for name in self.backend.own_arms() or arms:
            self.add(name)

    def add(self, name):
        self.slots.append(max(self.slots, default=-1) + 1)
        self.names.append(name)
        self.ledger.open_arm(self.slots[-1], 0)
        self.backend.add_arm(name)

    def remove(self, position):
        del self.names[position]
        self.ledger.close_arm(self.slots.pop(position))
        self.backend.keep_arms(np.arange(len(self.names) + 1) != position)

    def view(self):
        return self.ledger.view(0, np.array(self.slots), self.names)

    def weights(self, eligible=None):
        eligible = [True] * len(self.names) if eligible is None else eligible
        return self.backend.weights(self.view(), np.array(eligible))

    def feed(self, arm, total, trials=1.0, propensity=None):
        """Take rewards, by default of arms that were drawn evenly. Return the changes."""
        arm, total = np.array(arm), np.array(total, float)
        trials = np.full(len(arm), trials, float)
        propensity = np.full(len(arm), propensity or 1 / len(self.names))
        unknown = np.full(len(arm), np.nan)
        changes = self.ledger.observe(np.array(self.slots)[arm], trials, total, unknown)
        columns, start = (arm, trials, total, propensity, np.empty((len(arm), 0))), 0
        for change in [*changes, None] if self.backend.learns else ():
            end = len(arm) if change is None else change["row"] + 1
            if start < end:
                self.verdicts += self.backend.update(Rewards(*(c[start:end] for c in columns)))
            if change is not None:
                self.verdicts += self.backend.restart(Restart.after(change, arm[end - 1], False))
            start = end
        return changes


def stored(state):
    """Return a copy of a saved state, as it comes back from a store."""
    if isinstance(state, np.ndarray):
        assert not state.dtype.hasobject
        return state.copy()
    if isinstance(state, dict):
        assert all(isinstance(key, str) for key in state)
        return {key: stored(value) for key, value in state.items()}
    if isinstance(state, list | tuple):
        return [stored(value) for value in state]
    return json.loads(json.dumps(state))
