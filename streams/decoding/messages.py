"""Decodes the messages of a poll."""

import numpy as np

from streams.batch import Batch, Records, Reject
from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.decoding.columns import Column
from streams.decoding.json.reader import JsonReader
from streams.decoding.registry.reader import RegistryReader
from streams.decoding.registry.records import FramedRecords
from streams.decoding.rules import Rules


class Decoder:
    """Used by one thread."""

    def __init__(self, fields: Fields, limits: Limits, measured: bool = False) -> None:
        self._json = JsonReader(fields, limits)
        self._registry = RegistryReader(fields, limits, self._json)
        self._metadata = fields.metadata
        self._rules = Rules(fields, limits, measured)

    def set_measured(self, measured: bool) -> None:
        self._rules.measured = measured

    def decode(self, records: Records) -> tuple[Batch, list[Reject]]:
        """Origins are indices into `records.values`."""
        if isinstance(records, FramedRecords):
            frame = self._registry.read(records)
        else:
            frame = self._json.read(Column.of_plain(records.values))
        for name in self._metadata:
            if name in records.metadata:
                frame.underlay(name, Column.of(records.metadata[name]).take(frame.origins))
        return self._rules.apply(self._rules.select(self._json.unnest(frame)), records.times)

    def state(self) -> bytes:
        """What earlier events have shown of their times, which a restart must not forget."""
        return self._rules.timing.state.astype("<i8").tobytes()

    def restore(self, state: bytes) -> None:
        self._rules.timing.state[:] = np.frombuffer(state, "<i8")
