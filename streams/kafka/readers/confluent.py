"""The reader of the `fast` extra. Only C code touches each message, and as little as can be."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
from confluent_kafka import Consumer, KafkaException, Message, TopicPartition
from kafka.errors import KafkaConnectionError

from detector.compiled import Ints
from streams.config.kafka import Kafka, Sasl
from streams.errors import UsageError
from streams.kafka import clients, oauth, topics
from streams.kafka.readers import base
from streams.kafka.readers.base import OutOfRangeError, Partition, ReadError, Run
from streams.kafka.readers.fetch_size import SAMPLE_SECONDS, FetchSize

MESSAGES = 512  # a call holds the GIL throughout, and decisions wait for it
_TOKEN_RETRY_SECONDS = 2.0


class _Statistics(msgspec.Struct):
    """librdkafka's totals since the consumer was made."""

    rx_bytes: int = 0  # on the wire
    rxmsgs: int = 0
    rxmsg_bytes: int = 0  # of keys and values, after decompression


class ConfluentReader:
    def __init__(
        self, settings: Kafka, offsets: dict[Partition, int], metadata: Sequence[str]
    ) -> None:
        self._settings, self._metadata = settings, metadata
        self._topics = sorted({partition.topic for partition in offsets})
        self._reached = dict(offsets)
        self._paused: set[Partition] = set()
        self._refusal: str | None = None
        self._fetch_size = FetchSize()
        self._connect()

    def _connect(self) -> None:
        """Make a consumer with the present fetch size, which it cannot change afterwards."""
        self._fetch_bytes, self._totals = self._fetch_size.bytes, _Statistics()
        options = consumer_options(self._settings, len(self._reached), self._fetch_bytes)
        options |= _security(self._settings) | {
            "error_cb": self._on_error,
            "stats_cb": self._on_statistics,
            "statistics.interval.ms": int(SAMPLE_SECONDS * 1000),
        }
        try:
            self._consumer: Any = Consumer(options)
        except KafkaException as error:
            raise UsageError(f"confluent-kafka cannot use [kafka]: {error.args[0].str()}") from None
        self._consumer.incremental_assign(self._places(self._reached.keys() - self._paused))

    def read(self, limit: int, timeout: float) -> list[tuple[Partition, Run]]:
        if self._fetch_bytes != self._fetch_size.bytes:
            self.close()
            self._connect()
        # This waits out its timeout unless it gets all that it was asked for.
        messages = self._consumer.consume(min(limit, MESSAGES), min(timeout, base.LINGER_SECONDS))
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
        contents = _ACCESSORS.contents(messages, self._metadata)
        runs: list[tuple[Partition, Run]] = []
        stop = 0
        for partition, group in self._by_partition(messages):
            offsets = _offsets(group)
            self._advance(partition, int(offsets[-1]) + 1)
            start, stop = stop, stop + len(offsets)
            runs.append((partition, Run(contents[start:stop], times[start:stop], offsets)))
        return runs

    def _by_partition(self, messages: list[Any]) -> Iterator[tuple[Partition, list[Any]]]:
        """Each fetch is queued one partition after another, so runs are long."""
        by_topic: Iterable[tuple[Any, Iterable[Any]]] = [(self._topics[0], messages)]
        if len(self._topics) > 1:
            by_topic = groupby(messages, Message.topic)
        number: Any
        for topic, own in by_topic:
            for number, group in groupby(own, Message.partition):
                yield Partition(topic, number), list(group)

    def reached(self, partition: Partition) -> int:
        return self._reached[partition]

    def _advance(self, partition: Partition, offset: int) -> None:
        self._reached[partition] = max(self._reached[partition], offset)

    def _note(self, notice: Any) -> None:
        error, topic = notice.error(), notice.topic()
        match error.name():
            case "_PARTITION_EOF":
                self._advance(Partition(topic, notice.partition()), notice.offset())
            case "_AUTO_OFFSET_RESET":
                raise OutOfRangeError(error.str())
            case "TOPIC_AUTHORIZATION_FAILED":
                raise topics.unreadable([topic] if topic else self._topics)
            case "GROUP_AUTHORIZATION_FAILED":
                pass  # The client always looks up its group, but reads assigned partitions without.
            case _:
                raise ReadError(f"topic {topic}: {error.str()}" if topic else error.str())

    def _on_error(self, error: Any) -> None:
        """After a refused login or certificate, the client would retry for ever in silence."""
        if error.name() in ("_AUTHENTICATION", "_SSL"):
            self._refusal = error.str()

    def _on_statistics(self, report: str) -> None:
        before, now = self._totals, msgspec.json.decode(report, type=_Statistics)
        self._totals = now
        self._fetch_size.observe(
            received=now.rx_bytes - before.rx_bytes,
            records=now.rxmsgs - before.rxmsgs,
            decompressed=now.rxmsg_bytes - before.rxmsg_bytes,
        )

    def pause(self, partition: Partition) -> None:
        """Unassign it, so that it resumes at a known offset whatever the client had prefetched."""
        self._paused.add(partition)
        self._consumer.incremental_unassign(self._places([partition]))

    def resume(self, partition: Partition) -> None:
        self._paused.remove(partition)
        self._consumer.incremental_assign(self._places([partition]))

    def _places(self, partitions: Iterable[Partition]) -> list[TopicPartition]:
        return [TopicPartition(*p, self._reached[p]) for p in partitions]

    def close(self) -> None:
        self._consumer.close()


