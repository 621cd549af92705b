"""The series of experiments and of their arms."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from operator import attrgetter

import numpy as np

from streams.config.settings import Settings
from streams.engine.detail import Outline
from streams.experiments.segments import for_prometheus
from streams.web.fleet import Fleet
from streams.web.metrics.exposition import family, labels, single
from streams.web.metrics.selection import quotas

_REPORTED = 50  # figures of one backend
_INCIDENT_ROOM = 0.1  # on top of the cap, for arms in an incident that would be left out

# Each has the field that it shows, its name and its meaning.
_OF_EXPERIMENTS = (
    ("events", "experiment_events_total", "Events accepted."),
    ("arms", "experiment_arms", "Arms, with series of their own or not."),
    ("changes", "experiment_changes_total", "Changes found on any arm."),
    ("incidents", "experiment_incidents_total", "Incidents opened."),
    ("heard_at", "experiment_last_event_timestamp_seconds", "When the last event was read."),
    ("backlog.waiting", "experiment_waiting_decisions", "Decisions without an outcome yet."),
    ("backlog.held", "experiment_held_outcomes", "Outcomes that have not settled yet."),
    ("backlog.hold_seconds", "experiment_hold_seconds", "How long outcomes are held back."),
    ("backend_failures", "backend_failures_total", "Calls that the backend did not answer."),
)
_OF_ARMS = (
    ("count", "arm_rewards_total", "Rewards counted, one for each trial."),
    # No counter: it can fall, by a negative reward or by rounding, which would look like a reset.
    ("reward", "arm_cumulative_reward", "The sum of those rewards."),
    ("mean", "arm_mean", "The mean reward since the last restart."),
    ("lower", "arm_mean_lower_bound", "The lower end of a 95% interval for the mean."),
    ("upper", "arm_mean_upper_bound", "The upper end of a 95% interval for the mean."),
    ("index", "arm_index", "The kl-UCB index: the best mean that is still plausible."),
    ("weight", "arm_weight", "The chance that a decision chooses the arm."),
    ("weight_limit", "arm_weight_limit", "The most weight it may have: under 1 if it is limited."),
    ("share", "arm_traffic_share", "The observed share of the experiment's latest events."),
    ("expected", "arm_expected_mean", "The mean reward that is usual for it at this time."),
    ("smallest_fall", "arm_smallest_paging_fall", "How much worse would page within an hour."),
    ("changes", "arm_changes_total", "Changes found."),
    ("changed_at", "arm_last_change_timestamp_seconds", "The event time of the last change."),
)
# These are left out while a shard recounts, since Prometheus takes any fall for a reset.
_RUNNING_TOTALS = {"events", "changes", "incidents", "count", "reward"}


def experiment_metrics(fleet: Fleet, settings: Settings) -> Iterator[str]:
    room = settings.limits.metric_arms
    chosen = quotas(fleet.sizes, settings.experiments, room)
    outlines = list(fleet.outlines(list(chosen | dict.fromkeys([*fleet.troubled, *fleet.failing]))))
    muted = {incident for shard in fleet.censuses for incident in shard.view.unannounced()}
    yield from _experiments(outlines, fleet.recounting, muted)
    yield single(
        "omitted_experiments",
        "Experiments without series, because of limits.metric_arms.",
        len(fleet.owners) - len(outlines),
    )
    yield from _arms(fleet, outlines, chosen, spare=max(int(room * _INCIDENT_ROOM), 1))


def _experiments(
    outlines: Sequence[Outline], recounting: Collection[str], muted: Collection[str]
) -> Iterator[str]:
    each = [(labels(experiment=outline.name), outline) for outline in outlines]
    counted = [(own, outline) for own, outline in each if outline.name not in recounting]
    yield family(
        "experiment_info",
        "The experiment's policy.",
        ((f"{own},{labels(policy=o.policy)}", 1) for own, o in each),
    )
    yield family(
        "segment_info",
        "The parts of a segment's name, as labels.",
        ((f"{own},{labels(**for_prometheus(o.labels))}", 1) for own, o in each if o.labels),
    )
    for field, name, meaning in _OF_EXPERIMENTS:
        shown = counted if field in _RUNNING_TOTALS else each
        yield family(name, meaning, ((own, attrgetter(field)(o)) for own, o in shown))
    yield family(
        "experiment_open_incidents",
        "Incidents that are open.",
        ((own, len(o.open_incidents)) for own, o in each),
    )
    yield family(
        "incident_info",
        "An incident that is open, unless a mute has held back its opening.",
        (
            (f"{own},{labels(incident=incident.id, summary=incident.summary)}", 1)
            for own, o in each
            for incident in o.open_incidents
            if incident.id not in muted
        ),
    )
    yield family(
        "verdict_info",
        "The verdict that stands.",
        ((f"{own},{labels(verdict=o.verdict)}", 1) for own, o in each if o.verdict is not None),
    )
    yield family(
        "backend_failing",
        "Whether the experiment's backend raises or hangs.",
        ((own, o.backend_error is not None) for own, o in each),
    )
    yield family(
        "backend_report",
        "A number that the experiment's backend reports.",
        (
            (f"{own},{labels(figure=figure)}", value)
            for own, o in each
            for figure, value in islice(o.report.items(), _REPORTED)
            if not isinstance(value, str)
        ),
    )


def _arms(
    fleet: Fleet, outlines: Sequence[Outline], chosen: Mapping[str, int], spare: int
) -> Iterator[str]:
    arms: list[str] = []
    columns: dict[str, list[float]] = {field: [] for field, _, _ in _OF_ARMS}
    for outline in outlines:
        name, quota = outline.name, chosen.get(outline.name, 0)
        if not quota and not (spare and outline.open_incidents):
            continue
        if not (detail := fleet.owners[name].view.detail(name)):
            continue
        affected = [position for position in detail.in_incident if position >= quota][:spare]
        spare -= len(affected)
        positions = [*range(min(quota, len(detail.weight))), *affected]
        arms += [labels(experiment=name, arm=detail.arms.names[i]) for i in positions]
        figures = detail.figures(np.array(positions, np.int64))
        for field, column in columns.items():
            withheld = field in _RUNNING_TOTALS and name in fleet.recounting
            column += [math.nan] * len(positions) if withheld else figures[field].tolist()
    for field, name, meaning in _OF_ARMS:
        yield family(name, meaning, zip(arms, columns[field], strict=True))
    yield single(
        "omitted_arms",
        "Arms without series, because of limits.metric_arms.",
        max(sum(fleet.sizes.values()) - len(arms), 0),
    )
