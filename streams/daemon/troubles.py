"""What is wrong with the daemon itself, and what to do about it.

Nothing here waits long for an engine's lock, since a shard that is stuck may hold it.
"""

import math
import time
from collections.abc import Iterator
from typing import Literal

import msgspec

from streams.batch import Reason
from streams.daemon.daemon import Daemon
from streams.daemon.rejects import RecentRejects
from streams.daemon.shard import Shard
from streams.incidents.wording import duration, short
from streams.text import count

_FROZEN_SECONDS = 10.0
_STALE_SECONDS = 900.0
_OLD_SECONDS = 3_600.0  # longer, since an outcome may carry the time of its decision
_OPEN_TRANSACTION_SECONDS = 60.0
_LOST_STATE_SECONDS = 3_600.0  # for how long it is shown
_MANY_REJECTS = 0.01
_MANY_EVENTS = 10_000  # so that rare successes have had their chance
_NAMED = 3

_MEND = "Mend the producer, or the [fields] settings; `rearm inspect` suggests flags."
_LIMIT = "See whether a name holds ids. Set `expire_after_seconds`, or raise the limit in [limits]."
_REMEDIES = {
    Reason.EMPTY: "Tombstones and empty messages carry no reward; keep them off the topic.",
    Reason.TOO_LARGE: "Send smaller messages, or raise `event_bytes` or `list_length` in [limits].",
    Reason.MALFORMED: "Send one JSON object a message. For Avro or Protobuf, give --registry.",
    Reason.UNKNOWN_SCHEMA: "Check that --registry is the registry that the producer uses.",
    Reason.BAD_SCHEMA: "Check that --registry is the registry that the producer uses.",
    Reason.BAD_REWARD: "For status words, give --success and --failure.",
    Reason.OUT_OF_RANGE: "For rewards that are not between 0 and 1, give --range LOW HIGH.",
    Reason.RATE_WITH_TRIALS: "With `trials`, send the sum of the rewards and not their mean.",
    Reason.MISSING_PROPENSITY: "Copy `propensity` from each decision into its reward event.",
    Reason.TOO_MANY_ARMS: _LIMIT,
    Reason.TOO_MANY_EXPERIMENTS: _LIMIT,
    Reason.TOO_MANY_WAITING: "Shorten --wait, or raise `waiting_events` in [limits].",
}


class DaemonTrouble(msgspec.Struct, frozen=True):
    """Something that keeps the daemon from watching or telling."""

    kind: str
    severity: Literal["critical", "warning"]
    summary: str
    remedy: str
    sample: str | None = None  # a rejected event, with what looks secret hidden


def troubles(daemon: Daemon) -> list[DaemonTrouble]:
    """The critical ones come first."""
    found = [*_of_instance(daemon), *_of_rejects(daemon)]
    for shard in daemon.shards:
        several = daemon.settings.kafka is not None and daemon.settings.kafka.shards > 1
        for each in (*_of_source(shard), *_of_engine(shard), *_of_hooks(shard)):
            summary = f"Shard {shard.number}: {each.summary}" if several else each.summary
            found.append(msgspec.structs.replace(each, summary=summary))
    return sorted(found, key=lambda each: each.severity)


def _of_instance(daemon: Daemon) -> Iterator[DaemonTrouble]:
    if not daemon.shards and (reason := daemon.unready()):
        yield DaemonTrouble(
            "starting",
            "warning",
            f"Not ready yet: {reason}.",
            "Wait. A first start compiles for a minute or two; the log says what it is doing.",
        )
    for status in list(daemon.checkpoints.values()):
        if problem := status.problem:
            yield DaemonTrouble(
                "checkpoint",
                "critical",
                f"Nothing has been saved for {duration(time.time() - status.saved_at)}: {problem}",
                "Hooks send only what is saved. Mend the disk or the topic. If the state topic "
                "was deleted, do not restart: this instance holds the only copy.",
            )
    for problem in sorted(daemon.problems()):
        remedy = "Mend the topic or the rights. rearm keeps trying, so no restart is needed."
        yield DaemonTrouble("kafka", "warning", problem, remedy)
    if problem := daemon.last_reload.problem:
        remedy = "The old ones still apply. Mend the file before any restart, and reload again."
        yield DaemonTrouble(
            "settings", "warning", f"The new settings were refused: {problem}", remedy
        )
    if keys := list(daemon.last_reload.needs_restart):
        summary = f"Changes to {_some(keys)} in the settings have not been applied."
        yield DaemonTrouble("restart", "warning", summary, "Restart the daemon.")
    if split := sorted(daemon.split_experiments()):
        yield DaemonTrouble(
            "split",
            "warning",
            f"The rewards of {_some(split)} are in more than one shard, so each sees only a part.",
            "Key the topic by experiment, with the same partitioner in every producer.",
        )


def _of_rejects(daemon: Daemon) -> Iterator[DaemonTrouble]:
    log, tallies = daemon.rejects, [shard.tally for shard in daemon.shards]
    accepted = sum(tally.events for tally in tallies)
    rejected = sum(sum(tally.rejects.values()) for tally in tallies)
    if recent := log.recent():
        yield _rejecting(recent, f"Rejected events are not read again. See {log.path}.")
    elif rejected and not accepted:  # before this process started
        summary = f"All {count(rejected, 'event')} so far were rejected."
        yield DaemonTrouble("rejects", "critical", summary, f"{log.path} has the causes. {_MEND}")
    if (filtered := sum(tally.filtered for tally in tallies)) and not accepted:
        yield DaemonTrouble(
            "filtered",
            "critical",
            f"The settings have left out {count(filtered, 'event')}, and none has counted.",
            "Check --where, --skip and --pending against `rearm inspect`.",
        )


