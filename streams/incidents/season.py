"""How an experiment's rewards and traffic vary with the time of day and week.

The season is a factor on the odds of a reward, shared by all arms, for each hour of the coming day:

- Its daily part is a robust mean of that hour over the last two weeks. Each day is first divided by
  its own overall level, so a bad day leaves no trace, and a bad hour is outvoted.
- Its weekly part is how far this weekday fell under the other days, in the better of the last two
  weeks. It only ever lowers the expectation.

Both are shrunk toward 1 by as much as they could be noise (James and Stein). Rewards are judged
against the lowest factor within two hours, so that a cycle which follows local time can move by the
hour of a daylight-saving change, whichever time zone it is in.
"""

import math

import numpy as np

from detector.compiled import Floats, Record, Table, inline, kernel
from streams.incidents import frame
from streams.incidents.tables import PEAK_DAYS, SEASON_DAYS, TESTS

_UNIT = 256.0
_MEDIAN_SQUARE = 0.455  # of a standard normal variable
_WEEKLY_DIP, _DAILY_DIP = -0.1, -0.7  # in log-odds
_FEW_HOURS = 6  # of a day, to tell its noise from
_MARGIN, _LEAST_SHARE = 2.0, 1e-3  # on the share of the noise that is seen
_SLACK_HOURS = 2
_HOURS = 24 + 2 * _SLACK_HOURS


@kernel
def end_day(experiment: Record, past: Record, day: int) -> None:
    """Put today among the past days, and work out the season of `day`."""
    today = experiment["today"]
    if today["trials"] > 0.0:
        _file(today, past, today["number"] % SEASON_DAYS, _share_of_noise(experiment, past))
        for test in range(TESTS):
            past["surprise"][experiment["days"] % PEAK_DAYS, test] = today["surprise"][test]
            today["surprise"][test] = 0.0
        experiment["days"] += 1
        experiment["daily_trials"] = today["trials"]
    # A gap of more than a week is no habit, and may be only some wild timestamps.
    if experiment["days"] > 0 and day - today["number"] <= 7:
        for skipped in range(today["number"] + (today["trials"] > 0.0), day):
            past["known"][skipped % SEASON_DAYS] = True
            for hour in range(24):
                past["log_trials"][skipped % SEASON_DAYS, hour] = 0
    today["number"], today["trials"] = day, 0.0
    today["healthy"]["successes"] = today["healthy"]["failures"] = 0.0
    today["overall"]["successes"] = today["overall"]["failures"] = 0.0
    _forecast(experiment, past, day)


@kernel
def rescale(experiment: Record, past: Record, slope: float) -> None:
    """Multiply the season's logarithms, since odds have a new meaning. Today starts afresh."""
    today = experiment["today"]
    for hour in range(24):
        experiment["season"][hour] **= slope
        experiment["season_low"][hour] **= slope
        today["hour_trials"][hour] = today["hour_total"][hour] = 0.0
        today["hour_successes"][hour] = today["hour_failures"][hour] = 0.0
        for slot in range(SEASON_DAYS if experiment["days"] else 0):
            past["log_odds"][slot, hour] *= slope
            past["log_factor"][slot, hour] *= slope
            past["information"][slot, hour] /= max(slope, 0.01) ** 2


@inline
def _file(today: Record, past: Record, slot: int, share: float) -> None:
    # The healthy arms tell the day's level, unless they are too few to.
    healthy, overall = today["healthy"], today["overall"]
    enough = min(healthy["successes"], healthy["failures"]) >= 5.0
    level = _log_odds(healthy["successes"], healthy["failures"])
    level = level if enough else _log_odds(overall["successes"], overall["failures"])
    past["known"][slot] = True
    for hour in range(24):
        trials, total = today["hour_trials"][hour], today["hour_total"][hour]
        successes = today["hour_successes"][hour]
        failures = today["hour_failures"][hour] * math.exp(level)
        past["log_trials"][slot, hour] = round(_UNIT * math.log1p(trials))
        past["log_odds"][slot, hour] = _log_odds(total, max(trials - total, 0.0))
        if successes + failures > 0.0:  # or else the day two weeks before still stands
            # With less noise the counts are worth more, and the prior must not flatten them.
            past["log_factor"][slot, hour] = _log_odds(successes / share, failures / share)
            past["information"][slot, hour] = 1.0 / _variance(successes, failures)
        today["hour_trials"][hour] = today["hour_total"][hour] = 0.0
        today["hour_successes"][hour] = today["hour_failures"][hour] = 0.0


