"""Keeps the schemas in use, and decides which ids are worth asking the registry for."""

import functools
import logging
import ssl
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from streams.batch import Reason
from streams.config.limits import Limits
from streams.config.registry import Registry
from streams.decoding.registry.client import BadSchemaError, Client, Definition, UnavailableError
from streams.decoding.registry.records import FramedRecords, Refusal, Schema, SchemaId
from streams.decoding.registry.wanted import EVERYTHING
from streams.errors import UsageError

try:
    import grpc_tools  # noqa: F401

    from streams.decoding.registry.avro import AvroSchema
    from streams.decoding.registry.protobuf import ProtobufSchema
except ImportError as error:
    raise UsageError(
        f"a Schema Registry needs the `registry` extra, and {error.name} is not installed: "
        'pip install "rearm[registry]"'
    ) from None

log = logging.getLogger(__name__)

# Bytes that merely begin with a zero look like a message with a random id. So fruitless questions
# are rationed. Past the ration, an id is asked for only if it comes again or is near a known one.
_RATION, _RATION_A_SECOND = 20.0, 1.0
_NEAR = 200
_COUNTED_IDS = 1_000_000  # an id above this says nothing of which lower ones exist
_REFUSALS_KEPT = 50_000
# The registry may yet get a schema that it lacks. The pause doubles with each refusal.
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0


class _Refused(NamedTuple):
    refusal: Refusal
    until: float
    pause: float


class Schemas:
    """Used by one thread at a time."""

    def __init__(
        self,
        settings: Registry,
        limits: Limits,
        tls: ssl.SSLContext,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._client = Client(settings, tls)
        self._limit, self._clock = limits.schemas, clock
        self._known: OrderedDict[SchemaId, Schema] = OrderedDict()  # the latest used comes last
        self._refused: OrderedDict[SchemaId, _Refused] = OrderedDict()
        self._highest = 0
        self._ration, self._rationed_at = _RATION, clock()
        self._has_evicted = False

    def recall(self, records: FramedRecords) -> bool:
        """Give the records what is at hand, with no I/O. Return whether that is all they need."""
        counts, now = records.counts, self._clock()
        for schema_id in counts.keys() - records.schemas.keys():
            if schema_id in self._known:
                self._known.move_to_end(schema_id)
                records.schemas[schema_id] = self._known[schema_id]
            elif (refused := self._refused.get(schema_id)) and now < refused.until:
                records.schemas[schema_id] = refused.refusal
        return len(records.schemas) == len(counts)

    def resolve(self, records: FramedRecords) -> None:
        """Give the records all that they need. After `UnavailableError`, call it again."""
        self.recall(records)
        counts, now = records.counts, self._clock()
        self._ration = min(self._ration + (now - self._rationed_at) * _RATION_A_SECOND, _RATION)
        self._rationed_at = now
        check = functools.cache(self._client.check)
        # Registries count up from a small number, so the lowest ids are the likeliest.
        for schema_id in sorted(counts.keys() - records.schemas.keys(), key=int):
            if self._is_worth_asking(schema_id, counts[schema_id]):
                answer = self._fetch(schema_id)
                if isinstance(answer, Refusal):
                    check()
                    self._ration = max(self._ration - 1, 0.0)
                    self._refuse(schema_id, answer, asked=True)
                else:
                    self._keep(schema_id, answer)
            else:
                detail = f"schema {schema_id} is one of many ids that the registry seems to lack"
                answer = Refusal(Reason.UNKNOWN_SCHEMA, detail)
                self._refuse(schema_id, answer, asked=False)
            records.schemas[schema_id] = answer

    def close(self) -> None:
        self._client.close()

    def _is_worth_asking(self, schema_id: SchemaId, count: int) -> bool:
        if self._ration >= 1 or not isinstance(schema_id, int):
            return True
        if schema_id <= min(self._highest, _COUNTED_IDS) + _NEAR:
            return True
        refused = self._refused.get(schema_id)
        return not refused.pause if refused else count > 1  # one with no pause was never asked for

    def _fetch(self, schema_id: SchemaId) -> Schema | Refusal:
        try:
            # Ids are signed, and some registries answer a larger one with an error of their own.
            possible = not isinstance(schema_id, int) or schema_id < 2**31
            definition = self._client.definition(schema_id) if possible else None
            if definition is None:
                return Refusal(Reason.UNKNOWN_SCHEMA, f"the registry has no schema {schema_id}")
            if definition.kind == "JSON":
                return Schema("JSON Schema")
            with suppress(BadSchemaError):  # a fault of the latest schema is none of this one
                latest = self._client.latest(schema_id)
                if latest and latest.kind == definition.kind and latest != definition:
                    return _parsed(definition, latest)
            return _parsed(definition, None)
        except BadSchemaError as error:
            return Refusal(Reason.BAD_SCHEMA, f"schema {schema_id} cannot be used: {error}")

    def _keep(self, schema_id: SchemaId, schema: Schema) -> None:
        self._known[schema_id] = schema
        self._refused.pop(schema_id, None)
        if isinstance(schema_id, int):
            self._highest = max(self._highest, schema_id)
        if len(self._known) > self._limit:
            self._known.popitem(last=False)
            if not self._has_evicted:
                log.warning(
                    "over %d schemas (`limits.schemas`): some are fetched anew", self._limit
                )
            self._has_evicted = True

    def _refuse(self, schema_id: SchemaId, refusal: Refusal, asked: bool) -> None:
        before = self._refused.pop(schema_id, None)
        pause = before.pause if before else 0.0
        if asked:
            pause = min(max(2 * pause, _FIRST_PAUSE), _LONGEST_PAUSE)
        self._refused[schema_id] = _Refused(refusal, self._clock() + pause * asked, pause)
        if len(self._refused) > _REFUSALS_KEPT:
            self._refused.popitem(last=False)


def _parsed(definition: Definition, latest: Definition | None) -> Schema:
    if definition.kind not in ("AVRO", "PROTOBUF"):
        raise BadSchemaError(f"its type is {definition.kind[:40]!r}")
    try:
        schema = (AvroSchema if definition.kind == "AVRO" else ProtobufSchema)(definition, latest)
        schema.reader(EVERYTHING)
    except (BadSchemaError, UnavailableError):
        raise
    except Exception as error:  # the libraries raise whatever the fault leads to
        raise BadSchemaError(repr(f"{type(error).__name__}: {error}"[:200])) from None
    scanner = functools.cache(schema.scanner) if isinstance(schema, ProtobufSchema) else None
    return Schema(schema.format, functools.cache(schema.reader), scanner)
