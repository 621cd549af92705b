"""The default reader. The client fetches, and `record_batches` reads what it gets."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import Any

import numpy as np
from kafka import TopicPartition, errors
from kafka.consumer.fetcher import Fetcher

from streams.config.kafka import Kafka
from streams.kafka import clients, topics
from streams.kafka.readers import base, record_batches
from streams.kafka.readers.base import OutOfRangeError, Partition, ReadError, Run

_RUNS = 8  # in one poll. Each has about `record_batches.RUN_BYTES` at most.
_OLD_RECORDS = 128  # in a run of the formats before Kafka 0.11
_ACCESSORS = base.Accessors(attrgetter("value"), attrgetter("key"), attrgetter("headers"))


class KafkaPythonReader:
    def __init__(
        self, settings: Kafka, offsets: dict[Partition, int], metadata: Sequence[str]
    ) -> None:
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
        self._consumer._fetcher.PartitionRecords = partial(_FetchedRuns, metadata)
        self._consumer.assign(list(self._partitions.values()))
        for partition, offset in offsets.items():
            self._consumer.seek(self._partitions[partition], offset)

    def read(self, limit: int, timeout: float) -> list[tuple[Partition, Run]]:
        # Just after a pause, the client waits out its timeout before it turns to buffered records.
        wait_ms, self._just_paused = 0 if self._just_paused else timeout * 1000, False
        with self._translated_errors():
            polled = self._consumer.poll(wait_ms, _RUNS)
        return [(Partition(*key), run) for key, runs in polled.items() for run in runs]

    def reached(self, partition: Partition) -> int:
        return clients.position(self._consumer, self._partitions[partition])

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


class _FetchedRuns(Fetcher.PartitionRecords):  # type: ignore[misc]
    """Takes the place of the client's parser of one partition's fetch, and yields whole runs.

    The client still keeps the position, and holds this back while the partition is paused.
    """

    next_fetch_offset: int

    def __init__(self, metadata: Sequence[str], *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._metadata = metadata

    def _maybe_skip_record(self, run: Run) -> bool:
        return False  # a run has nothing from before the offset that was asked for

    def _unpack_records(self, partition: Any, records: Any, *deserializers: Any) -> Iterator[Run]:
        reached = self.fetch_offset
        try:
            if record_batches.has_old_format(records._buffer):
                runs = self._old_runs(super()._unpack_records(partition, records, *deserializers))
            else:
                runs = self._runs(records._buffer)
            for run in runs:
                reached = self.next_fetch_offset
                yield run
        except errors.CorruptRecordError as error:
            # The client forgets the error if the partition is paused, so it must fetch this again.
            self.next_fetch_offset = reached
            self.drain()
            raise ReadError(f"{Partition(*partition)}: {error.args[0]}") from None
        self.drain()

    def _runs(self, fetched: bytes) -> Iterator[Run]:
        self.bytes_read = len(fetched)  # so other partitions come first in the next fetch
        aborted = [(each.first_offset, each.producer_id) for each in self.aborted_transactions]
        for piece in record_batches.pieces(fetched, self.fetch_offset, aborted, self._metadata):
            run, self.next_fetch_offset, self.leader_epoch = piece
            if len(run.offsets):
                yield run

    def _old_runs(self, parsed: Iterator[Any]) -> Iterator[Run]:
        wanted = (record for record in parsed if record.offset >= self.fetch_offset)
        while some := list(islice(wanted, _OLD_RECORDS)):
            yield _run(some, self._metadata)


def _run(records: list[Any], metadata: Sequence[str]) -> Run:
    # Format 0 has no times, and Kafka writes -1 for none.
    times = np.array([record.timestamp or -1 for record in records], np.int64)
    offsets = np.array([record.offset for record in records], np.int64)
    return Run(_ACCESSORS.contents(records, metadata), times, offsets)