@inline
def _log_odds(successes: float, failures: float) -> float:
    return math.log((successes + 0.5) / (failures + 0.5))


@inline
def _variance(successes: float, failures: float) -> float:
    """Of their log-odds."""
    return 1.0 / (successes + 0.5) + 1.0 / (failures + 0.5)


@kernel
def _forecast(experiment: Record, past: Record, day: int) -> None:
    daily, weekly, noise = np.zeros(24), np.zeros(_HOURS), np.full((2, _HOURS), np.inf)
    typical, scratch = np.zeros(24), np.empty(SEASON_DAYS)
    for hour in range(24):
        daily[hour], noise[0, hour] = _usual_factor(past, hour, scratch)
        typical[hour] = _median(past["log_odds"], past["log_trials"], hour, scratch)
    for i in range(_HOURS):
        shift, hour = divmod(i - _SLACK_HOURS, 24)
        best = -math.inf
        for weeks in range(1, 2 if shift < 0 else 3):  # the ring has dropped the day before those
            slot = (day + shift - 7 * weeks) % SEASON_DAYS
            if past["log_trials"][slot, hour] > 0 and past["log_odds"][slot, hour] > best:
                best = past["log_odds"][slot, hour]
                weekly[i] = min(best - typical[hour], 0.0)
                noise[1, i] = _noise(past, slot, hour)
    share = _share_of_noise(experiment, past)
    _shrink(daily, noise[0], share)
    _shrink(weekly, noise[1], share)
    for hour in range(24):
        depth = max(weekly[hour + _SLACK_HOURS] / _WEEKLY_DIP, daily[hour] / _DAILY_DIP)
        experiment["in_dip"][hour] = depth > frame.own_part(experiment)
    for i in range(_HOURS):
        weekly[i] += daily[(i - _SLACK_HOURS) % 24]
    for hour in range(24):
        low = weekly[hour]
        for i in range(1, 2 * _SLACK_HOURS + 1):
            low = min(low, weekly[hour + i])
        experiment["season"][hour] = math.exp(weekly[hour + _SLACK_HOURS])
        # A single day may have had its highs by a change in the mix of arms.
        experiment["season_low"][hour] = math.exp(low if experiment["days"] > 1 else min(low, 0.0))


