"""Outages caught against pages, for rearm and its peers, with outages planted in a real log.

- A notice is an incident that opens or is updated, an alert that starts to fire, or a fall found
  by ADWIN. Notices within 12 hours of the one before are one page. Pages are counted on the
  untouched log.
- An outage is caught if a notice names its arm between its start and an hour after its end, and
  the untouched log has no notice of that arm within an hour of that one.
- Notices that never pause would count as a single page. So a setting is left out if its pages
  last more than a day on average, from the first notice to the last.

The peers are tuned in hindsight, on the very outages that they are scored on.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.outage_peers import DAY, HOUR, Alerts, adwin, burn_rates, thresholds
from streams.config.incidents import IncidentRules
from streams.events import IncidentOpened, IncidentResolved, PagingEvent
from tests.support.reward_logs import FLIGHTS, Log, replay

# The hours that each kind lasts, and the part of the successes that it leaves.
KINDS = {
    "Dead 3 h": (3, 0.0),
    "Dead 12 h": (12, 0.0),
    "Halved 12 h": (12, 0.5),
    "Halved 2 days": (48, 0.5),
    "A fifth off 5 days": (120, 0.8),
}
COPIES = 6  # of the log, for each kind
BUSIEST = 8  # the arms that can have an outage
WARM_UP, JITTER, SPACING, MARGIN = 14, 20, 27, 6  # in days
DAYTIME, NIGHT = (11, 21), 8  # hours of UTC that suit a log from the United States
PAGE_GAP = 12 * HOUR

PAGES_A_MONTH = (0.01, 0.1, 0.5, 1, 1.5, 2, 4, 6, 9, 15)
BUDGETS = (6, 12, 18, 25, 35, 50)  # pages in the whole log


class Outage(NamedTuple):
    kind: str
    copy: int
    arm: int
    start: float
    deadline: float


class Point(NamedTuple):
    pages: int
    caught: float
    alerts: Alerts


def read(path):
    table = pl.read_csv(path, columns=["timestamp", "carrier", "on_time"])
    time = table["timestamp"].str.to_datetime(time_zone="UTC").dt.epoch("s").to_numpy()
    names, arm = np.unique(table["carrier"].to_numpy().astype(str), return_inverse=True)
    reward = table["on_time"].to_numpy() * 1.0
    log = Log([("log", str(name)) for name in names], arm, np.ones(len(arm)), reward, time * 1.0)
    return log[np.argsort(time, kind="stable")]


def plant(log, seed):
    """Return copies of the log, the first one untouched, and the outages in the others."""
    rng, midnight = np.random.default_rng(seed), log.time[0] // DAY * DAY
    days = int(log.time[-1] - midnight) // DAY
    if days < (needed := WARM_UP + JITTER + MARGIN):
        raise SystemExit(f"The log covers {days} days, and planting outages takes {needed}.")
    busiest = np.argsort(-np.bincount(log.arm))[:BUSIEST]
    copies, outages = [log], []
    for kind, (hours, left) in KINDS.items():
        for _ in range(COPIES):
            reward = log.reward.copy()
            for day in range(WARM_UP + rng.integers(JITTER), days - MARGIN, SPACING):
                arm = int(rng.choice(busiest))
                start = midnight + day * DAY + int(rng.uniform(*DAYTIME) * HOUR)
                end = start + hours * HOUR
                hit = (log.arm == arm) & (start <= log.time) & (log.time < end)
                reward[hit] *= rng.random(hit.sum()) < left
                outages.append(Outage(kind, len(copies), arm, start, end + HOUR))
            copies.append(replace(log, reward=reward))
    return copies, outages


def rearm(copies, pages_a_month):
    arms = {name: arm for arm, (_, name) in enumerate(copies[0].names)}
    rules = IncidentRules(pages_a_month=pages_a_month)
    events = [replay(log, incidents=rules) for log in copies]
    rows = [
        (copy, arms.get(name, -1), event.at.timestamp())
        for copy, found in enumerate(events)
        for event in found
        if isinstance(event, PagingEvent)
        for name in event.arms or [None]  # a notice that names no arm still pages
    ]
    ends = {e.incident: e.at.timestamp() for e in events[0] if isinstance(e, IncidentResolved)}
    spans = [
        (event.at.timestamp(), ends.get(event.incident, copies[0].time[-1]))
        for event in events[0]
        if isinstance(event, IncidentOpened)
    ]
    return Alerts.of(f"`pages_a_month = {pages_a_month:g}`", rows, spans)


class Scorer:
    def __init__(self, log, outages):
        self._log = log
        self._kind, copy, arm, start, deadline = map(np.array, zip(*outages, strict=True))
        self._starts = self._key(copy, arm, start)
        self._deadlines = self._key(copy, arm, deadline)
        self._kinds = [self._kind == kind for kind in dict.fromkeys(self._kind)]
        self._weights = np.mean([each / each.sum() for each in self._kinds], axis=0)

    def _key(self, copy, arm, at):
        """Order by copy, arm and time in one number, so that one search finds an arm's notices."""
        return (copy * (len(self._log.names) + 1) + arm) * 1e10 + at

    def notices(self, alerts):
        """Arms that are named at the same moment share a notice."""
        return np.unique(alerts.at[alerts.copy == 0])

    def caught(self, alerts):
        """Return whether each outage was caught."""
        own = self._key(0, alerts.arm, alerts.at)
        anyway = _any_between(own[alerts.copy == 0], own - HOUR, own + HOUR)
        news = self._key(alerts.copy, alerts.arm, alerts.at)[~anyway]
        return _any_between(news, self._starts, self._deadlines)

    def by_kind(self, alerts):
        caught = self.caught(alerts)
        return [caught[each].mean() for each in self._kinds]

    def point(self, alerts):
        pages = (np.diff(self.notices(alerts), prepend=-np.inf) > PAGE_GAP).sum()
        return Point(int(pages), round(self.caught(alerts) @ self._weights, 9), alerts)

    def pauses(self, point):
        """Whether its pages last a day or less on average."""
        gaps = np.diff(self.notices(point.alerts))
        return gaps[gaps <= PAGE_GAP].sum() <= point.pages * DAY

    def envelope(self, settings):
        """Return the points that catch more than any other with as few pages."""
        best = {}
        for point in map(self.point, settings):
            rival = best.get(point.pages)
            if (rival is None or point.caught > rival.caught) and self.pauses(point):
                best[point.pages] = point
        points = []
        for _, point in sorted(best.items()):
            if not points or point.caught > points[-1].caught:
                points.append(point)
        return points

    def open_share(self, alerts):
        hour = np.arange(self._log.time[0], self._log.time[-1], HOUR)[:, None]
        return ((alerts.spans[:, 0] <= hour) & (hour < alerts.spans[:, 1])).any(axis=1).mean()

    def worst_days(self, alerts):
        """Count those of the five worst days after the warm-up that an incident overlaps."""
        first = self._log.time[0] // DAY * DAY + NIGHT * HOUR
        day = (self._log.time - first) // DAY
        days = np.unique(day[(day >= WARM_UP) & (day < day[-1])])
        worst = sorted(days, key=lambda each: self._log.reward[day == each].mean())[:5]
        start = first + np.array(worst)[:, None] * DAY
        return ((alerts.spans[:, 0] < start + DAY) & (alerts.spans[:, 1] > start)).any(axis=1).sum()


