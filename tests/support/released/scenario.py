"""Settings and rewards that leave in the state every kind of thing that rearm can save."""

import json
import math
import random
from itertools import chain, zip_longest
from operator import itemgetter
from typing import NamedTuple

_MOVES = ", ".join(f'{arm} = {{ reward = "{arm}", next = "s" }}' for arm in "abc")
# The best first move leads by so much that the weights do not depend on a plan's random draws.
_PLANNER = (
    "budget = 20000, background = false, "
    f'model = {{ discount = 0.5, start = "s", states.s.actions = {{ {_MOVES} }} }}'
)
POLICIES = {
    "glr-klucb": "",
    "klucb": "",
    "sw-klucb": "",
    "discounted-ts": "",
    "exp3s": "",
    "cusum-ucb": "",
    "m-ucb": "",
    "fewa": "",
    "raw-ucb": "",
    "p1": "budget = 1500, restart = true",
    "track-and-stop": "",
    "murphy": "threshold = 0.35",
    "smoothcruiser": f"temperature = 0.002, {_PLANNER}",
    "platypoos": _PLANNER,
}
DECIDED = ("p1", "track-and-stop", "murphy")
IN_AN_INCIDENT = [
    name + suffix
    for name in ("fallen", "awaiting-relapse", "silent", "pool")
    for suffix in ("", "-untimed")
]
TUNER = '{ policy = "stroquool", options = { box = [0, 10], budget = 4000, resolution = 0.04 } }'
TUNERS = ("tuner-searching", "tuner-chosen", "tuner-searching-again")


def _experiment(name, policy):
    return f'experiments.{name} = {{ policy = "{policy}", options = {{ {POLICIES[policy]} }} }}'


SETTINGS = "\n".join(
    [
        *(_experiment(policy, policy) for policy in POLICIES),
        *(_experiment(f"{policy}-decided", policy) for policy in DECIDED),
        *(f"experiments.{name} = {TUNER}" for name in TUNERS),
        """\
experiments.latency = { range = [0, 2000], lower_is_better = true }
experiments.revenue = { continuous = true }
experiments.scores = { continuous = true, policy = "track-and-stop" }
experiments.deadline = { bad_above = 1000 }
experiments.published = { options = { published = true } }
experiments.global = { restart = "global", threshold = "proven", delta = 0.05 }
experiments.listed = { arms = ["c", "a", "unplayed"], floor = 0.05 }
experiments.retired = { policy = "track-and-stop", retired = ["b"] }
experiments.unplayed.arms = ["a", "b"]
experiments.partly-expired.policy = "exp3s"
experiments.expired.policy = "exp3s"
limits.past_incident_days = 1_000_000

[hooks.pager]
type = "webhook"
url = "$pager"
events = ["change", "incident.opened", "incident.resolved", "verdict", "verdict.withdrawn"]
retention_seconds = 1e10

[hooks.refuser]
type = "webhook"
url = "$refuser"
experiments = ["fallen", "track-and-stop"]
catch_up_seconds = 0

[hooks.alertmanager]
type = "alertmanager"
url = "$alertmanager"
labels = { team = "payments" }
catch_up_seconds = 0
""",
    ]
)
# Only the first run has this hook, so its waiting events become dead letters in the second.
REMOVED_HOOK = """
[hooks.removed]
type = "command"
command = ["false"]
experiments = ["fallen"]
"""
# Only the second run has these settings. With them, a later release would expire every arm.
EXPIRY = """\
experiments.expired.expire_after_seconds = 0.001
experiments.partly-expired.expire_after_seconds = 0.001
experiments.partly-expired.arms = ["b", "c"]
"""

OVERRIDES = [
    {"kind": "drain", "arm": "c", "reason": "the provider is down"},
    {"kind": "bound", "arm": "b", "min": 0.1, "max": 0.6},
]

_START = 1_770_000_000
_EVEN = dict.fromkeys("abc", 0.9)
_DOWN = _EVEN | {"a": 0.3}
_REJECTS = [
    b"not JSON",
    b'{"experiment": "fallen", "reward": 1}',
    b'{"experiment": "fallen", "arm": "a", "reward": 7}',
    b'{"experiment": "p1", "arm": "a", "reward": 1}',
]


