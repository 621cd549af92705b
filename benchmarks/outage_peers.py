"""The alerting that rearm is compared with in `benchmarks.outages`.

Each peer watches every arm by itself, and yields its alerts for each of its settings. It is given
the copies of a log, of which the first is untouched, and the outages planted in the others.
"""

from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from river.drift import ADWIN
from scipy.ndimage import maximum_filter1d

from detector.compiled import Floats, Ints

HOUR, DAY = 3_600, 86_400

DELTAS = [10.0**-power for power in (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 14, 16, 20, 25, 35)]
ADWIN_CLOCKS = (32, 4)  # events between tests; river's default is slow for a sparse arm

INTERVAL = 300  # seconds between evaluations of a rule
WINDOWS = (0.5, 1, 2, 3, 4, 6, 9, 12, 18, 24, 36, 48, 72, 96)  # in hours
SHORT_WINDOWS = (12, 3)  # how many times shorter a burn rate's second window is; 12 is customary
MINIMUM_COUNTS = (3, 5, 7, 10, 14, 20, 28, 40, 56, 80, 110, 160, 230, 320)
BASELINES = (None, 7, 28)  # one level for all arms, or the days of an arm's own trailing mean
HOLDS = (0, 6)  # hours, as Prometheus's `keep_firing_for`
LEVELS = 60  # tried for each rule, which is enough to pass the largest budget of pages


class Alerts(NamedTuple):
    """A row for each arm that a notice names, and the spans of the untouched log's incidents."""

    setting: str
    copy: Ints
    arm: Ints
    at: Floats
    spans: Floats

    @classmethod
    def of(cls, setting, rows, spans):
        copy, arm, at = np.reshape(rows, (-1, 3)).T
        return cls(setting, copy.astype(int), arm.astype(int), at, np.reshape(spans, (-1, 2)))

    def __or__(self, other):
        columns = map(np.concatenate, zip(self[1:], other[1:], strict=True))
        return Alerts(f"{self.setting}; or {other.setting}", *columns)


def adwin(copies, outages):
    """Each fall is a notice, and is over at once."""
    watched = [(0, arm) for arm in range(len(copies[0].names))]
    watched += sorted({(outage.copy, outage.arm) for outage in outages})
    series = [(copy, arm, copies[copy][copies[copy].arm == arm]) for copy, arm in watched]
    for clock, delta in product(ADWIN_CLOCKS, DELTAS):
        rows = [
            (copy, arm, log.time[row])
            for copy, arm, log in series
            for row in _falls(ADWIN(delta, clock), log.reward)
        ]
        spans = [(at, at) for copy, _, at in rows if copy == 0]
        yield Alerts.of(f"delta {delta:g}, clock {clock}", rows, spans)


def _falls(detector, rewards):
    first = 0
    for row, reward in enumerate(rewards.tolist()):
        detector.update(reward)
        if detector.drift_detected:
            if detector.estimation < rewards[first : row + 1].mean():
                yield row
            first = row + 1  # river's ADWIN forgets everything after an alarm


def thresholds(copies, outages):
    """The success rate of a window is under a level, or under a part of the arm's own mean."""
    rules = Evaluations(copies, outages)
    for hours, days in product(WINDOWS, BASELINES):
        count, rate = rules.window(hours)
        usual = rules.window(24 * days, offset=hours)[1] if days else 1.0
        unit = f" of its {days}-day mean" if days else ""
        for level, alerts in rules.tune(-_ratio(rate, usual), count):
            yield alerts._replace(setting=f"{hours} h under {-level:.1%}{unit}, {alerts.setting}")


def burn_rates(copies, outages, best):
    """One or two alerts, each of which needs a long and a short window to burn the error budget.

    The budget is the whole log's failure rate, or the arm's own trailing one. There are too many
    pairs to try, so `best` first picks the alerts of each window that are worth pairing.
    """
    rules, budget = Evaluations(copies, outages), 1 - copies[0].reward.mean()
    singles = [best(_burn_rates(rules, hours, budget)) for hours in WINDOWS]
    for alerts in singles:
        yield from alerts
    for fast, slow in combinations(singles, 2):
        yield from (one | other for one, other in product(fast, slow))