def _any_between(values, lows, highs):
    values = np.sort(values)
    return np.searchsorted(values, highs, side="right") > np.searchsorted(values, lows)


def within(points, pages):
    fitting = [point for point in points if point.pages <= pages]
    return max(fitting, key=lambda point: point.caught, default=None)


def report(scorer, curves, ours, default):
    print("Outages caught, by the best setting within each number of pages:\n")
    _header("Pages", *map(str, BUDGETS))
    for name, points in curves.items():
        best = map(partial(within, points), BUDGETS)
        _row(name, *(f"{point.caught:.0%}" if point else "none" for point in best))

    print("\nEach setting of rearm, and each peer's best within the pages of rearm's default:\n")
    _header("Setting", "Pages", "Notices", "Open", "Of 5 worst days", "Caught", *KINDS)
    rows = [("rearm" + "'s default" * (point is default), point) for point in ours]
    rows += [(name, within(curves[name], default.pages)) for name in curves if name != "rearm"]
    for name, point in rows:
        if point:
            _row(
                f"{name}: {point.alerts.setting}",
                point.pages,
                len(scorer.notices(point.alerts)),
                f"{scorer.open_share(point.alerts):.0%}",
                scorer.worst_days(point.alerts),
                *(f"{share:.0%}" for share in (point.caught, *scorer.by_kind(point.alerts))),
            )


def _header(*names):
    _row(*names)
    print("|---" * len(names) + "|")


def _row(*cells):
    print("|", " | ".join(map(str, cells)), "|")


def plot(path, curves, ours, default, title):
    figure = Figure(figsize=(8, 4.8), layout="constrained")
    axes, right = figure.add_subplot(), max(BUDGETS[-1], default.pages + 5)
    colors = "#0b5cad", "#c2410c", "#e0a100", "#6b7280"
    for (name, points), color in zip(curves.items(), colors, strict=True):
        best = [within(points, pages) for pages in range(right + 1)]
        caught = [point.caught if point else np.nan for point in best]
        axes.step(range(right + 1), caught, where="post", color=color, label=name)
    axes.plot([p.pages for p in ours], [p.caught for p in ours], "o", color=colors[0], ms=4)
    label = f"rearm's default: {default.caught:.0%} at {default.pages} pages"
    axes.plot(default.pages, default.caught, "o", color=colors[0], ms=11, mfc="none", label=label)
    axes.set(xlim=(0, right), xlabel="Pages on the untouched log")
    axes.set(ylim=(0, 1), ylabel="Planted outages caught")
    axes.set_title(title, loc="left", fontsize=11)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e5e7eb")
    axes.legend(loc="lower right", fontsize=9, edgecolor="none")
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--log", type=Path, default=FLIGHTS, help="a CSV file of timestamp, carrier and on_time"
    )
    parser.add_argument("--seed", type=int, default=0, help="decides where the outages fall")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the curves there")
    arguments = parser.parse_args()

    copies, outages = plant(read(arguments.log), arguments.seed)
    title = f"{len(outages)} outages planted in {arguments.log.name}, seed {arguments.seed}"
    print(f"{title}.\n", flush=True)
    scorer, usual = Scorer(copies[0], outages), IncidentRules().pages_a_month
    settings = sorted({*PAGES_A_MONTH, usual})
    ours = [scorer.point(rearm(copies, each)) for each in settings]
    default = ours[settings.index(usual)]

    def best(alerts):
        return [point.alerts for point in scorer.envelope(alerts) if point.pages <= BUDGETS[-1]]

    pagers = {
        "rearm": [point.alerts for point in ours],
        "Burn rate, tuned in hindsight": burn_rates(copies, outages, best),
        "Threshold, tuned in hindsight": thresholds(copies, outages),
        "ADWIN's falls, tuned in hindsight": adwin(copies, outages),
    }
    curves = {name: scorer.envelope(alerts) for name, alerts in pagers.items()}
    report(scorer, curves, ours, default)
    if arguments.plot:
        plot(arguments.plot, curves, ours, default, title)


if __name__ == "__main__":
    main()
