"""The reader of the `fast` extra. Only C code touches each message, and as little as can be."""

import logging
from itertools import groupby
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

MESSAGES = 512  # a call holds the GIL throughout, and decisions wait for it


class ConfluentReader:
    def __init__(self, settings: Kafka, offsets: dict[int, int]) -> None:
        self._topic = settings.topic
        self._reached = dict(offsets)
        self._refusal: str | None = None
        options = consumer_options(settings, len(offsets)) | _security(settings)
        try:
            self._consumer: Any = Consumer(options | {"error_cb": self._on_error})
        except KafkaException as error:
            raise UsageError(f"confluent-kafka cannot use [kafka]: {error.args[0].str()}") from None
        self._consumer.assign([TopicPartition(self._topic, *start) for start in offsets.items()])

    def read(self, timeout: float) -> list[tuple[int, Run]]:
        # This waits out its timeout unless it gets all that it was asked for.
        messages = self._consumer.consume(MESSAGES, min(timeout, base.LINGER_SECONDS))
        if self._refusal:
            raise ReadError(self._refusal)
        if not messages:
            return []
        stamps = map(itemgetter(1), map(Message.timestamp, messages))
        times = np.fromiter(stamps, np.int64, len(messages))
        # Errors and ends of partitions come as messages too, but never with a time.
        if notices := [i for i in np.flatnonzero(times < 0).tolist() if messages[i].error()]:
            times = np.delete(times, notices)
            for i in reversed(notices):
                self._note(messages.pop(i))
        values = np.fromiter(map(Message.value, messages), object, len(messages))
        runs: list[tuple[Any, Run]] = []
        stop = 0
        # Each fetch is queued one partition after another, so runs are long.
        for partition, group in groupby(messages, Message.partition):
            offsets = _offsets(list(group))
            start, stop = stop, stop + len(offsets)
            runs.append((partition, Run(values[start:stop], times[start:stop], offsets)))
        return runs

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
            case "GROUP_AUTHORIZATION_FAILED":
                pass  # The client always looks up its group, but reads assigned partitions without.
            case _:
                raise ReadError(error.str())

    def _on_error(self, error: Any) -> None:
        """The client would try again for ever, while surveys by the other client show all well."""
        if error.name() in ("_AUTHENTICATION", "_SSL"):
            self._refusal = error.str()

    def pause(self, partition: int) -> None:
        self._consumer.pause([TopicPartition(self._topic, partition)])

    def resume(self, partition: int) -> None:
        self._consumer.resume([TopicPartition(self._topic, partition)])

    def close(self) -> None:
        self._consumer.close()


def _offsets(run: list[Any]) -> Ints:
    first, last = run[0].offset(), run[-1].offset()
    if last - first + 1 == len(run):
        return np.arange(first, last + 1)
    return np.fromiter(map(Message.offset, run), np.int64, len(run))


def consumer_options(settings: Kafka, partitions: int) -> dict[str, Any]:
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
        "max.partition.fetch.bytes": base.partition_fetch_bytes(partitions),
        "fetch.min.bytes": base.FETCH_MIN_BYTES,
        "fetch.wait.max.ms": 100,
        # Fetching while messages are still being taken makes two threads fight over the allocator.
        "queued.min.messages": MESSAGES,
        "queued.max.messages.kbytes": 8192,
        "fetch.queue.backoff.ms": 5,  # the default, a second, would leave so short a queue empty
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
