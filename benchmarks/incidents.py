"""How often and how soon rearm pages, with ADWIN beside its delays. The argument is the seeds."""

import math
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

import numpy as np
from river.drift import ADWIN

from tests.support.reward_logs import (
    START,
    cycle,
    draw,
    during,
    flights,
    hours,
    open_share,
    pick,
    replay,
    spans,
)

FIRST_SEED = 10_000  # none of these logs had a part in choosing the model


def rearm(log):
    return spans(replay(log))


def adwin(log):
    """Every alarm is a page, and is over at once."""
    detectors, alarms = [ADWIN() for _ in log.names], []
    for row, (arm, reward) in enumerate(zip(log.arm.tolist(), log.reward.tolist(), strict=True)):
        detectors[arm].update(reward)
        if detectors[arm].drift_detected:
            alarms.append(row)
    return np.repeat((log.time[alarms, None] - START) / 3_600, 2, axis=1)


def count(pages, hour=-math.inf):
    return int((pages[:, 0] >= hour).sum())


def delay(pages, hour):
    """In events, at 1,000 an hour."""
    return (pages[pages[:, 0] >= hour, 0].min(initial=math.inf) - hour) * 1_000 + 1


def phase(seed):
    return np.random.default_rng([seed, 2]).uniform(0, 24)


def on_flights(figure, pager, seed):
    log = flights()
    return figure(log, pager(log))


def storm(month, log, pages):
    day = (datetime(2013, month, 8, tzinfo=UTC).timestamp() - START) / 3_600
    return int(((pages[:, 0] < day + 24) & (pages[:, 1] >= day)).sum())


def quiet_cycle(pager, seed, rate=1_000, shares=(1,), **shape):
    hour = hours(28, rate)
    log = draw(seed, hour, cycle(hour + phase(seed), **shape), pick(seed, hour, shares))
    return count(pager(log), 48)


def weekends(pager, seed):
    hour = hours(35, 300)
    return count(pager(draw(seed, hour, np.where(hour % 168 >= 120, 0.75, 0.9))))


def fall_in_cycle(time_of_day, pager, seed, until_resolved=False):
    start = 96 + time_of_day - phase(seed) - 0.5
    hour = hours((start + 13) / 24)
    pages = pager(
        draw(seed, hour, np.where(during(hour, start, 1), 0.4, cycle(hour + phase(seed))))
    )
    if until_resolved:
        ends = pages[(pages[:, 0] >= start) & (pages[:, 1] >= start + 1), 1]
        return ends.min(initial=math.inf) - start - 1
    return delay(pages, start)


def steady_fall(before, after, pager, seed):
    hour = hours(1)
    log = draw(seed, hour, np.where(hour < 20, before, after))
    found = [event.detected_index for event in replay(log) if event.type == "change"]
    return delay(pager(log), 20) / (min(index for index in found if index > 20_000) - 20_000)


def through(means, days, pager, seed, arms=1, rate=1_000):
    """Count the pages while all arms move through `means`, evenly spread over the days."""
    hour = hours(days, rate)
    mean = np.interp(hour, np.linspace(0, 24 * days, len(means)), means)
    return count(pager(draw(seed, hour, mean, pick(seed, hour, np.ones(arms)))))


def second_outage(length, pager, seed, cyclic=False):
    first, second = 48 + phase(seed), 120 + phase(seed + 1)
    hour = hours(7)
    down = during(hour, first, length) | during(hour, second, length)
    return delay(
        pager(draw(seed, hour, np.where(down, 0.4, cycle(hour) if cyclic else 0.95))), second
    )


def stays_broken(pager, seed):
    hour = hours(35, 100)
    return int(np.isinf(pager(draw(seed, hour, np.where(hour < 72, 0.95, 0.4)))[:, 1]).sum())


def no_more_clicks(pager, seed):
    hour = hours(2.5)
    log = draw(seed, hour, np.where(hour < 30, 0.004, 0.0), pick(seed, hour, np.ones(80)))
    return delay(pager(log), 30)


