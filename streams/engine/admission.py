"""From a decoded batch to rows that the kernels can trust: scaled, in range, each with its slot."""

import math
from collections.abc import Callable

import numpy as np

from detector.compiled import Floats, Ints, Table, grown, kernel
from streams.batch import Batch, Reason, Reject, Rows
from streams.experiments.catalog import Catalog

_RULES = np.dtype(
    [
        ("low", "f8"),
        ("high", "f8"),
        ("lower_is_better", "?"),
        ("continuous", "?"),
        ("needs_propensity", "?"),
    ],
    align=True,
)

# In place of a slot, a row or a name holds one of these.
_UNKNOWN, _OUT_OF_RANGE, _RATE, _NO_PROPENSITY, _ARMS_FULL, _EXPERIMENTS_FULL = range(-1, -7, -1)
_REFUSALS = {
    _OUT_OF_RANGE: (
        Reason.OUT_OF_RANGE,
        "the reward {reward:g} is outside [0, {trials:.0f}]; for other units, give the range",
    ),
    _RATE: (
        Reason.RATE_WITH_TRIALS,
        "the reward {reward:g} over {trials:.0f} trials looks like a rate; send the sum over the "
        "trials, or give a range if rewards are continuous",
    ),
    _NO_PROPENSITY: (
        Reason.MISSING_PROPENSITY,
        "the policy of {experiment!r} needs the propensity of the decision in each event",
    ),
    _ARMS_FULL: (
        Reason.TOO_MANY_ARMS,
        "no room for arm {arm!r} of {experiment!r} under limits.arms_per_experiment and "
        "limits.arms; does the arm field hold ids of users or requests?",
    ),
    _EXPERIMENTS_FULL: (
        Reason.TOO_MANY_EXPERIMENTS,
        "no room for experiment {experiment!r} under limits.experiments",
    ),
}


class Admission:
    def __init__(self, catalog: Catalog, admit: Callable[[str, str], int | Reason]) -> None:
        """`admit` returns the slot of an experiment's arm, or why it cannot have one."""
        self._catalog, self._admit = catalog, admit
        self._rules = np.array(
            [
                (*p.scale, p.settings.range is not None, p.prototype.needs_propensity)
                for p in catalog.profiles.all
            ],
            _RULES,
        )
        self.forget_names()

    def forget_names(self) -> None:
        """Look every name up again: the decoder has a new list, or slots were freed."""
        self._names: list[tuple[str, str]] | None = None
        self._known = 0
        self._keys: Ints = np.zeros((0, 3), np.int64)  # by key: slot, profile, experiment

    def admit(self, batch: Batch) -> tuple[Rows, list[Reject], int]:
        """Return the accepted rows, the rejected ones, and how many rewards were clipped."""
        self._learn_names(batch.names)
        propensity = batch.propensity if batch.propensity is not None else np.empty(0)
        arm, owner, total, clipped, unsettled = _screen(
            batch.key, batch.trials, batch.reward, propensity, self._keys, self._rules
        )
        rows = Rows(arm, owner, batch.trials, total, batch.time, batch.propensity, batch.point)
        if not unsettled:
            return rows, [], clipped
        new = np.flatnonzero(arm == _UNKNOWN)
        self._open(batch.names, batch.key[new])
        arm[new], _, owner[new] = self._keys[batch.key[new]].T
        kept = arm >= 0
        rejects = _rejects(batch, np.flatnonzero(~kept), arm)
        return Rows._make(c if c is None else c[kept] for c in rows), rejects, clipped

    def _learn_names(self, names: list[tuple[str, str]]) -> None:
        if names is not self._names:
            self.forget_names()
            self._names = names
        # A decoder that reads ahead in another thread may be appending.
        if fresh := names[self._known :]:
            profile, start = self._catalog.profiles.of, self._known
            self._known += len(fresh)
            self._keys = grown(self._keys, self._known)
            self._keys[start : self._known, 0] = _UNKNOWN
            self._keys[start : self._known, 1] = [profile(name).number for name, _ in fresh]

    def _open(self, names: list[tuple[str, str]], keys: Ints) -> None:
        """Give out slots in order of appearance, which no cut into batches alters."""
        distinct, first = np.unique(keys, return_index=True)
        for key in distinct[np.argsort(first)].tolist():
            slot = self._admit(*names[key])
            if isinstance(slot, Reason):
                slot = _ARMS_FULL if slot is Reason.TOO_MANY_ARMS else _EXPERIMENTS_FULL
            else:
                self._keys[key, 2] = self._catalog.arms["experiment"][slot]
            self._keys[key, 0] = slot


def _rejects(batch: Batch, rows: Ints, codes: Ints) -> list[Reject]:
    columns = batch.origin, codes, batch.key, batch.trials, batch.reward
    rejects = []
    for origin, code, key, trials, reward in zip(*(c[rows].tolist() for c in columns), strict=True):
        reason, text = _REFUSALS[code]
        experiment, arm = batch.names[key]
        detail = text.format(experiment=experiment, arm=arm, trials=trials, reward=reward)
        rejects.append(Reject(origin, reason, detail))
    return rejects


@kernel
def _screen(
    key: Ints, trials: Floats, reward: Floats, propensity: Floats, keys: Ints, rules: Table
) -> tuple[Ints, Ints, Floats, int, int]:
    """Return each row's slot (or code), experiment and scaled total, and count clips and codes."""
    arm, owner = np.empty(len(key), np.int64), np.empty(len(key), np.int64)
    total = np.empty(len(key))
    clipped = unsettled = 0
    for row in range(len(key)):
        slot, rule = keys[key[row], 0], rules[keys[key[row], 1]]
        most = trials[row]
        value = (reward[row] - most * rule["low"]) / (rule["high"] - rule["low"])
        outside = not 0.0 <= value <= most
        if outside and not rule["continuous"]:
            slot = _OUT_OF_RANGE
        elif most > 1.0 and not rule["continuous"] and value != math.floor(value):
            slot = _RATE
        elif rule["needs_propensity"] and (len(propensity) == 0 or math.isnan(propensity[row])):
            slot = _NO_PROPENSITY
        elif outside:
            value = most if value > 0.0 else 0.0
            clipped += 1
        arm[row], owner[row] = slot, keys[key[row], 2]
        total[row] = most - value if rule["lower_is_better"] else value
        unsettled += slot < 0
    return arm, owner, total, clipped, unsettled
