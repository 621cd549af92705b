"""The shards that this process owns, and the questions that the web side asks of them."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from streams.config.settings import Settings
from streams.daemon.commands import UnavailableError
from streams.daemon.exclusions import Exclusions
from streams.daemon.rejects import RejectLog
from streams.daemon.shard import Shard
from streams.daemon.tally import CheckpointStatus
from streams.engine.allocation import Allocation
from streams.engine.overrides import Answer, Command, Override, RefusedError, Show
from streams.engine.view import EngineView
from streams.errors import UsageError
from streams.experiments.profiles import Profiles
from streams.hooks.outbox import Outbox
from streams.sources.base import Source
from streams.state.base import OwnershipLostError, Store

log = logging.getLogger(__name__)

_STALLED_SECONDS = 120.0
_STOP_SECONDS = 20.0  # within the 30 that supervisors allow before they kill
_COMMAND_SECONDS, _RELOAD_SECONDS = 25.0, 120.0


class Worker(Protocol):
    """Something that runs beside the shards, from the daemon's start to its end."""

    problem: str | None  # why it cannot do its work just now

    def start(self) -> None: ...

    def check(self) -> None:
        """Raise whatever has stopped it."""

    def close(self) -> None: ...


@dataclass
class ReloadStatus:
    succeeded_at: float  # or else the time of the start
    needs_restart: Sequence[str] = ()  # the keys that then differed from those in use
    problem: str | None = None  # why the latest attempt failed


