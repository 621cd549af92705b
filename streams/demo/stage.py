"""Sets up what the story needs, and clears it away again."""

import logging
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import get_args

import httpx
import msgspec

from streams.config.experiment import ExperimentSettings
from streams.config.hooks import CommandHook, EventType
from streams.config.kafka import Kafka
from streams.config.settings import Settings, host_and_port
from streams.demo.channels import QueueSource, Send, topic_writer
from streams.demo.screen import Screen
from streams.demo.shop import EXPERIMENT, HEALTHY, Shop
from streams.demo.story import StoppedError, Story
from streams.events import Event
from streams.sources.base import Source


class Stage:
    def __init__(self, stopping: threading.Event, speed: float, seed: int | None) -> None:
        self._stopping, self._speed, self._seed = stopping, speed, seed

    def feed(self, daemon_url: str, kafka: Kafka) -> None:
        """Be the traffic of a separate daemon, until a signal comes."""
        with topic_writer(kafka, temporary=False) as send, self._story(daemon_url, send) as story:
            story.for_ever()

    def play(self, listen: str | None, kafka: Kafka | None, *, temporary_topic: bool) -> None:
        """Tell the story once, with a daemon in this process."""
        logging.getLogger("streams").setLevel(logging.WARNING)  # the screen tells of its events
        with ExitStack() as parts:
            source: Source
            if kafka:
                from streams.kafka.source import KafkaSource

                send = parts.enter_context(topic_writer(kafka, temporary=temporary_topic))
                source = KafkaSource(kafka)
            else:
                source = queue = QueueSource()
                send = queue.send
            url, news = parts.enter_context(self._daemon(listen or _free_address(), source))
            story = parts.enter_context(self._story(url, send))
            story.screen.say("daemon", f"Status page at {url}/ and metrics at {url}/metrics")
            story.once(news)

    @contextmanager
    def _story(self, url: str, send: Send) -> Iterator[Story]:
        with (
            httpx.Client(base_url=url, trust_env=False) as client,
            Screen() as screen,
            suppress(StoppedError),
        ):
            yield Story(Shop(client, self._seed), send, screen, self._stopping, self._speed)

    @contextmanager
    def _daemon(
        self, listen: str, source: Source
    ) -> Iterator[tuple[str, Callable[[], list[Event]]]]:
        from streams.process import running

        with tempfile.TemporaryDirectory(prefix="rearm-demo-") as folder:
            # The events on the screen have come through a real hook.
            log = Path(folder, "events.jsonl")
            log.touch()
            hook = CommandHook(command=("tee", "-a", str(log)), events=get_args(EventType))
            settings = Settings(
                state=folder,
                listen=listen,
                experiments={EXPERIMENT: ExperimentSettings(arms=tuple(HEALTHY))},
                hooks={"screen": hook},
            )
            with running(settings, source) as (daemon, web), log.open("rb") as lines:

                def news() -> list[Event]:
                    daemon.check()
                    return msgspec.json.Decoder(Event).decode_lines(lines.read())

                while (daemon.unready() or not source.status.caught_up) and not self._stopping.wait(
                    0.05
                ):
                    daemon.check()
                yield web.url, news


def _free_address() -> str:
    """Return the daemon's usual address or, if that is taken, one with any free port."""
    usual = Settings().listen
    host, port = host_and_port(usual)
    try:
        socket.create_server((host, port)).close()
    except OSError:
        return f"{host}:0"
    return usual