def _burn_rates(rules, hours, budget):
    count, rate = rules.window(hours)
    for shorter, days in product(SHORT_WINDOWS, BASELINES):
        short = max(hours / shorter, INTERVAL / HOUR)
        failures = 1 - np.maximum(rate, rules.window(short)[1])
        usual = 1 - rules.window(24 * days, offset=hours)[1] if days else budget
        unit = f"its {days}-day failure rate" if days else "the log's failure rate"
        for level, alerts in rules.tune(_ratio(failures, usual), count):
            rule = f"{hours} h and {short:.2g} h over {level:.2f} times {unit}"
            yield alerts._replace(setting=f"{rule}, {alerts.setting}")


class Evaluations:
    """Every moment at which a rule is evaluated and the result can affect its score.

    That is all of each arm in the untouched log, and each outage's own arm from just before the
    outage. These stretches are laid end to end, so that a rule is one pass over an array.
    """

    def __init__(self, copies, outages):
        time, self._arms = copies[0].time, len(copies[0].names)
        self._ticks = np.arange(time[0] // DAY * DAY, time[-1] + INTERVAL, INTERVAL)
        stretches = [(0, arm, np.arange(len(self._ticks))) for arm in range(self._arms)]
        lead = max(HOLDS) * HOUR + 2 * INTERVAL  # keeps the previous stretch out of the outage
        for outage in outages:
            bounds = np.searchsorted(self._ticks, [outage.start - lead, outage.deadline + INTERVAL])
            stretches.append((outage.copy, outage.arm, np.arange(*bounds)))
        copy, arm, ticks = zip(*stretches, strict=True)
        lengths = list(map(len, ticks))
        self._copy, self._arm = np.repeat(copy, lengths), np.repeat(arm, lengths)
        self._tick = np.concatenate(ticks)
        self._stretch = np.repeat(np.arange(len(stretches)), lengths)
        # Each stretch has a row of running totals, whose first column is from before any event.
        self._counts, self._successes = np.zeros((2, len(stretches), len(self._ticks) + 1), "int32")
        for row, (copy, arm, _) in enumerate(stretches):
            log = copies[copy][copies[copy].arm == arm]
            self._counts[row, 1:] = seen = np.searchsorted(log.time, self._ticks, side="right")
            self._successes[row, 1:] = np.append(0, log.reward.cumsum())[seen]

    def window(self, hours, offset=0):
        """Return the count and success rate of the window that ended `offset` hours earlier."""
        last, first = (
            (self._stretch, np.maximum(self._tick + 1 - round(ago * HOUR / INTERVAL), 0))
            for ago in (offset, offset + hours)
        )
        count = self._counts[last] - self._counts[first]
        return count, _ratio(self._successes[last] - self._successes[first], count)

    def tune(self, value, count):
        """Yield each level worth trying for the rule `value > level`, with its alerts.

        The levels are the untouched log's highest daily peaks, so each is the keenest one that
        stays quiet on that day. An alert notifies when it starts to fire, and can do so again once
        its condition has been false for longer than its hold.
        """
        for minimum, hold in product(MINIMUM_COUNTS, HOLDS):
            now = np.where((count >= minimum) & ~np.isnan(value), value, -np.inf)
            ticks = hold * HOUR // INTERVAL
            held = maximum_filter1d(now, ticks + 1, origin=ticks // 2) if ticks else now
            worst = held[: self._arms * len(self._ticks)].reshape(self._arms, -1).max(axis=0)
            peaks = np.maximum.reduceat(worst, np.arange(0, len(worst), DAY // INTERVAL))
            levels = np.unique(np.sort(peaks[np.isfinite(peaks)])[-LEVELS:])
            rises = 1 + np.flatnonzero(now[1:] > np.maximum(held[:-1], levels.min(initial=np.inf)))
            before, after = held[rises - 1], now[rises]
            setting = f"{minimum} events or more" + f", held {hold} h" * bool(hold)
            for level in levels:
                rows = rises[(before <= level) & (level < after)]
                edges = np.flatnonzero(np.diff(worst > level, prepend=False, append=False))
                spans = (self._ticks[0] + edges * INTERVAL).reshape(-1, 2)
                at = self._ticks[self._tick[rows]]
                yield level, Alerts(setting, self._copy[rows], self._arm[rows], at, spans)


def _ratio(part, whole):
    """An empty window gives NaN, on which no rule fires, as in Prometheus."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return part / whole
