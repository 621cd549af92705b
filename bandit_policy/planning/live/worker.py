"""The process in which plans are made. It reads pickled jobs and writes a line of JSON for each.

A process of its own can be stopped whatever a simulator is doing, and takes no GIL from ingest.
"""

import contextlib
import json
import os
import pickle
import signal
import sys

from bandit_policy.planning.simulators.model import Model

_TRIVIAL = {
    "discount": 0.5,
    "start": "s",
    "states": {"s": {"actions": {"a": {"reward": 1, "next": "s"}}}},
}


def main() -> None:
    os.nice(10)
    # Standard output is for replies, so whatever a simulator prints goes to standard error.
    with os.fdopen(os.dup(1), "w", buffering=1) as replies:
        os.dup2(2, 1)
        source = pickle.load(sys.stdin.buffer)
        while True:
            job = pickle.load(sys.stdin.buffer)
            job._replace(budget=200).run(Model(_TRIVIAL))  # compiles, outside the time limit
            # The alarm ends this process by itself, even inside C code or with the daemon gone.
            signal.setitimer(signal.ITIMER_REAL, job.seconds)
            reply = job.run(source)
            signal.setitimer(signal.ITIMER_REAL, 0)
            print(json.dumps(reply), file=replies)


if __name__ == "__main__":
    with contextlib.suppress(EOFError, BrokenPipeError):  # the daemon has gone
        main()
