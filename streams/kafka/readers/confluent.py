"""The reader of the `fast` extra. Only C code touches each message, and as little as can be."""

import logging
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import Consumer, KafkaException, Message, TopicPartition

from detector.compiled import Ints
from streams.config.kafka import Kafka
from streams.errors import UsageError
from streams.kafka import clients, topics
from streams.kafka.readers import base
from streams.kafka.readers.base import OutOfRangeError, ReadError, Run

_MESSAGES = 2048


class ConfluentReader:
    def __init__(self, settings: Kafka, offsets: dict[int, int]) -> None:
        self._topic = settings.topic
        self._reached = dict(offsets)
        try:
            self._consumer = Consumer(_options(settings) | _security(settings))
        except KafkaException as error:
            raise UsageError(f"confluent-kafka cannot use [kafka]: {error.args[0].str()}") from None
        self._consumer.assign([TopicPartition(self._topic, *start) for start in offsets.items()])

    def read(self, timeout: float) -> list[tuple[int, Run]]:
        messages = self._consumer.consume(_MESSAGES, timeout)
        count = len(messages)
        times = np.fromiter(map(itemgetter(1), map(Message.timestamp, messages)), np.int64, count)
        values = np.fromiter(map(Message.value, messages), object, count)
        # Errors and ends of partitions come as messages too, but never with a time.
        notices = [i for i in np.flatnonzero(times < 0).tolist() if messages[i].error()]
        for i in reversed(notices):
            self._note(messages.pop(i))
        if notices:
            times, values = np.delete(times, notices), np.delete(values, notices)
        return [
            (partition, Run(values[rows], times[rows], _offsets(messages[rows])))
            for partition, rows in _runs(messages)
        ]

    def reached(self, partition: int) -> int:
        return self._reached[partition]

    def _note(self, notice: Any) -> None:
        error = notice.error()
        match error.name():
            case "_PARTITION_EOF":
                partition = notice.partition()
                self._reached[partition] = max(self._reached[partition], notice.offset())
            case "_AUTO_OFFSET_RESET":
                raise OutOfRangeError(error.str())
            case "TOPIC_AUTHORIZATION_FAILED":
                raise topics.missing_right("Read", f"topic {self._topic}")
            case _:
                raise ReadError(error.str())

    def pause(self, partition: int) -> None:
        self._consumer.pause([TopicPartition(self._topic, partition)])

    def resume(self, partition: int) -> None:
        self._consumer.resume([TopicPartition(self._topic, partition)])

    def close(self) -> None:
        self._consumer.close()


def _runs(messages: list[Any]) -> list[tuple[int, slice]]:
    """Each fetch is queued one partition after another, so runs are long."""
    partitions = np.fromiter(map(Message.partition, messages), np.int64, len(messages))
    edges = np.flatnonzero(np.diff(partitions, prepend=-1, append=-1)).tolist()
    return [(int(partitions[start]), slice(start, stop)) for start, stop in pairwise(edges)]


def _offsets(run: list[Any]) -> Ints:
    first, last = run[0].offset(), run[-1].offset()
    if last - first + 1 == len(run):
        return np.arange(first, last + 1)
    return np.fromiter(map(Message.offset, run), np.int64, len(run))


def _options(settings: Kafka) -> dict[str, Any]:
    return {
        "bootstrap.servers": ",".join(settings.addresses),
        "client.id": "rearm",
        "group.id": settings.group_id,  # required, but never joined or committed to
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "enable.metrics.push": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "error",
        "isolation.level": "read_committed",
        "fetch.max.bytes": base.FETCH_BYTES,
        "max.partition.fetch.bytes": base.PARTITION_FETCH_BYTES,
        "fetch.min.bytes": base.FETCH_MIN_BYTES,
        "fetch.wait.max.ms": base.FETCH_WAIT_MS,
        "queued.min.messages": 4 * _MESSAGES,
        "queued.max.messages.kbytes": 8192,
        "fetch.queue.backoff.ms": 2,  # the default, a second, would leave so short a queue empty
        "reconnect.backoff.max.ms": 1000,
        "logger": logging.getLogger("kafka.confluent"),
    }


def _security(settings: Kafka) -> dict[str, Any]:
    options: dict[str, Any] = {"security.protocol": clients.security_protocol(settings)}
    if tls := settings.tls:
        options["ssl.ca.location"] = tls.ca or "probe"
        options["ssl.certificate.location"] = tls.certificate
        options["ssl.key.location"] = tls.key
        options["ssl.key.password"] = tls.key_password and tls.key_password.reveal()
    if sasl := settings.sasl:
        options["sasl.mechanism"] = sasl.mechanism
        options["sasl.username"] = sasl.username
        options["sasl.password"] = sasl.password.reveal()
    return {key: value for key, value in options.items() if value is not None}