class Rewards(NamedTuple):
    first_run: list
    second_run: list
    last: list  # where the source allows, these are read as a backlog that does not end
    later: list  # after the state is saved
    recovery: list  # so many usual rewards that any incident model must resolve every incident


class _Events(NamedTuple):
    """Those of one experiment."""

    earlier: list
    later: list
    recovery: list


def rewards(tuning, cuts):
    """`tuning` is a search's rewards, and `cuts` says how many of them each tuner has saved."""
    streams = [*_outages(), *_incidents(timed=True), *_incidents(timed=False), _clicks()]
    streams += [_latencies("latency"), _latencies("deadline")]
    streams += [_latencies("revenue", 1 / 50, -1), _latencies("scores", 1 / 1000, -1)]
    for name, cut in zip(TUNERS, cuts, strict=True):
        events = [{"experiment": name} | event for event in tuning]
        recovery = _Stream(name, timed=False).recovery({"chosen": 0.95})
        streams.append(_Events(events[:cut], events[cut:], recovery))

    # An experiment that ends in the first run keeps its rows in old pages of the state.
    first, second = [], []
    for events, _, _ in streams:
        ends = events[0]["experiment"] in ("expired", "partly-expired", "fallen", "exp3s")
        cut = len(events) if ends else len(events) * 3 // 4
        first.append(events[:cut])
        second.append(events[cut:])
    held = _Stream("held", timed=True).play([(30, _EVEN), (5, _DOWN)], [(10, _EVEN)])
    newcomer = _Stream("newcomer", timed=False).play([], [(20, _EVEN), (10, _DOWN)])
    streams += [held, newcomer]
    return Rewards(
        _lines(first) + _REJECTS,
        _lines(second) + _REJECTS[:1],
        _lines([held.earlier]),
        _lines(stream.later for stream in streams) + _REJECTS[:2],
        _lines(stream.recovery for stream in streams[:-1]),
    )


def _outages():
    """The best arm falls and recovers, under each policy and each kind of setting."""
    usual, fallen = {"a": 0.95, "b": 0.6, "c": 0.45}, {"a": 0.15, "b": 0.6, "c": 0.45}
    # The rise of b begins just before the state is saved. It is found later, at the same trial
    # and with the same start, only if the detector was saved whole.
    earlier = [(40, usual), (20, fallen), (3, fallen | {"b": 0.82})]
    later = [(40, usual | {"b": 0.82})]
    others = ["global", "listed", "retired", "partly-expired", "expired", 'é "x"/✓']
    others += ["published", "overridden"]
    for number, name in enumerate([*POLICIES, *others]):
        yield _Stream(name, timed=number % 2).play(earlier, later)
    # These have a verdict when the state is saved, and withdraw it later.
    for name in DECIDED:
        yield _Stream(f"{name}-decided", timed=False).play([(60, usual)], [(20, fallen)])


def _incidents(timed):
    def stream(name, **options):
        return _Stream(name if timed else f"{name}-untimed", timed, **options)

    yield stream("fallen").play([(50, _EVEN), (5, _DOWN), (30, _EVEN), (10, _DOWN)], [(10, _EVEN)])
    yield stream("awaiting-relapse").play([(50, _EVEN), (40, _DOWN), (8, _EVEN)], [(5, _EVEN)])
    silence = [(100, _EVEN), (100, {"b": 0.9, "c": 0.9})]
    yield stream("silent").play(silence, [(10, _EVEN)])
    clicks, none = ({f"item-{number}": mean for number in range(40)} for mean in (0.1, 0.0))
    yield stream("pool", trials=2).play([(30, clicks), (8, none)], [(5, clicks)])
    if timed:
        twice = [(30, _EVEN), (90, _DOWN), (10, _DOWN | {"b": 0.3})]
        yield stream("two-incidents").play(twice, [(10, _EVEN)])


