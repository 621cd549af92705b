"""What a route is made of. The router and the OpenAPI description are both built from these."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

JSON = "application/json"


class NoQuery(msgspec.Struct, forbid_unknown_fields=True):
    """The base of a route's query parameters. A misspelt one is refused, not ignored."""


class Problem(msgspec.Struct):
    """Why a request was not served."""

    error: str


@dataclass(frozen=True)
class Endpoint:
    """`handler(request, query)` returns an `answer` or a `Response`, or raises `HTTPException`.

    A coroutine runs on the event loop and must not block. A plain function runs in a thread.
    """

    path: str  # with parameters in braces, which reach the handler percent-encoded
    summary: str
    handler: Callable[[Request, Any], Any]
    answer: Any = str  # the type of the body
    media_type: str = JSON
    method: str = "GET"
    query: type[NoQuery] | None = NoQuery  # None ignores the query string
    errors: Mapping[int, str] = field(default_factory=dict)  # those of the handler
    public: bool = False  # served without the token

    @property
    def problems(self) -> dict[int, str]:
        """Every status other than 200 that it may answer with, and what that means."""
        problems = {400: "A parameter is unknown or has a bad value."} if self.query else {}
        if not self.public:
            problems[401] = "A token is set, and the request lacks it."
        if self.method != "GET":
            problems[403] = "It came from a web page, or there is no token beyond loopback."
        return dict(sorted({**problems, **self.errors}.items()))


def json_response(body: Any, status: int = 200, headers: Mapping[str, str] = {}) -> Response:
    """NaN and the infinities become null."""
    return Response(msgspec.json.encode(body), status, headers, JSON)


class QueryReader:
    def __init__(self, kind: type[NoQuery]) -> None:
        self._kind = kind
        fields = msgspec.structs.fields(kind)
        self._names = [f.name for f in fields]
        self._has_required = any(f.required for f in fields)
        self._repeatable = {f.name for f in fields if f.default == ()}

    def read(self, request: Request) -> NoQuery:
        if not (request.scope["query_string"] or self._has_required):
            return self._kind()
        given: dict[str, Any] = {}
        for name, value in request.query_params.multi_items():
            if name not in self._names:
                known = ", ".join(self._names) or "none"
                raise HTTPException(400, f"unknown parameter {name!r}; this route takes {known}")
            if name in self._repeatable:
                given.setdefault(name, []).append(value)
            elif given.setdefault(name, value) != value:
                raise HTTPException(400, f"the parameter {name!r} may be given only once")
        try:
            return msgspec.convert(given, self._kind, strict=False)
        except msgspec.ValidationError as error:
            problem = str(error).replace("$.", "").replace("Object missing required field", "give")
            raise HTTPException(400, f"bad parameter: {problem}") from None
