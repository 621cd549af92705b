"""Keeps a backend that raises or hangs from harming any experiment but its own.

Our own backends are called directly. A user's code runs on another thread, so that the caller can
stop waiting for it.
"""

import ctypes
import logging
import math
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")

# After this long a call is slow, and its caller lets go of the engine's lock while it waits.
SLOW_SECONDS = 0.3
INTERRUPT_SECONDS = 30.0
# While this many calls to one policy have timed out and still run, it gets no further call.
_MOST_HUNG_CALLS = 4
_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 15.0, 3_600.0
_LOG_SECONDS = 60.0


class BackendError(Exception):
    """The backend gave no answer. Its guard has recorded why."""


class Call:
    """A job on a thread that is kept for later jobs, and that never delays an exit."""

    _idle: "list[tuple[threading.Thread, SimpleQueue[Call]]]" = []  # noqa: RUF012

    def __init__(self, job: Callable[[], Any]) -> None:
        self.started = time.monotonic()
        self.result: Any = None
        self.error: BaseException | None = None
        self.done = threading.Event()
        self._job, self._interrupted = job, False
        try:
            self._thread, calls = self._idle.pop()
        except IndexError:
            calls = SimpleQueue()
            self._thread = threading.Thread(None, _serve, "backend", (calls,), daemon=True)
            self._thread.start()
        calls.put(self)

    def run(self, calls: "SimpleQueue[Call]") -> bool:
        """Return whether the thread may take another call."""
        try:
            self.result = self._job()
        except BaseException as error:  # `sys.exit` too
            self.error = error
        del self._job
        if reusable := time.monotonic() - self.started < INTERRUPT_SECONDS / 2:
            self._idle.append((self._thread, calls))
        self.done.set()
        return reusable

    def wait(self, seconds: float) -> bool:
        """Wait until the call is done, or that many seconds old."""
        return self.done.wait(max(self.started + seconds - time.monotonic(), 0.0))

    def interrupt(self) -> None:
        """End an endless loop, which would take half of the interpreter from everyone else.

        A loop that retries after any `Exception` lets `SystemExit` through.
        """
        if not self._interrupted:
            self._interrupted = True
            thread = ctypes.c_ulong(self._thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(SystemExit))


def _serve(calls: SimpleQueue[Call]) -> None:
    while calls.get().run(calls):
        pass


class Guard:
    """Makes the calls to one experiment's backend, and records their failures."""

    __slots__ = (
        "_hung_calls",
        "_logged_at",
        "_paused_until",
        "_slow",
        "_timeouts",
        "_writer_waits",
        "errors",
        "failures",
        "subject",
    )

    def __init__(self, subject: str, hung_calls: set[Call] | None) -> None:
        """`hung_calls` is shared by a policy's guards, and None if the policy is our own."""
        self.errors: dict[str, str] = {}  # by task, until that task succeeds again
        self.failures = 0
        self.subject, self._hung_calls = subject, hung_calls
        self._slow: Call | None = None
        self._writer_waits = False
        self._timeouts = 0
        self._logged_at = self._paused_until = -math.inf

    @property
    def may_block(self) -> bool:
        return self._hung_calls is not None

    @property
    def problem(self) -> str | None:
        return next(iter(self.errors.copy().values()), None)

    def call(
        self,
        task: str,
        job: Callable[[], _Result],
        timeout: float,
        held: "threading.Lock | None" = None,
    ) -> _Result:
        """Return what the job does within `timeout` seconds, or raise `BackendError`.

        `held` is a lock that the caller holds, and that is let go during a long wait.
        """
        try:
            result = self._on_thread(job, timeout, held) if self.may_block else job()
        except BackendError as error:
            raise self._failed(task, str(error), error.__cause__) from None
        except Exception as error:
            raise self._failed(task, f"raised {error!r}", error) from error
        if self.errors:
            self.errors.pop(task, None)
        return result

    def wait_until_free(self, timeout: float, held: threading.Lock) -> None:
        """Give a slow call that another thread has made until it is `timeout` seconds old.

        No new call starts meanwhile, or a reader that got the lock first would take the turn.
        """
        if self._slow and not self._slow.done.is_set():
            self._writer_waits = True
            _wait(self._slow, timeout, held)
            self._writer_waits = False

    def _on_thread(
        self, job: Callable[[], _Result], timeout: float, held: "threading.Lock | None"
    ) -> _Result:
        assert self._hung_calls is not None
        self._check_free(self._hung_calls)
        call = Call(job)
        if not call.wait(SLOW_SECONDS):
            self._slow = call
            if not _wait(call, timeout, held):
                self._hung_calls.add(call)
                # Each timeout holds up the caller, so the pause doubles with every further one.
                pause = _PAUSE_SECONDS * (2.0 ** min(self._timeouts, 16) - 1.0)
                self._paused_until = time.monotonic() + min(pause, _LONGEST_PAUSE_SECONDS)
                self._timeouts += 1
                raise BackendError(f"gave no answer in {timeout:.0f} s")
        if call.error is not None:
            raise BackendError(f"raised {call.error!r}") from call.error
        result: _Result = call.result
        return result

    def _check_free(self, hung_calls: set[Call]) -> None:
        now = time.monotonic()
        for call in list(hung_calls):
            if call.done.is_set():
                hung_calls.discard(call)
            elif now - call.started > INTERRUPT_SECONDS:
                call.interrupt()
        if self._writer_waits or (self._slow and not self._slow.done.is_set()):
            raise BackendError("has not returned from an earlier call")
        if now < self._paused_until:
            raise BackendError("is paused, since it has timed out more than once")
        if len(hung_calls) >= _MOST_HUNG_CALLS:
            raise BackendError(f"is not tried while it hangs in {len(hung_calls)} other calls")
        if self._timeouts and now > self._paused_until + _LONGEST_PAUSE_SECONDS:
            self._timeouts = 0

    def _failed(self, task: str, how: str, cause: BaseException | None) -> BackendError:
        self.errors[task] = problem = f"{task}: the backend {how}"[:300]
        self.failures += 1
        if time.monotonic() >= self._logged_at + _LOG_SECONDS:
            self._logged_at = time.monotonic()
            log.error("%s failed in %s", self.subject, problem, exc_info=cause)
        return BackendError(problem)


def _wait(call: Call, timeout: float, held: "threading.Lock | None") -> bool:
    if held is None:
        return call.wait(timeout)
    held.release()
    try:
        return call.wait(timeout)
    finally:
        held.acquire()