def _headers(message: Any) -> base.Headers:
    try:
        return message.headers() or ()
    except (UnicodeDecodeError, SystemError):  # the name of one is not UTF-8
        return ()


_ACCESSORS = base.Accessors(Message.value, Message.key, _headers)


def _offsets(run: list[Any]) -> Ints:
    first, last = run[0].offset(), run[-1].offset()
    if last - first + 1 == len(run):
        return np.arange(first, last + 1)
    return np.fromiter(map(Message.offset, run), np.int64, len(run))


def consumer_options(
    settings: Kafka, partitions: int, fetch_bytes: int = base.FETCH_BYTES
) -> dict[str, Any]:
    min_bytes = min(base.FETCH_MIN_BYTES, fetch_bytes // 2)
    # Records that expand get a smaller fetch of each partition too, or the merge would be full.
    partition_bytes = base.partition_fetch_bytes(partitions) * fetch_bytes // base.FETCH_BYTES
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
        "fetch.max.bytes": fetch_bytes,
        "message.max.bytes": fetch_bytes,  # only limits requests, but may not exceed the above
        # One partition must be able to reach the minimum, or each of its fetches would wait.
        "max.partition.fetch.bytes": max(partition_bytes, min_bytes),
        "fetch.min.bytes": min_bytes,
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
        options["sasl.password"] = sasl.password and sasl.password.reveal()
        options["oauth_cb"] = sasl.token_url and _token_callback(sasl)
    return {key: value for key, value in options.items() if value is not None}


def _token_callback(sasl: Sasl) -> Callable[[str], tuple[str, float, str, dict[str, str]]]:
    """The client calls it at the start, and again near the expiry that it has returned.

    After a failure the client would wait ten seconds and hide the cause, so it gets the old token
    again. Once a broker refuses that, the next reader raises the cause here.
    """
    tokens = oauth.tokens(sasl)
    token = tokens.current()

    def callback(_: str) -> tuple[str, float, str, dict[str, str]]:
        nonlocal token
        with suppress(UsageError, KafkaConnectionError):
            token = tokens.current()
        # Brokers ask for a new login when a token has nearly expired, and it must be here by then.
        renew_at = max(token.renew_at, time.time() + _TOKEN_RETRY_SECONDS)
        return token.value, renew_at, str(sasl.client_id), sasl.extensions

    return callback
