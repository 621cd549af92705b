"""Work with Kafka that must not hold up the thread that wants it done."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from kafka.errors import KafkaError

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")
_RETRY_SECONDS = 1.0
_CLOSING_SECONDS = 3.0


def in_background(call: Callable[[], _Result]) -> Future[_Result]:
    """Lets the caller put a limit on calls that have none, as this thread never delays an exit."""
    future: Future[_Result] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="kafka-background", daemon=True).start()
    return future


class Service(ABC):
    """A thread that starts its work again whenever Kafka has failed it."""

    def __init__(self, job: str) -> None:
        self.problem: str | None = None  # why its last attempt failed
        self._job = job
        self._logged: set[type] = set()  # an outage is logged once, and again for a new cause
        self._stopping = threading.Event()
        self._ended: Future[None] | None = None

    @abstractmethod
    def _work(self) -> None:
        """Connect, clear `problem`, and go on until `_stopping` is set."""

    def start(self) -> None:
        self._ended = in_background(self._run)

    def check(self) -> None:
        if self._ended and self._ended.done():
            self._ended.result()

    def close(self) -> None:
        self._stopping.set()
        if self._ended:
            wait([self._ended], _CLOSING_SECONDS)

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._work()
            except KafkaError as error:
                if type(error) not in self._logged or self.problem is None:
                    log.warning("cannot %s: %s; trying again", self._job, error)
                self._logged.add(type(error))
                self.problem = f"cannot {self._job}: {error}"
                self._stopping.wait(_RETRY_SECONDS)
