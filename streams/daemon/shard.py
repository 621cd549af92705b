"""One state with its one owner: a thread that reads, decodes, processes and checkpoints."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import msgspec

from streams.batch import Records
from streams.config.settings import Settings
from streams.daemon.commands import Commands
from streams.daemon.rejects import RejectLog
from streams.daemon.tally import CheckpointStatus, Tally, Timings
from streams.decoding.messages import Decoder
from streams.engine.engine import Engine
from streams.engine.overrides import End, Override, Start
from streams.engine.past import PastView
from streams.engine.view import EngineView
from streams.events import Event, IncidentEvent, sentence
from streams.experiments.profiles import Profiles
from streams.hooks.outbox import Outbox
from streams.incidents.excuses import LeftOut
from streams.sources.base import Source
from streams.state.base import (
    Checkpoint,
    Checkpointed,
    OwnershipLostError,
    SingleRecord,
    StateLostError,
    Store,
)
from streams.state.snapshot import damage_explained

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_EXPIRY_SECONDS = 1.0
_BRIEF_SECONDS = 15.0  # a producer always has some transaction open, but not one this old
# A checkpoint waits this many times as long as the last ones took, so that a large state cannot
# crowd out ingest. Events that are to be sent wait less.
_ROUTINE_PAUSE, _URGENT_PAUSE = 20.0, 3.0
_LONGEST_COST = 1.0  # seconds


class Shard:
    """Once it is `ready`, any thread may read its public attributes and submit `commands`."""

    def __init__(
        self,
        number: int,
        settings: Settings,
        source: Source,
        store: Store,
        outbox: Outbox,
        rejects: RejectLog,
        status: CheckpointStatus,
        left_out: LeftOut,
        incident_url: Callable[[str], str],
    ) -> None:
        self.number = number
        self.source = source
        self._settings, self._store, self._rejects = settings, store, rejects
        self._decoder = Decoder(settings.fields, settings.limits, settings.measured)
        self._engine = Engine(settings, isolate=True, left_out=left_out)
        self.view = EngineView(self._engine)
        self.past = PastView(self._engine)
        self.outbox, self._incident_url = outbox, incident_url
        self.tally, self.timings = Tally(), Timings()
        self.commands = Commands()
        self._parts: list[Checkpointed] = [
            self._engine,
            SingleRecord("position", source.position, source.open),
            SingleRecord("tally", lambda: msgspec.json.encode(self.tally), self._load_tally),
            SingleRecord("decoder", self._decoder.state, self._decoder.restore, optional=True),
            self.outbox,
            self.commands,
        ]

        self.ready = False  # the state is restored, and this is still its owner
        self.has_connected = False  # to its source, at least once
        # After a restore, counts can be lower than those that were scraped before a crash.
        self.recounting = False
        self.failure: Exception | None = None  # why the thread ended by itself
        self.progressed_at = time.monotonic()
        self._behind_at = time.time()  # when events may last have been waiting unread
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"shard-{number}", daemon=True)
        self._checkpointed_at = self._expired_at = 0.0
        self._status = status
        self._store_lost_state = False  # so this shard holds the only copy
        self._checkpoints_took = deque([0.0], maxlen=2)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Ask for a last checkpoint and an end. `join` waits for them."""
        self._stopping.set()

    def join(self, seconds: float | None = None) -> bool:
        self._thread.join(seconds)
        return not self._thread.is_alive()

    # To submit to `commands`.

    def control(self, command: Start | End) -> list[Override]:
        overrides, events = self._engine.control(command, time.time())
        self._send(events, self.source.status.caught_up)
        return overrides

    def check_settings(self, profiles: Profiles) -> None:
        self._engine.check(profiles)

    def take_settings(self, settings: Settings) -> None:
        events = self._engine.reload(settings)
        self.outbox.reload(settings)
        self._decoder.set_measured(settings.measured)
        self._settings = settings
        self._send(events, self.source.status.caught_up)

    def _run(self) -> None:
        try:
            with ExitStack() as parts:
                for part in (self._store, self.source, self._engine, self.commands):
                    parts.callback(part.close)
                self._restore()
                try:
                    self.outbox.start()
                    self.ready = True
                    while not self._stopping.is_set():
                        self._step()
                finally:
                    self.ready = False
                    self.outbox.close()
                self._save()
        except OwnershipLostError as error:
            log.warning("shard %d is given up: %s", self.number, error)
            self._status.failed(str(error), self.tally.events)
            self.failure = error
        except Exception as error:
            self.failure = error
        except BaseException as error:  # such as a panic in an extension
            self.failure = RuntimeError(f"shard {self.number} was ended by {error!r}")
            self.failure.__cause__ = error

    def _restore(self) -> None:
        if records := self._load():
            with damage_explained():
                for part in self._parts:
                    part.restore(records)
            self.recounting = True
            log.info("shard %d goes on after %d events", self.number, self.tally.events)
        else:
            log.info("shard %d has no saved state, and starts afresh", self.number)
            self.source.open(None)
        events = self._engine.configure() + self._engine.end_overrides(time.time())
        self._send(events, caught_up=False)
        self.progressed_at = time.monotonic()

    def _load(self) -> dict[str, bytes]:
        try:
            return dict(self._store.load())
        except StateLostError as error:
            log.error("the state of shard %d is gone: %s", self.number, error)
            self.tally.state_lost_at = time.time()
            return {}

    def _load_tally(self, record: bytes) -> None:
        self.tally = msgspec.json.decode(record, type=Tally)

    @property
    def _urgent(self) -> bool:
        """Whether someone waits for a checkpoint, and one can be expected to succeed."""
        return (self.outbox.urgent or self.commands.urgent) and not self._store_lost_state

    def _step(self) -> None:
        wait = self._until_checkpoint() if self._urgent else _POLL_SECONDS
        records = self.source.poll(min(max(wait, 0.0), _POLL_SECONDS))
        events = self._process(records) if records else []
        caught_up = self.source.status.caught_up
        if self.recounting:
            self.recounting = not caught_up and not self._has_redone_unsaved_work()
        self.has_connected |= self.source.status.connected
        self.progressed_at = now = time.monotonic()
        # Nothing is idle if its rewards may be waiting in a backlog.
        if not caught_up or (self.source.status.open_transaction_seconds or 0.0) > _BRIEF_SECONDS:
            self._behind_at = time.time()
        if caught_up and now >= self._expired_at + _EXPIRY_SECONDS:
            self._expired_at = now
            events += self._engine.expire(time.time())
            result = self._engine.pass_time(time.time(), self._behind_at)
            self.tally.add(result)
            events += result.events
        self._send(events + self._engine.end_overrides(time.time()), caught_up)
        self.commands.drain()
        if self._until_checkpoint() <= 0.0:
            self._save()

    def _has_redone_unsaved_work(self) -> bool:
        """The last owner worked for at most one pause after its checkpoint. This allows it two."""
        longest_pause = max(self._settings.checkpoint_seconds, _ROUTINE_PAUSE * _LONGEST_COST)
        return self.timings.batch_seconds > 2.0 * longest_pause

    def _process(self, records: Records) -> list[Event]:
        started = time.perf_counter()
        batch, rejects = self._decoder.decode(records)
        result = self._engine.process(batch, time.time())
        result.rejects = sorted(rejects + result.rejects)
        self._rejects.add(records, result.rejects)
        self.tally.add(result)
        self.timings.add_batch(time.perf_counter() - started)
        return result.events

    def _send(self, events: Sequence[Event], caught_up: bool) -> None:
        for event in events:
            log.info("%s: %r", event.type, sentence(event))  # quoted, as names may hold anything
        self.outbox.add([*map(self._linked, self._engine.unmuted(events))], caught_up=caught_up)

    def _linked(self, event: Event) -> Event:
        if not isinstance(event, IncidentEvent):
            return event
        return msgspec.structs.replace(event, url=self._incident_url(event.incident))

    def _until_checkpoint(self) -> float:
        # One commit that waited for a disk or a broker says nothing of what the next will cost.
        cost = min(*self._checkpoints_took, _LONGEST_COST)
        pause = max(self._settings.checkpoint_seconds, _ROUTINE_PAUSE * cost)
        if self._urgent:
            pause = _URGENT_PAUSE * cost
        return self._checkpointed_at + pause - time.monotonic()

    def _save(self) -> None:
        """Save what has changed, or everything if the store has lost what it held."""
        started = time.monotonic()
        if not self._store_lost_state:
            try:
                self._checkpoint(whole=False)
            except StateLostError:
                self._store_lost_state = True
        if self._store_lost_state:
            self._save_whole()
        self._checkpointed_at = time.monotonic()
        self._checkpoints_took.append(self._checkpointed_at - started)

    def _save_whole(self) -> None:
        try:
            self._checkpoint(whole=True)
        except StateLostError as error:
            if str(error) != self._status.problem:
                log.error("shard %d holds the only copy of its state: %s", self.number, error)
            self._status.failed(str(error), self.tally.events)
        else:
            log.warning("shard %d has written its whole state again", self.number)
            self._store_lost_state = False
            self._status.rewrites += 1

    def _checkpoint(self, whole: bool) -> None:
        """The only place where state is written, and so the one owner of the order."""
        started = time.monotonic()
        # 1. Gather the state, the position that it reflects and the events that it raised.
        pending = [part.pending(whole) for part in self._parts]
        records = {key: value for each in pending for key, value in each.records.items()}
        messages = [message for each in pending for message in each.messages]
        # 2. Write all of them or none. With none, the store still says if it has lost the state.
        try:
            self._store.commit(Checkpoint(records, messages, whole))
        except OwnershipLostError:
            self._status.failures_with_messages += bool(messages)
            raise
        if records or messages:
            self.timings.checkpoints += 1
            self.timings.checkpoint_seconds += time.monotonic() - started
        # 3. Only now may events and answers leave: a crash can repeat them, but not take them back.
        for part in self._parts:
            part.committed()
        self._status.succeeded(self.tally.events, caught_up=self.source.status.caught_up)
