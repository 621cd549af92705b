"""Learns how far failures lag behind successes, where events are stamped only with their arrival.

The model: each arm's odds are steady, its traffic shifts, and failures come a lag after the
successes of the same moment. So an arm's failures keep in proportion to the successes that it had
a lag ago. After a shift they are out of proportion to those that it has now.

Successes flow down a ladder of candidate lags, each rung a leaky bucket. For a block of outcomes,
a rung's *misfit* is the binomial deviance, from the arms' long-run odds, of the block's failures
and the successes that left the rung meanwhile. Having no lag is faulted only for a *surplus* of an
arm's rarer outcome, beyond three times its odds, since real changes bring a lack of it too. Each
rung has three CUSUMs. All lose its misfit, so real changes, which fit no rung, clear them:

- `explains` gains the surplus.
- `lasts` gains it too, but only once it has come down the ladder. Until then, a long lag explains
  any change of the successes by not having seen it.
- `follows` gains the misfit of a longer lag, up to `explains`. So the failures did follow.

The probes of a dead arm look like a long lag too. But its failures first came faster than any lag
explains, so a group whose failures surge is left out until it carries traffic again.

When one rung has all three high, the lag becomes the rung that explains most. The start of an
experiment is a shift too, from no traffic: see `_watch_start`.

The proof takes a few lags, and a page only a few failures. So while a young experiment shows signs
of a lag, its falls are *in doubt*, and do not page yet. A slower pace of successes ends the doubt.

The lag is taken off each failure's time. That is only roughly right, since lags are spread and
rungs are coarse. So each outcome also gets a dither, a delay that has nothing to do with its
reward. It smooths every shift until what is left of the lag does not show.

The constants were chosen on `benchmarks/late_zeros.py`, and on random changes without a lag.
"""

import math

import numpy as np

from detector.compiled import Floats, Record, inline, subroutine
from streams.outcomes import lateness
from streams.outcomes.tables import GROUPS, RUNGS, Tables

_LAGS = np.append(0.0, np.sqrt(2.0) ** np.arange(RUNGS - 1))  # seconds
_LONGER = 4  # rungs, to the lag that `follows` compares with
_BLOCK = 64  # outcomes
_ODDS_OF = 20_000.0  # outcomes of a group, after which its counts are halved
_SURPLUS_ODDS = 3.0
# In nats. What chance gives a group in a block does not count, nor more than `_MOST` beyond it.
_CHANCE_MISFIT, _CHANCE_SURPLUS, _MOST = 1.5, 0.5, 8.0
_CHANCE_PACE = 3.0
_BROKEN, _KNOWN_FAILURES = 8.0, 30.0
_FADE = 0.05  # what the CUSUMs lose in each block
_TO_LENGTHEN, _TO_SHORTEN = 25.0, 60.0
_DITHER = 3.0  # its mean, in lags; a gamma distribution has the tail that spread lags need
_TO_DOUBT, _TO_BELIEVE = 2.0, 6.0
_DOUBT_LAGS = 10.0  # how long the first failure stays in doubt, up to the wait
_DOUBT_BLOCKS = 8.0
_FEWEST_BEFORE, _MOST_AFTER = 3, 256  # outcomes around the first failure, for `_watch_start`


@inline
def seconds(own: Record) -> float:
    return float(_LAGS[own["rung"]])


@inline
def dither(own: Record) -> float:
    """Return the next delay of a sequence that spreads evenly, and is the same in every run."""
    own["draws"] += 1
    one, other = own["draws"] * 0.7548776662466927 % 1.0, own["draws"] * 0.5698402909980532 % 1.0
    return float(-_DITHER * seconds(own) * math.log(max(one * other, 1e-4)) / 2.0)