def _latencies(name, unit=1, sign=1):
    """One route slows from 200 to 1,500, at times past a range. With `sign` -1 it falls instead."""
    draw = random.Random(1)

    def slow(arm, step):
        return arm == "a" and 150 <= step < 200

    events = [
        {
            "experiment": name,
            "arm": arm,
            "reward": unit
            * round(draw.gammavariate(20, 10) * (7.5**sign if slow(arm, step) else 1)),
            "timestamp": _START + 60 * step + 600 * max(step - 300, 0),
        }
        for step in range(600)
        for arm in "ab"
    ]
    return _Events(events[:400], events[400:600], events[600:])


def _clicks():
    """When the state is saved, decisions wait for their outcomes. Some earlier ones come again."""

    def event(number, seconds, **fields):
        shared = {"experiment": "clicks", "decision_id": f"view-{number}"}
        return shared | {"timestamp": _START + seconds} | fields

    views = [event(number, 5 * number, arm="ab"[number % 2]) for number in range(400)]
    clicks = [event(number, 5 * number + 200, reward=1, joins=True) for number in range(0, 400, 3)]
    events = sorted(views + clicks, key=itemgetter("timestamp"))
    saved = events.index(views[-1]) + 1
    again = [each | {"joins": False} for each in events[saved - 30 : saved]]
    later = [*again, *events[saved:], event(400, 3000, arm="a", reward=0)]
    return _Events(events[:saved], later, [])


def tune(daemon, deployment):
    """Play the experiment `tuner` through two searches. Return the arguments of `rewards`."""
    draw, events, cuts = random.Random(1), [], []

    def play(optimum, until):
        while not until(daemon.experiment("tuner")["report"]):
            decisions = [daemon.http.get("/v1/experiments/tuner/decision").json() for _ in range(8)]
            for decision in decisions:
                mean = 0.05 + 0.9 * math.exp(-((decision["point"] - optimum) ** 2) / 4)
                successes = sum(draw.random() < mean for _ in range(40))
                decision.pop("timestamp", None)  # a fixture must not depend on the clock
                events.append(decision | {"trials": 40, "reward": successes})
            deployment.send(_lines([[{"experiment": "tuner"} | event for event in events[-8:]]]))
            daemon.wait_for_count(40 * len(events), "tuner")

    play(7.3, lambda report: report["search_progress"] > 0.4)
    cuts.append(len(events))
    play(7.3, lambda report: not report["searching"])
    play(7.3, lambda _: daemon.counts("tuner")["chosen"] > 1000)
    cuts.append(len(events))
    play(2.6, lambda report: report["searches"] > 1 and report["search_progress"] > 0.4)
    cuts.append(len(events))
    play(2.6, lambda report: not report["searching"])
    return events, cuts


class _Stream:
    """Makes one experiment's events. In a round, each arm sends one row of counts."""

    def __init__(self, name, timed, trials=10):
        self._name, self._timed, self._trials = name, timed, trials
        self._random, self._time = random.Random(name), _START

    def play(self, earlier, later):
        """Take two lists of phases, each a number of rounds and the arms' means in them."""
        _, usual = (earlier or later)[0]
        return _Events(self._draw(earlier), self._draw(later), self.recovery(usual))

    def recovery(self, means):
        """Return three days a little above these means, which luck may have beaten at first."""
        rewards = {arm: round(1000 * mean) + 30 for arm, mean in means.items()}
        return [event for _ in range(36) for event in self._round(rewards, 1000, 7200)]

    def _draw(self, phases):
        events = []
        for rounds, means in phases:
            for _ in range(rounds):
                rewards = {
                    arm: sum(self._random.random() < mean for _ in range(self._trials))
                    for arm, mean in means.items()
                }
                events += self._round(rewards, self._trials, 600)
        return events

    def _round(self, rewards, trials, seconds):
        self._time += seconds
        shared = {"trials": trials, "propensity": 1 / len(rewards)}
        shared |= {"timestamp": self._time} if self._timed else {}
        return [
            {"experiment": self._name, "arm": arm, "reward": reward} | shared
            for arm, reward in rewards.items()
        ]


def _lines(streams):
    """Interleave the experiments, as a real source does."""
    events = filter(None, chain.from_iterable(zip_longest(*streams)))
    return [json.dumps(event, ensure_ascii=False).encode() for event in events]
