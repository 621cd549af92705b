"""The thread that delivers one hook's letters. Every retry is decided here."""

import logging
import random
import threading
import time
from collections.abc import Callable

from streams.config.hooks import Hook
from streams.hooks.mailbox import Mailbox
from streams.hooks.senders.base import DeliveryError, Sender
from streams.hooks.status import Failure

log = logging.getLogger(__name__)

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 60.0
LONGEST_RETRY_AFTER = 3600.0
TICK = 1.0  # how often an idle courier looks whether a repeat is due


class Courier(threading.Thread):
    def __init__(self, hook: Hook, mailbox: Mailbox, sender: Sender) -> None:
        # A daemon thread, since a receiver that hangs must not keep the process from exiting.
        super().__init__(name=f"hook-{mailbox.hook}", daemon=True)
        self._retention = hook.retention_seconds
        self._mailbox = mailbox
        self._sender = sender
        self._stopping = threading.Event()
        self._pause = 0.0  # grows with each failure in a row
        mailbox.on_death = sender.give_up

    def stop(self) -> None:
        self._stopping.set()
        self._mailbox.close()
        self._sender.interrupt()

    def run(self) -> None:
        while not self._stopping.is_set():
            self._deliver()
            if self._sender.repeat_due() and not self._stopping.is_set():
                self._back_off(self._attempt(self._sender.repeat))
        self._sender.close()

    def _deliver(self) -> None:
        letters = self._mailbox.next(self._sender.batch, TICK)
        if not letters:
            return
        error = self._attempt(lambda: self._sender.send([letter.event for letter in letters]))
        if error is None:
            self._mailbox.delivered(letters)
        elif error.failure is Failure.REFUSED:
            self._mailbox.refused(letters, f"refused: {error}")
        else:
            # Only a failure expires letters, so those that outlasted a stopped daemon get a try.
            self._mailbox.expire(time.time() - self._retention, f"expired: {error}")
            self._back_off(error)

    def _attempt(self, action: Callable[[], None]) -> DeliveryError | None:
        error = attempt(action)
        if error is None:
            if self._pause:
                log.info("hook %s works again", self._mailbox.hook)
            self._pause = 0.0
        elif not self._stopping.is_set():
            self._mailbox.failed(error.failure)
            log.warning("hook %s failed: %s", self._mailbox.hook, error)
        return error

    def _back_off(self, error: DeliveryError | None) -> None:
        if error is not None:
            self._pause = min(2 * self._pause or FIRST_PAUSE, LONGEST_PAUSE)
            asked = min(error.retry_after, LONGEST_RETRY_AFTER)
            self._stopping.wait(max(asked, self._pause * random.uniform(0.5, 1)))


def attempt(action: Callable[[], None]) -> DeliveryError | None:
    try:
        action()
    except DeliveryError as error:
        return error
    except Exception as error:  # a library's surprise must not end deliveries for good
        # Its text could quote a URL, and so a secret.
        return DeliveryError(Failure.ERROR, f"unexpected {type(error).__name__}")
    return None
