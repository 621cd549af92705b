"""From a decoded batch to rows that the kernels can trust: scaled, in range, each with its slot."""

import math
from collections.abc import Callable

import numpy as np

from detector.compiled import Floats, Ints, Table, grown, kernel
from streams.batch import Batch, Reason, Reject
from streams.experiments.catalog import Catalog
from streams.experiments.units import (
    ARMS_FULL,
    CLIPPED,
    EXPERIMENTS_FULL,
    MEAN,
    NO_PROPENSITY,
    OUT_OF_RANGE,
    RATE,
    TOO_MANY_WAITING,
    UNITS,
    UNJUDGED,
    scaled,
)
from streams.outcomes.intake import ANY_SCOPE, NO_ARM, Input
from streams.outcomes.settling import scope_of

_UNKNOWN = -1  # in place of a slot, as are the codes of refusals
_REFUSALS = {
    OUT_OF_RANGE: (
        Reason.OUT_OF_RANGE,
        "the reward {reward:g} is outside [0, {trials:.0f}]; for other numbers, give "
        "--continuous or the range",
    ),
    RATE: (
        Reason.RATE_WITH_TRIALS,
        "the reward {reward:g} over {trials:.0f} trials looks like a rate; send the sum over the "
        "trials, or give --continuous or a range if rewards are not zeros and ones",
    ),
    MEAN: (
        Reason.RATE_WITH_TRIALS,
        "the reward {reward:g} over {trials:.0f} trials is outside the range; is this a mean, not "
        "a sum? Send the sum over the trials, or leave out the trials",
    ),
    UNJUDGED: (
        Reason.BAD_TRIALS,
        "a sum over {trials:.0f} trials does not tell how many were bad; with --bad-above or "
        "--bad-below, send each measurement alone",
    ),
    NO_PROPENSITY: (
        Reason.MISSING_PROPENSITY,
        "the policy of {experiment!r} needs the propensity of the decision in each event",
    ),
    ARMS_FULL: (
        Reason.TOO_MANY_ARMS,
        "no room for arm {arm!r} of {experiment!r} under limits.arms_per_experiment and "
        "limits.arms; does the arm field hold ids of users or requests?",
    ),
    EXPERIMENTS_FULL: (
        Reason.TOO_MANY_EXPERIMENTS,
        "no room for experiment {experiment!r} under limits.experiments",
    ),
    TOO_MANY_WAITING: (
        Reason.TOO_MANY_WAITING,
        "no room for the event under limits.waiting_events; raise that, or lower --wait",
    ),
}


class Admission:
    def __init__(self, catalog: Catalog, admit: Callable[[str, str], int | Reason]) -> None:
        """`admit` returns the slot of an experiment's arm, or why it cannot have one."""
        self._catalog, self._admit = catalog, admit
        self._units = np.array([profile.units for profile in catalog.profiles.all], UNITS)
        self.forget_names()

    def forget_names(self) -> None:
        """Look every name up again: the decoder has a new list, or slots were freed."""
        self._names: list[tuple[str, str]] | None = None
        self._known = 0
        self._keys: Ints = np.zeros((0, 3), np.int64)  # by key: slot, profile, experiment

    def admit(self, batch: Batch) -> tuple[Input, Ints, list[Reject], int]:
        """Return the rows that go on, their places in the batch, the rejects and the clips."""
        self._learn_names(batch.names)
        propensity = np.full(len(batch), np.nan) if batch.propensity is None else batch.propensity
        ids = np.empty(0, np.int64) if batch.id is None else batch.id
        arm, owner, total, clipped, unsettled = _screen(
            batch.key, batch.trials, batch.reward, propensity, ids, self._keys, self._units
        )
        extras = np.empty((len(batch), 0))
        if batch.propensity is not None or batch.point is not None:
            extras = np.column_stack([c for c in (propensity, batch.point) if c is not None])
        places, codes = np.arange(len(batch)), np.zeros(len(batch), np.int64)
        rows = Input(arm, owner, batch.trials, total, batch.time, ids, extras, codes)
        if not unsettled:
            return rows, places, [], clipped
        new = np.flatnonzero(arm == _UNKNOWN)
        self._open(batch.names, batch.key[new])
        arm[new], _, owner[new] = self._keys[batch.key[new]].T
        kept = arm >= 0
        rejects = refusals(batch, places[~kept], arm[~kept])
        return Input._make(c[kept] if len(c) else c for c in rows), places[kept], rejects, clipped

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
            for key, (name, arm) in enumerate(fresh, start):
                if not arm:
                    self._keys[key, ::2] = NO_ARM, scope_of(name) if name else ANY_SCOPE

    def _open(self, names: list[tuple[str, str]], keys: Ints) -> None:
        """Give out slots in order of appearance, which no cut into batches alters."""
        distinct, first = np.unique(keys, return_index=True)
        for key in distinct[np.argsort(first)].tolist():
            slot = self._admit(*names[key])
            if isinstance(slot, Reason):
                slot = ARMS_FULL if slot is Reason.TOO_MANY_ARMS else EXPERIMENTS_FULL
            else:
                self._keys[key, 2] = self._catalog.arms["experiment"][slot]
            self._keys[key, 0] = slot


def refusals(batch: Batch, rows: Ints, codes: Ints) -> list[Reject]:
    columns = (
        column[rows].tolist() for column in (batch.origin, batch.key, batch.trials, batch.reward)
    )
    rejects = []
    for code, origin, key, trials, reward in zip(codes.tolist(), *columns, strict=True):
        reason, text = _REFUSALS[code]
        experiment, arm = batch.names[key]
        detail = text.format(experiment=experiment, arm=arm, trials=trials, reward=reward)
        rejects.append(Reject(origin, reason, detail))
    return rejects


@kernel
def _screen(
    key: Ints,
    trials: Floats,
    reward: Floats,
    propensity: Floats,
    ids: Ints,
    keys: Ints,
    units: Table,
) -> tuple[Ints, Ints, Floats, int, int]:
    """Return each row's slot (or code), experiment and scaled total, and count clips and codes."""
    arm, owner, total = np.empty(len(key), np.int64), np.empty(len(key), np.int64), reward.copy()
    clipped = unsettled = 0
    for row in range(len(key)):
        slot, own, code = keys[key[row], 0], units[keys[key[row], 1]], 0
        if slot != NO_ARM and not math.isnan(reward[row]):
            total[row], code = scaled(own, trials[row], reward[row])
            # With an id, its decision may have given the propensity.
            lacking = own["needs_propensity"] and math.isnan(propensity[row])
            if code >= 0 and lacking and not (len(ids) and ids[row]):
                code = NO_PROPENSITY
        arm[row], owner[row] = slot if code >= 0 else code, keys[key[row], 2]
        clipped += code == CLIPPED
        unsettled += arm[row] < 0
    return arm, owner, total, clipped, unsettled