@inline
def learn(tables: Tables, experiment: Record, arm: Record, failed: bool) -> bool:
    """Take an outcome that came in order. Return whether it shows a lag from the start.

    All that has settled is then unfair. An older experiment has too much to lose by starting again.
    """
    own = experiment["lag"]
    known = own["rung"] > 0
    if not known and experiment["lateness"]["hold"] > 0.0:  # its stamps are those of decisions
        own["doubt_until"] = 0.0
        return False
    if arm["group"] < 0:
        arm["group"], own["next_group"] = own["next_group"], (own["next_group"] + 1) % GROUPS
    own["block"][int(failed), arm["group"]] += 1
    own["rows"] += 1
    if own["rows"] == _BLOCK:
        _end_block(experiment, tables.shard[0]["misfit"])
    if not own["start"]["over"] and not own["rung"]:
        _watch_start(experiment, arm["group"], failed)
    return bool(own["rung"] and not known and _age(experiment) < 2.0)


@inline
def _age(experiment: Record) -> float:
    """In waits. A doubt may begin during the first, and lasts up to one more."""
    return float((experiment["clock"]["now"] - experiment["began"]) / experiment["wait"])


@inline
def _deviance(hits: float, misses: float, chance: float) -> float:
    expected = (hits + misses) * chance
    deviance = hits * math.log(hits / expected) if hits > 0.0 else 0.0
    return deviance + (misses * math.log(misses / (hits + misses - expected)) if misses else 0.0)


@inline
def _excess(successes: float, failures: float, mean: float, allowed: float) -> float:
    expected = (successes + failures) * mean
    # Pearson's statistic bounds the deviance, and mostly saves the logarithms.
    if (successes - expected) ** 2 <= allowed * expected * (1.0 - mean):
        return 0.0
    return min(max(_deviance(successes, failures, mean) - allowed, 0.0), _MOST)


@inline
def _surplus(successes: float, failures: float, mean: float) -> float:
    rare, common = (successes, failures) if mean < 0.5 else (failures, successes)
    odds = _SURPLUS_ODDS * min(mean, 1.0 - mean) / max(mean, 1.0 - mean)
    if rare <= odds * common:
        return 0.0
    return _excess(rare, common, odds / (1.0 + odds), _CHANCE_SURPLUS)


@inline
def _pass_on(buckets: Record, rung: int, inflow: float, elapsed: float) -> float:
    """Return what leaves a rung. On average it stays from the lag before to the rung's own."""
    if rung == 0:
        return inflow
    content = buckets[rung] + inflow
    outflow = content * (elapsed / (elapsed + _LAGS[rung] - _LAGS[rung - 1]))
    buckets[rung] = max(content - outflow, 1e-9)  # denormal floats are slow
    return float(outflow)


