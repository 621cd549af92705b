"""The rewards of one shard of some Kafka topics, merged by record time."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress

import msgspec
import numpy as np
from kafka.errors import KafkaError

from streams.batch import Records
from streams.config.fields import TOPIC
from streams.config.kafka import Kafka
from streams.kafka.lag import Lag
from streams.kafka.merge import Merge, Merged, RecordQueue
from streams.kafka.position import Position, TopicPosition, restored
from streams.kafka.readers import reader_class
from streams.kafka.readers.base import LINGER_SECONDS, OutOfRangeError, Partition, Reader, ReadError
from streams.kafka.stall import StallTimer
from streams.kafka.survey import Survey, Surveyor
from streams.kafka.topics import UnreadableError
from streams.sources.base import SourceStatus

log = logging.getLogger(__name__)

POLL_RECORDS = 16_384
HELD_BYTES = 24e6  # in all, before partitions that are ahead of the others are paused
_GATHER_BYTES = 2.5e6  # a merge has a cost for each partition, so it waits for about this much
_SURVEY_SECONDS = 2.0
_FRESH_SECONDS = 0.25  # how old the partitions' ends may be when a backlog could be starting
_STALL_SECONDS = 10.0  # of reading in vain, while the broker says that there are records
_CLOCK_SKEW_SECONDS = 3600


class KafkaSource:
    def __init__(self, settings: Kafka, shard: int = 0, metadata: Sequence[str] = ()) -> None:
        """`metadata` names what `Records.metadata` is to hold: @key, @topic or @header.NAME."""
        self.status = SourceStatus()
        self._settings = settings
        self._metadata = [name for name in dict.fromkeys(metadata) if name != TOPIC]
        self._wants_topic = TOPIC in metadata
        self._reader_class = reader_class(settings)
        self._surveyor = Surveyor(settings, shard)
        self._reader: Reader | None = None
        self._paused: set[Partition] = set()
        self._out_of_range = False
        # Surveys use another connection, so their success does not show that reading works.
        self._reader_works = False
        self._has_worked = False  # for a whole interval between surveys
        self._stall = StallTimer(_STALL_SECONDS)
        self._lag = Lag()
        self.open(None)

    def open(self, position: bytes | None) -> None:
        saved = restored(position, self._settings)
        read = {name: saved.pop(name) for name in self._settings.topics if name in saved}
        self._removed = saved  # topics that are no longer in the settings
        # A topic is listed once it is settled where its reading starts.
        self._ids = {name: topic.id for name, topic in read.items()}
        self._merge = Merge(
            {
                Partition(name, number): offset
                for name, topic in read.items()
                for number, offset in topic.offsets.items()
            }
        )
        for name in self._removed:
            log.info("the topic %s is no longer read; its position is kept", name)

    def poll(self, timeout: float) -> Records | None:
        if not self._merge.due:
            started = time.monotonic()
            try:
                self._fill(timeout)
            except (ReadError, KafkaError) as error:
                self._out_of_range |= isinstance(error, OutOfRangeError)
                self._close_reader()
                if not isinstance(error, OutOfRangeError):
                    self._report(f"cannot read from Kafka at {self._settings.brokers}: {error}")
            except UnreadableError as error:
                if not self._has_worked:  # so the settings are wrong, and waiting would hide it
                    raise
                self._close_reader()
                self._report(str(error))
            self._stall.waited += time.monotonic() - started
        merged = self._merge.take(POLL_RECORDS, int(time.time() + _CLOCK_SKEW_SECONDS) * 1000)
        if self._reader is not None or self.status.connected:
            self._lag.update(self.status, self._merge, time.monotonic())
        return None if merged is None else self._records(merged)

    def update_lag(self) -> None:
        """Keep the lag current while the caller does not poll. `poll` reports any problem."""
        with suppress(KafkaError, UnreadableError):
            if survey := self._surveyor.poll(_SURVEY_SECONDS, 0, with_starts=False):
                known = survey.ends.keys() & self._merge.queues.keys()
                self._take_ends(survey._replace(ends={p: survey.ends[p] for p in known}))
        self._lag.update(self.status, self._merge, time.monotonic())

    def position(self) -> bytes:
        topics = {name: TopicPosition(topic_id, {}) for name, topic_id in self._ids.items()}
        for (name, number), offset in self._merge.positions().items():
            topics[name].offsets[number] = offset
        return msgspec.json.encode(Position(self._settings.shards, topics | self._removed))

    def close(self) -> None:
        self._close_reader()
        self._surveyor.close()

    def _fill(self, timeout: float) -> None:
        if self._reader is None:
            self._connect(timeout)
            return
        was_empty = not self._merge.held
        self._pause_those_ahead(self._reader)
        self._gather(self._reader, timeout)
        self._skip_gaps(self._reader)
        self._stall.check(self._merge)
        self._reader_works |= not self._merge.waiting
        # After a quiet spell, the first partition to arrive may be the start of a backlog in all.
        urgent = was_empty and self._merge.held
        every, wait = (_FRESH_SECONDS, _FRESH_SECONDS) if urgent else (_SURVEY_SECONDS, 0)
        try:
            survey = self._surveyor.poll(every, wait, with_starts=False)
        except KafkaError as error:  # the reader is kept, since it reconnects by itself
            self._report(f"cannot reach Kafka at {self._settings.brokers}: {error}")
            return
        if survey is not None:
            self._has_worked |= self.status.connected
            self._follow(survey)
        # After a problem, a whole interval between surveys must pass without another.
        if self._reader_works and (survey is not None or self.status.problem is None):
            self._report_connected()

    def _pause_those_ahead(self, reader: Reader) -> None:
        ahead = self._merge.too_far_ahead(self._paused, HELD_BYTES)
        for partition in ahead ^ self._paused:
            (reader.pause if partition in ahead else reader.resume)(partition)
        self._paused = ahead

    def _gather(self, reader: Reader, timeout: float) -> None:
        queues, started, gathered = self._merge.queues, time.monotonic(), 0.0
        holding = self._merge.held > 0
        limit = self._merge.records_in(_GATHER_BYTES)

        def time_left() -> float:
            wait = min(timeout, LINGER_SECONDS) if holding or gathered else timeout
            return max(started + wait - time.monotonic(), 0.0)

        while True:
            for partition, run in reader.read(limit, time_left()):
                gathered += queues[partition].append(run)
            if gathered >= _GATHER_BYTES or not time_left():
                break

    def _skip_gaps(self, reader: Reader) -> None:
        """The offsets up to a partition's end may hold only markers and aborted records."""
        for partition, queue in self._merge.queues.items():
            if queue.awaited:
                queue.read_to = max(queue.read_to, reader.reached(partition))
                if not queue.drained:
                    break

    def _follow(self, survey: Survey) -> None:
        self._check_identity(survey)
        if survey.missing or survey.ends.keys() - self._merge.queues.keys():
            self._close_reader()
        else:
            self._take_ends(survey)

    def _connect(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        every = _SURVEY_SECONDS if self.status.problem or not self._merge.queues else _FRESH_SECONDS
        survey = self._surveyor.poll(every, timeout, with_starts=True)
        if survey is None or survey.starts.keys() != survey.ends.keys():
            time.sleep(max(deadline - time.monotonic(), 0))
            return
        self._check_identity(survey)
        for partition, start in survey.starts.items():
            self._place(partition, start, survey.ends[partition])
        self._note_topics(survey)
        self._out_of_range = False
        # No topic is read without the others: one may hold the outcomes of another's decisions.
        if survey.problem:
            self._report(survey.problem)
            return
        self._take_ends(survey)
        if offsets := {partition: queue.read_to for partition, queue in self._merge.queues.items()}:
            self._reader = self._reader_class(self._settings, offsets, self._metadata)
        else:  # The topics have fewer partitions than there are shards.
            self._has_worked = True
            self._report_connected()

    def _place(self, partition: Partition, start: int, end: int) -> None:
        """Settle where a partition is to be read from."""
        queues, known = self._merge.queues, partition.topic in self._ids
        queue = queues.get(partition)
        if queue is None:
            queues[partition] = RecordQueue(
                start if known or self._settings.from_beginning else end
            )
            if known:
                log.info("%s is new: reading it from its beginning", partition)
        elif queue.read_to < start:
            lost = start - queue.read_to
            log.error("%s: %d offsets expired unread; going on from %d", partition, lost, start)
            self.status.lost_events += lost
            queue.read_to = start
        elif queue.read_to > end and self._out_of_range:
            log.error(
                "%s was cut back from offset %d; going on from %d", partition, queue.read_to, end
            )
            self.status.lost_events += queue.count
            queues[partition] = RecordQueue(end)

    def _note_topics(self, survey: Survey) -> None:
        added = [name for name in self._settings.topics if name not in self._ids]
        if added and self._ids:
            start = "beginning" if self._settings.from_beginning else "end"
            log.info("new to this state, and read from the %s: %s", start, ", ".join(added))
        self._ids |= {name: survey.ids.get(name) for name in added}

    def _check_identity(self, survey: Survey) -> None:
        """Only a new id voids the offsets, as a broker with stale metadata can miss the topic."""
        queues = self._merge.queues
        for name, before in self._ids.items():
            self._ids[name] = survey.ids.get(name) or before
            if before and self._ids[name] != before:
                message = (
                    "the topic %s was deleted and created again: reading it from its beginning"
                )
                log.warning(message, name)
                self._close_reader()
                for partition in [p for p in queues if p.topic == name]:
                    self.status.lost_events += self._lag.of(partition, queues.pop(partition))
                self._lag.forget_goal()

    def _take_ends(self, survey: Survey) -> None:
        for partition, end in survey.ends.items():
            self._merge.queues[partition].end = end
        self._lag.note(survey, time.monotonic())

    def _report_connected(self) -> None:
        if not self.status.connected:
            names = ", ".join(self._settings.topics)
            log.info("reading %s from Kafka at %s", names, self._settings.brokers)
        self.status.connected, self.status.problem = True, None

    def _report(self, problem: str) -> None:
        self._stall.waited = 0.0
        if problem != self.status.problem:
            log.warning("%s; waiting for it", problem)
        self.status.connected, self.status.caught_up, self.status.problem = False, False, problem

    def _close_reader(self) -> None:
        if self._reader is not None:
            self._reader.close()
        self._reader, self._reader_works, self._paused = None, False, set()

    def _records(self, merged: Merged) -> Records:
        contents, times, offsets, indices = merged
        partitions = self._merge.partitions
        values, *columns = contents.T.tolist()
        metadata = dict(zip(self._metadata, columns, strict=True))
        if self._wants_topic:
            names = np.array([partition.topic.encode() for partition in partitions], object)
            metadata[TOPIC] = names[indices].tolist()
        return Records(
            values,
            np.where(times < 0, np.nan, times / 1000),
            lambda row: f"{partitions[indices[row]]}@{offsets[row]}",
            metadata,
        )
