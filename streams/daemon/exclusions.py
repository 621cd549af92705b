"""Which arms callers have recently been leaving out of their decisions, and so cannot be missed."""

import time
from collections.abc import Collection

# Retries leave out an arm too, so it takes this many requests in a row.
_REQUESTS = 10
# An exclusion that has ended still explains a silence until the arm's rewards have come in.
_AFTERWARDS_SECONDS = 120.0
_LONGEST_SECONDS = 3_600.0  # without any further request


class Exclusions:
    """Written by the web server's thread and read by the shards'. None of it is saved."""

    def __init__(self) -> None:
        self._offered: dict[str, tuple[int, set[str]]] = {}  # in the requests of the current run
        self._last_run: dict[str, tuple[set[str], float]] = {}  # its arms, and until when it counts

    def note(self, experiment: str, eligible: Collection[str]) -> None:
        """Take a request for a decision. With no arm named, all are eligible."""
        if eligible:
            requests, arms = self._offered.get(experiment) or (0, set())
            arms.update(eligible)
            self._offered[experiment] = requests + 1, arms
            if requests + 1 == _REQUESTS:
                del self._offered[experiment]
                self._last_run[experiment] = arms, time.monotonic() + _LONGEST_SECONDS
            return
        self._offered.pop(experiment, None)
        if last := self._last_run.get(experiment):
            until = min(last[1], time.monotonic() + _AFTERWARDS_SECONDS)
            self._last_run[experiment] = last[0], until

    def left_out(self, experiment: str, arm: str) -> bool:
        arms, until = self._last_run.get(experiment, ((), 0.0))
        return arm not in arms and time.monotonic() < until