def _rejecting(recent: RecentRejects, whereabouts: str) -> DaemonTrouble:
    ago = duration(max(time.time() - recent.rejected_at, 0.0))
    return DaemonTrouble(
        "rejects",
        "critical" if recent.rejected > _MANY_REJECTS * recent.seen else "warning",
        f"{recent.rejected:,} of the latest {count(recent.seen, 'message')} "
        f"{'was' if recent.rejected == 1 else 'were'} rejected, the last {ago} ago. "
        f"The commonest reason is {recent.reason}: {recent.detail}",
        f"{recent.hint or _REMEDIES.get(recent.reason, _MEND)} {whereabouts}",
        recent.sample,
    )


def _of_source(shard: Shard) -> Iterator[DaemonTrouble]:
    source, frozen = shard.source.status, time.monotonic() - shard.progressed_at
    if frozen > _FROZEN_SECONDS:
        yield DaemonTrouble(
            "frozen",
            "critical",
            f"Ingest has been stuck for {duration(frozen)}, so the figures here are out of date.",
            "Look at the log, the state's disk and the broker. If it stays stuck, restart the "
            "daemon: it goes on from its last checkpoint.",
        )
    if not source.connected:
        yield DaemonTrouble(
            "source",
            "critical" if source.problem or shard.has_connected else "warning",
            f"The source cannot be read: {source.problem or 'still connecting'}",
            "No incident can open, and decisions go on from the last weights. Mend the broker or "
            "the file. rearm reconnects by itself, so a restart does not help.",
        )
    elif not source.caught_up:
        lag = f" of {count(source.lag_bytes, 'byte')}" if source.lag_bytes else ""
        lag = f" of {count(source.lag_events, 'record')}" if source.lag_events else lag
        yield DaemonTrouble(
            "lag",
            "warning",
            f"A backlog{lag} is being read, so the figures and incidents here are behind.",
            "If it shrinks, wait. If not, give the daemon a whole core, or add shards.",
        )
    elif (quiet := time.time() - shard.view.heard_at) > _STALE_SECONDS:
        yield DaemonTrouble(
            "stale",
            "warning",
            f"No event has counted for {duration(quiet)}, though the source can be read.",
            "Check that the producers are running, and still write to this source.",
        )
    elif (age := time.time() - shard.view.current_to) > _OLD_SECONDS:
        yield DaemonTrouble(
            "stale",
            "warning",
            f"The latest event is {duration(age)} old, and so are the figures here.",
            "Check that the producers are running and up to date, and that their times are right.",
        )
    if (waited := source.open_transaction_seconds or 0.0) > _OPEN_TRANSACTION_SECONDS:
        yield DaemonTrouble(
            "transaction",
            "warning",
            f"A producer's open transaction has kept records unreadable for {duration(waited)}.",
            "Look at that producer. `kafka-transactions.sh find-hanging` finds it.",
        )
    if source.lost_events:
        yield DaemonTrouble(
            "lost",
            "warning",
            f"{source.lost_events:,} records or rotated files were gone before they were read.",
            "Counts are short by that much. Keep records for longer than any downtime.",
        )


def _of_engine(shard: Shard) -> Iterator[DaemonTrouble]:
    if time.time() - (shard.tally.state_lost_at or -math.inf) < _LOST_STATE_SECONDS:
        yield DaemonTrouble(
            "state",
            "critical",
            "The saved state was gone at the start, so everything is being learned anew.",
            "Incidents that were open will send no resolution: close them by hand.",
        )
    if shard.tally.events >= _MANY_EVENTS and shard.view.lacks_success():
        yield DaemonTrouble(
            "success",
            "critical",
            f"None of {count(shard.tally.events, 'event')} was a success, so no fall can show.",
            "Check --success against `rearm inspect`.",
        )
    if failing := shard.view.with_failing_backends(patience=0.5):
        yield DaemonTrouble(
            "backend",
            "warning",
            f"The backend of {_some(failing)} fails, and the default policy stands in.",
            "The experiment's page and the log have the error.",
        )


def _of_hooks(shard: Shard) -> Iterator[DaemonTrouble]:
    for name, hook in shard.outbox.status().items():
        if hook.problem and hook.waiting:
            yield DaemonTrouble(
                "hook",
                "critical",
                f"The hook {name} fails, with {count(hook.waiting, 'event')} waiting: "
                f"{hook.problem}",
                "Nobody is being told through it. Mend the receiver, and what waits is sent in "
                "order. `rearm hooks test` tries it.",
            )
        if hook.dead_letters:
            yield DaemonTrouble(
                "dead_letters",
                "warning",
                f"The hook {name} has given up on {count(hook.dead_letters, 'event')}.",
                "`rearm hooks dead` says why. Then run `rearm hooks resend` or "
                "`rearm hooks discard`.",
            )


def _some(names: list[str]) -> str:
    rest = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(map(short, names[:_NAMED])) + rest