def shift(best, worst, arms, pager, seed):
    hour, shares = hours(6), np.repeat([20, 1], arms // 2)
    arm = np.where(hour < 72, pick(seed, hour, shares), pick(seed, hour, shares[::-1]))
    return count(pager(draw(seed, hour, np.linspace(best, worst, arms)[arm], arm)))


def hung(shares, pager, seed):
    hour = hours(2)
    log = draw(seed, hour, 0.93, pick(seed, hour, shares))
    return delay(pager(log[(log.arm > 0) | (hour < 30)]), 30)


def together(pager, seed):
    hour = hours(3)
    return count(
        pager(draw(seed, hour, np.where(during(hour, 40, 2), 0.4, 0.95), pick(seed, hour, [1] * 5)))
    )


class Case(NamedTuple):
    name: str
    measure: Callable  # of a pager and a seed
    least: float
    most: float
    average: Callable | None = np.mean  # over seeds; None if the log is always the same

    def figure(self, pager, seeds):
        figures = [
            self.measure(pager, FIRST_SEED + seed) for seed in range(seeds if self.average else 1)
        ]
        return (self.average or np.mean)(figures)


def _flights(name, figure, least, most):
    return Case(f"Flights: {name}", partial(on_flights, figure), least, most, None)


def _count(name, measure, least=0, most=0):
    return Case(f"{name}: incidents", measure, least, most)


def _median(name, measure, most):
    return Case(name, measure, 0, most, np.median)


CASES = [
    _flights("incidents", lambda log, pages: len(pages), 0, 25),
    _flights("part of the time in one", open_share, 0, 1 / 3),
    _flights("open on 8 February", partial(storm, 2), 1, math.inf),
    _flights("open on 8 March", partial(storm, 3), 1, math.inf),
    _count("Daily cycle of 0.60 to 0.94, days 3 to 28", quiet_cycle),
    _count("The same at 20 events an hour", partial(quiet_cycle, rate=20), 0, 0.25),
    _count(
        "The same on arms with 88%, 9% and 3%", partial(quiet_cycle, shares=(88, 9, 3)), 0, 0.25
    ),
    _count("Daily cycle of 1% to 3%", partial(quiet_cycle, low=0.01, high=0.03), 0, 0.25),
    _count("Five weekends at 0.75, weekdays at 0.90", weekends, 0, 1),
    _median("An hour at 0.40 at the peak: delay", partial(fall_in_cycle, 0), 80),
    _median("An hour at 0.40 at the trough: delay", partial(fall_in_cycle, 12), 200),
    _median(
        "The same: hours from recovery to resolution",
        partial(fall_in_cycle, 12, until_resolved=True),
        3,
    ),
    _median("0.95 to 0.80: delay over the change's", partial(steady_fall, 0.95, 0.80), 1.25),
    _median("0.999 to 0.97: delay over the change's", partial(steady_fall, 0.999, 0.97), 1.25),
    _count("Five stationary arms for a week", partial(through, [0.9, 0.9], 7, arms=5)),
    _count("An improvement from 0.7 to 0.9", partial(through, [0.7] * 50 + [0.9] * 50, 4)),
    _count(
        "A slide from 0.95 to 0.70 in 60 days", partial(through, [0.95, 0.7], 60, rate=100), 1, 4
    ),
    _median("A second outage of an hour: delay", partial(second_outage, 1), 80),
    _median("A second outage of 12 hours: delay", partial(second_outage, 12), 80),
    _median("The same in the daily cycle: delay", partial(second_outage, 12, cyclic=True), 200),
    Case("Broken for a month: still open", stays_broken, 1, 1),
    _median("80 arms go from 0.4% to no clicks: delay", no_more_clicks, 10_000),
    _count("Traffic moves from 0.9 to 0.5", partial(shift, 0.9, 0.5, 2)),
    _count("Traffic moves among 80 arms of 2% to 0.1%", partial(shift, 0.02, 0.001, 80)),
    _median("One of three equal routes hangs: delay", partial(hung, [1, 1, 1]), 2_000),
    _median("The route with 88% hangs: delay", partial(hung, [88, 9, 3]), 1_000),
    _count("Five arms fail together", together, 1, 1),
]


def main(seeds=20):
    print(f"Counts are means, and delays in events are medians, of {seeds} seeds (ADWIN: 3).\n")
    print("| Case | Target | rearm | ADWIN |\n|---|---|---|---|")
    for case in CASES:
        ours = case.figure(rearm, seeds)
        # An alarm is no page, so `benchmarks.outages` compares their numbers.
        theirs = _text(case.figure(adwin, 3)) if "delay" in case.name else ""
        target = f"{_text(case.least)} to {_text(case.most)}"
        if case.least == case.most or math.isinf(case.most):
            target = _text(case.least) + " or more" * math.isinf(case.most)
        missed = "" if case.least <= ours <= case.most else " (missed)"
        print(f"| {case.name} | {target} | {_text(ours)}{missed} | {theirs} |", flush=True)


def _text(figure):
    if math.isinf(figure):
        return "never"
    return f"{figure:,.0f}" if figure >= 20 else f"{round(figure, 2):g}"


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