@inline
def _median(logs: Table, weights: Table, hour: int, scratch: Floats) -> float:
    """Return the lower median of an hour over the days that have any weight then, or 0."""
    days = 0
    for slot in range(SEASON_DAYS):
        if weights[slot, hour] > 0:
            scratch[days] = logs[slot, hour]
            days += 1
    return ranked(scratch, days, (days - 1) // 2) if days else 0.0


@inline
def _usual_factor(past: Record, hour: int, scratch: Floats) -> tuple[float, float]:
    """Return a mean in which no day lies over two errors from the median, and its variance."""
    median = _median(past["log_factor"], past["information"], hour, scratch)
    weight = total = 0.0
    for slot in range(SEASON_DAYS):
        information = past["information"][slot, hour]
        if information > 0.0:
            reach, own = 2.0 / math.sqrt(information), past["log_factor"][slot, hour]
            weight += information
            total += information * min(max(own, median - reach), median + reach)
    return (total / weight, 1.0 / weight) if weight else (0.0, math.inf)


@kernel
def _share_of_noise(experiment: Record, past: Record) -> float:
    """Return the part of the factors' noise that the steps from day to day bear out, with a margin.

    The variance of continuous rewards can have their cycle in it, which would then pass for noise.
    """
    days, by_day, logs = 0, np.empty(SEASON_DAYS), past["log_factor"]
    for slot in range(SEASON_DAYS if experiment["frame"]["unit"] else 0):
        hours, total, before = 0, 0.0, (slot - 1) % SEASON_DAYS
        for hour in range(24):
            own, other = past["information"][slot, hour], past["information"][before, hour]
            if own > 0.0 and other > 0.0:
                total += (logs[slot, hour] - logs[before, hour]) ** 2 / (1.0 / own + 1.0 / other)
                hours += 1
        if hours >= _FEW_HOURS:
            by_day[days] = total / hours
            days += 1
    return min(_MARGIN * ranked(by_day, days, days // 2) + _LEAST_SHARE, 1.0) if days else 1.0


@inline
def _shrink(values: Floats, noise: Floats, share: float) -> None:
    signal, weight = 0.0, 1e-9
    for i in range(len(values)):
        noise[i] *= share
        if noise[i] < math.inf:
            # An hour with next to no rewards says little about the size of the season.
            signal += (values[i] ** 2 - noise[i]) / (1.0 + noise[i]) ** 2
            weight += 1.0 / (1.0 + noise[i]) ** 2
    signal = max(signal / weight, 0.0)
    for i in range(len(values)):
        values[i] *= signal / (signal + noise[i])


@kernel
def dispersion(past: Record) -> float:
    """Return how much more an hour differs from the day before than by chance: 1 if it does not.

    It goes by medians, so that outages do not count.
    """
    hours, by_hour, by_day = 0, np.empty(24), np.empty(SEASON_DAYS)
    for hour in range(24):
        days = 0
        for slot in range(SEASON_DAYS):
            before = (slot - 1) % SEASON_DAYS
            if past["log_trials"][slot, hour] > 0 and past["log_trials"][before, hour] > 0:
                step = past["log_odds"][slot, hour] - past["log_odds"][before, hour]
                by_day[days] = step**2 / (_noise(past, slot, hour) + _noise(past, before, hour))
                days += 1
        if days:
            by_hour[hours] = ranked(by_day, days, (days - 1) // 2)
            hours += 1
    return ranked(by_hour, hours, (hours - 1) // 2) / _MEDIAN_SQUARE if hours else 1.0


@inline
def _noise(past: Record, slot: int, hour: int) -> float:
    """Return the variance of an hour's log-odds."""
    trials = math.expm1(past["log_trials"][slot, hour] / _UNIT)
    odds = math.exp(past["log_odds"][slot, hour])
    return _variance(trials * odds / (1.0 + odds), trials / (1.0 + odds))


@inline
def ranked(values: Floats, count: int, rank: int) -> float:
    """Return the value of that rank among the first `count`, from the lowest. Sorts them.

    An insertion sort compiles far sooner than numpy's.
    """
    for i in range(1, count):
        while i > 0 and values[i] < values[i - 1]:
            values[i], values[i - 1] = values[i - 1], values[i]
            i -= 1
    return float(values[rank])


@kernel
def usual_trials(past: Record, hour: int) -> float:
    """Return the traffic that an hour, counted from the clock's origin, can be relied on to have.

    That is the least, within an hour of it, of the median day and of the busier such weekday.
    """
    least, logs = math.inf, np.empty(SEASON_DAYS)
    for near in range(hour - 1, hour + 2):
        (day, own), days, weekday = divmod(near, 24), 0, -1.0
        for slot in range(SEASON_DAYS):
            if past["known"][slot]:
                logs[days] = past["log_trials"][slot, own] / _UNIT
                weekday = max(weekday, logs[days]) if (slot - day) % 7 == 0 else weekday
                days += 1
        least = min(
            least, ranked(logs, days, (days - 1) // 2), weekday if weekday >= 0.0 else least
        )
    return math.expm1(least)
