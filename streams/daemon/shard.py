"""One state with its one owner: a thread that reads, decodes, processes and checkpoints."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import ExitStack

import msgspec

from streams.batch import Records
from streams.config.settings import Settings
from streams.daemon.rejects import RejectLog
from streams.daemon.tally import Tally, Timings
from streams.decoding.messages import Decoder
from streams.engine.engine import Engine
from streams.engine.view import EngineView
from streams.errors import FatalError
from streams.events import Event, sentence
from streams.hooks.outbox import Outbox
from streams.sources.base import Source
from streams.state.base import Checkpoint, OwnershipLostError, Store
from streams.state.snapshot import Snapshots

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_EXPIRY_SECONDS = 1.0
# A checkpoint waits this many times as long as the last ones took, so that a large state cannot
# crowd out ingest. Events that are to be sent wait less.
_ROUTINE_PAUSE, _URGENT_PAUSE = 20.0, 3.0


class Shard:
    """`view`, `outbox`, `tally`, `timings` and `source.status` are for any thread, once `ready`."""

    def __init__(
        self, number: int, settings: Settings, source: Source, store: Store, rejects: RejectLog
    ) -> None:
        self.number = number
        self.source = source
        self._settings, self._store, self._rejects = settings, store, rejects
        self._decoder = Decoder(settings.fields, settings.limits)
        self._engine = Engine(settings)
        self._snapshots = Snapshots(self._engine)
        self.view = EngineView(self._engine)
        self.outbox = Outbox(settings, publishes=store.publishes)
        self.tally, self.timings = Tally(), Timings()

        self.ready = False  # the state is restored, and this is still its owner
        self.has_connected = False  # to its source, at least once
        self.failure: Exception | None = None  # why the thread ended by itself
        self.progressed_at = time.monotonic()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"shard-{number}", daemon=True)
        self._saved_position: bytes | None = None
        self._unsaved = True
        self._checkpointed_at = self._expired_at = 0.0
        self._checkpoints_took = deque([0.0], maxlen=2)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Ask for a last checkpoint and an end. `join` waits for them."""
        self._stopping.set()

    def join(self, seconds: float | None = None) -> bool:
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def _run(self) -> None:
        try:
            with ExitStack() as parts:
                for part in (self._store, self.source, self._engine):
                    parts.callback(part.close)
                self._restore()
                try:
                    self.outbox.start()
                    self.ready = True
                    while not self._stopping.is_set():
                        self._turn()
                finally:
                    self.ready = False
                    self.outbox.close()
                self._checkpoint()
        except OwnershipLostError as error:
            log.warning("shard %d is given up: %s", self.number, error)
            self.failure = error
        except Exception as error:
            self.failure = error
        except BaseException as error:  # a backend's `sys.exit`, or a panic in an extension
            self.failure = RuntimeError(f"shard {self.number} was ended by {error!r}")
            self.failure.__cause__ = error

    def _restore(self) -> None:
        records = dict(self._store.load())
        if records:
            events = self._snapshots.restore(records)
            try:
                self._saved_position = records["position"]
                self.tally = msgspec.json.decode(records["tally"], type=Tally)
            except (KeyError, msgspec.DecodeError) as error:
                raise FatalError(f"the saved state is damaged: {error!r}") from None
            self.outbox.restore({k: v for k, v in records.items() if k.startswith("outbox/")})
            self._send(events, caught_up=False)
            log.info("shard %d goes on after %d events", self.number, self.tally.events)
        else:
            log.info("shard %d has no saved state, and starts afresh", self.number)
        self._engine.open_listed_experiments()
        self.source.open(self._saved_position)
        self.timings.saved_at = time.time()
        self.progressed_at = time.monotonic()

    def _turn(self) -> None:
        wait = self._until_checkpoint() if self.outbox.urgent else _POLL_SECONDS
        records = self.source.poll(min(max(wait, 0.0), _POLL_SECONDS))
        events = self._process(records) if records else []
        caught_up = self.source.status.caught_up
        self.has_connected |= self.source.status.connected
        self.progressed_at = now = time.monotonic()
        # An arm is not idle if its rewards are waiting in a backlog.
        if caught_up and now >= self._expired_at + _EXPIRY_SECONDS:
            arms, self._expired_at = self.view.arm_count, now
            events += self._engine.expire(time.time())
            self._unsaved |= self.view.arm_count != arms
        self._send(events, caught_up)
        if self._until_checkpoint() <= 0.0:
            self._checkpoint()

    def _process(self, records: Records) -> list[Event]:
        started = time.perf_counter()
        batch, rejects = self._decoder.decode(records)
        outcome = self._engine.process(batch, time.time())
        if rejects := sorted(rejects + outcome.rejects):
            self.tally.add_rejects(Counter(reject.reason for reject in rejects))
        self._rejects.add(records, rejects)
        self.tally.events += len(outcome.rows.arm)
        self.tally.clipped += outcome.clipped
        self._unsaved = True
        self.timings.add_batch(time.perf_counter() - started)
        return outcome.events

    def _send(self, events: Sequence[Event], caught_up: bool) -> None:
        for event in events:
            log.info("%s: %r", event.type, sentence(event))  # quoted, as names may hold anything
        self.outbox.add(events, caught_up=caught_up)

    def _until_checkpoint(self) -> float:
        # One commit that waited for a disk or a broker says nothing of what the next will cost.
        cost = min(*self._checkpoints_took, 1.0)
        pause = max(self._settings.checkpoint_seconds, _ROUTINE_PAUSE * cost)
        if self.outbox.urgent:
            pause = _URGENT_PAUSE * cost
        return self._checkpointed_at + pause - time.monotonic()

    def _checkpoint(self) -> None:
        """The only place where state is written, and so the one owner of the order."""
        started, position = time.monotonic(), self.source.position()
        if self._unsaved or self.outbox.dirty or position != self._saved_position:
            # 1. Gather the state, the position that it reflects and the events that it raised.
            outgoing = self.outbox.pending()
            records = self._snapshots.changed() | outgoing.records
            records |= {"position": position, "tally": msgspec.json.encode(self.tally)}
            # 2. Write all of them or none.
            self._store.commit(Checkpoint(records, outgoing.messages))
            # 3. Only now may the events leave: a crash can repeat them, but not take them back.
            self.outbox.committed()
            self._unsaved, self._saved_position = False, position
            self.timings.checkpoints += 1
            self.timings.checkpoint_seconds += time.monotonic() - started
        self._checkpointed_at = time.monotonic()
        self._checkpoints_took.append(self._checkpointed_at - started)
        self.timings.saved_at = time.time()
