"""Keeps rejected events in a capped file, and says so in the log at a bounded rate."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from streams.batch import Records, Reject
from streams.config.settings import Settings
from streams.decoding.mismatch import MISMATCHES, SAMPLE, describe_mismatch, doubts
from streams.decoding.registry.reader import whole_messages

log = logging.getLogger(__name__)

_KEPT_BYTES = 4096  # of each event
_QUIET_SECONDS = 10.0
_NEARLY_ALL = 0.9


class RejectLog:
    """`rejects.jsonl` and its predecessor `rejects.jsonl.1` stay under the limit together."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._path = Path(settings.state) / "rejects.jsonl"
        self._lock = threading.Lock()  # shards share the file
        self._logged_at = -_QUIET_SECONDS
        self._reasons: Counter[str] = Counter()  # since the last log line, as is `_seen`
        self._seen = 0
        self._has_checked = False  # the first events, for settings that reject nothing

    def add(self, records: Records, rejects: Sequence[Reject]) -> None:
        with self._lock:
            if not self._has_checked:
                self._has_checked = True
                sample = self._sample(records, range(len(records.values)))
                for doubt in doubts(self._settings.fields, sample, records.metadata):
                    log.warning("the first events have %s", doubt)
            self._seen += len(records.values)
            if rejects:
                whereabouts = self._keep(records, rejects)
                self._reasons.update(reject.reason for reject in rejects)
                if time.monotonic() >= self._logged_at + _QUIET_SECONDS:
                    self._report(records, rejects, whereabouts)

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
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if self._path.exists() and self._path.stat().st_size + len(lines) > room:
                self._path.replace(self._path.with_suffix(".jsonl.1"))
            with self._path.open("ab") as file:
                file.write(lines)
        except OSError as error:
            return f"not kept, since {self._path} cannot be written: {error.strerror}"
        return f"kept in {self._path}"

    def _report(self, records: Records, rejects: Sequence[Reject], whereabouts: str) -> None:
        rejected, latest = self._reasons.total(), rejects[-1]
        log.warning(
            "rejected %d of %d events (%s), %s; the latest, at %s: %s",
            rejected,
            self._seen,
            ", ".join(f"{count} {reason}" for reason, count in self._reasons.most_common()),
            whereabouts,
            records.locate(latest.origin),
            latest.detail,
        )
        if rejected >= _NEARLY_ALL * self._seen and self._reasons.most_common()[0][0] in MISMATCHES:
            sample = self._sample(records, list(dict.fromkeys(each.origin for each in rejects)))
            if problem := describe_mismatch(self._settings.fields, sample, records.metadata):
                log.warning("the events have %s", problem)
        self._logged_at, self._seen = time.monotonic(), 0
        self._reasons.clear()
