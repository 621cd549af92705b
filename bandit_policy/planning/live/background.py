"""Hands jobs to worker processes: one process and one thread a model, however many experiments."""

import contextlib
import json
import os
import pickle
import selectors
import signal
import subprocess
import sys
import threading
from collections import deque
from concurrent.futures import Future

from bandit_policy.planning.live.job import Job, Reply
from bandit_policy.planning.simulators.base import Simulator

_IDLE_SECONDS = 60.0  # then the thread and the process end, until the next job
_START_SECONDS = 300.0  # for imports and a first compile on a busy machine


class Background:
    """Runs the jobs of one model in turn. Nothing starts before the first."""

    def __init__(self, source: Simulator | str) -> None:
        self._source = source  # a user's function cannot be pickled, so it goes by name
        self._jobs: deque[tuple[Job, Future[Reply]]] = deque()
        self._wake = threading.Condition()
        self._users: set[int] = set()
        self._serving = False
        self._process: subprocess.Popen[bytes] | None = None

    def submit(self, user: object, job: Job) -> Future[Reply]:
        future: Future[Reply] = Future()
        with self._wake:
            self._users.add(id(user))
            self._jobs.append((job, future))
            if not self._serving:
                self._serving = True
                threading.Thread(target=self._serve, name="planner", daemon=True).start()
            self._wake.notify()
        return future

    def release(self, user: object) -> None:
        """When the last user has gone, drop the jobs and stop the process."""
        with self._wake:
            self._users.discard(id(user))
            if not self._users:
                self._jobs.clear()
                self._wake.notify()
                if self._process:
                    self._process.kill()

    def _serve(self) -> None:
        while True:
            with self._wake:
                self._wake.wait_for(lambda: self._jobs or not self._users, _IDLE_SECONDS)
                if not self._jobs:
                    self._stop()
                    self._serving = False
                    return
                job, future = self._jobs.popleft()
            if future.set_running_or_notify_cancel():
                future.set_result(self._ask(job))

    def _ask(self, job: Job) -> Reply:
        try:
            line = self._exchange(job)
        except OSError as error:
            self._stop()
            return {"error": f"the planner's process cannot be reached: {error}"}
        if line.endswith(b"\n"):
            reply: Reply = json.loads(line)
            return reply
        status = self._stop()
        if status == -signal.SIGALRM:
            return {"error": f"no plan within the time limit of {job.seconds:g} s"}
        return {"error": f"the planner's process ended with status {status}"}

    def _exchange(self, job: Job) -> bytes:
        messages: list[object] = [job]
        if self._process is None or self._process.poll() is not None:
            self._stop()
            # In its own session, so that Ctrl-C reaches the daemon alone.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,
            )
            messages.insert(0, self._source)
        process = self._process
        assert process.stdin and process.stdout
        process.stdin.write(b"".join(map(pickle.dumps, messages)))
        process.stdin.flush()
        with selectors.DefaultSelector() as selector:
            selector.register(process.stdout, selectors.EVENT_READ)
            answered = self._users and selector.select(job.seconds + _START_SECONDS)
        return process.stdout.readline() if answered else b""

    def _stop(self) -> int | None:
        """End the process if it still runs, and return its exit status."""
        process, self._process = self._process, None
        if process is None:
            return None
        with contextlib.suppress(BrokenPipeError), process:  # closes the pipes
            process.kill()
        return process.wait()
