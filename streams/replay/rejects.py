"""Keeps count of a replay's rejected rows, and examples of each reason."""

from collections import Counter
from collections.abc import Iterator
from typing import IO

import msgspec

from streams.batch import Reason, Reject
from streams.decoding.mismatch import MISMATCHES
from streams.sources.files.logs import Logs

_EXAMPLES = 20  # for each reason
_NEARLY_ALL = 0.9


class Rejects:
    """`file`, if given, gets every reject as a line of JSON."""

    def __init__(self, logs: Logs, file: IO[bytes] | None = None) -> None:
        self.counts: Counter[Reason] = Counter()
        self._examples: list[Reject] = []
        self._logs, self._file = logs, file

    def add(self, rejects: list[Reject]) -> None:
        for reject in rejects:
            self.counts[reject.reason] += 1
            if self.counts[reject.reason] <= _EXAMPLES:
                self._examples.append(reject)
            if self._file:
                name, line = self._logs.locate(reject.origin)
                entry = {
                    "file": name,
                    "line": line,
                    "reason": reject.reason,
                    "detail": reject.detail,
                }
                self._file.write(msgspec.json.encode(entry) + b"\n")

    def clear(self) -> None:
        self.counts.clear()
        self._examples.clear()
        if self._file:
            self._file.seek(0)
            self._file.truncate()

    def report(self, accepted: int) -> Iterator[str]:
        total = self.counts.total()
        if not total:
            return
        for origin, reason, detail in sorted(self._examples):
            name, line = self._logs.locate(origin)
            yield f"{name}, line {line}: {detail} ({reason})"
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.counts.most_common())
        yield f"Rejected {total:,} of {total + accepted:,} rows: {reasons}."
        if total > len(self._examples) and not self._file:
            yield "To list them all, give --rejects FILE."
        if total >= _NEARLY_ALL * (total + accepted):
            [(commonest, _)] = self.counts.most_common(1)
            origin, _, cause = next(each for each in self._examples if each.reason == commonest)
            if commonest in MISMATCHES:
                cause = self._logs.describe_mismatch(origin) or cause
            yield f"{'Nearly all' if accepted else 'All'} rows were rejected: {cause}"
