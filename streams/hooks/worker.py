"""The thread that delivers one hook's events. Every retry is decided here."""

import logging
import random
import threading
import time
from collections.abc import Callable

from streams.config.hooks import Hook
from streams.hooks.queue import HookQueue
from streams.hooks.senders.base import DeliveryError, Sender
from streams.hooks.status import Failure

log = logging.getLogger(__name__)

FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 60.0
LONGEST_RETRY_AFTER = 3600.0
IDLE_SECONDS = 1.0  # how often an idle worker checks whether a repeat is due


class DeliveryWorker(threading.Thread):
    def __init__(self, hook: Hook, queue: HookQueue, sender: Sender) -> None:
        # A daemon thread, since a receiver that hangs must not keep the process from exiting.
        super().__init__(name=f"hook-{queue.hook}", daemon=True)
        self._retention = hook.retention_seconds
        self._queue = queue
        self._sender = sender
        self._stopping = threading.Event()
        self._backoff = 0.0  # doubles with each failure in a row
        queue.on_dead_letter = sender.on_dead_letter

    def stop(self) -> None:
        self._stopping.set()
        self._queue.close()
        self._sender.interrupt()

    def run(self) -> None:
        while not self._stopping.is_set():
            self._deliver()
            if self._sender.repeat_due() and not self._stopping.is_set():
                self._back_off(self._attempt(self._sender.repeat))
        self._sender.close()

    def _deliver(self) -> None:
        entries = self._queue.peek(self._sender.batch, IDLE_SECONDS)
        if not entries:
            return
        error = self._attempt(lambda: self._sender.send([entry.event for entry in entries]))
        if error is None:
            self._queue.acknowledge(entries)
        elif error.failure is Failure.REFUSED:
            self._queue.reject(entries, f"refused: {error}")
        else:
            # Events expire only after a failed attempt. Those that grew old while the daemon was
            # stopped are thus still tried once.
            self._queue.expire(time.time() - self._retention, f"expired: {error}")
            self._back_off(error)

    def _attempt(self, action: Callable[[], None]) -> DeliveryError | None:
        error = attempt(action)
        if error is None:
            if self._backoff:
                log.info("hook %s works again", self._queue.hook)
            self._backoff = 0.0
            self._queue.clear_problem()
        elif not self._stopping.is_set():
            self._queue.count_failure(error.failure, str(error))
            log.warning("hook %s failed: %s", self._queue.hook, error)
        return error

    def _back_off(self, error: DeliveryError | None) -> None:
        if error is not None:
            self._backoff = min(2 * self._backoff or FIRST_BACKOFF, LONGEST_BACKOFF)
            asked = min(error.retry_after, LONGEST_RETRY_AFTER)
            self._stopping.wait(max(asked, self._backoff * random.uniform(0.5, 1)))


def attempt(action: Callable[[], None]) -> DeliveryError | None:
    try:
        action()
    except DeliveryError as error:
        return error
    except Exception as error:  # an unforeseen error in a library must not end the worker
        # Its text is left out, since it could quote a URL with a secret in it.
        return DeliveryError(Failure.ERROR, f"unexpected {type(error).__name__}")
    return None
