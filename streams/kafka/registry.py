"""Holds each poll back until the Schema Registry has said how to read it."""

import logging
import time
from concurrent.futures import Future, wait
from dataclasses import replace
from typing import TYPE_CHECKING

from streams.batch import Records
from streams.config.kafka import Kafka, Tls
from streams.config.limits import Limits
from streams.config.registry import Registry
from streams.config.settings import Settings
from streams.decoding.registry.client import UnavailableError
from streams.decoding.registry.records import FramedRecords, metadata_of
from streams.kafka.background import in_background
from streams.kafka.clients import tls_context
from streams.kafka.source import KafkaSource
from streams.sources.base import Source

if TYPE_CHECKING:
    from streams.decoding.registry.schemas import Schemas

log = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0  # seconds between attempts


def source_of(settings: Settings, kafka: Kafka, shard: int = 0) -> Source:
    """A shard's records, with their schemas if the settings name a registry."""
    if settings.registry is None:
        return KafkaSource(kafka, shard, settings.fields.metadata)
    source = KafkaSource(kafka, shard, metadata_of(settings.fields))
    return RegistrySource(source, settings.registry, settings.limits)


def schemas_from(settings: Registry, limits: Limits) -> "Schemas":
    """Does no I/O with the registry. Raises `UsageError` if the extra or a secret is missing."""
    from streams.decoding.registry.schemas import Schemas

    return Schemas(settings, limits, tls_context(settings.tls or Tls(), "registry.tls"))


class RegistrySource:
    """A source whose records come with schemas. Its position never passes one that is held."""

    def __init__(self, source: KafkaSource, settings: Registry, limits: Limits) -> None:
        self.status = source.status
        self._source, self._url = source, settings.url
        self._schemas = schemas_from(settings, limits)
        self._held: FramedRecords | None = None
        self._before_held = b""
        self._attempt: Future[None] | None = None
        self._retry_at = self._pause = 0.0
        self._problem: str | None = None

    def open(self, position: bytes | None) -> None:
        self._source.open(position)

    def poll(self, timeout: float) -> Records | None:
        if self._held is None:
            self.status = self._source.status
            self._before_held = self._source.position()
            if (records := self._source.poll(timeout)) is None:
                return None
            framed = FramedRecords.of(records)
            if not framed.counts:
                return records
            if self._schemas.recall(framed):
                return framed
            self._held = framed
        else:
            self._source.update_lag()
        # A failed attempt shows in `status` only from the next poll on. An instance becomes ready
        # when it sees its source connected, and must do so even if the registry is down.
        problem, held = self._problem, self._held
        resolved = self._resolve(held, timeout)
        if resolved:
            if problem:
                log.info("the Schema Registry at %s answers again", self._url)
            self._held, self._problem, self._pause = None, None, 0.0
        # Events wait here and behind these, so their experiments are not silent.
        if not resolved or self.status is not self._source.status:
            status = self._source.status
            lag = (status.lag_events or 0) + (0 if resolved else len(held.values))
            self.status = replace(status, caught_up=False, lag_events=lag)
            if problem and not resolved:
                self.status = replace(self.status, connected=False, problem=problem)
        return held if resolved else None

    def position(self) -> bytes:
        return self._source.position() if self._held is None else self._before_held

    def close(self) -> None:
        self._source.close()
        self._schemas.close()

    def _resolve(self, records: FramedRecords, timeout: float) -> bool:
        """Start an attempt when one is due, and wait a little for it."""
        if self._attempt is None:
            if (pause := self._retry_at - time.monotonic()) > 0:
                time.sleep(min(pause, timeout))
                return False
            self._attempt = in_background(lambda: self._schemas.resolve(records))
        if not wait([self._attempt], timeout).done:
            return False
        attempt, self._attempt = self._attempt, None
        try:
            attempt.result()
        except UnavailableError as error:
            problem = f"cannot get a schema from the Schema Registry at {self._url}: {error}"
            if problem != self._problem:
                log.warning("%s; holding events back until it can", problem)
            self._problem = problem
            self._pause = min(max(2 * self._pause, _FIRST_PAUSE), _LONGEST_PAUSE)
            self._retry_at = time.monotonic() + self._pause
            return False
        return True