@inline
def _is_broken(own: Record, group: int, successes: float, failures: float, due: float) -> bool:
    """A CUSUM for five times the failures that are `due` by any lag. Only successes undo it."""
    surge = own["surge"][group]
    failed = own["trials"][group] - own["total"][group]
    known = _KNOWN_FAILURES <= failed < own["trials"][group] / 5.0
    if (known and surge < _BROKEN) or (surge > 0.0 and successes >= _BLOCK // 4):
        surge = min(max(surge + failures * math.log(5.0) - 4.0 * due, 0.0), 3.0 * _BROKEN)
        own["surge"][group] = surge
    return bool(surge >= _BROKEN)


@subroutine
def _end_block(experiment: Record, misfit: Floats) -> None:
    own, now = experiment["lag"], experiment["clock"]["now"]
    elapsed, surplus = max(now - max(own["block_began"], experiment["began"]), 0.0), 0.0
    own["block_began"], own["rows"] = now, 0
    for rung in range(RUNGS):
        misfit[rung] = 0.0
    for group in range(GROUPS):
        flow, failures = float(own["block"][0, group]), float(own["block"][1, group])
        own["block"][0, group] = own["block"][1, group] = 0
        kept = 0.5 if own["trials"][group] > _ODDS_OF else 1.0
        own["trials"][group] = kept * own["trials"][group] + flow + failures
        own["total"][group] = kept * own["total"][group] + flow
        mean = (own["total"][group] + 0.5) / (own["trials"][group] + 1.0)
        buckets, successes, most = own["successes"][group], flow, flow
        for rung in range(RUNGS if own["trials"][group] else 0):
            flow = _pass_on(buckets, rung, flow, elapsed)
            misfit[rung] += _excess(flow, failures, mean, _CHANCE_MISFIT)
            most = max(most, flow)
        if not _is_broken(own, group, successes, failures, most * (1.0 - mean) / mean):
            surplus += _surplus(successes, failures, mean)
    fault = misfit[own["rung"]] if own["rung"] else surplus
    explains, lasts, follows = own["explains"], own["lasts"], own["follows"]
    best, proven, aged = 0, False, fault
    for rung in range(RUNGS):
        aged = _pass_on(own["faults"], rung, aged, elapsed)
        longer = misfit[min(max(rung + _LONGER, own["rung"]), RUNGS - 1)]
        cost = misfit[rung] + _FADE
        explains[rung] = max(explains[rung] + fault - cost, 0.0)
        lasts[rung] = max(lasts[rung] + aged - cost, 0.0)
        follows[rung] = min(max(follows[rung] + longer - cost, 0.0), explains[rung])
        if _LAGS[rung] < experiment["wait"]:
            best = rung if explains[rung] > explains[best] else best
            needed = _TO_LENGTHEN if rung > own["rung"] else _TO_SHORTEN
            proven |= min(lasts[rung], follows[rung]) > needed
    if proven:
        _adopt(experiment, best)
    elif explains[best] > _TO_DOUBT and not own["rung"] and _age(experiment) < 1.0:
        own["doubt_until"] = max(own["doubt_until"], now + _DOUBT_BLOCKS * elapsed)


@subroutine
def _watch_start(experiment: Record, group: int, failed: bool) -> None:
    """Find failures of several arms that begin late, on top of an unchanged pace of successes.

    In an outage they would come in the successes' place. Where failures are rare, the two differ
    too little to tell in time.
    """
    start, now = experiment["lag"]["start"], experiment["clock"]["now"]
    age = now - experiment["began"]
    if not (failed or start["after"]):
        start["before"] += 1.0
        return
    if not start["after"]:
        start["lasted"] = age
        if start["before"] >= _FEWEST_BEFORE and _LAGS[1] <= age < experiment["wait"]:
            doubt = min(_DOUBT_LAGS * age, experiment["wait"])
            experiment["lag"]["doubt_until"] = now + doubt
    start["after"] += 1
    start["successes"] += not failed
    start["failing"] |= failed << group
    share = 1.0 - start["lasted"] / age  # of the time, and so of the events at an even pace
    pace = _deviance(start["successes"], start["before"], share) if 0.0 < share < 1.0 else 0.0
    slower = start["successes"] < share * (start["successes"] + start["before"])
    # Events that come all at once, as a test sends them, have no pace to go by.
    burst = start["after"] == _BLOCK and share * start["before"] < 0.5
    if (slower and pace > _TO_BELIEVE) or burst:
        experiment["lag"]["doubt_until"] = 0.0
    start["over"] = start["after"] >= _MOST_AFTER and now >= experiment["lag"]["doubt_until"]
    several = start["failing"] & (start["failing"] - 1)
    if (failed and not start["over"]) or not several or start["before"] < _FEWEST_BEFORE:
        return
    plausible = _LAGS[1] <= start["lasted"] < min(age, experiment["wait"], _LAGS[-1])
    # At the last look, the likelier of the two is taken.
    needed = pace + _TO_DOUBT if start["over"] else _TO_LENGTHEN
    on_top = plausible and _deviance(start["after"], start["before"], share) > needed
    if on_top and pace < _CHANCE_PACE:
        rung = 1 + round(2.0 * math.log2(start["lasted"]))
        _adopt(experiment, rung - (_LAGS[rung] >= experiment["wait"]))


@subroutine
def _adopt(experiment: Record, rung: int) -> None:
    own = experiment["lag"]
    for each in range(RUNGS):
        own["explains"][each] = own["lasts"][each] = own["follows"][each] = 0.0
        own["faults"][each] = 0.0
    own["covered_to"], own["rung"] = experiment["clock"]["now"] - seconds(own), rung
    own["doubt_until"] = 0.0
    if rung:
        lateness.expect(experiment, seconds(own))
