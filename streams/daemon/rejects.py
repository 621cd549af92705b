"""Keeps rejected events in a capped file, and says so in the log at a bounded rate."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from streams.batch import Reason, Records, Reject
from streams.config.settings import Settings
from streams.decoding.masking import masked
from streams.decoding.mismatch import MISMATCHES, SAMPLE, describe_mismatch, doubts
from streams.decoding.registry.reader import whole_messages

log = logging.getLogger(__name__)

_KEPT_BYTES = 4096  # of each event
_QUIET_SECONDS = 10.0
_NEARLY_ALL = 0.9
_RECENT_SECONDS = 300.0
_SHOWN_BYTES = 600


class RecentRejects(NamedTuple):
    seen: int  # messages
    rejected: int  # those of them with a reject
    rejected_at: float  # the latest, in epoch seconds
    reason: Reason  # the commonest, with one of its latest rejects
    detail: str
    sample: str
    hint: str | None  # which settings would probably read them


class _Period:
    def __init__(self) -> None:
        self.began, self.seen, self.rejected = time.monotonic(), 0, 0
        self.reasons: Counter[Reason] = Counter()


class RejectLog:
    """`rejects.jsonl` and its predecessor `rejects.jsonl.1` stay under the limit together."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.path = Path(settings.state) / "rejects.jsonl"
        self._lock = threading.Lock()  # shards share the file
        self._recent_lock = threading.Lock()  # which is never held while the disk is written
        self._logged_at = -_QUIET_SECONDS
        self._reasons: Counter[str] = Counter()  # since the last log line, as is `_seen`
        self._seen = 0
        self._has_checked = False  # the first events, for settings that reject nothing
        # Only events end a period, so the last ones are remembered while the source is quiet.
        self._periods = deque([_Period()], maxlen=2)
        self._examples: dict[Reason, tuple[str, bytes]] = {}
        self._rejected_at, self._hinted_at = 0.0, -_QUIET_SECONDS
        self._hint: str | None = None

    def recent(self) -> RecentRejects | None:
        """Sum up the last five to ten minutes in which there were events, if any was rejected."""
        with self._recent_lock:
            reasons = sum((period.reasons for period in self._periods), Counter[Reason]())
            seen = sum(period.seen for period in self._periods)
            rejected = sum(period.rejected for period in self._periods)
        if not reasons:
            return None
        [(reason, _)] = reasons.most_common(1)
        detail, event = self._examples[reason]
        sample = masked(event.decode(errors="backslashreplace"))
        sample = sample[:_SHOWN_BYTES] + "..." * (len(sample) > _SHOWN_BYTES)
        hint = self._hint if reason in MISMATCHES else None
        return RecentRejects(
            seen, rejected, self._rejected_at, reason, masked(detail), sample, hint
        )

    def add(self, records: Records, rejects: Sequence[Reject]) -> None:
        with self._lock:
            if not self._has_checked:
                self._has_checked = True
                sample = self._sample(records, range(len(records.values)))
                for doubt in doubts(self._settings.fields, sample, records.metadata):
                    log.warning("the first events have %s", doubt)
            self._seen += len(records.values)
            self._remember(records, rejects)
            if rejects:
                whereabouts = self._keep(records, rejects)
                self._reasons.update(reject.reason for reject in rejects)
                if time.monotonic() >= self._logged_at + _QUIET_SECONDS:
                    self._report(records, rejects, whereabouts)

    def _remember(self, records: Records, rejects: Sequence[Reject]) -> None:
        latest = {reject.reason: reject for reject in rejects}
        for origin, reason, detail in latest.values():
            self._examples[reason] = detail, (records.values[origin] or b"")[:_KEPT_BYTES]
            self._rejected_at = time.time()
        if latest.keys() & MISMATCHES and time.monotonic() >= self._hinted_at + _QUIET_SECONDS:
            origins = dict.fromkeys(each.origin for each in rejects if each.reason in MISMATCHES)
            sample = self._sample(records, list(origins))
            problem = describe_mismatch(self._settings.fields, sample, records.metadata)
            self._hint, self._hinted_at = problem and f"They have {problem}", time.monotonic()
        with self._recent_lock:
            if time.monotonic() >= self._periods[-1].began + _RECENT_SECONDS:
                self._periods.append(_Period())
            period = self._periods[-1]
            period.seen += len(records.values)
            period.rejected += len({reject.origin for reject in rejects})
            period.reasons.update(reject.reason for reject in rejects)

    def _sample(self, records: Records, origins: Sequence[int]) -> list[Any]:
        messages = whole_messages(records, list(origins[:SAMPLE]), self._settings.limits)
        return [message.value for message in messages if not message.problem]

    def _keep(self, records: Records, rejects: Sequence[Reject]) -> str:
        """Say where they were kept, or why not. No count depends on the file, so ingest goes on."""
        entries = [
            {
                "position": records.locate(origin),
                "reason": reason,
                "detail": detail,
                "event": (records.values[origin] or b"")[:_KEPT_BYTES].decode(
                    errors="backslashreplace"
                ),
            }
            for origin, reason, detail in rejects
        ]
        room = self._settings.limits.reject_file_bytes // 2
        lines = msgspec.json.Encoder().encode_lines(entries)
        if len(lines) > room:
            lines = lines[-room - 1 :].partition(b"\n")[2]
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if self.path.exists() and self.path.stat().st_size + len(lines) > room:
                self.path.replace(self.path.with_suffix(".jsonl.1"))
            with self.path.open("ab") as file:
                file.write(lines)
        except OSError as error:
            return f"not kept, since {self.path} cannot be written: {error.strerror}"
        return f"kept in {self.path}"

    def _report(self, records: Records, rejects: Sequence[Reject], whereabouts: str) -> None:
        rejected, latest = self._reasons.total(), rejects[-1]
        log.warning(
            "rejected %d of %d events (%s), %s; the latest, at %s: %s",
            rejected,
            self._seen,
            ", ".join(f"{count} {reason}" for reason, count in self._reasons.most_common()),
            whereabouts,
            records.locate(latest.origin),
            masked(latest.detail),
        )
        if rejected >= _NEARLY_ALL * self._seen and self._reasons.most_common()[0][0] in MISMATCHES:
            sample = self._sample(records, list(dict.fromkeys(each.origin for each in rejects)))
            if problem := describe_mismatch(self._settings.fields, sample, records.metadata):
                log.warning("the events have %s", problem)
        self._logged_at, self._seen = time.monotonic(), 0
        self._reasons.clear()
