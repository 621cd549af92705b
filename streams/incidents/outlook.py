"""What the watch tells readers about arms. Nothing here writes to its tables."""

import math

import numpy as np

from detector.compiled import Floats, Ints, Table, kernel
from streams.incidents import evidence, expectation, frame
from streams.incidents.tables import FINE, HOUR, OUTLOOK
from streams.incidents.trouble import is_watched

_SUSPICION = 0.5  # nats


@kernel
def outlooks(arms: Table, slots: Ints, experiments: Table, owner: int) -> Table:
    """Return the `OUTLOOK` of these arms of one experiment."""
    found, copies = np.empty(len(slots), OUTLOOK), np.empty(1, arms.dtype)
    experiment_copies = experiments[owner : owner + 1].copy()
    experiment = experiment_copies[0]
    traffic = experiment["traffic"]
    for i, slot in enumerate(slots):
        copies[0] = arms[slot]
        arm, outlook = copies[0], found[i]
        series, rows = arm["series"], arm["traffic"]["recent"] + arm["traffic"]["fresh"]
        outlook["share"] = min(rows / max(traffic["recent"] + traffic["fresh"], 1.0), 1.0)
        outlook["expected"] = outlook["baseline"] = math.nan
        outlook["pages_in_an_hour"] = outlook["pages_in_a_day"] = math.nan
        if series["level"]["successes"] + series["level"]["failures"] == 0.0:
            continue
        expectation.refresh(arm, experiment, experiment["clock"]["now"])
        mean, outlook["expected"] = arm["given_others"], series["expected"]
        outlook["baseline"] = min(mean, series["expected"])
        rows = HOUR * outlook["share"] * traffic["lasting"] / traffic["lasting_seconds"]
        if is_watched(arm, experiment) and rows > 0.0:
            trials = rows * traffic["trials"] / traffic["rows"]
            outlook["pages_in_an_hour"] = evidence.pages_at(series, experiment, mean, trials)
            outlook["pages_in_a_day"] = evidence.pages_at(series, experiment, mean, 24.0 * trials)
        own = experiment["frame"]
        outlook["expected"] = frame.reward_of(own, outlook["expected"])
        outlook["baseline"] = frame.reward_of(own, outlook["baseline"])
        outlook["pages_in_an_hour"] = frame.reward_of(own, outlook["pages_in_an_hour"])
        outlook["pages_in_a_day"] = frame.reward_of(own, outlook["pages_in_a_day"])
    return found


@kernel
def suspects(arms: Table, slots: Ints, experiments: Table, owner: int) -> Floats:
    """Return what is expected of each arm that may be falling, and NaN for the others."""
    expected = np.full(len(slots), np.nan)
    for i, slot in enumerate(slots):
        series = arms[slot]["series"]
        in_doubt = series["state"] == FINE and evidence.strongest(series) > _SUSPICION
        if in_doubt and is_watched(arms[slot], experiments[owner]):
            expected[i] = frame.reward_of(experiments[owner]["frame"], series["expected"])
    return expected


@kernel
def material(experiments: Table, owner: int, reward: float) -> float:
    return frame.material(experiments[owner], reward, False)
