"""The series of shards: their ingest, source, checkpoints and limits, and their hooks."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from operator import attrgetter

from streams.config.limits import Limits
from streams.daemon.shard import Shard
from streams.daemon.tally import BATCH_SECONDS, CheckpointStatus, Tally
from streams.engine.view import Census
from streams.outcomes.tables import DELAY_SECONDS
from streams.web.metrics.exposition import distribution, family, labels, single

# Each has the attribute that it shows, its name and its meaning.
_OF_SHARDS = (
    ("view.arm_count", "arms", "Arms of all experiments."),
    ("source.status.connected", "source_connected", "Whether the source can be read."),
    ("source.status.caught_up", "source_caught_up", "Whether any backlog has been read."),
    ("source.status.lag_events", "source_lag_events", "Records of the topic not yet read."),
    ("source.status.lag_bytes", "source_lag_bytes", "Bytes of the file not yet read."),
    (
        "source.status.open_transaction_seconds",
        "source_open_transaction_seconds",
        "How long a producer's open transaction has kept records from being read.",
    ),
    ("source.status.lost_events", "source_lost_events_total", "Records that expired unread."),
    ("tally.state_lost_at", "state_lost_timestamp_seconds", "When a start found the state gone."),
)
# These are left out while a shard recounts, since Prometheus takes any fall for a reset.
_RUNNING_TOTALS = (
    ("events", "events_total", "Events accepted."),
    ("filtered", "filtered_events_total", "Events that `where`, `skip` or `pending` left out."),
    ("clipped", "clipped_events_total", "Events whose reward was clipped to the range."),
)
_OF_OUTCOMES = (
    ("repeated", "repeated_events_total", "Events whose id had come before."),
    ("conflicting", "conflicting_outcomes_total", "Repeated outcomes with another reward."),
    ("timed_out", "timed_out_decisions_total", "Decisions that failed for want of an outcome."),
    ("too_late", "late_outcomes_total", "Outcomes that came after the wait."),
    ("orphans", "orphan_outcomes_total", "Outcomes whose decision never came."),
    ("stragglers", "straggler_outcomes_total", "Outcomes that came after the hold."),
    ("forgotten", "forgotten_ids_total", "Ids dropped early, at the limit of waiting events."),
)
_OF_HOOKS = (
    ("delivered", "hook_delivered_total", "Events delivered."),
    ("skipped", "hook_skipped_total", "Incidents of a backlog that were over before being sent."),
    ("dropped", "hook_dropped_total", "Dead letters pushed out by newer ones."),
    ("waiting", "hook_waiting_events", "Events not yet delivered."),
    ("oldest_waiting", "hook_oldest_waiting_timestamp_seconds", "When the oldest was queued."),
    ("dead_letters", "hook_dead_letters", "Events given up on, which can be sent again."),
)


def shard_metrics(censuses: Mapping[Shard, Census], limits: Limits) -> Iterator[str]:
    each = [(labels(shard=shard.number), shard) for shard in censuses]
    yield single("shards", "Shards that this instance runs. A standby has none.", len(each))
    for attribute, name, meaning in _OF_SHARDS:
        yield family(name, meaning, ((own, attrgetter(attribute)(s)) for own, s in each))
    tallies = [(own, shard.tally) for own, shard in each if not shard.recounting]
    for attribute, name, meaning in _RUNNING_TOTALS:
        yield family(name, meaning, ((own, getattr(tally, attribute)) for own, tally in tallies))
    yield from _outcomes(tallies)
    yield family("experiments", "Experiments.", ((own, len(censuses[s].names)) for own, s in each))
    yield family(
        "rejected_events_total",
        "Events turned away.",
        (
            (f"{own},{labels(reason=reason)}", count)
            for own, tally in tallies
            for reason, count in tally.rejects.items()
        ),
    )
    yield family(
        "source_problem_info",
        "Why the source cannot be read.",
        (
            (f"{own},{labels(problem=problem[:300])}", 1)
            for own, shard in each
            if (problem := shard.source.status.problem)
        ),
    )
    yield family(
        "limit_usage_ratio",
        "How much of a limit is taken. At 1, events with new names are rejected.",
        (
            (f"{own},{labels(limit=limit)}", taken / getattr(limits, limit))
            for own, shard in each
            for limit, taken in _usage(shard, censuses[shard]).items()
        ),
    )
    yield from _timings(each)
    yield from _hooks(each)


def checkpoint_metrics(statuses: Mapping[int, CheckpointStatus]) -> Iterator[str]:
    """These also cover a shard that is being loaded, perhaps again and again."""
    each = [(labels(shard=number), status) for number, status in statuses.items()]
    yield family(
        "checkpoint_timestamp_seconds",
        "When nothing was last left unsaved.",
        ((own, status.saved_at) for own, status in each),
    )
    yield family(
        "checkpoint_problem_info",
        "Why checkpoints fail.",
        (
            (f"{own},{labels(problem=problem[:300])}", 1)
            for own, status in each
            if (problem := status.problem)
        ),
    )
    yield family(
        "state_rewrites_total",
        "Times that the whole state was written again, because its topic was deleted.",
        ((own, status.rewrites) for own, status in each),
    )


def _usage(shard: Shard, census: Census) -> dict[str, int]:
    return {
        "experiments": len(census.names),
        "arms": int(census.arms.sum()),
        "arms_per_experiment": int(census.arms.max(initial=0)),
        "waiting_events": shard.view.waiting_events,
    }


def _outcomes(tallies: Sequence[tuple[str, Tally]]) -> Iterator[str]:
    for count, name, meaning in _OF_OUTCOMES:
        yield family(name, meaning, ((own, t.outcomes.get(count, 0)) for own, t in tallies))
    delays = {
        f"{own},{labels(outcome=outcome)}": bins
        for own, tally in tallies
        for outcome, bins in zip(("failure", "success"), tally.delays, strict=False)
    }
    meaning = "How long after its decision an outcome came."
    yield _histogram("outcome_delay_seconds", meaning, DELAY_SECONDS, delays)


def _histogram(
    name: str, meaning: str, edges: Sequence[float], series: Mapping[str, Sequence[float]]
) -> str:
    """Each series has the count of each bin, then that above every edge, and then the sum."""
    running = {own: list(accumulate(bins[:-1])) for own, bins in series.items()}
    return distribution(
        name,
        meaning,
        "histogram",
        {
            "bucket": [
                (f"{own},{labels(le=edge)}", count)
                for own, counts in running.items()
                for edge, count in zip([*edges, "+Inf"], counts, strict=True)
            ],
            "sum": [(own, bins[-1]) for own, bins in series.items()],
            "count": [(own, counts[-1]) for own, counts in running.items()],
        },
    )


def _timings(each: Sequence[tuple[str, Shard]]) -> Iterator[str]:
    batches = {own: [*shard.timings.batches, shard.timings.batch_seconds] for own, shard in each}
    meaning = "Time to decode and process a batch."
    yield _histogram("batch_duration_seconds", meaning, BATCH_SECONDS, batches)
    yield distribution(
        "checkpoint_duration_seconds",
        "Time to write a checkpoint.",
        "summary",
        {
            "sum": [(own, shard.timings.checkpoint_seconds) for own, shard in each],
            "count": [(own, shard.timings.checkpoints) for own, shard in each],
        },
    )


def _hooks(each: Sequence[tuple[str, Shard]]) -> Iterator[str]:
    hooks = [
        (f"{own},{labels(hook=hook)}", status)
        for own, shard in each
        for hook, status in shard.outbox.status().items()
    ]
    for attribute, name, meaning in _OF_HOOKS:
        yield family(name, meaning, ((own, getattr(status, attribute)) for own, status in hooks))
    yield family(
        "hook_failures_total",
        "Attempts at delivery that failed.",
        (
            (f"{own},{labels(reason=reason)}", count)
            for own, status in hooks
            for reason, count in status.failures.items()
        ),
    )
