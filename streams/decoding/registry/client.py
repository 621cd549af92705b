"""Asks a Schema Registry for schemas, by Confluent's REST API."""

import base64
import logging
import ssl
import time
import uuid
from collections import Counter
from typing import NamedTuple, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from streams.config.registry import Registry
from streams.errors import UsageError

log = logging.getLogger(__name__)

_Answer = TypeVar("_Answer")

_ANSWER_BYTES = 20_000_000
_MAX_REFERENCES = 500
_TRY_LATER = {408, 429, 503}
_SERVER_ERRORS = 6  # in a row for one request, after which the error is taken to last


class UnavailableError(Exception):
    """The registry has given no answer that settles the question. Asking again may."""


class BadSchemaError(Exception):
    """The registry has a schema, but no message can be read with it."""


class _RefusedError(UnavailableError):
    def __init__(self, status: int, body: bytes, times: int) -> None:
        hint = {401: "check the login", 403: "check the login's rights", 404: "check `url`"}
        words = f"it answers {status} {httpx.codes.get_reason_phrase(status)}".rstrip()
        super().__init__(f"{words} ({hint[status]} in [registry])" if status in hint else words)
        self.status = status
        self.not_found = status == 404 and b'"error_code"' in body  # a proxy's 404 has none
        self.lasting = status not in _TRY_LATER and (
            status < 500 or status == 501 or times >= _SERVER_ERRORS
        )


class Definition(NamedTuple):
    kind: str  # AVRO, PROTOBUF or JSON
    text: str
    references: dict[str, str]  # the text of all that it refers to, directly or not, by name


class _Numbered(msgspec.Struct):
    id: int


class _Version(msgspec.Struct):
    subject: str
    version: int


class _Reference(_Version):
    name: str


class _Stored(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None


class Client:
    """Every method may raise `UnavailableError`, whose text holds nothing that the server wrote."""

    def __init__(self, settings: Registry, tls: ssl.SSLContext) -> None:
        self._settings = settings
        self._server_errors = Counter[str]()  # by request
        self._login()  # a secret that is missing at the start is a mistake in the settings
        try:
            self._http = httpx.Client(
                base_url=settings.url, timeout=settings.timeout_seconds, verify=tls
            )
        except httpx.InvalidURL:
            raise UsageError("the `url` of [registry] has an invalid host") from None

    def definition(self, schema_id: int | uuid.UUID) -> Definition | None:
        """Return None if the registry says that it has none. Believe that only after `check`."""
        try:
            return self._definition(_path_of(schema_id))
        except _RefusedError as error:
            if error.not_found:
                return None
            raise

    def latest(self, schema_id: int | uuid.UUID) -> Definition | None:
        """The newest version in the schema's subject, if this login may see it."""
        try:
            if isinstance(schema_id, uuid.UUID):
                for known in self._get(f"{_path_of(schema_id)}/ids", list[_Numbered])[:1]:
                    return self.latest(known.id)
                return None
            versions = self._get(f"{_path_of(schema_id)}/versions", list[_Version])
            if subject := min((version.subject for version in versions), default=None):
                return self._definition(f"subjects/{quote(subject, safe='')}/versions/latest")
        except _RefusedError as error:
            if not error.lasting:
                raise
            self._get(_path_of(schema_id), _Stored)  # raises if it has begun to refuse everything
            if error.status >= 500:
                log.warning("schema %s is read without its latest version: %s", schema_id, error)
        return None

    def check(self) -> None:
        """Make sure that a registry is there, and not something that lacks every path."""
        try:
            self._get("schemas/types", list[str])
        except _RefusedError:  # older registries have only this
            self._get("subjects", list[str])

    def close(self) -> None:
        self._http.close()

    def _definition(self, path: str) -> Definition:
        stored = self._get(path, _Stored)
        kind, references = stored.schema_type or "AVRO", dict[str, str]()
        unread = list(stored.references or []) if kind != "JSON" else []
        while unread:
            reference = unread.pop()
            if reference.name in references:
                continue
            if len(references) >= _MAX_REFERENCES:
                raise BadSchemaError(f"it has more than {_MAX_REFERENCES} references")
            place = f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
            try:
                inner = self._get(place, _Stored, deleted="true")
            except _RefusedError as error:
                if error.not_found:
                    raise BadSchemaError(f"the registry lacks its reference {place!r}") from None
                raise
            references[reference.name] = self._text(kind, inner, place, deleted="true")
            unread += inner.references or []
        return Definition(kind, self._text(kind, stored, path), references)

    def _text(self, kind: str, stored: _Stored, path: str, **query: str) -> str:
        """Prefer Protobuf's compiled form, which not every registry has: protoc is stricter."""
        if kind == "PROTOBUF":
            try:
                return self._get(path, _Stored, format="serialized", **query).schema
            except _RefusedError as error:
                if not error.lasting:
                    raise
        return stored.schema

    def _get(self, path: str, kind: type[_Answer], **query: str) -> _Answer:
        seconds, body = self._settings.timeout_seconds, b""
        deadline = time.monotonic() + seconds
        try:
            with self._http.stream("GET", path, params=query, headers=self._login()) as answer:
                for chunk in answer.iter_bytes():
                    body += chunk
                    if len(body) > _ANSWER_BYTES or time.monotonic() > deadline:
                        raise UnavailableError("its answer does not end")
        except httpx.TimeoutException:
            raise UnavailableError(f"no answer in {seconds:g} s") from None
        except (httpx.NetworkError, UsageError) as error:
            raise UnavailableError(str(error) or "the connection failed") from None
        except httpx.RequestError as error:  # its text may quote the request
            raise UnavailableError(f"the exchange failed ({type(error).__name__})") from None
        request = str(answer.url)
        times = self._server_errors.pop(request, 0) + 1
        if answer.is_server_error and answer.status_code not in _TRY_LATER:
            self._server_errors[request] = times
        if not answer.is_success:
            raise _RefusedError(answer.status_code, body, times)
        try:
            return msgspec.json.decode(body, type=kind)
        except (ValueError, RecursionError):
            raise UnavailableError("it does not answer as a registry (check `url`)") from None

    def _login(self) -> dict[str, str]:
        """Secrets are read for each request, so a renewed file takes effect."""
        settings = self._settings
        if settings.password:
            pair = f"{settings.username}:{settings.password.reveal()}"
            return {"authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
        if settings.token:
            token = settings.token.reveal()
            if not (token.isascii() and token.isprintable()):
                raise UsageError("the `token` of [registry] must be one line of ASCII")
            return {"authorization": f"Bearer {token}"}
        return {}


def _path_of(schema_id: int | uuid.UUID) -> str:
    return f"schemas/{'ids' if isinstance(schema_id, int) else 'guids'}/{schema_id}"
