"""Keeps count of a replay's rejected rows, and examples of each reason."""

from collections import Counter
from collections.abc import Iterator
from typing import IO, Any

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
                self._file.write(msgspec.json.encode(self._entry(reject)) + b"\n")

    def _entry(self, reject: Reject) -> dict[str, Any]:
        name, line = self._logs.locate(reject.origin)
        return {"file": name, "line": line, "reason": reject.reason.value, "detail": reject.detail}

    def clear(self) -> None:
        self.counts.clear()
        self._examples.clear()
        if self._file:
            self._file.seek(0)
            self._file.truncate()

    def examples(self) -> list[dict[str, Any]]:
        return [self._entry(reject) for reject in sorted(self._examples)]

    def summary(self, accepted: int) -> str:
        total = self.counts.total()
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.counts.most_common())
        return f"Rejected {total:,} of {total + accepted:,} rows: {reasons}."

    def cause(self) -> str | None:
        """Explain the commonest reason."""
        for commonest, _ in self.counts.most_common(1):
            origin, _, detail = next(each for each in self._examples if each.reason == commonest)
            return (commonest in MISMATCHES and self._logs.describe_mismatch(origin)) or detail
        return None

    def report(self, accepted: int) -> Iterator[str]:
        total = self.counts.total()
        if not total:
            return
        for example in self.examples():
            yield "{file}, line {line}: {detail} ({reason})".format_map(example)
        yield self.summary(accepted)
        if total > len(self._examples) and not self._file:
            yield "To list them all, give --rejects FILE."
        if total >= _NEARLY_ALL * (total + accepted):
            yield f"{'Nearly all' if accepted else 'All'} rows were rejected: {self.cause()}"
