"""Carries a command from the instance that was asked to the one that owns its experiment.

Instances need not reach each other, and need no further topic or right. A question and its answer
are each a tombstone in the weights topic, under a key that is no experiment's, with their content
in a header. So other readers of that topic pass over them, and compaction removes them.
"""

import queue
import secrets
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress

import msgspec

from streams.config.kafka import Kafka
from streams.engine.overrides import Answer, Command
from streams.kafka import clients
from streams.kafka.background import Service

KEY = b"\xffcommand"
_HEADER = "rearm"
_SKEW_SECONDS = 10.0  # between the clocks of instances


class _Message(msgspec.Struct):
    id: str
    command: Command | None = None
    answer: Answer | None = None
    # An owner that reads a command late must not obey it, since its caller has been told "no".
    deadline: float = 0.0


class Relay(Service):
    def __init__(self, settings: Kafka, obey: Callable[[Command], Future[Answer] | None]) -> None:
        """`obey` must not block. It returns None if the experiment is not this instance's."""
        super().__init__(f"pass on commands through the topic {settings.weights_to}")
        self._settings, self._obey = settings, obey
        self._outgoing: queue.SimpleQueue[_Message] = queue.SimpleQueue()
        self._asked: dict[str, Future[Answer]] = {}

    def ask(self, command: Command, seconds: float) -> Answer:
        """Raises `TimeoutError` if no owner answers."""
        message = _Message(
            secrets.token_hex(12), command, deadline=time.time() + seconds + _SKEW_SECONDS
        )
        answer = self._asked[message.id] = Future()
        self._outgoing.put(message)
        try:
            return answer.result(seconds)
        finally:
            del self._asked[message.id]

    def hear(self, headers: Sequence[tuple[str, bytes]]) -> None:
        """Take a new record that has the `KEY`."""
        try:
            message = msgspec.json.decode(dict(headers).get(_HEADER) or b"", type=_Message)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return  # not rearm's
        if (
            message.command
            and time.time() < message.deadline
            and (obeyed := self._obey(message.command))
        ):
            obeyed.add_done_callback(
                lambda done: self._outgoing.put(_Message(message.id, answer=done.result()))
            )
        elif message.answer and (asked := self._asked.get(message.id)) and not asked.done():
            asked.set_result(message.answer)

    def _work(self) -> None:
        producer = clients.producer(self._settings, allow_auto_create_topics=False)
        try:
            self.problem = None
            while not self._stopping.is_set():
                with suppress(queue.Empty):
                    message = self._outgoing.get(timeout=0.25)
                    if message.answer or message.id in self._asked:  # or its caller has given up
                        headers = [(_HEADER, msgspec.json.encode(message))]
                        sent = producer.send(self._settings.weights_to, None, KEY, headers, 0)
                        sent.get(clients.REQUEST_SECONDS)
        finally:
            clients.discard(producer)