class Daemon:
    clustered = False

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.token = settings.token.reveal() if settings.token else None
        self.last_reload = ReloadStatus(time.time())
        self._starting = threading.Lock()  # so that no shard starts with settings that are replaced
        self.exclusions = Exclusions()
        self.checkpoints: dict[int, CheckpointStatus] = {}  # of its shards, running or not
        self._shards: dict[int, Shard] = {}
        self._workers: list[Worker] = []
        self.rejects = RejectLog(settings)
        self.address = settings.listen  # the web server fills in the port that it has bound

    @property
    def shards(self) -> list[Shard]:
        """Those that are restored and running."""
        return [shard for shard in list(self._shards.values()) if shard.ready]

    def views(self) -> dict[int, EngineView]:
        return {shard.number: shard.view for shard in self.shards}

    def incident_url(self, incident: str) -> str:
        return self.settings.incident_url(incident, self.address)

    def other_owners(self) -> dict[int, str]:
        """Return the URL of the instance that runs each of the other shards, where it is known."""
        return {}

    def start_worker(self, worker: Worker) -> None:
        self._workers.append(worker)
        worker.start()

    def stop_worker(self, worker: Worker) -> None:
        self._workers = [each for each in self._workers if each is not worker]
        worker.close()

    def start_shard(self, number: int, source: Source, store: Store) -> Shard:
        """The shard restores in its own thread, and closes the source and the store at its end."""
        status = self.checkpoints.setdefault(number, CheckpointStatus())
        with self._starting:
            outbox = Outbox(self.settings, partial(self._can_publish, status))
            shard = Shard(
                number,
                self.settings,
                source,
                store,
                outbox,
                self.rejects,
                status,
                self.exclusions.left_out,
                self.incident_url,
            )
            self._shards[number] = shard
        shard.start()
        return shard

    def _can_publish(self, status: CheckpointStatus, topic: str) -> bool:
        """Whether a shard's next checkpoint can write to the topic. Local state never can."""
        return False

    def stop_shard(self, number: int) -> None:
        self._stop([self._shards[number]])
        del self._shards[number]

    def close(self) -> None:
        for worker in reversed(self._workers):
            worker.close()
        self._stop(list(self._shards.values()))
        self.check()

    def _stop(self, shards: list[Shard]) -> None:
        for shard in shards:
            shard.stop()
        deadline = time.monotonic() + _STOP_SECONDS
        for shard in shards:
            if not shard.join(max(deadline - time.monotonic(), 0.0)):
                log.warning(
                    "shard %d is slow to stop, and is left at its last checkpoint", shard.number
                )

    def check(self) -> None:
        """Raise what has stopped a shard, unless that was merely a new owner."""
        for shard in list(self._shards.values()):
            if shard.failure and not isinstance(shard.failure, OwnershipLostError):
                raise shard.failure
        for worker in self._workers:
            worker.check()

    def problems(self) -> set[str]:
        """Say what is wrong with the work that runs beside the shards."""
        return {problem for worker in self._workers if (problem := worker.problem)}

    def unhealthy(self) -> str | None:
        """Say why a restart would help. A source that is down is no such reason."""
        for shard in self.shards:
            if time.monotonic() > shard.progressed_at + _STALLED_SECONDS:
                return f"shard {shard.number} has made no progress for {_STALLED_SECONDS:.0f} s"
        return None

    def restoring(self) -> bool:
        """Whether an experiment that is not known now may yet turn up from saved state."""
        return not self._shards or len(self.shards) < len(self._shards)

    def unready(self) -> str | None:
        """Say why this instance should not be asked for decisions yet."""
        if not self.shards:
            return "restoring the state"
        for shard in self.shards:
            # Once it has started, the last weights are better than none while a source is down.
            if not shard.has_connected:
                return shard.source.status.problem or "connecting to the source"
        return None

    def split_experiments(self) -> Collection[str]:
        """Those whose rewards have turned up in more than one shard."""
        return ()

    def owner(self, experiment: str) -> Shard | None:
        """Every shard knows the listed experiments; the one with their events owns them."""
        shards = self.shards
        if len(shards) == 1:
            return shards[0]
        known = [(o.events, -s.number, s) for s in shards if (o := s.view.outline(experiment))]
        return max(known)[2] if known else None

    def allocation(self, experiment: str, eligible: Collection[str] | None) -> Allocation | None:
        shard = self.owner(experiment)
        return shard.view.allocation(experiment, eligible) if shard else None

    def revision(self) -> tuple[int, ...]:
        """It changes whenever a command or a reload may have moved some weights."""
        return tuple(shard.view.revision for shard in self.shards)

    def control(self, command: Command) -> Answer | None:
        """Return once the command's effect is saved, or None if its experiment is unknown."""
        if (answer := self._obey(command)) is None:
            return None
        try:
            return answer.result(_COMMAND_SECONDS)
        except TimeoutError:
            return Answer(status=503, problem="the change is not saved yet, and may still be")

    def _obey(self, command: Command) -> Future[Answer] | None:
        """Start the command, if this instance owns its experiment."""
        shard = self.owner(command.experiment)
        if shard is None or shard.view.outline(command.experiment) is None:
            return None
        answer: Future[Answer] = Future()
        if isinstance(command, Show):  # it needs no checkpoint
            answer.set_result(Answer(shard.view.overrides(command.experiment)))
            return answer
        try:
            obeyed = shard.commands.submit(partial(shard.control, command))
        except UnavailableError as error:
            answer.set_result(Answer(status=503, problem=str(error)))
        else:
            obeyed.add_done_callback(lambda done: answer.set_result(_answer(done)))
        return answer

    def check_settings(self, profiles: Profiles) -> None:
        """Raise `UsageError` if a shard's state does not go with them."""
        _on_each(list(self._shards.values()), lambda shard: shard.check_settings(profiles))

    def take_settings(self, settings: Settings, token: str | None) -> None:
        with self._starting:
            shards, before = list(self._shards.values()), self.settings
            self.settings = settings
        try:
            _on_each(shards, lambda shard: shard.take_settings(settings))
        except UsageError:  # an experiment has had its first reward since the check
            self.settings = before
            _on_each(shards, lambda shard: shard.take_settings(before))
            raise
        except UnavailableError:  # the commands stay queued, so the new settings do apply
            log.warning("a shard is slow, and takes the new settings when it goes on")
        self.token = token


def _on_each(shards: Sequence[Shard], command: Callable[[Shard], None]) -> None:
    """A shard that has ended is passed over, since it takes the daemon's settings at any start."""
    answers = []
    for shard in shards:
        with suppress(UnavailableError):
            answers.append(shard.commands.submit(partial(command, shard)))
    try:
        for answer in answers:
            with suppress(UnavailableError):
                answer.result(_RELOAD_SECONDS)
    except TimeoutError:
        raise UnavailableError("a shard has not saved its state in time; try again") from None


def _answer(obeyed: Future[list[Override]]) -> Answer:
    try:
        return Answer(obeyed.result())
    except RefusedError as error:
        return Answer(status=404 if error.missing else 409, problem=str(error))
    except UnavailableError as error:
        return Answer(status=503, problem=str(error))
    except Exception:
        log.exception("a command has failed")
        return Answer(status=500, problem="internal error; the owner's log has the cause")
