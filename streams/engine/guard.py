"""Keeps a backend that raises or hangs from harming any experiment but its own.

Our own backends are called directly. A user's code runs on another thread, so that the caller can
stop waiting for it.
"""

import ctypes
import logging
import math
import threading
import time
from collections import defaultdict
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
_QUICK_SECONDS = 0.02  # a call can take this long from waiting for the interpreter alone
# A policy is overloaded if its experiments together take this many timeouts, in twice that time.
_OVERLOAD_TIMEOUTS = 2.0


class BackendError(Exception):
    """The backend gave no usable answer. Its guard records why."""


class Call:
    """A job on a thread that is kept for later jobs, and that never delays an exit."""

    _idle: "list[tuple[threading.Thread, SimpleQueue[Call]]]" = []  # noqa: RUF012

    def __init__(self, task: str, job: Callable[[], Any]) -> None:
        self.task, self.started = task, time.monotonic()
        self.result: Any = None
        self.error: BaseException | None = None
        self.done = threading.Event()
        self._job, self._interrupted, self._ended = job, False, math.inf
        try:
            self._thread, calls = self._idle.pop()
        except IndexError:
            calls = SimpleQueue()
            self._thread = threading.Thread(None, _serve, "backend", (calls,), daemon=True)
            self._thread.start()
        calls.put(self)

    @property
    def seconds(self) -> float:
        """How long the job ran, or has run so far."""
        return min(time.monotonic(), self._ended) - self.started

    def run(self, calls: "SimpleQueue[Call]") -> bool:
        """Return whether the thread may take another call."""
        try:
            self.result = self._job()
        except BaseException as error:  # `sys.exit` too
            self.error = error
        del self._job
        self._ended = time.monotonic()
        if reusable := self.seconds < INTERRUPT_SECONDS / 2:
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


class Backoff:
    """A pause that doubles with each failure, until an hour has passed without one."""

    __slots__ = ("_failures", "_free", "_until")

    def __init__(self, free_failures: int = 0) -> None:
        self._free, self._failures, self._until = free_failures, 0, -math.inf

    @property
    def paused(self) -> bool:
        return time.monotonic() < self._until

    def fail(self) -> None:
        now = time.monotonic()
        self._failures = 1 if now > self._until + _LONGEST_PAUSE_SECONDS else self._failures + 1
        pause = _PAUSE_SECONDS * (2.0 ** min(self._failures - self._free, 16) - 1.0)
        self._until = now + min(pause, _LONGEST_PAUSE_SECONDS)


class CircuitBreaker:
    """Pauses one task of a policy that is slow in many experiments at once.

    A timeout bounds one call, but a batch or a scrape makes a call for each experiment in turn. So
    the latest delay of every experiment is added up. One or two experiments never reach the limit.
    After a pause, the first call decides whether another begins.
    """

    def __init__(self) -> None:
        self.backoff = Backoff()
        # By experiment: when its latest call ended, and the share of its timeout that it took.
        self._delays: dict[object, tuple[float, float]] = {}
        self._on_trial = False
        self._lock = threading.Lock()

    def is_slow_besides(self, experiment: object) -> bool:
        return self._on_trial or len(self._delays) > (experiment in self._delays)

    def note(self, experiment: object, seconds: float, timeout: float) -> None:
        with self._lock:
            if self.backoff.paused:  # This call began before the pause.
                return
            now = time.monotonic()
            oldest = now - 2.0 * _OVERLOAD_TIMEOUTS * timeout
            self._delays.pop(experiment, None)
            while self._delays and self._delays[first := next(iter(self._delays))][0] < oldest:
                del self._delays[first]
            if seconds <= _QUICK_SECONDS:
                self._on_trial = False
                return
            self._delays[experiment] = now, min((seconds - _QUICK_SECONDS) / timeout, 1.0)
            total = sum(share for _, share in self._delays.values())
            if self._on_trial or total > _OVERLOAD_TIMEOUTS:
                self._delays, self._on_trial = {}, True
                self.backoff.fail()


class PolicyCalls:
    """What the guards of one policy's experiments share."""

    def __init__(self) -> None:
        self.hung: set[Call] = set()  # timed out, and not yet known to have ended
        self.breakers: dict[str, CircuitBreaker] = defaultdict(CircuitBreaker)  # by task

    def count_hung(self) -> int:
        """Forget the calls that have ended, and interrupt those that have run too long."""
        for call in list(self.hung):
            if call.done.is_set():
                self.hung.discard(call)
            elif call.seconds > INTERRUPT_SECONDS:
                call.interrupt()
        return len(self.hung)


class Guard:
    """Makes the calls to one experiment's backend, and records their failures."""

    __slots__ = (
        "_backoff",
        "_logged_at",
        "_policy",
        "_slow",
        "_writer_waits",
        "errors",
        "failures",
        "subject",
    )

    def __init__(self, subject: str, policy: PolicyCalls | None) -> None:
        """`policy` is None if the policy is our own."""
        self.errors: dict[str, str] = {}  # by task, until that task succeeds again
        self.failures = 0
        self.subject, self._policy = subject, policy
        self._slow: Call | None = None
        self._writer_waits = False
        self._backoff = Backoff(free_failures=1)  # since each timeout holds up the caller
        self._logged_at = -math.inf

    @property
    def may_block(self) -> bool:
        return self._policy is not None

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
            result = self._on_thread(task, job, timeout, held) if self.may_block else job()
        except BackendError as error:
            raise self._failed(task, str(error), error.__cause__) from None
        except Exception as error:
            raise self._failed(task, f"raised {error!r}", error) from error
        if self.errors:
            self.errors.pop(task, None)
        return result

    def refusal(self) -> str | None:
        """Say why the backend can take no call at all now, if that is so."""
        if self._policy is None:
            return None
        hung = self._policy.count_hung()
        if self._slow and (self._writer_waits or not self._slow.done.is_set()):
            return f"has not returned from an earlier call to {self._slow.task}"
        if self._backoff.paused:
            return "is paused, since it has timed out more than once"
        if hung >= _MOST_HUNG_CALLS:
            return f"is not tried while it hangs in {hung} other calls"
        return None

    def wait_until_free(self, timeout: float, held: threading.Lock) -> None:
        """Give a slow call that another thread has made until it is `timeout` seconds old.

        No new call starts meanwhile, or a reader that got the lock first would take the turn.
        """
        if self._slow and not self._slow.done.is_set():
            self._writer_waits = True
            _wait(self._slow, timeout, held)
            self._writer_waits = False

    def _on_thread(
        self, task: str, job: Callable[[], _Result], timeout: float, held: "threading.Lock | None"
    ) -> _Result:
        assert self._policy is not None
        breaker = self._policy.breakers[task]
        if refusal := self.refusal():
            raise BackendError(refusal)
        if breaker.backoff.paused:
            raise BackendError("is paused, since this takes too long in many experiments")
        call = Call(task, job)
        # Slow calls in one experiment after another must not add up to a long hold of the lock.
        answered = call.wait(_QUICK_SECONDS if breaker.is_slow_besides(self) else SLOW_SECONDS)
        if not answered:
            self._slow = call
            answered = _wait(call, timeout, held)
        breaker.note(self, call.seconds, timeout)
        if not answered:
            self._policy.hung.add(call)
            self._backoff.fail()
            raise BackendError(f"gave no answer in {timeout:.0f} s")
        if isinstance(call.error, BackendError):
            raise call.error
        if call.error is not None:
            raise BackendError(f"raised {call.error!r}") from call.error
        result: _Result = call.result
        return result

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
