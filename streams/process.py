"""Puts a daemon together, and runs it until it is told to stop."""

import gc
import logging
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from streams.config.settings import Settings
from streams.daemon.commands import UnavailableError
from streams.daemon.daemon import Daemon
from streams.daemon.reload import Reloader
from streams.daemon.supervisor import notify
from streams.daemon.warm_up import warm_up
from streams.errors import UsageError
from streams.experiments.profiles import Profiles
from streams.sources.base import Source
from streams.state.sqlite import SqliteStore
from streams.web.server import WebServer

log = logging.getLogger(__name__)

_CHECK_SECONDS = 0.25


Load: TypeAlias = Callable[[], Settings] | None  # reads the settings again, if they are in a file


def run(
    settings: Settings, stopping: threading.Event, hangups: queue.SimpleQueue[int], load: Load
) -> None:
    Profiles(settings)  # refuse a bad policy or option before any folder or port is taken
    with _started(settings, load) as (daemon, web):
        # In a thread, since a reload may compile kernels for longer than the watchdog waits.
        threading.Thread(target=_reload, args=(web.reloader, hangups), daemon=True).start()
        notify("READY=1")
        while not stopping.wait(_CHECK_SECONDS):
            daemon.check()
            if not daemon.unhealthy():
                notify("WATCHDOG=1")
        notify("STOPPING=1")
    log.info("stopped")


def _reload(reloader: Reloader, hangups: queue.SimpleQueue[int]) -> None:
    while hangups.get():
        with suppress(UsageError, UnavailableError):  # the reloader has logged it
            reloader.reload()


@contextmanager
def running(
    settings: Settings, source: Source, load: Load = None
) -> Iterator[tuple[Daemon, WebServer]]:
    """Run a daemon with local state in other threads. The caller should `check` it now and then."""
    daemon = Daemon(settings)
    with closing(SqliteStore(Path(settings.state))) as store, _serving(daemon, load) as web:
        daemon.start_shard(0, source, store)
        if settings.kafka and settings.kafka.weights_topic:
            from streams.kafka.weights.publisher import Publisher

            daemon.start_worker(Publisher(settings.kafka, daemon.views))
        yield daemon, web


@contextmanager
def _started(settings: Settings, load: Load) -> Iterator[tuple[Daemon, WebServer]]:
    if settings.kafka and settings.kafka.state == "kafka" and not settings.follow:
        from streams.daemon.cluster import ClusterDaemon

        member = ClusterDaemon(settings, settings.kafka)
        with _serving(member, load) as web:
            member.join_group()
            yield member, web
    else:
        with running(settings, _source(settings), load) as started:
            yield started


@contextmanager
def _serving(daemon: Daemon, load: Load) -> Iterator[WebServer]:
    web = WebServer(daemon, load)
    web.start()
    # The server closes first, so that the shards answer every request that it accepts.
    with closing(daemon), closing(web):
        log.info("listening on %s", web.url)
        warm_up(daemon.settings)
        _favour_latency()
        yield web


def _source(settings: Settings) -> Source:
    if settings.follow:
        from streams.sources.follow import FollowSource

        return FollowSource(Path(settings.follow), settings.limits)
    if settings.kafka:
        from streams.kafka.registry import source_of

        return source_of(settings, settings.kafka)
    raise UsageError("nothing to read: give --kafka HOST:PORT with --topic NAME, or --follow FILE")


def _favour_latency() -> None:
    sys.setswitchinterval(0.0005)  # by default a decision waits 5 ms for the GIL, several times
    gc.collect()
    gc.freeze()  # later collections then skip all that the imports made
