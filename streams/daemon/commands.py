"""How other threads have a shard change its state."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from streams.state.base import Checkpointed

_Result = TypeVar("_Result")

MOST_WAITING = 1_000


class UnavailableError(Exception):
    """The shard cannot take the command, or ended before its effect was saved."""


class Commands(Checkpointed):
    """A command runs on the shard's thread between batches. It is answered only after the next
    checkpoint, so an answer means that its effect survives a crash.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: list[tuple[Callable[[], Any], Future[Any]]] = []
        self._applied: list[tuple[Any, Future[Any]]] = []
        self._closed = False

    def submit(self, command: Callable[[], _Result]) -> Future[_Result]:
        """For any thread. Cancelling the future withdraws a command that has not begun."""
        future: Future[_Result] = Future()
        with self._lock:
            if self._closed or len(self._waiting) >= MOST_WAITING:
                raise UnavailableError("the shard is stopping, or too busy to take a command")
            self._waiting.append((command, future))
        return future

    @property
    def urgent(self) -> bool:
        """Whether a caller waits for a checkpoint."""
        return bool(self._applied)

    def drain(self) -> None:
        """A command that refuses must do so before it changes anything."""
        with self._lock:
            waiting, self._waiting = self._waiting, []
        for command, future in waiting:
            if future.set_running_or_notify_cancel():
                try:
                    self._applied.append((command(), future))
                except Exception as error:
                    future.set_exception(error)

    def committed(self) -> None:
        applied, self._applied = self._applied, []
        for result, future in applied:
            future.set_result(result)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        begun = [future for _, future in self._waiting if future.set_running_or_notify_cancel()]
        for future in [*begun, *(future for _, future in self._applied)]:
            future.set_exception(UnavailableError("the shard ended before the change was saved"))
