"""A sample of Kafka topics."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

from streams.batch import Batch, Records, Reject
from streams.config.fields import KEY
from streams.config.kafka import Kafka
from streams.config.settings import Settings
from streams.decoding.messages import Decoder
from streams.decoding.registry.client import UnavailableError
from streams.decoding.registry.reader import whole_messages
from streams.decoding.registry.records import FramedRecords, metadata_of
from streams.errors import UsageError
from streams.inspection.sample import Message
from streams.kafka.registry import schemas_from
from streams.kafka.sample import sample


class TopicSample:
    def __init__(self, kafka: Kafka, settings: Settings, count: int) -> None:
        self.source = f"{', '.join(kafka.topics)} at {kafka.brokers}"
        self._records = records = sample(kafka, count)
        self._framed = _with_schemas(records, settings)
        self.size = len(records.values)

        rows, whole = range(self.size), self._framed or records
        values = whole_messages(whole, rows, settings.limits)
        keys = whole_messages(whole, rows, settings.limits, keys=True)
        self.formats = [name for name, _ in Counter(v.format for v in values).most_common() if name]
        self.messages = []
        for row, value, key in zip(rows, values, keys, strict=True):
            outside: dict[str, Any] = {name: _text(of[row]) for name, of in whole.metadata.items()}
            if outside[KEY] is None:  # it has a schema, or there is none
                outside[KEY] = key.value
            self.messages.append(Message(value.value, outside))
        problems = Counter(value.problem for value in values if value.problem)
        self.notes = [
            f"{number:,} of the messages cannot be read: {problem}."
            for problem, number in problems.most_common(3)
        ]

    def decode(
        self, settings: Settings, dates: str | None, decimal: str | None
    ) -> Iterator[tuple[Batch, list[Reject]]]:
        records = self._records
        if self._framed:  # `run` decodes a key only if a field lies in it
            wanted = metadata_of(settings.fields)
            metadata = {name: of for name, of in records.metadata.items() if name in wanted}
            records = FramedRecords.of(replace(records, metadata=metadata))
            records.schemas.update(self._framed.schemas)
        yield Decoder(settings.fields, settings.limits, settings.measured).decode(records)

    def locate(self, origin: int) -> str:
        return self._records.locate(origin)


def _with_schemas(records: Records, settings: Settings) -> FramedRecords | None:
    if settings.registry is None:
        return None
    framed = FramedRecords.of(records)
    with closing(schemas_from(settings.registry, settings.limits)) as schemas:
        try:
            schemas.resolve(framed)
        except UnavailableError as error:
            raise UsageError(
                f"cannot get a schema from the Schema Registry at {settings.registry.url}: {error}"
            ) from None
    return framed


def _text(data: bytes | None) -> str | None:
    return None if data is None else data.decode(errors="backslashreplace")
