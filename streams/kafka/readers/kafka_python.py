"""The reader that needs no extra. Its client decompresses one batch at a time, as it is read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

import numpy as np
from kafka import TopicPartition, errors

from streams.config.kafka import Kafka
from streams.kafka import clients, topics
from streams.kafka.readers import base
from streams.kafka.readers.base import OutOfRangeError, Partition, ReadError, Run

RECORDS = 1024  # in one poll: fewer cost speed, and more cost memory if they are suddenly large
_ACCESSORS = base.Accessors(attrgetter("value"), attrgetter("key"), attrgetter("headers"))


class KafkaPythonReader:
    def __init__(
        self, settings: Kafka, offsets: dict[Partition, int], metadata: Sequence[str]
    ) -> None:
        self._metadata = metadata
        self._partitions = {partition: TopicPartition(*partition) for partition in offsets}
        self._just_paused = False
        self._consumer = clients.consumer(
            settings,
            auto_offset_reset="none",
            fetch_max_bytes=base.FETCH_BYTES,
            max_partition_fetch_bytes=base.partition_fetch_bytes(len(offsets)),
            fetch_min_bytes=base.FETCH_MIN_BYTES,
            fetch_max_wait_ms=300,  # an empty fetch costs this client a millisecond
        )
        self._consumer.assign(list(self._partitions.values()))
        for partition, offset in offsets.items():
            self._consumer.seek(self._partitions[partition], offset)

    def read(self, limit: int, timeout: float) -> list[tuple[Partition, Run]]:
        # Just after a pause, the client waits out its timeout before it turns to buffered records.
        wait_ms, self._just_paused = 0 if self._just_paused else timeout * 1000, False
        with self._translated_errors():
            polled = self._consumer.poll(wait_ms, min(limit, RECORDS))
        return [(Partition(*key), _run(records, self._metadata)) for key, records in polled.items()]

    def reached(self, partition: Partition) -> int:
        with self._translated_errors():
            return self._consumer.position(self._partitions[partition], timeout_ms=0) or 0

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except errors.TopicAuthorizationFailedError as error:
            raise topics.unreadable(error.args[0]) from None
        except (errors.OffsetOutOfRangeError, errors.LogTruncationError) as error:
            raise OutOfRangeError(str(error)) from None
        except errors.KafkaError as error:
            raise ReadError(str(error)) from None

    def pause(self, partition: Partition) -> None:
        self._consumer.pause(self._partitions[partition])
        self._just_paused = True

    def resume(self, partition: Partition) -> None:
        self._consumer.resume(self._partitions[partition])

    def close(self) -> None:
        self._consumer.close()


def _run(records: list[Any], metadata: Sequence[str]) -> Run:
    times, offsets = (
        np.fromiter(map(attrgetter(name), records), np.int64, len(records))
        for name in ("timestamp", "offset")
    )
    return Run(_ACCESSORS.contents(records, metadata), times, offsets)
